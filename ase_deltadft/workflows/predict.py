"""Predictions for many frames at once, and the predicted density."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from ase import Atoms, units
from ase.calculators.singlepoint import SinglePointCalculator
from ase.io.cube import write_cube

from ..calculator import MODES, DeltaDFT
from ..data.reading import forces_of, stated_energy, without_results
from ..dynamics.run import snapshot
from ..errors import (
    DataError,
    DeltaDFTError,
    ExtrapolationError,
    ExtrapolationWarning,
    LevelError,
    OptionError,
    require_choice,
    require_positive,
)
from ..files import PathLike, replacing
from ..model.bundle import Bundle
from ..model.predictor import Predictor
from ..progress import Progress, silent
from ..units import KCAL_MOL, energy_factor

_CHUNK = 500


def _groups(calculator: DeltaDFT, frames: Sequence[Atoms]) -> list[tuple[Predictor, list[int]]]:
    """The frames that share a list of atoms, after checking every one."""
    predictors, members = {}, defaultdict(list)
    for index, atoms in enumerate(frames):
        try:
            predictors[atoms.numbers.tobytes()] = predictor = calculator.predictor(atoms)
            predictor.check(atoms.positions)
        except DeltaDFTError as error:
            raise type(error)(f"Frame {index + 1}: {error}") from error
        members[atoms.numbers.tobytes()].append(index)
    return [(predictors[key], own) for key, own in members.items()]


def _stored_dft(predictor: Predictor, frames: Sequence[Atoms], unit: str) -> tuple[np.ndarray, np.ndarray]:
    """The frames' own DFT energies and forces (NaN where missing), after checking them against the energy map."""
    stored = [atoms.calc.results.get("energy") if atoms.calc else None for atoms in frames]
    energies = np.array(
        [stated_energy(a, None, "A frame") if e is None else e for a, e in zip(frames, stored, strict=True)]
    )
    if not np.isfinite(energies).all():
        raise DataError("Some frames have no DFT energy to correct. Use mode 'delta' to compute it.")
    forces = np.array([np.full((len(a), 3), np.nan) if (f := forces_of(a)) is None else f for a in frames])
    energies, forces = energies * energy_factor(unit), forces * energy_factor(unit)
    some = slice(None, None, 1 + len(frames) // 200)
    bundle, expected = (
        predictor.bundle,
        predictor(np.array([atoms.positions for atoms in frames[some]]), "dft"),
    )
    gaps, scale = energies[some] - expected.energy, np.hypot(expected.uncertainty, 0.03 * KCAL_MOL)
    gaps = np.abs(gaps - np.median(gaps))
    force_gaps = np.abs(np.nan_to_num(forces[some] - expected.forces)).mean(axis=(1, 2))
    if max(np.median(gaps / scale), np.median(force_gaps / scale) / bundle.uncertainty.force_ratio) > 3:
        raise LevelError(
            f"The frames' energies are not {bundle.dft} in {unit}, which this Δ map corrects: they typically differ "
            f"from it by {np.median(gaps) / KCAL_MOL:.2g} kcal/mol and {np.median(force_gaps):.2g} eV/Å. Check the "
            "level of theory and the unit, or use mode 'delta' to run the right DFT."
        )
    return energies, forces


def _report_outside(calculator: DeltaDFT, predictor: Predictor, atoms: Atoms, index: int, doubt: float) -> None:
    if calculator.mode == "direct" and not calculator.options.extrapolate:
        error = predictor.outside(atoms.positions, doubt)
        raise ExtrapolationError(f"Frame {index + 1}: {error}", error.atoms)
    message = "Some frames lie outside the model's training data. They are marked `outside`, and are less accurate."
    warnings.warn(message, ExtrapolationWarning, stacklevel=3)


def predict(
    model: Bundle | PathLike,
    frames: Atoms | Sequence[Atoms],
    *,
    mode: str = "delta",
    from_dft: bool = False,
    energy_unit: str = "eV",
    dipoles: bool = False,
    extrapolate: bool = False,
    progress: Progress = silent,
) -> list[Atoms]:
    """Copies of the frames with frozen energies and forces, and the uncertainties in ``info``.

    ``from_dft`` adds the Δ map to the DFT results that the frames carry, in ``energy_unit`` and that unit per
    Å, and runs no SCF. Results of another level of theory are refused. ``dipoles`` is for mode "direct".
    """
    require_choice("mode", mode, MODES)
    if (from_dft and mode != "delta") or (dipoles and (from_dft or mode == "correction")):
        raise OptionError("from_dft goes with mode 'delta' only, and dipoles need mode 'direct' or a new SCF.")
    calculator = DeltaDFT(model, mode, extrapolate=extrapolate)
    frames = [frames] if isinstance(frames, Atoms) else list(frames)
    groups, results = _groups(calculator, frames), [without_results(atoms.copy()) for atoms in frames]
    if mode == "delta" and not from_dft:
        for place, atoms in enumerate(progress(results, "Predicting")):
            atoms.calc = calculator
            atoms.get_forces()
            results[place] = snapshot(atoms)
        return results

    warned, ratio = False, calculator.bundle.uncertainty.force_ratio
    for predictor, members in groups:
        dft = _stored_dft(predictor, [frames[i] for i in members], energy_unit) if from_dft else None
        for start in progress(range(0, len(members), _CHUNK), "Predicting"):
            index = members[start : start + _CHUNK]
            positions = np.array([frames[i].positions for i in index])
            maps = predictor(positions, "direct" if mode == "direct" else "correction")
            if maps.doubt.max() > 1 and not warned:
                warned, k = True, int(np.argmax(maps.doubt > 1))
                _report_outside(calculator, predictor, frames[index[k]], index[k], float(maps.doubt[k]))
            moments = predictor.dipoles(positions) if dipoles else [None] * len(index)
            for k, atoms in enumerate(results[i] for i in index):
                energy, forces, deviation = float(maps.energy[k]), maps.forces[k], float(maps.uncertainty[k])
                atoms.info |= {"energy_uncertainty": deviation, "force_uncertainty": ratio * deviation}
                atoms.info["outside"] = bool(maps.doubt[k] > 1)
                if dft:
                    atoms.info |= {"dft_energy": float(dft[0][start + k]), "correction": energy}
                    energy, forces = energy + dft[0][start + k], forces + dft[1][start + k]
                known = forces if np.isfinite(forces[0, 0]) else None
                atoms.calc = SinglePointCalculator(atoms, energy=energy, forces=known, dipole=moments[k])
    return results


def write_density(
    model: Bundle | PathLike, atoms: Atoms, path: PathLike, *, spacing: float = 0.1, margin: float = 2.5
) -> None:
    """The predicted all-electron density, of DFT quality, as a cube file in e/bohr³. Lengths are in Å."""
    from ..engine.density import density_at

    require_positive(spacing=spacing, margin=margin)
    calculator = DeltaDFT(model, "direct")
    calculator.get_potential_energy(atoms)
    field = calculator.bundle.field
    if field is None or not field.knows_density(atoms.numbers):
        raise DataError("This model was trained without DFT densities, so it cannot predict one.")
    origin = atoms.positions.min(axis=0) - margin
    shape = np.ceil((np.ptp(atoms.positions, axis=0) + 2 * margin) / spacing).astype(int) + 1
    if np.prod(shape, dtype=float) > 5e7:
        raise OptionError(f"A cube of {shape.tolist()} points is past the limit of 50 million. Use a wider spacing.")
    points = origin + spacing * np.indices(shape).reshape(3, -1).T
    values = density_at(atoms.numbers, atoms.positions, field.density(atoms.numbers, atoms.positions), points)
    with replacing(path) as draft, draft.open("w") as file:
        boxed = Atoms(atoms.numbers, atoms.positions, cell=shape * spacing)
        write_cube(file, boxed, values.reshape(shape) * units.Bohr**3, origin, "Predicted density in e/bohr^3")
