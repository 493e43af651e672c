"""How good a model is on labelled frames. Figures are in kcal/mol and Å, as chemists quote them."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.errors import DataError, LevelError, require_positive
from ...core.files import PathLike
from ...core.frames import Frame
from ...core.levels import PYSCF
from ...core.progress import Progress, silent
from ...core.units import KCAL_MOL
from ...io.checks import check_against_dft
from ...io.dataset import Theory, distinct, read_together
from ...io.outputs import check_report_folder
from ...model.bundle import Bundle
from ..labelling.compute import Workers, announce, compute
from .report import write_report
from .scores import centred, errors, predictions

logger = logging.getLogger(__name__)


def _summary(error: np.ndarray, deviation: np.ndarray | None) -> dict[str, float]:
    figures = {"mae": np.abs(error).mean(), "rmse": np.sqrt(np.mean(error**2)), "max": np.abs(error).max()}
    if deviation is not None:
        figures["within_two_sigma"] = np.mean(np.abs(error) <= 2 * deviation)
    return {name: float(value) for name, value in figures.items()}


def _check_theory(bundle: Bundle, theory: Theory) -> None:
    if (theory.charge, theory.spin) != (bundle.charge, bundle.spin):
        raise LevelError(
            f"The model is for charge {bundle.charge} and spin {bundle.spin}, and the data set has charge "
            f"{theory.charge} and spin {theory.spin}."
        )
    if theory.cc is None:
        raise DataError(
            "The data set has no coupled-cluster energies to compare with. Run `deltadft label --cc-test 20`."
        )
    if theory.cc.name.lower() != bundle.cc.name.lower():
        raise LevelError(
            f"The model predicts {bundle.cc.name}, and the data set holds {theory.cc.name}. Their difference "
            "would pass for the model's error. Use energies of the model's level."
        )


def _with_model_dft(bundle: Bundle, frames: list[Frame], workers: Workers, progress: Progress) -> list[Frame]:
    missing = [replace(frame, id=index) for index, frame in enumerate(frames) if frame.dft_energy is None]
    announce(missing, bundle.dft, workers)
    frames = list(frames)
    for frame, error in (
        progress(compute(missing, bundle.dft, workers), bundle.dft.name, len(missing)) if missing else []
    ):
        frames[frame.id] = replace(frame, id=frames[frame.id].id)
        if error:
            logger.warning("Frame %d is left out: %s", frames[frame.id].id, error)
    return [frame for frame in frames if frame.dft_energy is not None] or frames


def evaluate(
    model: Bundle | PathLike,
    data: PathLike | Sequence[PathLike],
    *,
    report: PathLike | None = None,
    run_dft: bool = True,
    md_ps: float = 5.0,
    workers: Workers | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Score plain DFT and both modes on the coupled-cluster frames that the model was not trained on.

    If it saw them all, they are scored with "unseen" false. Energies of another program lose a constant.
    DFT energies that the data set lacks are computed, not stored, unless ``run_dft`` is false. With
    ``report``, a folder, learning curves and ``md_ps`` of MD are added, and report.html and report.json written.
    """
    require_positive(md_ps=md_ps)
    if report is not None:
        check_report_folder(report, [model])
    bundle, (frames, theory) = Bundle.load(model), read_together(data)
    if any(level.matches(bundle.cc) for level in theory.earlier):
        frames, theory = [frame.at(bundle.cc) for frame in frames], theory.with_target(bundle.cc)
    _check_theory(bundle, theory)
    frames = distinct(frames)
    if not (theory.dft and theory.dft.matches(bundle.dft)):
        frames = [Frame(f.numbers, f.positions, f.test, cc_energy=f.cc_energy, id=f.id) for f in frames]
    labelled = [frame for frame in frames if frame.cc_energy is not None]
    if not labelled:
        raise DataError(
            f"The data set has no {bundle.cc.name} energies to compare with. Run `deltadft label --cc-test 20`."
        )
    unseen = [frame for frame, seen in zip(labelled, bundle.has_seen(labelled), strict=True) if not seen]
    scored = unseen or labelled
    if run_dft and bundle.dft.program == PYSCF:
        predictions(bundle, scored[:1], "direct")  # another molecule is refused before its SCFs are run
        scored = _with_model_dft(bundle, scored, workers or Workers(), progress)
        check_against_dft(scored, bundle.dft)
    shift = not (theory.cc and theory.cc.matches(bundle.cc))
    found = errors(bundle, scored, shift)
    # Two sets of imported energies may each have their own zero.
    if bundle.cc.program != PYSCF and abs(np.median(found["direct"][0])) > 10 * (found["direct"][0].std() + 1):
        shift, found = True, errors(bundle, scored, True)

    reference = centred(np.array([frame.cc_energy for frame in scored]), scored) / KCAL_MOL
    result: dict[str, Any] = {
        "model": {"formulas": bundle.formulas, "dft": str(bundle.dft), "cc": str(bundle.cc)}
        | {"level": bundle.cc.name, "distance_from_limit": bundle.cc.distance_from_limit}
        | {"representation": bundle.maps.name, **bundle.provenance},
        "unit": "kcal/mol",
        "frames": len(scored),
        "unseen": bool(unseen),
        "constant_removed": shift,
        "errors": {mode: _summary(*found[mode]) for mode in ("dft", "direct", "delta") if mode in found},
        "per_frame": {
            "id": [frame.id for frame in scored],
            "reference": (reference - reference.min()).tolist(),
        }
        | {f"{mode}_error": error.tolist() for mode, (error, _) in found.items()}
        | {
            f"{mode}_uncertainty": deviation.tolist() for mode, (_, deviation) in found.items() if deviation is not None
        },
    }
    if report is not None:
        tested = set(map(id, unseen))
        others = [frame for frame in frames if id(frame) not in tested]
        write_report(report, result, bundle, scored if unseen else [], others, md_ps, progress)
    return result
