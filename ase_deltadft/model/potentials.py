"""Energies, forces and uncertainties from a bundle, on plain arrays."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from ase import Atoms

from ..core.bonds import bond_limits
from ..core.errors import DataError, ExtrapolationError, StructureError
from ..core.structure import checked_distances
from ..core.units import KCAL_MOL
from ..numerics.minimise import FINITE_DIFFERENCE, central_difference, displaced, hessian
from .bundle import Bundle
from .maps import COLUMNS, DELTA, DFT, DIRECT
from .prior import MorsePrior

_COLUMN = {"direct": DIRECT, "correction": DELTA, "dft": DFT}
_PAIRS_AT_ONCE = 2500  # keeps a batch's arrays in the processor's cache


@dataclass(slots=True)
class Prediction:
    """For each frame, in eV and Å. ``doubt`` is the direct model's uncertainty over the bundle's limit:
    above 1, a geometry is outside the training data."""

    energy: np.ndarray
    forces: np.ndarray
    uncertainty: np.ndarray
    grade: np.ndarray


class Predictor:
    """A bundle, bound to one list of atoms.

    A target is "direct", "correction" (the Δ map) or "dft" (the energy map). As the doubt goes from 1 to 3,
    each fades smoothly: Δ to a constant, which leaves DFT in charge, and the others to a wall built on the prior.
    Neither is a prediction, so the uncertainty takes in all that the fading changes, and the height of the wall.
    """

    def __init__(self, bundle: Bundle, atoms: Atoms) -> None:
        self.bundle, self.numbers = bundle, atoms.numbers.copy()
        self.molecule = molecule = bundle.molecule_of(atoms)
        self.surface = bundle.maps.surface(self.numbers)
        self._offsets = np.array(molecule.offsets)
        self._prior = MorsePrior(self.numbers)
        self._bond_limits = bond_limits(self.numbers)
        self._admitted: set[bytes] = set()

    def check(self, positions: np.ndarray) -> None:
        """Refuse one geometry if it has NaN or overlapping atoms, or is an isomer."""
        adjacency = checked_distances(positions) < self._bond_limits
        if (key := adjacency.tobytes()) not in self._admitted:
            if not self.molecule.admits(self.numbers, adjacency):
                raise StructureError(
                    f"The structure is bonded differently from the {self.molecule.formula} that this model was "
                    "trained on: it is an isomer, or has reacted. Train a model for it with `deltadft build`."
                )
            self._admitted.add(key)

    def outside(self, positions: np.ndarray, grade: float) -> ExtrapolationError:
        """The error that stops the direct mode at a geometry."""
        limit = self.bundle.uncertainty.limit / KCAL_MOL
        return ExtrapolationError(
            f"The geometry is outside the model's training data: its uncertainty is {doubt * limit:.3g} kcal/mol, "
            f"and the limit is {limit:.2g}. Use mode 'delta', or extend the model with "
            "`deltadft refine DATA.db -o MODEL --start FRAME`. The error's `atoms` is that frame.",
            Atoms(self.numbers, positions),
        )

    def __call__(self, positions: np.ndarray, target: str = "direct", forces: bool = True) -> Prediction:
        """For positions (frames, atoms, 3), which are not checked. Forces that are not asked for are empty."""
        size = max(1, _PAIRS_AT_ONCE // positions.shape[1] ** 2)
        if len(positions) <= size:
            return self._predict(positions, _COLUMN[target], forces)
        parts = [self(positions[i : i + size], target, forces) for i in range(0, len(positions), size)]
        return Prediction(*(np.concatenate([getattr(p, name) for p in parts]) for name in Prediction.__slots__))

    def _predict(self, positions: np.ndarray, column: int, forces: bool) -> Prediction:
        scales, count = self.bundle.uncertainty, COLUMNS if column == DELTA else DELTA
        values, gradient = self.surface(positions, count)
        values += self._offsets[:count]
        samples = values[:, DIRECT + 1 : DELTA]
        posterior_deviation = scales.direct.posterior_deviation(samples)
        energy, grade = values[:, column], posterior_deviation / scales.limit
        outside, with_prior = grade.max() > 1, self.bundle.maps.prior and column != DELTA
        prior, prior_slopes = self._prior(positions) if with_prior or outside else (0 * energy, 0 * positions)
        energy = energy + prior if with_prior else energy
        if column == DELTA:
            uncertainty = scales.delta.deviation(scales.delta.posterior_deviation(values[:, DELTA + 1 :]))
        else:
            uncertainty = scales.direct.deviation(posterior_deviation)
        mix: np.ndarray | int = column
        if outside:
            far, by_prior = self._far(prior, column)
            t, gap = np.clip((grade - 1) / 2, 0, 1), far - energy
            faded = t**3 * (10 - 15 * t + 6 * t * t)
            energy, mix = energy + faded * gap, np.zeros_like(values)
            mix[:, column] = 1 - faded
            mix[:, DIRECT + 1 : DELTA] = (gap * 15 * (t * (1 - t)) ** 2 / (scales.limit * posterior_deviation))[
                :, None
            ] * samples
            prior_slopes *= ((1 - faded) * with_prior + faded * by_prior)[:, None, None]
            # Δ's own posterior is far too narrow to cover the error of plain DFT, so it takes the direct model's.
            unknown = posterior_deviation if column == DELTA else self._wall(prior)
            uncertainty = np.hypot(uncertainty, faded * np.hypot(gap, unknown))
        slopes = gradient(mix) + prior_slopes if forces else np.empty((len(positions), 0, 3))
        return Prediction(energy, -slopes, uncertainty, grade)

    def _wall(self, prior: np.ndarray) -> np.ndarray:
        """The height above the training energies, which is at least 1 eV."""
        return np.hypot(1.0, prior - self.molecule.mean_prior)

    def _far(self, prior: np.ndarray, column: int) -> tuple[np.ndarray, np.ndarray]:
        """The energy far from the data, and its derivative by the prior.

        It is never below the training energies. It rises where the prior does, as bonds break or atoms collide,
        and also where the prior falls, which is where it would crowd the atoms into a lump.
        """
        molecule = self.molecule
        if column == DELTA:
            return molecule.mean_delta + 0 * prior, 0 * prior
        wall = self._wall(prior)
        return molecule.ceiling - molecule.mean_delta * (column == DFT) + wall, (prior - molecule.mean_prior) / wall

    def energy_and_forces(self, positions: np.ndarray) -> tuple[float, np.ndarray]:
        """The direct surface at one geometry, as `minimise` takes it."""
        result = self(positions[None])
        return float(result.energy[0]), result.forces[0]

    def numerical_forces(self, positions: np.ndarray, target: str) -> np.ndarray:
        """Central differences at one geometry, all displacements in one batch."""
        energies = self(displaced(positions, FINITE_DIFFERENCE), target, forces=False).energy
        return -central_difference(energies, FINITE_DIFFERENCE).reshape(-1, 3)

    def hessian(self, positions: np.ndarray, target: str = "direct") -> np.ndarray:
        """(3 × atoms, 3 × atoms) in eV/Å², from the analytic forces."""
        return hessian(lambda stack: self(stack, target).forces, positions)

    def dipoles(self, positions: np.ndarray) -> np.ndarray:
        """(frames, 3) in e Å, at DFT quality."""
        if self.bundle.field is None:
            raise DataError("This model was trained without DFT dipoles. Use mode 'delta' for the dipole.")
        return self.bundle.field.dipoles(self.numbers, positions, self.bundle.charge)
