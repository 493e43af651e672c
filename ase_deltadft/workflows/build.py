"""From one structure to a tested model."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ase import Atoms

from ..data.dataset import DataSet, Theory
from ..data.frames import Frame
from ..data.reading import read_structure
from ..errors import StructureError
from ..files import PathLike
from ..graph import graph_of, within
from ..levels import CCLevel, DFTLevel
from ..model.storage import check_model_path
from ..progress import Progress, silent
from ..structure import formula, resolve_state
from .compute import Workers, estimate
from .evaluate import evaluate
from .label import level_for
from .refine import Refined, refine
from .sample import sample

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Built:
    """The refinement's outcome with its bundle, the `evaluate` figures, and where the other files are."""

    refined: Refined
    evaluation: dict[str, Any]
    data: Path
    report: Path


def _already_sampled(dataset: DataSet, atoms: Atoms) -> bool:
    frames = dataset.frames() if dataset.exists else []
    graph, name = graph_of(atoms.numbers, atoms.positions), formula(atoms.numbers)
    if frames and not any(f.formula == name and within(graph, graph_of(f.numbers, f.positions)) for f in frames):
        raise StructureError(
            f"{dataset.path} holds another molecule's frames ({frames[0].formula}). Choose another name for the "
            "model, or for the data set with --data."
        )
    return bool(frames)


def build(
    structure: Atoms | PathLike,
    output: PathLike,
    *,
    data: PathLike | None = None,
    report: PathLike | None = None,
    charge: int | None = None,
    spin: int | None = None,
    frames: int | None = None,
    temperature_K: float = 500.0,
    calculator: Any = None,
    cc_test: int = 30,
    dft_level: DFTLevel | str | None = None,
    cc_level: CCLevel | str | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **budget: Any,
) -> Built:
    """`sample`, `refine` and `evaluate`. A rerun goes on from the labels that it finds, so the same call
    with a tighter ``accuracy`` or more ``hours`` extends the model.

    For molecule.joblib, ``data`` defaults to molecule.db and ``report`` to the folder molecule-report.
    Further options are `refine`'s.
    """
    atoms, model = read_structure(structure), Path(output)
    check_model_path(model)
    dataset = DataSet(data or model.with_suffix(".db"))
    folder = Path(report or model.with_name(f"{model.stem}-report"))
    theory = Theory(*resolve_state(atoms, charge, spin))
    theory = dataset.theory.joined(theory, dataset.path) if dataset.exists else theory
    # A misspelt level fails here, before the sampling.
    probe, workers = [Frame(atoms.numbers, atoms.positions)], budget.get("workers") or Workers()
    estimate(probe, level_for(CCLevel, cc_level, theory.cc, theory), workers)
    if budget.get("baseline") is None:
        estimate(probe, level_for(DFTLevel, dft_level, theory.dft, theory), workers)

    shared: dict[str, Any] = {"temperature_K": temperature_K, "seed": seed, "progress": progress}
    if _already_sampled(dataset, atoms):
        logger.info("Going on from the frames and labels in %s.", dataset.path)
    else:
        options: dict[str, Any] = {"frames": frames, "test_frames": cc_test, "calculator": calculator}
        sample(atoms, dataset.path, charge=theory.charge, spin=theory.spin, **options, **shared)
    refined = refine(dataset.path, model, cc_test=cc_test, dft_level=dft_level, cc_level=cc_level, **shared, **budget)
    return Built(
        refined,
        evaluate(refined.bundle, dataset.path, report=folder, progress=progress),
        dataset.path,
        folder,
    )
