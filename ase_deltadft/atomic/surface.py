"""Prediction with the atomic representation. One kernel evaluation serves all maps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from ..maps import Gradient
from .embedding import Embedding
from .potential import Expansion, Layout

_FEW_ROWS = 8


@dataclass(frozen=True)
class _Element:
    """One element's arrays, laid out for speed. With x extended by (-|x|² / 2, 1), k = exp(x @ table)."""

    table: np.ndarray
    weights: np.ndarray
    axes: np.ndarray
    origin: np.ndarray


@dataclass(frozen=True, eq=False)
class AtomicMaps:
    """Centres (m, d) and their weights (m, COLUMNS), element after element, ``counts`` of each."""

    name: ClassVar[str] = "atomic"
    prior: ClassVar[bool] = True

    embedding: Embedding
    counts: np.ndarray
    centres: np.ndarray
    weights: np.ndarray

    @property
    def fast(self) -> bool:
        return True

    @cached_property
    def _elements(self) -> list[_Element]:
        centres, weights = (np.split(a, np.cumsum(self.counts)[:-1]) for a in (self.centres, self.weights))
        return [
            _Element(
                np.ascontiguousarray(np.vstack([c.T, np.ones(len(c)), -0.5 * np.sum(c * c, axis=1)])),
                w.T.copy(),
                np.pad(axes, [(0, 0), (0, 2)]),
                np.append(mean @ axes, [0.0, 0.0]),
            )
            for c, w, mean, axes in zip(centres, weights, self.embedding.means, self.embedding.axes, strict=True)
        ]

    def surface(self, numbers: np.ndarray) -> AtomicSurface:
        return AtomicSurface(self, Layout.of(numbers, self.embedding.elements))

    def arrays(self) -> dict[str, np.ndarray]:
        return self.embedding.arrays() | {
            "counts": self.counts,
            "centres": self.centres,
            "weights": self.weights,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> AtomicMaps:
        return cls(Embedding.from_arrays(arrays), arrays["counts"], arrays["centres"], arrays["weights"])


class AtomicSurface:
    """The maps for one list of atoms."""

    def __init__(self, maps: AtomicMaps, layout: Layout) -> None:
        self.basis, self.layout = maps.embedding.basis, layout
        self.groups = [(maps._elements[element], own) for element, own in layout.groups]

    def __call__(self, positions: np.ndarray, columns: int) -> tuple[np.ndarray, Gradient]:
        frames = len(positions)
        expansion = Expansion(self.basis, self.layout, positions.take(self.layout.order, axis=1))
        # Before a matrix product BLAS copies both factors, which for a few rows costs more than the product.
        # A stack of single rows is multiplied in place.
        values, kept = np.zeros((frames, columns)), []
        for element, own in self.groups:
            invariants = expansion.invariants[:, own].reshape(-1, self.basis.size)
            x = (invariants[:, None] if len(invariants) <= _FEW_ROWS else invariants) @ element.axes
            x -= element.origin
            x[..., -2] = -0.5 * np.square(x).sum(axis=-1)
            x[..., -1] = 1.0
            kernel = x @ element.table
            kernel = np.exp(kernel, out=kernel).reshape(frames, -1, kernel.shape[-1])
            values += kernel.sum(axis=1) @ element.weights[:columns].T
            kept.append((x, kernel))

        def gradient(mix: np.ndarray | int) -> np.ndarray:
            slopes = np.empty_like(expansion.invariants)
            for (element, own), (x, kernel) in zip(self.groups, kept, strict=True):
                weights = element.weights[mix] if isinstance(mix, int) else (mix @ element.weights[:columns])[:, None]
                # Σ w k (c - x). The table's row of ones gives Σ w k, and the axes ignore the extension.
                sums = (kernel * weights).reshape(*x.shape[:-1], -1) @ element.table.T
                sums -= x * sums[..., -2:-1]
                slopes[:, own] = (sums @ element.axes.T).reshape(frames, -1, self.basis.size)
            by_pair = expansion.pull_back(slopes[:, :, None])[:, :, 0]
            return (by_pair.sum(axis=1) - by_pair.sum(axis=2)).take(self.layout.restore, axis=1)

        return values, gradient
