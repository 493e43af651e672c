"""Active learning: run MD with the direct model, label where it is least certain, and refit."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from ase import Atoms

from ..calculator import DeltaDFT
from ..data.dataset import DataSet
from ..data.frames import Frame, by_formula
from ..errors import DataError, OptionError, StructureError, require_positive
from ..files import PathLike
from ..levels import CCLevel, DFTLevel
from ..model.bundle import Bundle
from ..model.storage import check_model_path
from ..progress import Progress, silent
from ..structure import check_structure, resolve_state
from ..units import KCAL_MOL
from .compute import Workers, estimate
from .explore import Explorer, spread_out
from .label import label, level_for
from .sample import degrees_of_freedom
from .train import FEWEST_CC, train

logger = logging.getLogger(__name__)

_MEAN_ABSOLUTE = (2 / np.pi) ** 0.5  # of a Gaussian error, in standard deviations
_SNAPSHOTS_A_FRAME = 15
_CHEAP_SECONDS = 300  # the first round takes more than the least labels only where they cost no more than this


@dataclass(frozen=True)
class Refined:
    """The saved bundle, with the mean absolute errors in eV that its uncertainty predicts in the last MD, and
    how many of that MD's frames lay outside its range. ``reached`` is false if the budget ran out first."""

    bundle: Bundle
    reached: bool
    delta_error: float
    direct_error: float
    outside: int
    rounds: int


def _survey(
    bundle: Bundle, temperature_K: float, count: int, rng: np.random.Generator, progress: Progress
) -> tuple[list[Frame], float, float, int]:
    """The ``count`` least certain of some varied MD frames of each molecule, and the figures of `Refined`."""
    frames, delta, direct, outside = [], 0.0, 0.0, 0
    for name in bundle.formulas:
        atoms = bundle.minimum(name)
        atoms.calc = DeltaDFT(bundle, "direct", extrapolate=True)
        explorer, predictor = Explorer(atoms, rng), atoms.calc.predictor(atoms)
        minima = explorer.minima(40, progress)
        snapshots = explorer.snapshots(minima, temperature_K, _SNAPSHOTS_A_FRAME * count, progress)
        kinds = np.array(["minimum"] * len(minima) + [snapshot.kind for snapshot in snapshots])
        positions = np.array(minima + [snapshot.positions for snapshot in snapshots])
        result = predictor(positions, "correction", forces=False)
        typical = kinds == "thermal" if "thermal" in kinds else kinds == "minimum"
        delta = max(delta, _MEAN_ABSOLUTE * result.uncertainty[typical].mean())
        direct = max(direct, _MEAN_ABSOLUTE * predictor(positions[typical], forces=False).uncertainty.mean())
        outside += int(np.sum(result.doubt[kinds != "turned"] > 1)) + ("thermal" not in kinds)
        # Half are the least certain of all, and half the least certain at the temperature that counts.
        ranked = np.argsort(-result.doubt)
        worst = positions[np.union1d(ranked[:count], ranked[typical[ranked]][:count])]
        frames += [Frame(predictor.numbers, worst[i]) for i in spread_out(atoms.numbers, list(worst), count, rng)]
    return frames, float(delta), float(direct), outside


def _around(starts: Sequence[Atoms], dataset: DataSet, rng: np.random.Generator) -> list[Frame]:
    """The user's frames, thinned to 40, with shaken copies where they are few."""
    theory, frames = dataset.theory, []
    for atoms in starts:
        check_structure(atoms)
        resolve_state(atoms, theory.charge, theory.spin)
        frames.append(Frame(atoms.numbers.astype(int), atoms.get_positions()))
    if foreign := set(by_formula(frames)) - set(by_formula(dataset.frames())):
        raise StructureError(
            f"{dataset.path} has no frames of {foreign.pop()}. Add that molecule with `deltadft sample`."
        )
    frames = frames[:: 1 + len(frames) // 41]
    shaken = frames * (10 // len(frames))
    return frames + [Frame(f.numbers, f.positions + rng.normal(0, 0.03, f.positions.shape)) for f in shaken]


def refine(
    data: PathLike,
    output: PathLike,
    *,
    accuracy: float = 0.05 * KCAL_MOL,
    max_cc: int = 400,
    hours: float = 4.0,
    rounds: int = 8,
    temperature_K: float = 500.0,
    starts: Sequence[Atoms] = (),
    cc_test: int = 0,
    dft_level: DFTLevel | str | None = None,
    cc_level: CCLevel | str | None = None,
    baseline: Any = None,
    workers: Workers | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Refined:
    """Label and train until MD at ``temperature_K`` stays in range, Δ mode's expected error there is within
    ``accuracy`` (eV), and the direct mode's within twice that. The bundle is saved after every round.

    The budget is ``max_cc`` coupled-cluster labels in all, about ``hours`` of this run, and ``rounds`` of new
    frames. ``starts`` are frames that the model must also cover, such as one that stopped the direct mode.
    """
    require_positive(accuracy=accuracy, hours=hours, temperature_K=temperature_K)
    if rounds < 0 or max_cc < FEWEST_CC:
        raise OptionError(f"Refinement needs rounds from 0 and max_cc from {FEWEST_CC}; found {rounds} and {max_cc}.")
    check_model_path(output)
    dataset, workers, deadline = DataSet(data), workers or Workers(), time.monotonic() + 3600 * hours
    frames, theory = [frame for frame in dataset.frames() if not frame.test], dataset.theory
    if not frames:
        raise DataError(f"{data} has no training frames. Add some with `deltadft sample`.")
    rng, molecules = np.random.default_rng([seed, len(frames)]), len(by_formula(frames))
    largest = max(frames, key=lambda frame: len(frame.numbers))
    step = max(10, 2 * degrees_of_freedom(len(largest.numbers)))
    seconds, memory_GB = estimate([largest], level_for(CCLevel, cc_level, theory.cc, theory), workers)
    seconds /= workers.sized(max_cc, memory_GB).jobs or 1

    def affordable(wanted: int, share: float) -> int:
        return max(0, min(wanted, int(share * (deadline - time.monotonic()) / seconds)))

    known = sum(frame.cc_energy is not None for frame in frames)
    first = molecules * int(np.clip(_CHEAP_SECONDS / seconds, step, 3 * step))
    cc = max(known, FEWEST_CC * molecules, affordable(min(first, max_cc), 0.5))
    if starts:
        cc += min(5, dataset.add(_around(starts, dataset, rng), theory))
    options: dict[str, Any] = {
        "dft_level": dft_level,
        "cc_level": cc_level,
        "baseline": baseline,
        "workers": workers,
    }
    cc_test = min(cc_test, max(3, affordable(cc_test, 0.15)))
    for done in range(rounds + 1):
        label(data, cc=cc, cc_test=cc_test, seed=seed, progress=progress, **options)
        bundle = train(data, output, seed=seed, progress=progress)
        new, delta, direct, outside = _survey(bundle, temperature_K, 3 * step, rng, progress)
        logger.info(
            "%d DFT and %d CC labels: expected errors at %.0f K are %.3f (delta) and %.3f (direct) kcal/mol; "
            "%d MD frames lay outside the range.",
            *(bundle.provenance["dft_labels"], bundle.provenance["cc_labels"], temperature_K),
            *(delta / KCAL_MOL, direct / KCAL_MOL, outside),
        )
        cc = bundle.provenance["cc_labels"]
        direct_fine = direct <= 2 * accuracy and not outside
        # The error falls about as the inverse of the number of labels.
        wanted = int(np.clip(cc * (delta / accuracy - 0.9), step, cc)) if delta > accuracy else step * (outside > 0)
        more = affordable(min(wanted, max_cc - cc), 0.8)
        reached, stuck = delta <= accuracy and direct_fine, delta > accuracy and not more and not outside
        if reached or stuck or done == rounds or time.monotonic() > deadline:
            break
        dataset.add(new, theory)
        cc += more
    return Refined(bundle, reached, delta, direct, outside, done)
