"""Compute a data set's missing labels. Each is stored as it arrives, so a rerun goes on from there."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from ..baseline import CalculatorBaseline
from ..data.checks import check_against_dft
from ..data.dataset import DataSet, Theory
from ..data.frames import Frame
from ..errors import LevelError, OptionError, ResourceError, require_choice
from ..files import PathLike
from ..levels import EXTERNAL, PYSCF, CCLevel, DFTLevel, MP2Level
from ..progress import Progress, silent
from ..resources import require_memory
from .compute import Outcomes, Workers, announce, compute, estimate
from .pick import STRATEGIES, pick_frames

logger = logging.getLogger(__name__)
AnyLevel = TypeVar("AnyLevel", DFTLevel, CCLevel)


@dataclass
class Labelled:
    """How many labels were added, and why frames (by row id) got none."""

    dft: int = 0
    cc: int = 0
    failures: dict[int, str] = field(default_factory=dict)
    mp2: int = 0


def level_for(
    kind: type[AnyLevel],
    asked: AnyLevel | str | None,
    stored: AnyLevel | None,
    theory: Theory,
    program: str = PYSCF,
) -> AnyLevel:
    """The level that was asked for, or else the data set's, or else the default."""
    state: dict[str, Any] = {"charge": theory.charge, "spin": theory.spin, "program": program}
    if isinstance(asked, str):
        if stored and stored.name.lower() == asked.lower().replace(" ", ""):
            return stored
        return kind.parse(asked, **state)
    return replace(asked, **state) if asked else stored or kind(**state)


def _require_built_in(level: DFTLevel | CCLevel, data: PathLike, flag: str) -> None:
    if level.program != PYSCF:
        raise LevelError(
            f"The {level.name} labels in {data} came from another program, and PySCF's would not match them. Write "
            f"the frames out with `deltadft export {flag}`, compute them with that program, and import the energies."
        )


def _with_calculator(frames: Sequence[Frame], baseline: CalculatorBaseline) -> Outcomes:
    for frame in frames:
        try:
            yield frame.with_dft(baseline.run(frame.numbers, frame.positions)), None
        except Exception as error:  # whatever the user's program raises costs this frame only
            yield frame, error


def _only_densities(frames: Sequence[Frame], theory: Theory, workers: Workers) -> Outcomes:
    stored = {frame.id: frame for frame in frames}
    for new, error in compute(frames, DFTLevel(charge=theory.charge, spin=theory.spin), workers):
        yield replace(stored[new.id], density=new.density), error


def _can_add_mp2(frames: Sequence[Frame], level: MP2Level, asked: bool, workers: Workers) -> bool:
    """A model can do without these labels, so unless they are ``asked`` for, nothing here is an error."""
    try:
        needed = estimate(frames, level, workers)[1]
        have = workers.sized(len(frames), needed).memory_GB
        require_memory(1e9 * needed, "An MP2 label", "Use fewer jobs, or give each more memory.", have)
    except (LevelError, ResourceError) as error:
        if asked:
            raise
        logger.info("No MP2 labels are made, so the model will need more coupled-cluster ones. %s", error)
        return False
    return True


def cc_frames(frames: Sequence[Frame], cc: int, cc_test: int, pick: str, seed: int) -> list[Frame]:
    """The frames to label so that ``cc`` training and ``cc_test`` test frames have a coupled-cluster energy."""
    rng = np.random.default_rng(seed)
    training, test = ([frame for frame in frames if frame.test == kind] for kind in (False, True))
    return pick_frames(training, cc, rng, pick) + pick_frames(test, cc_test, rng, "random")


def label(
    data: PathLike,
    *,
    cc: int = 0,
    cc_test: int = 0,
    dft_level: DFTLevel | str | None = None,
    cc_level: CCLevel | str | None = None,
    baseline: Any = None,
    box: float | None = None,
    densities: bool = False,
    mp2: bool | None = None,
    pick: str = "informative",
    workers: Workers | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Labelled:
    """Give every frame a DFT label, then bring the coupled-cluster labels up to ``cc`` training frames and
    ``cc_test`` test frames in all. A calculation that fails costs its own frame only.

    The levels default to the data set's, or to PBE/def2-SVP and CCSD(T)/cc-pVDZ. ``baseline`` is an ASE
    calculator to use for the DFT, in this process; ``dft_level`` then names its level, and ``box`` is as for
    `DeltaDFT`. ``densities`` adds PBE/def2-SVP densities to frames whose DFT labels came without one.

    Training frames also get an MP2 label, which saves many coupled-cluster ones. By default, ``mp2`` is on with the
    built-in DFT and off with your own.
    """
    require_choice("picking strategy", pick, STRATEGIES)
    if min(cc, cc_test) < 0:
        raise OptionError(f"The number of coupled-cluster labels cannot be negative: found {min(cc, cc_test)}.")
    dataset, workers, done = DataSet(data), workers or Workers(), Labelled()
    theory, frames = dataset.theory, dataset.frames()
    if baseline is not None and not (dft_level or theory.dft):
        raise OptionError("Name your baseline's level of theory with dft_level, such as 'B3LYP/def2-TZVP'.")
    dft = level_for(DFTLevel, dft_level, theory.dft, theory, PYSCF if baseline is None else EXTERNAL)
    target = level_for(CCLevel, cc_level, theory.cc, theory)
    theory.joined(Theory(theory.charge, theory.spin, dft, target), data)
    if baseline is not None and dft.program == PYSCF:
        raise LevelError(f"Mixed levels of theory: {data} holds {dft} labels. Use a new data set for your baseline.")

    missing = [frame for frame in frames if frame.dft_energy is None]
    due = cc_frames(frames, cc, cc_test, "random", seed)  # as many as will be picked once the densities are in
    if missing and baseline is None:
        _require_built_in(dft, data, "--dft")
        announce(missing, dft, workers)
    if due:
        _require_built_in(target, data, f"--cc {cc}")
        announce(due, target, workers)

    def store(outcomes: Outcomes, name: str, count: int, theory: Theory, optional: bool = False) -> int:
        stored = 0
        with closing(outcomes):  # if a label cannot be stored, the calculations still queued must not run on
            for frame, error in progress(outcomes, name, count):
                if error is None:
                    dataset.store(frame, theory)
                    stored += 1
                elif not optional:
                    done.failures[frame.id] = str(error) or type(error).__name__
                    logger.warning("Frame %d got no label: %s", frame.id, done.failures[frame.id])
                else:
                    logger.warning("Frame %d is trained on without its MP2 label: %s", frame.id, error)
        return stored

    if missing:
        own = baseline is not None and CalculatorBaseline(baseline, theory.charge, theory.spin, box)
        outcomes = _with_calculator(missing, own) if own else compute(missing, dft, workers)
        done.dft, frames = store(outcomes, dft.name, len(missing), replace(theory, dft=dft)), dataset.frames()
        check_against_dft(frames, dft)
    frames = [frame for frame in frames if frame.dft_energy is not None]
    if densities and (bare := [frame for frame in frames if frame.density is None]):
        store(_only_densities(bare, theory, workers), "Densities", len(bare), theory)
        frames = [frame for frame in dataset.frames() if frame.dft_energy is not None]
    unguided, guide = [frame for frame in frames if frame.lacks_mp2], MP2Level(charge=theory.charge, spin=theory.spin)
    wanted = dft.program == PYSCF if mp2 is None else mp2
    if unguided and wanted and _can_add_mp2(unguided, guide, bool(mp2), workers):
        announce(unguided, guide, workers)
        done.mp2 = store(compute(unguided, guide, workers), guide.name, len(unguided), theory, optional=True)
    if due:
        due = cc_frames([frame for frame in frames if frame.id not in done.failures], cc, cc_test, pick, seed)
        done.cc = store(compute(due, target, workers), target.name, len(due), replace(theory, cc=target))
    return done
