"""Writing a file so that neither a crash, a full disk nor a second writer spoils it."""

from __future__ import annotations

import logging
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import DataError

logger = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


def draft_name(target: Path) -> str:
    """A hidden name that no other writer uses. It keeps the ending, by which libraries choose the format."""
    return f".{uuid.uuid4().hex[:8]}.{target.name}"


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a name beside ``path`` to write to, and rename it to ``path`` once it is on disk."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(draft_name(target))
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def sole_writer(path: PathLike, *, wait: bool = False) -> Iterator[None]:
    """Be the only job that writes to ``path``. A second one is refused or, with ``wait``, takes its turn.

    The lock is the operating system's, so it ends with this process, even a killed one. It is held on a hidden
    file beside ``path``, which means nothing by itself. A job must not ask twice for the same lock.
    """
    from filelock import FileLock, Timeout

    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if not wait:
            raise DataError(f"Another job is writing to {path}. Let it finish, or choose another name.") from None
        logger.info("Another job is writing to %s. This one goes on when that has finished.", path)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
