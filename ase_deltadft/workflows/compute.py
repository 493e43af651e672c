"""Run many single-point calculations, and hand each result over as it arrives."""

from __future__ import annotations

import logging
from collections.abc import Generator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, as_completed
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import joblib
import numpy as np

from ..data.frames import DFTResult, Frame, by_formula
from ..errors import OptionError, require_positive
from ..levels import CCLevel, DFTLevel, Level
from ..resources import available_memory, require_memory
from .workers import LocalWorkers, dask_workers

logger = logging.getLogger(__name__)

_CLUSTER_MEMORY_GB = 4.0

Outcomes = Generator[tuple[Frame, BaseException | None], None, None]


def _free_GB() -> float:
    return 0.85 * available_memory() / 1e9


@dataclass(frozen=True, kw_only=True)
class Workers:
    """Where labels are computed. By default: one process a core on this machine, as memory allows.

    ``scheduler`` is the address of a Dask scheduler, and ``executor`` any `concurrent.futures.Executor`.
    ``threads``, ``memory_GB`` and the ``scratch`` folder are for each calculation.
    """

    jobs: int | None = None
    threads: int | None = None
    memory_GB: float | None = None
    scratch: str | None = None
    scheduler: str | None = None
    executor: Executor | None = None

    def __post_init__(self) -> None:
        require_positive(**{n: v for n in ("jobs", "threads", "memory_GB") if (v := getattr(self, n)) is not None})
        if self.scheduler and self.executor:
            raise OptionError("Give a scheduler or an executor, not both.")

    @property
    def allowance_GB(self) -> float:
        """The most memory that one calculation can get."""
        if self.scheduler or self.executor:
            return self.memory_GB or _CLUSTER_MEMORY_GB
        return self.memory_GB or _free_GB() / (self.jobs or 1)

    def sized(self, count: int, memory_GB: float) -> Workers:
        """With the blanks filled in, for that many calculations of that much memory each."""
        if self.scheduler or self.executor:
            return replace(self, jobs=self.jobs or 1, threads=self.threads or 1, memory_GB=self.allowance_GB)
        cores, free = joblib.cpu_count(), _free_GB()
        jobs = self.jobs or min(cores // (self.threads or 1), int(free / (self.memory_GB or memory_GB)))
        jobs = max(1, min(jobs, count))
        # Short of memory, PySCF works from disk, but it cannot do without about a fifth.
        require_memory(jobs * memory_GB * 2e8, f"Labelling in {jobs} processes", "Use fewer jobs, or a smaller basis.")
        threads = self.threads or (1 if self.jobs else max(1, cores // jobs))
        return replace(self, jobs=jobs, threads=threads, memory_GB=self.memory_GB or free / jobs)

    def open(self) -> AbstractContextManager[Executor]:
        if self.executor:
            return nullcontext(self.executor)
        return dask_workers(self.scheduler) if self.scheduler else LocalWorkers(self.jobs or 1)


def estimate(frames: Sequence[Frame], level: Level, workers: Workers) -> tuple[float, float]:
    """Core seconds for all these frames, and the most memory in GB that one of them takes."""
    from ..engine.cost import label_cost

    groups = [(frames[members[0]], len(members)) for members in by_formula(frames).values()]
    costs = [
        (label_cost(frame.numbers, frame.positions, level, workers.allowance_GB), count) for frame, count in groups
    ]
    return sum(cost.seconds * count for cost, count in costs), max((c.memory_GB for c, _ in costs), default=0.0)


def announce(frames: Sequence[Frame], level: Level, workers: Workers) -> None:
    """Log the estimated time and memory."""
    if not frames:
        return
    seconds, memory_GB = estimate(frames, level, workers)
    sized = workers.sized(len(frames), memory_GB)
    minutes = seconds / ((sized.jobs or 1) * (sized.threads or 1) ** 0.6) / 60
    time = (
        f"{minutes / 60:.1f} hours"
        if minutes > 90
        else f"{minutes:.0f} minutes"
        if minutes > 2
        else f"{60 * minutes:.0f} s"
    )
    where = "of one core" if workers.scheduler or workers.executor else f"in {sized.jobs} processes"
    logger.info(
        "%d %s labels: estimated time %s %s, memory %.1f GB each.",
        len(frames),
        level.name,
        time,
        where,
        memory_GB,
    )


def _calculate(
    numbers: np.ndarray,
    positions: np.ndarray,
    level: Level,
    threads: int | None,
    memory_GB: float,
    scratch: str | None,
) -> DFTResult | dict[str, Any]:
    from ..engine.cc.energy import coupled_cluster_energy
    from ..engine.dft import DFTEngine
    from ..engine.molecule import molecule, using_scratch
    from ..engine.mp2 import mp2_parts
    from ..engine.threads import using_threads

    with using_scratch(scratch):
        if isinstance(level, DFTLevel):
            return DFTEngine(level, threads=threads, memory_GB=memory_GB).run(numbers, positions)
        if isinstance(level, CCLevel):
            return {
                "cc_energy": coupled_cluster_energy(numbers, positions, level, threads=threads, memory_GB=memory_GB)
            }
        with using_threads(threads):
            energies, forces = mp2_parts(molecule(numbers, positions, level, memory_GB))
        return {"mp2_energies": energies, "mp2_forces": forces}


def compute(frames: Sequence[Frame], level: Level, workers: Workers) -> Outcomes:
    """Each frame with its new label, or as it was with the error that cost it that label."""
    if not frames:
        return
    sized = workers.sized(len(frames), estimate(frames, level, workers)[1])
    settings = (level, sized.threads, sized.allowance_GB, sized.scratch)
    with sized.open() as executor:
        futures = {}
        try:
            for frame in frames:
                try:
                    futures[executor.submit(_calculate, frame.numbers, frame.positions, *settings)] = frame
                except BrokenExecutor as error:
                    yield frame, error
            for future in as_completed(futures):
                frame = futures[future]
                if failure := CancelledError("The task was cancelled.") if future.cancelled() else future.exception():
                    yield frame, failure
                elif isinstance(result := future.result(), DFTResult):
                    yield frame.with_dft(result), None
                else:
                    yield replace(frame, **result), None
        finally:
            for future in futures:
                future.cancel()
