"""Find a molecule's conformers with the direct model, and refine them with Δ-DFT."""

from __future__ import annotations

import warnings
from collections.abc import Iterable

import numpy as np
from ase import Atoms, units

from ..calculator import DeltaDFT
from ..core.errors import ConvergenceError, ExtrapolationWarning, OptionError, require_positive
from ..core.progress import Progress, silent
from ..core.units import KCAL_MOL
from ..model.extrapolation import require_inside
from ..model.learned import LearnedPotential
from ..numerics.minimise import minimise, step_off_saddle
from .frozen import snapshot
from .symmetry import degeneracies, superpositions
from .torsions import Flexibility

_FMAX, _REFINED_FMAX = 3e-4, 2e-3  # eV/Å


def calculator_of(atoms: Atoms, job: str) -> DeltaDFT:
    """The `DeltaDFT` on the atoms, after checking that it suits them and gives total energies."""
    if not isinstance(atoms.calc, DeltaDFT) or atoms.calc.mode == "correction":
        raise OptionError(f"{job} needs a DeltaDFT in mode 'delta' or 'direct' as atoms.calc.")
    if atoms.constraints:
        raise OptionError(f"{job} moves all atoms. Remove the constraints first: del atoms.constraints.")
    atoms.calc.learned(atoms).check(atoms.positions)
    return atoms.calc


def placed(atoms: Atoms, positions: np.ndarray) -> Atoms:
    """A copy at rest at these positions, with the same calculator."""
    moved = atoms.copy()
    moved.positions, moved.calc = positions, atoms.calc
    moved.arrays.pop("momenta", None)
    return moved


def _descend(learned: LearnedPotential, positions: np.ndarray, known: Iterable[np.ndarray]) -> np.ndarray | None:
    """A minimum of the direct model, or ``None`` if it is a known one. Saddle points are stepped off."""
    curvature = None
    for _ in range(12):
        # A long, floppy molecule converges far sooner with a fresh Hessian now and then.
        positions, _, converged = minimise(learned.energy_and_forces, positions, _FMAX, curvature=curvature, steps=250)
        if any(any(superpositions(learned.numbers, positions, other)) for other in known):
            return None
        curvature = learned.hessian(positions)
        if converged:
            if (step := step_off_saddle(curvature, positions, learned.energy_and_forces(positions)[1])) is None:
                return positions
            positions = positions + step
    return None


def _direct_minima(atoms: Atoms, most: int, rng: np.random.Generator, progress: Progress) -> list[np.ndarray]:
    learned = atoms.calc.learned(atoms)
    relaxed = minimise(learned.energy_and_forces, atoms.get_positions(), 0.01)[0]
    flexibility = Flexibility(placed(atoms, relaxed))
    found: list[np.ndarray] = []
    for start in progress(list(flexibility.starts(relaxed, most, rng)), "Relaxing starts"):
        if (minimum := _descend(learned, start, found)) is not None and flexibility.intact(minimum):
            found.append(minimum)
    grades = learned(np.array(found or [relaxed]), forces=False).extrapolation_grade
    require_inside(learned, relaxed, grades.min())
    if not found:
        raise ConvergenceError("No start relaxed to a minimum of the direct model. Extend it with `deltadft refine`.")
    if outside := int(np.sum(grades > 1)):
        message = (
            f"{outside} of {len(found)} minima lay outside the model's training data and were dropped, so the "
            "list may be incomplete. Extend the model with `deltadft refine`."
        )
        warnings.warn(message, ExtrapolationWarning, stacklevel=3)
    return [minimum for minimum, grade in zip(found, grades, strict=True) if grade <= 1]


def _refined(atoms: Atoms, positions: np.ndarray) -> Atoms:
    """The nearby minimum of the calculator's own surface, with its results frozen."""
    curvature, surface = atoms.calc.learned(atoms).hessian(positions), atoms.calc.potential(atoms).energy_and_forces
    positions, _, converged = minimise(surface, positions, _REFINED_FMAX, curvature=curvature, steps=60)
    if not converged:
        raise ConvergenceError("A conformer did not converge on the Δ-DFT surface. Search in mode 'direct'.")
    conformer = placed(atoms, positions)
    conformer.get_forces()
    return snapshot(conformer)


def _annotate(conformers: list[Atoms], temperature_K: float) -> None:
    first = conformers[0]
    flexibility = Flexibility(first)
    energies = np.array([c.get_potential_energy() - first.get_potential_energy() for c in conformers])
    errors = np.array([c.info["energy_uncertainty"] for c in conformers])
    counts = degeneracies(first.numbers, [c.positions for c in conformers])
    weights = counts * np.exp(-energies / (units.kB * temperature_K))
    for index, conformer in enumerate(conformers):
        close = np.abs(energies - energies[index]) < 2 * np.hypot(errors, errors[index])
        turning = [torsion for torsion in flexibility.torsions if not torsion.rotor]
        conformer.info |= {
            "relative_energy": float(energies[index]),
            "degeneracy": counts[index],
            "population": float(weights[index] / weights.sum()),
            "within_error_of": [int(other) for other in np.flatnonzero(close) if other != index],
            "torsions": {t.label(first): round(float(t.angle(conformer.positions)), 1) for t in turning},
        }


def search_conformers(
    atoms: Atoms,
    *,
    temperature_K: float = 298.15,
    window: float = 10 * KCAL_MOL,
    max_starts: int = 300,
    rng: np.random.Generator | None = None,
    progress: Progress = silent,
) -> list[Atoms]:
    """The distinct minima within ``window`` (eV) of the lowest, lowest first, each with its own frozen energy.

    ``atoms.calc`` is a `DeltaDFT`. In mode "delta" the direct model's minima are refined with Δ-DFT. Mirror
    images count as one conformer. Each ``info`` has "relative_energy" and "energy_uncertainty" in eV,
    "degeneracy", "population" (from energies and degeneracies, with no vibrations), "torsions" in degrees,
    and "within_error_of": the conformers that lie within two standard deviations of it.
    """
    require_positive(temperature_K=temperature_K, window=window, max_starts=max_starts)
    learned = calculator_of(atoms, "A conformer search").learned(atoms)
    minima = np.array(_direct_minima(atoms, max_starts, rng or np.random.default_rng(0), progress))
    energies = learned(minima, forces=False).energy
    refined = [_refined(atoms, m) for m in progress(minima[energies < energies.min() + window], "Refining")]
    conformers: list[Atoms] = []
    for candidate in sorted(refined, key=Atoms.get_potential_energy):
        if not any(any(superpositions(atoms.numbers, candidate.positions, c.positions)) for c in conformers):
            conformers.append(candidate)
    _annotate(conformers, temperature_K)
    return conformers
