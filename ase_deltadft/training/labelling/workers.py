"""Where labels are computed: processes on this machine, or a Dask cluster."""

from __future__ import annotations

import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor

from ...core.errors import ResourceError
from ...core.resources import require_memory

_DASK_KILLS_AT = 0.95  # of a worker's memory limit
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
# glibc hands large blocks back to the system, and fetching them anew takes a sixth of a label's time.
_KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
# joblib takes that kept memory for a leak, and renews the process between two tasks. Nothing is lost.
warnings.filterwarnings("ignore", "A worker stopped while some jobs were given", UserWarning)


def _end_with_parent(parent: int) -> None:
    """A killed run must not leave hours of coupled cluster behind, competing with the rerun."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class LocalWorkers(ThreadPoolExecutor):
    """Runs each task in one of ``jobs`` joblib worker processes.

    Each process is a pool of its own. When a process of a shared pool dies, every task in the pool
    fails; here only the one that it was running does, and a new process takes its place.
    With ``keep_memory``, a process reuses its memory from task to task, which is faster and needs some to spare.
    """

    def __init__(self, jobs: int, keep_memory: bool = False) -> None:
        super().__init__(jobs)
        self._environment = _ONE_THREAD | (_KEEP_MEMORY if keep_memory else {})
        self._pools: dict[int, ProcessPoolExecutor] = {}

    def _run(self, function: Callable, /, *args: Any, **kwargs: Any) -> Any:
        thread = threading.get_ident()
        if thread not in self._pools:
            self._pools[thread] = ProcessPoolExecutor(
                1, initializer=_end_with_parent, initargs=(os.getpid(),), env=self._environment
            )
        try:
            return self._pools[thread].submit(function, *args, **kwargs).result()
        except BrokenExecutor as error:
            del self._pools[thread]
            raise ResourceError("The worker process died. If it ran out of memory, use fewer jobs.") from error

    def submit(self, function: Callable, /, *args: Any, **kwargs: Any) -> Future:
        return super().submit(self._run, function, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        super().shutdown(wait=False, cancel_futures=True)
        for pool in list(self._pools.values()):
            pool.shutdown(wait=wait, kill_workers=True)


@contextmanager
def dask_workers(address: str, needed_GB: float = 0.0) -> Iterator[Executor]:
    """The workers of a running Dask scheduler, unless Dask would kill one for using the memory that is needed."""
    try:
        from distributed import Client
    except ImportError as error:
        raise ResourceError('A scheduler needs Dask: pip install "dask[distributed]".') from error
    try:
        client = Client(address, timeout=20, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ResourceError(f"No Dask scheduler answers at {address}. Check that it is running.") from error
    with client:
        for worker in client.scheduler_info()["workers"].values():
            if limit := worker["memory_limit"]:
                remedy = "Start the workers with a higher --memory-limit: by default each gets one core's share."
                require_memory(1e9 * needed_GB, "A calculation on a Dask worker", remedy, _DASK_KILLS_AT * limit / 1e9)
        yield client.get_executor(pure=False)
