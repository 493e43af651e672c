"""Threads for the array work of training, between its large factorisations."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController

_MOST_THREADS = 4  # more would only wait for Python's lock


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def threads_for_scipy_alone() -> AbstractContextManager:
    """Wheels of numpy and scipy each bring a BLAS, whose idle threads spin against the other's. The large
    factorisations are scipy's."""
    paths = [library["filepath"] for library in _blas().info()]
    others = [path for path in paths if "scipy" not in str(Path(path).parent)]
    return _blas().select(filepath=others if others != paths else []).limit(limits=1)


def in_threads(function: Callable, items: Iterable) -> list[Any]:
    """A ``map`` over as many threads as BLAS may use."""
    count = min(_MOST_THREADS, max((library["num_threads"] for library in _blas().info()), default=1))
    if count == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(function, items))
