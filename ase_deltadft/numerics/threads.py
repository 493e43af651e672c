"""Threads for array work between large factorisations."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

_MOST_THREADS = 4  # more would only wait for Python's lock


def loaded_blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


_blas = cache(loaded_blas)


def threads_for_scipy_alone() -> AbstractContextManager:
    """Wheels of numpy and scipy each bring a BLAS, whose idle threads spin against the other's. The large
    factorisations are scipy's."""
    paths = [library["filepath"] for library in _blas().info()]
    others = [path for path in paths if "scipy" not in str(Path(path).parent)]
    return _blas().select(filepath=others if others != paths else []).limit(limits=1)


@contextmanager
def threaded_map(threads: int, initializer: Callable[[], object] | None = None) -> Iterator[Callable]:
    if threads == 1:
        yield map
        return
    with ThreadPoolExecutor(threads, initializer=initializer) as pool:
        yield pool.map


def in_threads(function: Callable, items: Iterable) -> list[Any]:
    """A ``map`` over as many threads as BLAS may use."""
    count = min(_MOST_THREADS, max((library["num_threads"] for library in _blas().info()), default=1))
    with threaded_map(count) as parallel_map:
        return list(parallel_map(function, items))
