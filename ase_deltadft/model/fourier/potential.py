"""The Gaussian potential (eq. 4), through its inner products.

    ⟨v, v'⟩ ∝ Σ_ab Z_a Z'_b exp(-|R_a - R'_b|² / 4γ²)

This is the limit of the paper's grid as its spacing goes to zero.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np


class Potentials:
    """Those of the training frames: ``charges`` (frames, atoms), zero as padding, and aligned ``positions``."""

    def __init__(self, charges: np.ndarray, positions: np.ndarray, gamma: float, operations: np.ndarray) -> None:
        self.charges, self.positions, self.operations = charges, positions, operations
        self.scale = 1 / (2**0.5 * gamma)
        self.norms = np.array([self.norm(z, x)[0] for z, x in zip(charges, positions, strict=True)])
        scaled = self.scale * positions.transpose(2, 1, 0).reshape(3, -1)
        self._table = np.vstack([scaled, np.ones(scaled.shape[1]), self._level(charges.T.ravel(), scaled.T)])

    @staticmethod
    def _level(charges: np.ndarray, scaled: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(charges, 1e-30)) - 0.5 * np.square(scaled).sum(axis=-1)

    def norm(self, charges: np.ndarray, positions: np.ndarray) -> tuple[float, np.ndarray]:
        """⟨v, v⟩ and its gradient."""
        separation = self.scale * (positions[:, None] - positions)
        terms = np.outer(charges, charges) * np.exp(-0.5 * np.square(separation).sum(axis=2))
        return terms.sum(), -2 * self.scale * np.einsum("ab,abx->ax", terms, separation)

    def distances(self, charges: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, Callable]:
        """|v - g v_j|² as (operations, frames), and a function from weights of that shape to the gradient."""
        order, frames = len(self.operations), len(self.norms)
        copies = self.scale * positions @ self.operations
        extended = np.concatenate([copies, self._level(charges, copies)[..., None], np.ones_like(copies[..., :1])], 2)
        terms = extended.reshape(-1, 5) @ self._table
        terms = np.exp(np.maximum(terms, -200.0, out=terms), out=terms).reshape(order, -1, frames)
        norm, norm_gradient = self.norm(charges, positions)

        def gradient(weights: np.ndarray) -> np.ndarray:
            sums = ((terms * weights[:, None]).reshape(order * len(charges), -1) @ self._table[:4].T).reshape(
                order, -1, 4
            )
            by_copy = self.scale * (sums[..., :3] - copies * sums[..., 3:])
            return weights.sum() * norm_gradient - 2 * (by_copy @ self.operations.transpose(0, 2, 1)).sum(axis=0)

        return norm + self.norms - 2 * terms.sum(axis=1), gradient

    def mutual_distances(self) -> np.ndarray:
        """|v_i - g v_j|² as (operations, frames, frames)."""
        return np.stack([self.distances(z, x)[0] for z, x in zip(self.charges, self.positions, strict=True)], axis=1)
