"""The descriptor: an atom's surroundings, as numbers that do not change under rotation, reflection or reordering.

    A[i, e, n, l, m] = Σ over atoms j of element e of  g_nl(r_ij) Y_lm(r̂_ij)

The g are Gaussians in ln r, damped by a power of r. The descriptor consists of the terms with l = 0 and of the power
spectrum Σ_m A[e, n, l, m] A[e', n', l, m] for l = 1, 2, 3. It plays the part of the paper's nuclear potential.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...numerics import harmonics

_NOWHERE = 1e4  # Å; an atom's distance from itself, where every radial function has died out


def radial_functions(
    counts: tuple[int, ...] = (10, 6, 5, 3),
    reach: tuple[float, float] = (0.8, 4.5),
    damping: tuple[float, ...] = (1.5, 0.6, 0.6, 0.6),
    weights: tuple[float, ...] = (1.0, 0.9, 0.65, 0.4),
    breadth: float = 1.0,
) -> np.ndarray:
    """Rows (l, a, b, c) that define g = exp(a + b ln r + c ln² r), ordered by l."""
    rows = []
    for degree, (count, power, weight) in enumerate(zip(counts, damping, weights, strict=True)):
        centres, spacing = np.linspace(np.log(reach[0]), np.log(reach[1]), count, retstep=True)
        curvature = 0.5 / (breadth * spacing) ** 2
        rows += [(degree, np.log(weight) - curvature * t**2, 2 * curvature * t - power, -curvature) for t in centres]
    return np.array(rows)


@dataclass(frozen=True)
class Layout:
    """A composition, with its atoms sorted by element.

    ``order`` sorts the caller's atoms and ``restore`` undoes it. ``groups`` pairs the index of each
    element that is present with the slice of its atoms. ``species`` is (atoms, elements), one-hot.
    """

    numbers: np.ndarray
    order: np.ndarray
    restore: np.ndarray
    groups: list[tuple[int, slice]]
    species: np.ndarray

    @classmethod
    def of(cls, numbers: np.ndarray, elements: np.ndarray) -> Layout:
        order = np.argsort(numbers, kind="stable")
        ordered = numbers[order]
        starts, stops = np.searchsorted(ordered, elements), np.searchsorted(ordered, elements, "right")
        groups = [(e, slice(a, b)) for e, (a, b) in enumerate(zip(starts, stops, strict=True)) if b > a]
        return cls(ordered, order, np.argsort(order), groups, (ordered[:, None] == elements).astype(float))


class DescriptorBasis:
    """The constant tables of the expansion. A channel is one (n, l, m)."""

    def __init__(self, radial: np.ndarray, n_elements: int) -> None:
        self.radial, self.n_elements = radial, n_elements
        degrees = radial[:, 0].astype(int)
        n, lm = np.array([(n, d * d + m) for n, d in enumerate(degrees) for m in range(2 * d + 1)]).T
        self.exponents = np.ascontiguousarray(radial[:, 1:].T)
        self.to_channels = np.eye(len(radial))[:, n].copy()
        self.angular = np.ascontiguousarray(harmonics.VALUES[lm].T)
        self.angular_gradient = harmonics.GRADIENTS[lm].reshape(len(lm), -1)
        # A harmonic is a polynomial of degree l, so its slope along the bond is l times itself. That comes off here.
        self.log_slope = np.column_stack([radial[n, 2] - degrees[n], 2 * radial[n, 3]])
        index = np.arange(n_elements * len(n)).reshape(n_elements, -1)
        # For each l, where its (elements × n, m) block sits among an atom's coefficients.
        self.blocks = [index[:, degrees[n] == d].reshape(-1, 2 * d + 1) for d in range(4)]
        self.unblock = np.argsort(np.concatenate([block.ravel() for block in self.blocks]))
        self.size = len(self.blocks[0])
        self.triangles, self.squares = [], []
        for block in self.blocks[1:]:
            i, j = np.triu_indices(len(block))
            square = np.empty((len(block), len(block)), int)
            square[i, j] = square[j, i] = self.size + np.arange(len(i))
            self.triangles.append(i * len(block) + j)
            self.squares.append(square)
            self.size += len(i)
        # The derivative of a product by one factor is doubled for a square.
        self.doubling = np.ones(self.size)
        self.doubling[np.concatenate([square.diagonal() for square in self.squares])] = 2.0

    def unpacked(self, slopes: np.ndarray) -> list[np.ndarray]:
        """Derivatives (sites, functions, size) by the descriptor, as one matrix for each l, site and function."""
        slopes = slopes * self.doubling
        return [slopes[..., : len(self.blocks[0])], *(slopes.take(square, axis=2) for square in self.squares)]


class Expansion:
    """The expansion of geometries (frames, atoms, 3), whose atoms are in the order of ``layout``.

    ``descriptor`` is (frames, atoms, basis.size). ``blocks[l]`` is (frames × atoms, elements × n, m).
    """

    def __init__(self, basis: DescriptorBasis, layout: Layout, positions: np.ndarray) -> None:
        self.basis, self.layout = basis, layout
        frames, atoms = self.shape = positions.shape[:2]
        # With the axis first, unlike `separations`, every product below runs over contiguous memory.
        by_axis = positions.transpose(2, 0, 1)
        separation = (by_axis[:, :, None, :] - by_axis[:, :, :, None]).reshape(3, -1)
        self.r = np.sqrt(np.einsum("xp,xp->p", separation, separation))
        self.r.reshape(frames, -1)[:, :: atoms + 1] = _NOWHERE
        self.direction = separation / self.r
        self._powers = np.empty((3, len(self.r)))
        self._powers[0], self._powers[1] = 1.0, np.log(self.r)
        np.square(self._powers[1], out=self._powers[2])
        self._monomials = harmonics.monomials(self.direction)
        # The floor keeps the products below clear of subnormal numbers, which are slow.
        self._radial = np.exp(np.maximum(self._powers.T @ basis.exponents, -80.0)) @ basis.to_channels
        self._pairs = self._radial * (self._monomials.T @ basis.angular)
        coefficients = (layout.species.T @ self._pairs.reshape(frames * atoms, atoms, -1)).reshape(frames * atoms, -1)
        self.blocks = [coefficients.take(block, axis=1) for block in basis.blocks]
        parts = [self.blocks[0][..., 0]]
        for block, triangle in zip(self.blocks[1:], basis.triangles, strict=True):
            parts.append((block @ block.transpose(0, 2, 1).copy()).reshape(len(block), -1).take(triangle, axis=1))
        self.descriptor = np.concatenate(parts, axis=1).reshape(frames, atoms, -1)

    def pull_back(self, slopes: list[np.ndarray]) -> np.ndarray:
        """The chain rule, for several functions of each atom's descriptor at once.

        ``slopes`` are their derivatives by the descriptor, `DescriptorBasis.unpacked`. The result
        (frames, atoms i, functions, atoms j, 3) is their derivatives by the vector from i to j.
        """
        basis, (frames, atoms), count = self.basis, self.shape, slopes[0].shape[1]
        sites = frames * atoms
        parts = slopes[:1]
        for block, square in zip(self.blocks[1:], slopes[1:], strict=True):
            parts.append((square.reshape(sites, -1, square.shape[-1]) @ block).reshape(sites, count, -1))
        by_coefficient = np.concatenate(parts, axis=2).take(basis.unblock, axis=2)
        by_pair = self.layout.species @ by_coefficient.reshape(sites, count, basis.n_elements, -1)

        def per_pair(array: np.ndarray) -> np.ndarray:
            return array.reshape(sites, 1, atoms, -1)

        flat = (-1, by_pair.shape[-1])
        radial = ((by_pair * per_pair(self._pairs)).reshape(flat) @ basis.log_slope).reshape(sites, count, atoms, 2)
        by_pair *= per_pair(self._radial)
        angular = (by_pair.reshape(flat) @ basis.angular_gradient).reshape(sites, count, atoms, 3, 10)
        gradient = np.einsum("isjxk,ijk->isjx", angular, self._monomials[:10].T.copy().reshape(sites, atoms, 10))
        along = radial[..., 0] + radial[..., 1] * self._powers[1].reshape(sites, 1, atoms)
        gradient += along[..., None] * per_pair(self.direction.T)
        gradient /= per_pair(self.r)
        return gradient.reshape(frames, atoms, count, atoms, 3)
