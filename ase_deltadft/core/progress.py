"""How long jobs report progress without printing. The CLI passes a progress bar."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

T = TypeVar("T")


class Progress(Protocol):
    """Wraps an iterable, as ``tqdm.tqdm`` does."""

    def __call__(self, items: Iterable[T], /, desc: str, total: int | None = None) -> Iterable[T]: ...


def silent(items: Iterable[T], /, desc: str, total: int | None = None) -> Iterable[T]:
    return items
