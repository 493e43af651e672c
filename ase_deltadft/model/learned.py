"""The learned maps as a `Potential`, with their uncertainty and their behaviour outside the training data."""

from __future__ import annotations

from copy import copy

import numpy as np
from ase import Atoms

from ..core.bonds import bond_limits
from ..core.errors import DataError, StructureError
from ..core.structure import checked_distances
from ..numerics.minimise import FINITE_DIFFERENCE, central_difference, displaced
from .bundle import Bundle
from .maps import COLUMNS, DELTA, DFT, DIRECT
from .potential import Potential, Prediction
from .prior import MorsePrior

_COLUMN = {"direct": DIRECT, "correction": DELTA, "dft": DFT}
_PAIRS_AT_ONCE = 2500  # keeps a batch's arrays in the processor's cache


class LearnedPotential(Potential):
    """One of a bundle's maps, for one list of atoms.

    The ``target`` is "direct", "correction" (the Δ map) or "dft" (the energy map). As the extrapolation grade goes
    from 1 to 3, each fades smoothly. Δ fades to a constant, which leaves DFT in charge, and the others to a wall that
    is built on the Morse prior. The uncertainty then includes the change by fading, and the height of the wall.

    With ``numerical``, forces are central differences of the energy.
    """

    def __init__(self, bundle: Bundle, atoms: Atoms, target: str = "direct", numerical: bool = False) -> None:
        self.bundle, self.numbers = bundle, atoms.numbers.copy()
        self.target, self.numerical = target, numerical
        self.molecule = molecule = bundle.molecule_of(atoms)
        self.surface = bundle.maps.surface(self.numbers)
        self._offsets = np.array(molecule.offsets)
        self._prior = MorsePrior(self.numbers)
        self._bond_limits = bond_limits(self.numbers)
        self._admitted: set[bytes] = set()

    def of(self, target: str, numerical: bool = False) -> LearnedPotential:
        """Another map of the same bundle, for the same atoms."""
        other = copy(self)
        other.target, other.numerical = target, numerical
        return other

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

    def __call__(self, positions: np.ndarray, *, forces: bool = True) -> Prediction:
        """The geometries are not checked: `check` does that."""
        size = max(1, _PAIRS_AT_ONCE // positions.shape[1] ** 2)
        if len(positions) > size:
            chunks = (positions[start : start + size] for start in range(0, len(positions), size))
            return Prediction.joined([self(chunk, forces=forces) for chunk in chunks])
        # ASE asks for the energy of one geometry and then for its forces, which cost little more if they come along.
        analytic = not self.numerical and (forces or (len(positions) == 1 and self.bundle.maps.fast))
        prediction = self._predict(positions, _COLUMN[self.target], analytic)
        if forces and self.numerical:
            prediction.forces = np.array([self._numerical_forces(geometry) for geometry in positions])
        return prediction

    def _numerical_forces(self, positions: np.ndarray) -> np.ndarray:
        energies = self(displaced(positions, FINITE_DIFFERENCE), forces=False).energy
        return -central_difference(energies, FINITE_DIFFERENCE).reshape(-1, 3)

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
        return Prediction(energy, -(gradient(mix) + prior_slopes) if forces else None, uncertainty, grade)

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

    def dipoles(self, positions: np.ndarray) -> np.ndarray:
        """(frames, 3) in e Å, at DFT quality."""
        if self.bundle.dipole_and_density is None:
            raise DataError("This model was trained without DFT dipoles. Use mode 'delta' for the dipole.")
        return self.bundle.dipole_and_density.dipoles(self.numbers, positions, self.bundle.charge)
