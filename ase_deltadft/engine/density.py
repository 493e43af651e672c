"""Stored densities: projecting one on each atom, and its values in space."""

from __future__ import annotations

from functools import cache, lru_cache

import numpy as np
from ase import units
from pyscf import gto, lib

from ..core.structure import formula
from .molecule import DENSITY_BASIS, with_basis

# Exponents in 1/bohr² of the Gaussians that the density is projected on, for l = 0 to 3.
_PROBES = ((0.25, 0.5, 1.0, 2.0, 4.0, 8.0), (0.25, 0.6, 1.5, 4.0), (0.3, 0.9, 2.7), (0.4, 1.4))
_PROBE_SHELLS = [[degree, [exponent, 1.0]] for degree, row in enumerate(_PROBES) for exponent in row]


@cache
def lone_atom(number: int) -> gto.Mole:
    """One atom at the origin, in the basis of a stored density."""
    return with_basis(np.array([number]), np.zeros((1, 3)), DENSITY_BASIS)


@cache
def coefficient_degrees(number: int) -> np.ndarray:
    """The l of each of an atom's coefficients in a stored density."""
    atom = lone_atom(number)
    return np.repeat([atom.bas_angular(shell) for shell in range(atom.nbas)], np.diff(atom.ao_loc))


@cache
def _orthonormaliser() -> np.ndarray:
    values, vectors = np.linalg.eigh(gto.M(atom="He", basis={"He": _PROBE_SHELLS}).intor("int1e_ovlp"))
    return (vectors / values**0.5) @ vectors.T


@lru_cache(maxsize=16)
def _probes_and_basis(numbers: tuple[int, ...]) -> tuple[gto.Mole, int]:
    z, places = np.array(numbers), np.zeros((len(numbers), 3))
    probes = with_basis(z, places, {formula([number]): _PROBE_SHELLS for number in set(numbers)})
    return gto.conc_mol(probes, with_basis(z, places, DENSITY_BASIS)), probes.nbas


def density_power_spectrum(numbers: np.ndarray, positions: np.ndarray, density: np.ndarray) -> np.ndarray:
    """(atoms, entries): the l = 0 projections on each atom, and the power spectrum of the rest."""
    both, split = _probes_and_basis(tuple(numbers.tolist()))
    placed = both.set_geom_(np.vstack([positions, positions]), inplace=False)
    with lib.with_omp_threads(1):
        overlap = placed.intor("int1e_ovlp", shls_slice=(0, split, split, both.nbas))
    projections = (overlap @ density).reshape(len(numbers), -1) @ _orthonormaliser()
    edges = np.cumsum([len(row) * (2 * degree + 1) for degree, row in enumerate(_PROBES)])
    spherical, *others = np.split(projections, edges[:-1], axis=1)
    parts = [spherical]
    for block, row in zip(others, _PROBES[1:], strict=True):
        block = block.reshape(len(numbers), len(row), -1)
        parts.append((block @ block.swapaxes(1, 2))[..., *np.triu_indices(len(row))])
    return np.concatenate(parts, axis=1)


def density_at(numbers: np.ndarray, positions: np.ndarray, density: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Electrons per Å³ at points (n, 3) in Å."""
    aux = with_basis(numbers, positions, DENSITY_BASIS)
    blocks = np.array_split(points / units.Bohr, 1 + len(points) // 4000)
    return np.concatenate([aux.eval_gto("GTOval", block) @ density for block in blocks]) / units.Bohr**3
