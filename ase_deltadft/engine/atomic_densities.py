"""Spherical free atoms: their superposition (SAD), and the cores that a valence density leaves out."""

from __future__ import annotations

import warnings
from functools import cache

import numpy as np
from pyscf.data.elements import chemcore
from pyscf.scf.atom_hf import get_atm_nrhf
from scipy.linalg import block_diag

from .coulomb import CoulombFit
from .molecule import DENSITY_BASIS, with_basis


@cache
def _density_matrices(number: int, basis: str) -> tuple[np.ndarray, np.ndarray]:
    """A neutral atom's core and valence, from spherically averaged Hartree-Fock."""
    atom = with_basis(np.array([number]), np.zeros((1, 3)), basis)
    with warnings.catch_warnings(action="ignore"):
        _, energies, orbitals, occupations = get_atm_nrhf(atom).popitem()[1]
    in_core = np.argsort(np.argsort(energies)) < chemcore(atom)
    return (orbitals * occupations * in_core) @ orbitals.T, (orbitals * occupations * ~in_core) @ orbitals.T


def superposed_matrix(numbers: np.ndarray, basis: str) -> np.ndarray:
    """The SAD density matrix. It is the same at every geometry."""
    return block_diag(*(sum(_density_matrices(int(z), basis)) for z in numbers))


@cache
def _fitted(number: int) -> np.ndarray:
    fit = CoulombFit(with_basis(np.array([number]), np.zeros((1, 3)), "def2-SVP"), DENSITY_BASIS)
    return np.array([fit.coefficients(matrix) for matrix in _density_matrices(number, "def2-SVP")])


def superposed(numbers: np.ndarray) -> np.ndarray:
    """(2, coefficients): the core and the valence of the SAD, each as a stored density."""
    return np.concatenate([_fitted(int(z)) for z in numbers], axis=1)


def valence_electrons(numbers: np.ndarray) -> int:
    """Of the neutral molecule."""
    return int(numbers.sum()) - 2 * chemcore(with_basis(numbers, np.zeros((len(numbers), 3)), "def2-SVP"))
