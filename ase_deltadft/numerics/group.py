"""Linear algebra on a training set that a point group has multiplied, without forming its matrices.

The operations are isometries, so the entry for copies (g, i) and (h, j) is stack[g⁻¹h][i, j]. In a basis
adapted to the group such a matrix falls into blocks of one to five times the number of frames.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.linalg import LinAlgError, lapack


class PointGroup:
    """Matrices (order, 3, 3), the identity first. Arrays over copies are (order, frames, ...)."""

    def __init__(self, operations: np.ndarray) -> None:
        self.order = len(operations)
        products = (operations[:, None] @ operations)[:, :, None]
        self.product = np.abs(products - operations).max(axis=(3, 4)).argmin(axis=2)
        self.inverse = self.product.argmin(axis=1)
        # A random symmetric matrix that commutes with all stacks has their invariant subspaces as eigenspaces.
        first, second = np.random.default_rng(0).normal(size=(2, self.order))[:, self.product[:, self.inverse]]
        values, vectors = np.linalg.eigh(first + first.T)
        # A second such matrix links the subspaces that share a block, and gives them matching bases.
        families: list[list[np.ndarray]] = []
        for basis in np.split(vectors, 1 + np.flatnonzero(np.diff(values) > 1e-8), axis=1):
            for family in families:
                if np.linalg.norm(image := basis @ basis.T @ second @ family[0]) > 1e-8:
                    family.append(image / np.linalg.norm(image[:, 0]))
                    break
            else:
                families.append([basis])
        self.families = [np.stack(family, axis=2) for family in families]

    def blocks(self, stack: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The bases (order, d, subspaces) of each family of subspaces, and their block (d × frames, d × frames)."""
        shifts = self.product[self.inverse] == np.arange(self.order)[:, None, None]
        for bases in self.families:
            block = np.tensordot(bases[..., 0].T @ shifts @ bases[..., 0], stack, (0, 0)).transpose(0, 2, 1, 3)
            yield bases, block.reshape(bases.shape[1] * stack.shape[1], -1)

    def ridge_fit(
        self, stack: np.ndarray, targets: np.ndarray, ridge: float, fold: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Kernel ridge regression on all copies. Returns their dual weights, and what the fit would miss of each
        frame's target (frames, outputs) with that frame's ``fold`` and all its copies left out."""
        duals, errors = np.zeros(targets.shape), np.zeros(targets.shape[1:])
        for bases, block in self.blocks(stack):
            factor, failed = lapack.dpotrf(block + ridge * np.eye(len(block)), lower=True)
            if failed:
                raise LinAlgError("The ridge is lost in round-off.")
            inverse = lapack.dpotri(factor, lower=True)[0]
            inverse += np.tril(inverse, -1).T
            # Multiplying by the inverse would lose the digits that a wide kernel's weights cancel in.
            sides = np.tensordot(bases, targets, (0, 0)).swapaxes(1, 2)
            weights = lapack.dpotrs(factor, sides.reshape(len(block), -1), lower=True)[0]
            missed, folds = np.empty_like(weights), np.tile(fold, bases.shape[1])
            for in_fold in (folds == f for f in np.unique(fold)):
                missed[in_fold] = np.linalg.solve(inverse[np.ix_(in_fold, in_fold)], weights[in_fold])
            duals += np.tensordot(bases, weights.reshape(sides.shape), ((1, 2), (0, 2)))
            errors += np.tensordot(bases[0], missed.reshape(sides.shape), ((0, 1), (0, 2)))
        return duals, errors

    def principal_components(self, gram: np.ndarray, most: int, loss: float) -> tuple[np.ndarray, np.ndarray]:
        """From inner products: coordinates (frames, p), and matrices (order, p, p) that turn them into those of
        each copy. Up to ``most`` components are kept, or enough to lose only that share of the variance."""
        spectra = []
        for bases, block in self.blocks(gram):
            values, vectors = np.linalg.eigh(block)
            kept = vectors[:, -most - 1 :].copy()
            spectra += [(basis, values[-most - 1 :], kept) for basis in bases.transpose(2, 0, 1)]
        ranked = np.sort(np.concatenate([values for _, values, _ in spectra]))[::-1]
        ranked = ranked[ranked > 1e-13 * ranked[0]]
        count = min(most, 1 + np.sum(np.cumsum(ranked[:0:-1]) > loss * ranked[1:].sum()))
        # Components that the group mixes share their variance, and must be kept together.
        least = ranked[count - 1] * (1 - 1e-4)
        parts = []
        for basis, values, vectors in spectra:
            kept = vectors[:, values > least].reshape(basis.shape[1], gram.shape[1], -1)
            parts.append(np.tensordot(basis, kept, 1))
        axes, widths_of_axes = (
            np.concatenate(parts, axis=2),
            np.concatenate([v[v > least] for _, v, _ in spectra]) ** 0.5,
        )
        flat = axes.reshape(-1, len(widths_of_axes))
        turns = np.array([flat.T @ axes[row].reshape(flat.shape) for row in self.product])
        return axes[0] * widths_of_axes, np.where(np.abs(turns) > 1e-9, turns, 0.0)
