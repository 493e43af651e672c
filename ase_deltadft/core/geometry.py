"""Distances between atoms, and when two structures are the same geometry."""

from __future__ import annotations

import numpy as np

SAME_GEOMETRY = 2e-4  # Å in every distance: wide enough for coordinates rounded to four decimals
SAME_KEY = 2e-5  # in every entry of `geometry_key`, which averages over the distances


def separations(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The vectors from atom i to atom j (..., atoms, atoms, 3) and their lengths, which are infinite for i = j."""
    vectors = positions[..., None, :, :] - positions[..., None, :]
    lengths = np.sqrt(np.einsum("...x,...x->...", vectors, vectors))
    np.einsum("...ii->...i", lengths)[...] = np.inf
    return vectors, lengths


def distances(positions: np.ndarray) -> np.ndarray:
    """(..., atoms, atoms) from positions (..., atoms, 3), with infinity on the diagonal."""
    return separations(positions)[1]


def _pairs(numbers: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pair of atoms: the lower atomic number, the higher one, and the distance."""
    i, j = np.triu_indices(len(numbers), 1)
    return np.minimum(numbers[i], numbers[j]), np.maximum(numbers[i], numbers[j]), distances(positions)[i, j]


def fingerprint(numbers: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """All distances, sorted within each pair of elements. Rotated, mirrored and reordered copies share them."""
    lower, higher, r = _pairs(numbers, positions)
    return r[np.lexsort((r, higher, lower))]


def geometry_key(numbers: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The `fingerprint` condensed to four averages. A bundle stores these to know its training frames."""
    lower, higher, r = _pairs(numbers, positions)
    return np.array([np.average(f, weights=(lower * higher) ** 0.5) for f in (r, 1 / r, np.sin(5 * r), np.cos(7 * r))])
