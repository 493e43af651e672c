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
    """One element's arrays, laid out for speed. With x extended by (-|x|² / 2, 1), k = exp(x @ table).

    The kernel is wide and its weights are large, so sums are taken over k - 1, which has far less round-off.
    """

    table: np.ndarray
    weights: np.ndarray
    axes: np.ndarray
    origin: np.ndarray

    @cached_property
    def moments(self) -> np.ndarray:
        """Σ w c, Σ w and one unused sum, for each column."""
        return self.weights @ self.table.T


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
        # glibc keeps as much freed memory as twice the largest block it has seen. Without this one it would hand
        # a large molecule's work arrays back after every call, and fetching them again doubles the call's time.
        np.empty(30_000_000, np.uint8)
        self.basis, self.layout = maps.embedding.basis, layout
        self.groups = [(maps._elements[element], own) for element, own in layout.groups]
        self.constants = np.sum([e.moments[:, -2] * (own.stop - own.start) for e, own in self.groups], axis=0)

    def __call__(self, positions: np.ndarray, columns: int) -> tuple[np.ndarray, Gradient]:
        frames = len(positions)
        expansion = Expansion(self.basis, self.layout, positions.take(self.layout.order, axis=1))
        values, kept = self.constants[None, :columns].repeat(frames, axis=0), []
        for element, own in self.groups:
            invariants = expansion.invariants[:, own].reshape(-1, self.basis.size)
            # Before a matrix product BLAS copies both factors, which for a few rows costs more than the product.
            # A stack of single rows is multiplied in place.
            x = (invariants[:, None] if len(invariants) <= _FEW_ROWS else invariants) @ element.axes
            x -= element.origin
            x[..., -2] = -0.5 * np.square(x).sum(axis=-1)
            x[..., -1] = 1.0
            kernel = x @ element.table
            kernel = np.expm1(kernel, out=kernel).reshape(frames, -1, kernel.shape[-1])
            values += kernel.sum(axis=1) @ element.weights[:columns].T
            kept.append((x, kernel))

        def gradient(mix: np.ndarray | int) -> np.ndarray:
            slopes = np.empty_like(expansion.invariants)
            for (element, own), (x, kernel) in zip(self.groups, kept, strict=True):
                if isinstance(mix, int):
                    weights, moments = element.weights[mix], element.moments[mix]
                else:
                    weights = (mix @ element.weights[:columns])[:, None]
                    moments = (mix @ element.moments[:columns]).repeat(kernel.shape[1], axis=0).reshape(x.shape)
                # Σ w k (c - x). The table's row of ones gives Σ w k, and the axes ignore the extension.
                sums = (kernel * weights).reshape(*x.shape[:-1], -1) @ element.table.T + moments
                sums -= x * sums[..., -2:-1]
                slopes[:, own] = (sums @ element.axes.T).reshape(frames, -1, self.basis.size)
            by_pair = expansion.pull_back(self.basis.unpacked(slopes.reshape(-1, 1, self.basis.size)))[:, :, 0]
            return (by_pair.sum(axis=1) - by_pair.sum(axis=2)).take(self.layout.restore, axis=1)

        return values, gradient
