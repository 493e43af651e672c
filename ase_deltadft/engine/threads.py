"""The threads that a PySCF calculation uses."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial

from pyscf import lib

from ..numerics.threads import loaded_blas, threaded_map

_blas = cache(loaded_blas)  # not training's list, which may date from before PySCF loaded its own copy


@contextmanager
def using_threads(threads: int | None) -> Iterator[int]:
    """Give the cores to OpenMP alone. With their own threads, the copies of OpenBLAS would fight it."""
    threads = threads or lib.num_threads()
    with _blas().limit(limits=1), lib.with_omp_threads(threads):
        yield threads


def using_blas_threads(threads: int) -> AbstractContextManager:
    """Inside `using_threads`, for work that is all matrix products."""
    return _blas().limit(limits=threads)


def thread_pool(threads: int) -> AbstractContextManager[Callable]:
    """A ``map`` over that many threads, each of which runs OpenMP code serially."""
    return threaded_map(threads, partial(lib.num_threads, 1))
