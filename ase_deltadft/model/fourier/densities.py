"""Aligned densities, and their inner products with each other's symmetry copies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.frames import by_atom_order
from ...engine.atomic_densities import superposed
from ...engine.fourier_transform import FourierBasis, turned
from .alignment import Aligned

_AT_ONCE = 16


@dataclass(frozen=True)
class Density:
    """A stored density, with its geometry in the scaffold's frame."""

    numbers: np.ndarray
    positions: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def aligned(cls, numbers: np.ndarray, aligned: Aligned, density: np.ndarray | None) -> Density:
        """From a density in the original frame, or the superposed atomic densities for ``None``."""
        in_frame = superposed(numbers).sum(axis=0) if density is None else turned(numbers, density, aligned.rotation)
        return cls(numbers, aligned.positions, in_frame)

    def moved_by(self, operation: np.ndarray) -> Density:
        return Density(self.numbers, self.positions @ operation.T, turned(self.numbers, self.coefficients, operation.T))


def coefficients(basis: FourierBasis, densities: Sequence[Density]) -> np.ndarray:
    """(densities, Fourier coefficients)."""
    result = np.empty((len(densities), 2 * len(basis.indices)))
    for members in by_atom_order(density.numbers for density in densities):
        for start in range(0, len(members), _AT_ONCE):
            batch = [densities[i] for i in members[start : start + _AT_ONCE]]
            positions, stored = np.array([d.positions for d in batch]), np.array([d.coefficients for d in batch])
            result[members[start : start + _AT_ONCE]] = basis(batch[0].numbers, positions, stored)
    return result
