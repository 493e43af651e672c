"""Prediction with the atomic representation. One kernel evaluation serves all maps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from ..maps import Gradient
from .descriptor import Expansion, Layout
from .projection import Projection

_FEW_ROWS = 8


def _times(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Rows (atoms, frames, n) times a matrix. Before a matrix product BLAS copies both factors, which for a few rows
    costs more than the product. A stack of single rows is multiplied in place."""
    atoms, frames, size = rows.shape
    if frames == 1 and atoms <= _FEW_ROWS:
        return rows @ matrix
    return (rows.reshape(-1, size) @ matrix).reshape(atoms, frames, -1)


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
    """Inducing points (m, d) and their weights (m, COLUMNS), element after element, ``counts`` of each."""

    name: ClassVar[str] = "atomic"
    prior: ClassVar[bool] = True

    projection: Projection
    counts: np.ndarray
    inducing: np.ndarray
    weights: np.ndarray

    @property
    def fast(self) -> bool:
        return True

    @cached_property
    def _elements(self) -> list[_Element]:
        inducing, weights = (np.split(a, np.cumsum(self.counts)[:-1]) for a in (self.inducing, self.weights))
        return [
            _Element(
                np.ascontiguousarray(np.vstack([c.T, np.ones(len(c)), -0.5 * np.sum(c * c, axis=1)])),
                w.T.copy(),
                np.pad(axes, [(0, 0), (0, 2)]),
                np.append(mean @ axes, [0.0, -1.0]),
            )
            for c, w, mean, axes in zip(inducing, weights, self.projection.means, self.projection.axes, strict=True)
        ]

    def surface(self, numbers: np.ndarray) -> AtomicSurface:
        return AtomicSurface(self, Layout.of(numbers, self.projection.elements))

    def arrays(self) -> dict[str, np.ndarray]:
        return self.projection.arrays() | {
            "counts": self.counts,
            "centres": self.inducing,
            "weights": self.weights,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> AtomicMaps:
        return cls(Projection.from_arrays(arrays), arrays["counts"], arrays["centres"], arrays["weights"])


class AtomicSurface:
    """The maps for one list of atoms."""

    def __init__(self, maps: AtomicMaps, layout: Layout) -> None:
        # glibc keeps as much freed memory as twice the largest block it has seen. Without this one it would hand
        # a large molecule's work arrays back after every call, and fetching them again doubles the call's time.
        np.empty(30_000_000, np.uint8)
        self.basis, self.layout = maps.projection.basis, layout
        self.groups = [(maps._elements[element], atoms_of_element) for element, atoms_of_element in layout.groups]
        by_atom = [
            element
            for element, atoms_of_element in self.groups
            for _ in range(atoms_of_element.start, atoms_of_element.stop)
        ]
        self.origins = np.array([element.origin for element in by_atom])[:, None]
        self.moments = np.array([element.moments for element in by_atom])
        self.constants = self.moments[..., -2].sum(axis=0)

    def __call__(self, positions: np.ndarray, columns: int) -> tuple[np.ndarray, Gradient]:
        """Arrays are (atoms, frames, ...) here, so that each element's rows lie together."""
        frames, atoms = positions.shape[:2]
        expansion = Expansion(self.basis, self.layout, positions.take(self.layout.order, axis=1))
        descriptor = expansion.descriptor.swapaxes(0, 1)
        x = np.empty((atoms, frames, self.origins.shape[-1]))
        for element, atoms_of_element in self.groups:
            x[atoms_of_element] = _times(descriptor[atoms_of_element], element.axes)
        x -= self.origins
        x[..., -2] = 0.5 - 0.5 * np.add.reduce(x * x, axis=-1)
        values, kernels = self.constants[:columns], []
        for element, atoms_of_element in self.groups:
            kernel = _times(x[atoms_of_element], element.table)
            kernels.append(np.expm1(kernel, out=kernel))
            values = values + np.add.reduce(kernel) @ element.weights[:columns].T

        def gradient(mix: np.ndarray | int) -> np.ndarray:
            # Σ w k (c - x). The table's row of ones gives Σ w k, and the axes ignore the extension.
            sums, slopes = np.empty_like(x), np.empty((frames, atoms, self.basis.size))
            for (element, atoms_of_element), kernel in zip(self.groups, kernels, strict=True):
                weights = element.weights[mix] if isinstance(mix, int) else mix @ element.weights[:columns]
                sums[atoms_of_element] = _times(kernel * weights, element.table.T)
            sums += self.moments[:, mix, None] if isinstance(mix, int) else mix @ self.moments[:, :columns]
            sums -= x * sums[..., -2:-1]
            for element, atoms_of_element in self.groups:
                slopes[:, atoms_of_element] = _times(sums[atoms_of_element], element.axes.T).swapaxes(0, 1)
            by_pair = expansion.pull_back(self.basis.unpacked(slopes.reshape(-1, 1, self.basis.size)))[:, :, 0]
            return np.add.reduce(by_pair - by_pair.swapaxes(1, 2), axis=1).take(self.layout.restore, axis=1)

        return values, gradient
