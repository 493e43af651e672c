"""The DFT under the Δ map: the built-in engine, or the user's own ASE calculator."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from ase import Atoms
from ase.calculators.calculator import PropertyNotImplementedError

from ..core.errors import ConvergenceError, LevelError
from ..core.frames import DFTResult
from ..core.levels import PYSCF, DFTLevel
from ..core.units import KCAL_MOL
from ..numerics.minimise import stepwise_hessian
from .molecules import Molecule
from .potential import Potential, Prediction
from .programs import check_forces, check_state, program_of

logger = logging.getLogger(__name__)

# Two programs at one level of theory agree within these. Two functionals or basis sets do not.
_ENERGY_TOLERANCE = 0.1 * KCAL_MOL
_FORCE_TOLERANCE = 0.02  # eV/Å
_SAME_STATE = 1e-3  # eV; two electrons more, or two more unpaired, change the energy by far more


class Baseline(Protocol):
    def run(self, numbers: np.ndarray, positions: np.ndarray) -> DFTResult: ...


def built_in(level: DFTLevel, **settings: Any) -> Baseline:
    """The PySCF engine at a recorded level of theory."""
    if level.program != PYSCF:
        raise LevelError(
            f"The DFT labels, {level.name}, came from another program. Pass that program's ASE calculator as "
            "`baseline`, or use mode 'direct'."
        )
    from ..engine.dft import DFTEngine

    return DFTEngine(level, **settings)


class CalculatorBaseline:
    """Any ASE calculator, which is refused unless it runs in this charge and spin.

    ``box`` is the side in Å of a periodic cube, for programs that need a cell. Where the calculator's parameters
    do not show its state, `verify` tries it out, unless ``probe`` is off.
    """

    def __init__(
        self, calculator: Any, charge: int, spin: int, box: float | None = None, *, probe: bool = True
    ) -> None:
        self.calculator, self.charge, self.spin, self.box = calculator, charge, spin, box
        unverified = check_state(calculator, charge, spin)
        check_forces(calculator)
        # Every program runs a neutral singlet where it is told nothing else.
        self._to_probe = [what for what in unverified if probe and getattr(self, what)]
        self._gives_forces = "forces" in getattr(calculator, "implemented_properties", ["forces"])

    def atoms(self, numbers: np.ndarray, positions: np.ndarray) -> Atoms:
        """The structure as the calculator gets it, with charge and spin where ASE's calculators look."""
        return self._atoms_in_state(numbers, positions, self.charge, self.spin)

    def _atoms_in_state(self, numbers: np.ndarray, positions: np.ndarray, charge: int, spin: int) -> Atoms:
        atoms = Atoms(numbers, positions, info={"charge": charge, "multiplicity": spin + 1})
        heaviest = (np.arange(len(atoms)) == numbers.argmax()).astype(float)
        if charge:
            atoms.set_initial_charges(charge * heaviest)
        # Given magnetic moments, ASE's Psi4 discards its multiplicity and runs a singlet.
        if spin and program_of(self.calculator) != "Psi4":
            atoms.set_initial_magnetic_moments(spin * heaviest)
        if self.box:
            atoms.cell, atoms.pbc = np.full(3, self.box), True
            atoms.positions += self.box / 2 - positions.mean(axis=0)
        return atoms

    def verify(self, numbers: np.ndarray, positions: np.ndarray) -> None:
        """Refuse an unknown calculator whose energy stays the same when the atoms state another charge or spin."""
        if not self._to_probe:
            return
        energy = self.calculator.get_potential_energy(self.atoms(numbers, positions))
        other_states = {
            "charge": (self.charge - 2 * int(np.sign(self.charge)), self.spin),
            "spin": (self.charge, 3 if self.spin == 1 else self.spin - 2),
        }
        for what in self._to_probe:
            try:
                other = self.calculator.get_potential_energy(
                    self._atoms_in_state(numbers, positions, *other_states[what])
                )
            except Exception:  # it ran the wanted state and cannot run this one, so it does tell them apart
                continue
            if abs(other - energy) < _SAME_STATE:
                raise LevelError(
                    f"{type(self.calculator).__name__} does not take the {what} from the atoms, so it may run another "
                    "state. Set it up for this one, and declare that with calculator.parameters = "
                    f"{{..., 'charge': {self.charge}, 'multiplicity': {self.spin + 1}}}."
                )
        self._to_probe = []

    def _forces(self, atoms: Atoms) -> np.ndarray | None:
        try:
            return np.array(self.calculator.get_forces(atoms), float) if self._gives_forces else None
        except PropertyNotImplementedError:
            logger.warning("%s gave no forces, so only its energies are used.", type(self.calculator).__name__)
            self._gives_forces = False
            return None

    def run(self, numbers: np.ndarray, positions: np.ndarray) -> DFTResult:
        self.verify(numbers, positions)
        atoms, calculator = self.atoms(numbers, positions), self.calculator
        # Forces come first: a program that is asked for them gives the energy from the same SCF.
        forces = self._forces(atoms)
        energy = float(calculator.get_potential_energy(atoms))
        if not np.isfinite(energy + (0.0 if forces is None else forces.sum())):
            raise ConvergenceError(f"{type(calculator).__name__} returned NaN. Check its SCF at this geometry.")
        dipole = getattr(calculator, "results", {}).get("dipole")
        if dipole is not None:
            dipole = np.array(dipole, float) + self.charge * (positions[0] - atoms.positions[0])
        return DFTResult(energy, forces, dipole)


def _checked_offset(baseline: Baseline, molecule: Molecule, level: DFTLevel) -> float:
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


class BaselineRuns:
    """The DFT calculations of one calculator: the built-in engine, or a user's ASE ``calculator`` in a ``box``.

    Each replica, such as an image of a path, has an engine of its own, so that its SCF starts from its own earlier
    densities. A replica that has not moved costs no second SCF. ``count`` is the number of calculations so far.
    """

    def __init__(self, level: DFTLevel, calculator: Any, box: float | None, threads: int | None) -> None:
        self.level, self.calculator, self.box, self.threads = level, calculator, box, threads
        self.count = 0
        self.latest: dict[int, tuple[bytes, DFTResult]] = {}
        self._engines: dict[int, Baseline] = {}
        self._offsets: dict[str, float] = {}

    def _engine(self) -> Baseline:
        if self.calculator is None:
            return built_in(self.level, threads=self.threads)
        # The reference frames show another charge or spin, just as they show another functional.
        return CalculatorBaseline(self.calculator, self.level.charge, self.level.spin, self.box, probe=False)

    def run(self, replica: int, molecule: Molecule, numbers: np.ndarray, positions: np.ndarray) -> DFTResult:
        geometry = numbers.tobytes() + positions.tobytes()
        if replica not in self.latest or self.latest[replica][0] != geometry:
            if replica not in self._engines:
                self._engines[replica] = self._engine()
            if self.calculator is not None and molecule.formula not in self._offsets:
                self._offsets[molecule.formula] = _checked_offset(self._engines[replica], molecule, self.level)
            self.count += 1
            result = self._engines[replica].run(numbers, positions.copy())
            energy = result.energy - self._offsets.get(molecule.formula, 0.0)
            self.latest[replica] = geometry, replace(result, energy=energy)
        return self.latest[replica][1]


@dataclass(frozen=True)
class BaselinePotential(Potential):
    """Plain DFT for one list of atoms. Frame k of every batch is replica k of the `BaselineRuns`."""

    runs: BaselineRuns
    molecule: Molecule
    numbers: np.ndarray

    def __call__(self, positions: np.ndarray, *, forces: bool = True) -> Prediction:
        predictions = []
        for replica, geometry in enumerate(positions):
            result = self.runs.run(replica, self.molecule, self.numbers, geometry)
            if forces and result.forces is None:
                raise PropertyNotImplementedError("The baseline calculator gives no forces.")
            arrays = (None if array is None else array[None] for array in (result.forces, result.dipole))
            predictions.append(Prediction.exact(np.array([result.energy]), *arrays))
        return Prediction.joined(predictions)

    def hessian(self, positions: np.ndarray) -> np.ndarray:
        """The displaced geometries are near each other, so they share one replica."""
        return stepwise_hessian(self.energy_and_forces, positions)
