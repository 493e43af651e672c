"""The DFT under the Δ map: the built-in engine, or the user's own ASE calculator."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np
from ase import Atoms

from .data.frames import DFTResult
from .errors import ConvergenceError, LevelError
from .levels import PYSCF, DFTLevel
from .model.molecules import Molecule
from .units import KCAL_MOL

# Two programs at one level of theory agree within these. Two functionals or basis sets do not.
_ENERGY_TOLERANCE = 0.1 * KCAL_MOL
_FORCE_TOLERANCE = 0.02  # eV/Å


class Baseline(Protocol):
    def run(self, numbers: np.ndarray, positions: np.ndarray) -> DFTResult: ...


def built_in(level: DFTLevel, **settings: Any) -> Baseline:
    """The PySCF engine at a recorded level of theory."""
    if level.program != PYSCF:
        raise LevelError(
            f"The DFT labels, {level.name}, came from another program. Pass that program's ASE calculator as "
            "`baseline`, or use mode 'direct'."
        )
    from .engine.dft import DFTEngine

    return DFTEngine(level, **settings)


class CalculatorBaseline:
    """Any ASE calculator. ``box`` is the side in Å of a periodic cube, for programs that need a cell."""

    def __init__(self, calculator: Any, charge: int, spin: int, box: float | None = None) -> None:
        self.calculator, self.charge, self.spin, self.box = calculator, charge, spin, box

    def atoms(self, numbers: np.ndarray, positions: np.ndarray) -> Atoms:
        """The structure as the calculator gets it, with charge and spin where ASE's calculators look."""
        atoms = Atoms(numbers, positions, info={"charge": self.charge, "multiplicity": self.spin + 1})
        for name, total in (("initial_charges", self.charge), ("initial_magmoms", self.spin)):
            if total:
                atoms.set_array(name, total * (np.arange(len(atoms)) == numbers.argmax()).astype(float))
        if self.box:
            atoms.cell, atoms.pbc = np.full(3, self.box), True
            atoms.positions += self.box / 2 - positions.mean(axis=0)
        return atoms

    def run(self, numbers: np.ndarray, positions: np.ndarray) -> DFTResult:
        atoms, calculator = self.atoms(numbers, positions), self.calculator
        # Forces come first: a program that is asked for them gives the energy from the same SCF.
        offered = getattr(calculator, "implemented_properties", ["forces"])
        forces = np.array(calculator.get_forces(atoms), float) if "forces" in offered else None
        energy = float(calculator.get_potential_energy(atoms))
        if not np.isfinite(energy + (0.0 if forces is None else forces.sum())):
            raise ConvergenceError(f"{type(calculator).__name__} returned NaN. Check its SCF at this geometry.")
        dipole = getattr(calculator, "results", {}).get("dipole")
        if dipole is not None:
            dipole = np.array(dipole, float) + self.charge * (positions[0] - atoms.positions[0])
        return DFTResult(energy, forces, dipole)


def checked_offset(baseline: Baseline, molecule: Molecule, level: DFTLevel) -> float:
    """The constant by which a baseline's energies exceed the stored ones, after refusing another level."""
    results = [baseline.run(np.array(molecule.numbers), np.array(r.positions)) for r in molecule.references]
    pairs = list(zip(results, molecule.references, strict=True))
    offsets = [result.energy - stored.energy for result, stored in pairs]
    force_gaps = [np.abs(a.forces - b.forces).max() for a, b in pairs if a.forces is not None and b.forces]
    if np.ptp(offsets) > _ENERGY_TOLERANCE or max(force_gaps, default=0.0) > _FORCE_TOLERANCE:
        in_forces = f" and its forces by {max(force_gaps):.3f} eV/Å" if force_gaps else ""
        raise LevelError(
            f"The baseline is not the level of theory that this Δ map corrects, {level}. On the stored reference "
            f"frames its relative energies differ by {np.ptp(offsets) / KCAL_MOL:.2f} kcal/mol{in_forces}. "
            "Match the functional, basis set, grid, charge and spin, or train a model on this baseline."
        )
    return float(np.mean(offsets))
