"""The starting density of an SCF, from those of the geometries before it."""

from __future__ import annotations

import numpy as np

from ..core.geometry import distances

_KEPT = 6
_FARTHEST = 0.6  # Å that an atom may have moved before a fresh guess is the safer one


def _power(overlap: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(overlap)
    return (vectors * values**exponent) @ vectors.T


class DensityHistory:
    """The last few geometries of one molecule, and their densities in the Löwdin basis."""

    def __init__(self) -> None:
        self.positions: list[np.ndarray] = []
        self.densities: list[np.ndarray] = []

    def record(self, positions: np.ndarray, densities: np.ndarray, overlap: np.ndarray) -> None:
        root = _power(overlap, 0.5)
        self.positions = [*self.positions, positions.copy()][-_KEPT:]
        self.densities = [*self.densities, root @ densities @ root][-_KEPT:]

    def guess(self, positions: np.ndarray, overlap: np.ndarray, electrons: tuple[int, ...]) -> np.ndarray | None:
        """Densities (spins, functions, functions), or ``None`` where no kept geometry is near.

        The kept densities are mixed with the weights that best turn their geometries into the new one,
        which extrapolates along a trajectory. The mixture is then made idempotent.
        """
        if not self.positions or np.linalg.norm(positions - self.positions[-1], axis=1).max() > _FARTHEST:
            self.positions, self.densities = [], []
            return None
        geometries = np.array([*self.positions, positions])
        shapes = np.concatenate([geometries, 2 / distances(geometries)], axis=2).reshape(len(geometries), -1)
        *older, _, wanted = shapes - shapes[-2]
        mixed = self.densities[-1]
        if older:
            basis = np.array(older)
            ridge = 1e-8 * (wanted @ wanted) + 1e-14
            weights = np.linalg.solve(basis @ basis.T + ridge * np.eye(len(basis)), basis @ wanted)
            mixed = mixed + np.tensordot(weights, np.array(self.densities[:-1]) - mixed, 1)
        orbitals = _power(overlap, -0.5) @ np.linalg.eigh(mixed)[1][..., ::-1]
        return np.array([c[:, :n] @ c[:, :n].T for c, n in zip(orbitals, electrons, strict=False)]) * 2 / len(mixed)
