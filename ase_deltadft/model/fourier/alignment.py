"""Bring a geometry into the scaffold's frame, and bring gradients back."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...core.bonds import bonded
from .scaffold import Scaffold, best_rotations


@dataclass(frozen=True)
class Aligned:
    """positions = (original - centre of the ``anchors``) @ rotation."""

    positions: np.ndarray
    rotation: np.ndarray
    anchors: np.ndarray
    reference: np.ndarray

    def pull_back(self, gradient: np.ndarray) -> np.ndarray:
        """The gradient by the original positions. The frame moves with the anchors, so they take up the net
        force and the torque: without that, neither would vanish."""
        overlap = self.positions[self.anchors].T @ self.reference
        moments = self.positions.T @ gradient
        torque = (moments - moments.T)[[1, 2, 0], [2, 0, 1]]
        x, y, z = np.linalg.pinv(np.trace(overlap) * np.eye(3) - overlap, 1e-10, hermitian=True) @ torque
        total = gradient.copy()
        total[self.anchors] += self.reference @ [[0, -z, y], [z, 0, -x], [-y, x, 0]]
        total[self.anchors] -= gradient.sum(axis=0) / len(self.anchors)
        return total @ self.rotation.T


class Aligner:
    """Aligns geometries in any atom order. Where the scaffold matches in several ways, the best fit wins."""

    def __init__(self, scaffold: Scaffold) -> None:
        self.scaffold = scaffold
        self._matches: dict[bytes, np.ndarray] = {}

    def __call__(self, numbers: np.ndarray, positions: np.ndarray) -> Aligned:
        key, reference = numbers.tobytes() + bonded(numbers, positions).tobytes(), self.scaffold.reference
        if key not in self._matches:
            self._matches[key] = self.scaffold.matches_in(numbers, positions)
        points = positions[self._matches[key]]
        centres = points.mean(axis=1, keepdims=True)
        rotations, misfits = best_rotations(points - centres, reference, self.scaffold.solid)
        best = misfits.argmin()
        moved = (positions - centres[best]) @ rotations[best]
        return Aligned(moved, rotations[best], self._matches[key][best], reference)
