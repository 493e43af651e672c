"""From one structure to a data set of unlabelled frames."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import networkx as nx
import numpy as np
from ase import Atoms

from ...core.bonds import graph_of, within
from ...core.errors import OptionError, StructureError, require_positive
from ...core.files import PathLike
from ...core.frames import Frame
from ...core.progress import Progress, silent
from ...core.structure import resolve_state
from ...io.dataset import DataSet, Theory
from ...io.outputs import DATA_SET, check_output
from ...io.readers.reading import read_molecule
from ...model.baseline import CalculatorBaseline
from .explore import Explorer, spread_out
from .xtb import gfn2_xtb

_CANDIDATES = 3  # snapshots for each frame that is kept
_MOST_FRAMES = 20_000


def degrees_of_freedom(atoms: int) -> int:
    return max(3 * atoms - 6, 1)


def usual_frames(atoms: int) -> int:
    return int(np.clip(25 * degrees_of_freedom(atoms), 100, 1500))


def _one_molecule(atoms: Atoms, explorer: Explorer) -> None:
    relaxed = explorer.flexibility.graph
    if (pieces := nx.number_connected_components(relaxed)) > 1:
        raise StructureError(
            f"After relaxing, the structure is in {pieces} pieces, which would drift apart. Sampling is for one "
            "molecule: check the charge and spin, or import your own frames of the complex."
        )
    if not within(graph_of(atoms.numbers, atoms.positions), relaxed):
        raise StructureError(
            "The structure relaxes to another molecule on the sampling surface. Check its geometry, charge and "
            "spin, or sample with a better calculator."
        )


def sample(
    structure: Atoms | PathLike,
    data: PathLike,
    *,
    frames: int | None = None,
    test_frames: int = 30,
    temperature_K: float = 500.0,
    test_temperature_K: float = 300.0,
    calculator: Any = None,
    charge: int | None = None,
    spin: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> int:
    """Add unlabelled frames of a molecule to a data set, and return how many were new.

    The training frames are the minima, and a k-means choice from MD on ``calculator`` (GFN2-xTB by default)
    over all torsions, some with zero-point motion added. They default to 25 for each degree of freedom, from 100 to
    1500. The test frames come from a trajectory of their own.
    """
    check_output(data, DATA_SET, [structure])
    atoms = read_molecule(structure)
    frames = usual_frames(len(atoms)) if frames is None else frames
    require_positive(frames=frames, temperature_K=temperature_K, test_temperature_K=test_temperature_K)
    if not 0 <= test_frames <= _MOST_FRAMES or frames > _MOST_FRAMES:
        raise OptionError(
            f"Sampling gives up to {_MOST_FRAMES} frames and test frames, not {frames} and {test_frames}."
        )
    theory, dataset, rng = (
        Theory(*resolve_state(atoms, charge, spin)),
        DataSet(data),
        np.random.default_rng(seed),
    )
    if dataset.exists:
        dataset.theory.joined(theory, data)
    with gfn2_xtb(theory.charge, theory.spin) if calculator is None else nullcontext(calculator) as surface:
        moving = CalculatorBaseline(surface, theory.charge, theory.spin).atoms(atoms.numbers, atoms.positions)
        moving.calc = surface
        explorer = Explorer(moving, rng)
        _one_molecule(atoms, explorer)
        minima = explorer.minima(min(60, frames), progress)
        pool = [
            snapshot.positions for snapshot in explorer.snapshots(minima, temperature_K, _CANDIDATES * frames, progress)
        ]
        tests = list(explorer.trajectory(minima[0], test_temperature_K, test_frames, spacing=50))
    if len(pool) < frames or len(tests) < test_frames:
        raise StructureError(f"At {temperature_K:.0f} K the molecule breaks or reacts. Sample at a lower temperature.")
    minima = minima[: max(1, frames // 5)]
    training = minima + [
        pool[i] for i in (spread_out(atoms.numbers, pool, frames - len(minima), rng) if frames > 1 else [])
    ]
    numbers = atoms.numbers.astype(int)
    chosen = [
        Frame(numbers, p - p.mean(axis=0), test)
        for test, geometries in ((False, training), (True, tests))
        for p in geometries
    ]
    return dataset.add(chosen, theory)
