"""The physical prior of the direct model: a Morse bond between every pair of atoms.

It needs no list of bonds, so it holds through proton transfer and in any atom order. The energy map
learns what is left. Away from the data the prior keeps atoms apart and pulls stretched bonds back.
"""

from __future__ import annotations

import numpy as np
from ase.data import covalent_radii

from ..core.geometry import separations

_DEPTH = 3.0  # eV
_STIFFNESS = 2.2  # 1/Å


class MorsePrior:
    """V = D (t² - 2t), t = exp(-a (r - r₀)), with r₀ the sum of the covalent radii."""

    def __init__(self, numbers: np.ndarray) -> None:
        radii = covalent_radii[numbers]
        self._contact = _STIFFNESS * (radii[:, None] + radii)

    def __call__(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Energies (frames,) and gradients (frames, atoms, 3)."""
        vectors, r = separations(positions)
        t = np.exp(self._contact - _STIFFNESS * r)
        slope = (1 - t) * t * (2 * _DEPTH * _STIFFNESS) / r
        return np.einsum("fij,fij->f", t, t - 2) * (_DEPTH / 2), -(slope[:, :, None] @ vectors)[:, :, 0]
