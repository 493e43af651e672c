"""How far a molecule is from a single determinant, by the size of its CCSD amplitudes.

T1 is the root mean square single excitation of an electron (Lee and Taylor), D1 the largest singular value of the
singles (Janssen and Nielsen), and D2 that of the doubles (Nielsen and Janssen).
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np


def _largest_singular_value(array: np.ndarray, axis: int) -> float:
    """Of the array as a matrix from one axis to all the others."""
    if not array.size:
        return 0.0
    matrix = np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1)
    return float(np.sqrt(np.linalg.eigvalsh(matrix @ matrix.T)[-1]))


def amplitude_diagnostics(singles: Sequence[np.ndarray], doubles: np.ndarray) -> dict[str, float]:
    """From the singles [i, a] of each spin, or of the one that counts twice, and the doubles of opposite spins.
    CCSD is exact for two electrons, which therefore get none."""
    electrons = sum(map(len, singles)) * 2 // len(singles)
    if electrons <= 2:
        return {}
    return {
        "T1": float(np.sqrt(np.mean([np.sum(of_spin**2) for of_spin in singles]) / electrons)),
        "D1": max(_largest_singular_value(of_spin, 0) for of_spin in singles),
        "D2": max(_largest_singular_value(doubles, axis) for axis in range(4)),
    }
