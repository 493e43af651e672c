"""Fourier coefficients of the valence density (eq. 5), from a stored density.

As in the authors' code, there are 25 frequencies an axis, in a box of at least 20 bohr. The coefficients are
faded out towards the highest frequency in every direction. That smooths the density as a pseudopotential
does, and makes every rotation an isometry, not only those of the cube.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from ase import units
from pyscf import gto
from pyscf.gto.ft_ao import ft_ao

from .atomic_densities import superposed
from .density import coefficient_degrees, lone_atom

FREQUENCIES = 25
_PROBES = np.random.default_rng(0).normal(size=(30, 3))


def _solid_harmonics(points: np.ndarray, degree: int) -> np.ndarray:
    powers = [(x, y, degree - x - y) for x in range(degree, -1, -1) for y in range(degree - x, -1, -1)]
    return np.prod(points[:, None] ** np.array(powers), axis=2) @ gto.cart2sph(degree)


@cache
def _unturned(degree: int) -> np.ndarray:
    return np.linalg.pinv(_solid_harmonics(_PROBES, degree))


def turned(numbers: np.ndarray, density: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """The stored density of the geometry ``positions @ rotation``."""
    degrees, result = np.concatenate([coefficient_degrees(int(z)) for z in numbers]), density.copy()
    for degree in range(1, degrees.max() + 1):
        matrix = _unturned(degree) @ _solid_harmonics(_PROBES @ rotation.T, degree)
        result[degrees == degree] = (density[degrees == degree].reshape(-1, len(matrix)) @ matrix.T).ravel()
    return result


class FourierBasis:
    """Plane waves of a cube with that side in Å. Of each pair ±G one is kept, since the density is real."""

    def __init__(self, side: float) -> None:
        whole = np.indices([2 * FREQUENCIES - 1] * 3).reshape(3, -1).T - (FREQUENCIES - 1)
        half = whole[len(whole) // 2 + 1 :]
        reach = np.linalg.norm(half, axis=1) / FREQUENCIES
        self.side, self.indices = side, half[reach < 1]
        self.fade = np.cos(np.pi / 2 * np.clip(2.5 * reach[reach < 1] - 1.5, 0, 1)) ** 2
        self._lookup = np.ascontiguousarray(self.indices.T + FREQUENCIES - 1)
        self._lookup = np.array([self._lookup[0] * (2 * FREQUENCIES - 1) + self._lookup[1], self._lookup[2]])
        self._tables: dict[int, np.ndarray] = {}

    def _table(self, number: int) -> np.ndarray:
        """The transforms of an atom's functions, real and imaginary parts interleaved."""
        if number not in self._tables:
            values = ft_ao(lone_atom(number), self.indices * (2 * np.pi * units.Bohr / self.side)).T * self.fade
            self._tables[number] = np.ascontiguousarray(values).view(float)
        return self._tables[number]

    def __call__(self, numbers: np.ndarray, positions: np.ndarray, densities: np.ndarray) -> np.ndarray:
        """Real vectors (frames, coefficients), from positions (frames, atoms, 3) and their stored densities."""
        valence, start = densities - superposed(numbers)[0], 0
        waves = np.exp(-2j * np.pi / self.side * positions[..., None] * np.arange(1 - FREQUENCIES, FREQUENCIES))
        result = np.zeros((len(positions), len(self.indices)), complex)
        for atom, number in enumerate(numbers):
            table = self._table(int(number))
            forms = (valence[:, start : (start := start + len(table))] @ table).view(complex)
            for total, form, (x, y, z) in zip(result, forms, waves[:, atom], strict=True):
                form *= np.outer(x, y).take(self._lookup[0])
                form *= z.take(self._lookup[1])
                total += form
        return result.view(float)
