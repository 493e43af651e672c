"""The ASE calculator."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import BaseCalculator, PropertyNotImplementedError
from ase.outputs import Properties, all_outputs

from .core.errors import (
    ConvergenceError,
    ExtrapolationError,
    ExtrapolationWarning,
    OptionError,
    StructureError,
    require_choice,
    require_positive,
)
from .core.files import PathLike
from .core.frames import DFTResult
from .core.structure import STATE_KEYS
from .model.baseline import Baseline, CalculatorBaseline, built_in, checked_offset
from .model.bundle import Bundle
from .model.potentials import Predictor
from .numerics.minimise import hessian

MODES = ("delta", "direct", "correction")
FORCE_METHODS = ("analytic", "finite-difference")
_PROPERTIES = ["energy", "free_energy", "forces", "energy_uncertainty", "force_uncertainty", "outside"]
_LONGEST_MOVE = 0.15  # Å; hydrogen at 3000 K covers half of this in 0.5 fs


@dataclass(frozen=True)
class _Options:
    mode: str
    force_method: str
    baseline: Any
    box: float | None
    extrapolate: bool
    threads: int | None

    def __post_init__(self) -> None:
        require_choice("mode", self.mode, MODES)
        require_choice("force_method", self.force_method, FORCE_METHODS)
        require_positive(**{name: value for name in ("box", "threads") if (value := getattr(self, name)) is not None})
        if self.baseline is not None and not hasattr(self.baseline, "get_potential_energy"):
            raise OptionError(f"baseline must be an ASE calculator, not {self.baseline!r}.")
        if self.box and self.baseline is None:
            raise OptionError("box is the cell for your own baseline calculator. Pass that too, or leave it out.")


def _identity(atoms: Atoms) -> tuple:
    """All but the positions that a result depends on. Raw bytes compare ten times faster than ASE's check."""
    arrays, info = atoms.arrays, atoms.info
    return (
        arrays["numbers"].tobytes(),
        atoms.pbc.tobytes(),
        [arrays[name].tobytes() for name in ("initial_charges", "initial_magmoms") if name in arrays],
        [(key, repr(info[key])) for key in STATE_KEYS if key in info],
    )


def _flew_here(atoms: Atoms, previous: bytes) -> bool:
    """Whether the atoms came from the ``previous`` positions along their velocities, further than sound MD steps."""
    if len(previous) != atoms.positions.nbytes:
        return False
    moved, velocities = atoms.positions - np.frombuffer(previous).reshape(-1, 3), atoms.get_velocities()
    along = np.vdot(moved, velocities) > 0.5 * np.linalg.norm(moved) * np.linalg.norm(velocities)
    return bool(along and np.linalg.norm(moved, axis=1).max() > _LONGEST_MOVE)


class DeltaDFT(BaseCalculator):
    """Coupled-cluster energies and forces from a trained bundle.

    ``model`` is a shipped name, a path or a `Bundle`. ``mode`` is "delta" (one DFT calculation plus the Δ
    map), "direct" (the maps alone) or "correction" (the Δ map alone). ``force_method`` "finite-difference"
    differentiates the maps numerically. ``baseline`` is an ASE calculator to use for the DFT, and ``box``
    the side of the periodic cube that it gets, if it needs one. ``threads`` is for the built-in DFT.

    Outside the training data the direct mode raises `ExtrapolationError`, unless ``extrapolate`` is set.
    The results include ``energy_uncertainty`` and ``force_uncertainty``, one standard deviation each, and
    ``outside``, which is true for a geometry outside the training data.
    """

    bundle: Bundle

    def __init__(
        self,
        model: Bundle | PathLike,
        mode: str = "delta",
        *,
        force_method: str = "analytic",
        baseline: Any = None,
        box: float | None = None,
        extrapolate: bool = False,
        threads: int | None = None,
        **misspelt: Any,
    ) -> None:
        self.use_cache = True
        self.options = _Options(mode, force_method, baseline, box, extrapolate, threads)
        self.set(model=model, **misspelt)

    def set(self, **changes: Any) -> None:
        """Change options, and forget all results."""
        for name in changes:
            require_choice("option", name, ["model", *(option.name for option in fields(_Options))])
        bundle = Bundle.load(changes.pop("model")) if "model" in changes else self.bundle
        self.options, self.bundle = replace(self.options, **changes), bundle
        self.implemented_properties = _PROPERTIES + ["dipole"] * (self.mode != "correction")
        self.dft_calls = 0
        self._baseline: Baseline | None = None
        self._offsets: dict[str, float] = {}
        self._warned = False
        self.reset()

    def reset(self) -> None:
        self.results: dict[str, Any] = {}
        self._known: tuple | None = None
        self._template: Atoms | None = None
        self._predictor: Predictor | None = None
        self._positions = self._last_solved = b""
        self._dft: DFTResult | None = None

    @property
    def mode(self) -> str:
        return self.options.mode

    @property
    def parameters(self) -> dict[str, Any]:
        """What trajectories and databases record of the calculator."""
        model = {"model": "+".join(self.bundle.formulas), "model_id": self.bundle.identifier}
        levels = {"dft_level": self.bundle.dft.name, "cc_level": self.bundle.cc.name}
        return model | levels | {"mode": self.mode, "force_method": self.options.force_method}

    def todict(self) -> dict[str, Any]:
        return self.parameters

    @property
    def atoms(self) -> Atoms | None:
        """The structure that the results belong to."""
        if self._template is None or not self._positions:
            return None
        atoms = self._template.copy()
        atoms.positions = np.frombuffer(self._positions).reshape(-1, 3)
        return atoms

    def export_properties(self) -> Properties:
        """The results that ASE has names for. It refuses the others."""
        return Properties({name: value for name, value in self.results.items() if name in all_outputs})

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_predictor": None}

    def check_state(self, atoms: Atoms, tol: float = 0.0) -> list[str]:
        if _identity(atoms) != self._known:
            return ["numbers", "positions"]
        return [] if atoms.arrays["positions"].tobytes() == self._positions else ["positions"]

    def get_property(self, name: str, atoms: Atoms | None = None, allow_calculation: bool = True) -> Any:
        if name not in self.implemented_properties:
            raise PropertyNotImplementedError(f"DeltaDFT in mode {self.mode!r} has no property {name!r}.")
        if atoms is not None and self.check_state(atoms):
            self.results, self._positions = {}, b""
        if name not in self.results:
            if not allow_calculation:
                return None
            self.calculate(atoms, [name])
        result = self.results[name]
        return result.copy() if isinstance(result, np.ndarray) else result

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: object = None,
    ) -> None:
        if atoms is None and (atoms := self.atoms) is None:
            raise OptionError("The calculator has no structure yet. Call the method on the atoms, or pass them.")
        positions = atoms.arrays["positions"]
        if not self._positions or self.check_state(atoms):
            self.results, self._positions, self._dft = {}, b"", None
        predictor, results = self.predictor(atoms), dict(self.results)
        if not results or ("forces" in properties and "forces" not in results):
            try:
                predictor.check(positions)
                results |= self._energies(predictor, positions, "forces" in properties)
            except (ConvergenceError, ExtrapolationError, StructureError) as error:
                if _flew_here(atoms, self._last_solved):
                    blame = "The dynamics probably blew up from too long a time step: try 0.5 * units.fs."
                    error.args = (f"{blame} {error}",)
                raise
        if "dipole" in properties and "dipole" not in results:
            results["dipole"] = predictor.dipoles(positions[None])[0]
        # Nothing is published before this line, so an error leaves no result behind.
        self.results, self._positions = results, positions.tobytes()
        self._last_solved = self._positions

    def predictor(self, atoms: Atoms) -> Predictor:
        """The bundle bound to these atoms, after refusing a molecule or state that it does not know."""
        identity = _identity(atoms)
        if self._predictor is None or identity != self._known:
            predictor = Predictor(self.bundle, atoms)
            if identity != self._known:
                self.reset()
            self._predictor, self._known, self._template = predictor, identity, atoms.copy()
        return self._predictor

    def _energies(self, predictor: Predictor, positions: np.ndarray, forces: bool) -> dict[str, Any]:
        target = "direct" if self.mode == "direct" else "correction"
        analytic = self.options.force_method == "analytic" and (forces or self.bundle.maps.fast)
        maps = predictor(positions[None], target, analytic)
        if maps.extrapolation_grade[0] > 1:
            self._outside(predictor, positions, float(maps.extrapolation_grade[0]))
        energy, deviation = float(maps.energy[0]), float(maps.uncertainty[0])
        results: dict[str, Any] = {"energy_uncertainty": deviation, "outside": bool(maps.extrapolation_grade[0] > 1)}
        results["force_uncertainty"] = deviation * self.bundle.uncertainty.force_ratio
        if analytic or forces:
            results["forces"] = maps.forces[0] if analytic else predictor.numerical_forces(positions, target)
        if self.mode == "delta":
            self._dft = dft = self._dft or self._run_dft(predictor, positions)
            energy += dft.energy
            if dft.forces is None and forces:
                raise PropertyNotImplementedError("The baseline calculator gives no forces.")
            correction = results.pop("forces", None)
            if correction is not None and dft.forces is not None:
                results["forces"] = correction + dft.forces
            if dft.dipole is not None:
                results["dipole"] = dft.dipole
        results["energy"] = results["free_energy"] = energy
        return results

    def _outside(self, predictor: Predictor, positions: np.ndarray, grade: float) -> None:
        if self.mode == "direct":
            if not self.options.extrapolate:
                raise predictor.outside(positions, grade)
        elif not self._warned:
            self._warned = True
            message = (
                "A geometry lies outside the model's training data. There the Δ correction fades to a constant, "
                "so results are of DFT quality. Extend the model with `deltadft refine`. This is said only once."
            )
            warnings.warn(message, ExtrapolationWarning, stacklevel=2)

    def _run_dft(self, predictor: Predictor, positions: np.ndarray) -> DFTResult:
        options, bundle, molecule = self.options, self.bundle, predictor.molecule
        if self._baseline is None:
            if options.baseline is None:
                self._baseline = built_in(bundle.dft, threads=options.threads)
            else:
                # The reference frames show another charge or spin as they show another functional.
                self._baseline = CalculatorBaseline(
                    options.baseline, bundle.charge, bundle.spin, options.box, probe=False
                )
        if options.baseline is not None and molecule.formula not in self._offsets:
            self._offsets[molecule.formula] = checked_offset(self._baseline, molecule, bundle.dft)
        self.dft_calls += 1
        result = self._baseline.run(predictor.numbers, positions.copy())
        return replace(result, energy=result.energy - self._offsets.get(molecule.formula, 0.0))

    def get_uncertainty(self, atoms: Atoms | None = None) -> tuple[float, float]:
        """One standard deviation of the energy in eV, and of a force component in eV/Å."""
        return self.get_property("energy_uncertainty", atoms), self.get_property("force_uncertainty", atoms)

    def get_hessian(self, atoms: Atoms) -> np.ndarray:
        """(3 × atoms, 3 × atoms) in eV/Å², by central differences of the forces. Constraints are ignored.

        In mode "delta" this takes six SCFs an atom.
        """
        self.get_property("energy", atoms)
        if self.mode != "delta":
            return self.predictor(atoms).hessian(atoms.positions, self.mode)
        moved = atoms.copy()

        def forces(positions: np.ndarray) -> np.ndarray:
            moved.positions = positions
            return self.get_property("forces", moved)

        return hessian(lambda stack: np.array([forces(p) for p in stack]), atoms.positions, step=5e-3)
