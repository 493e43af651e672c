"""The density in an auxiliary basis, and the Coulomb energy and gradient that follow from it."""

from __future__ import annotations

import numpy as np
from pyscf import df, gto, lib
from scipy.linalg import cho_factor, cho_solve

from .molecule import atomic_numbers, sum_by_atom, with_basis


class CoulombFit:
    """Fits density matrices in the Coulomb metric: c = (P|Q)⁻¹ (Q|μν) D_μν."""

    def __init__(self, mol: gto.Mole, auxbasis: str) -> None:
        self.mol = mol
        self.aux = with_basis(atomic_numbers(mol), mol.atom_coords("Angstrom"), auxbasis)
        self._metric = cho_factor(self.aux.intor("int2c2e"))
        fits = 4 * mol.nao**2 * self.aux.nao < 0.3e6 * mol.max_memory
        self._kept = df.incore.aux_e2(mol, self.aux, aosym="s2ij") if fits else None

    def _integrals_of(self, atom: int, name: str, aosym: str) -> np.ndarray:
        first, last = self.aux.aoslice_by_atom()[atom, :2]
        shells = (0, self.mol.nbas, 0, self.mol.nbas, first, last)
        return df.incore.aux_e2(self.mol, self.aux, name, aosym=aosym, shls_slice=shells)

    def _integrals(self, atom: int, functions: slice) -> np.ndarray:
        return self._integrals_of(atom, "int3c2e", "s2ij") if self._kept is None else self._kept[:, functions]

    def _atoms(self) -> list[tuple[int, slice]]:
        return [(atom, slice(*row[2:])) for atom, row in enumerate(self.aux.aoslice_by_atom())]

    def coefficients(self, density: np.ndarray) -> np.ndarray:
        packed = lib.pack_tril(2 * density - np.diag(density.diagonal()))
        return cho_solve(self._metric, np.concatenate([packed @ self._integrals(*a) for a in self._atoms()]))

    def matrix(self, coefficients: np.ndarray) -> np.ndarray:
        """The Coulomb matrix of a fitted density."""
        return lib.unpack_tril(
            sum(self._integrals(a, functions) @ coefficients[functions] for a, functions in self._atoms())
        )

    def gradient(self, density: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """The nuclear gradient of the Coulomb energy, (atoms, 3), in atomic units."""
        metric = coefficients * (self.aux.intor("int2c2e_ip1") @ coefficients)
        gradient = sum_by_atom(self.aux, metric)
        for atom, functions in self._atoms():
            integrals = self._integrals_of(atom, "int3c2e_ip1", "s1").transpose(0, 3, 2, 1)
            contracted = coefficients[functions] @ integrals.reshape(3, -1, density.size)
            part = 2 * sum_by_atom(self.mol, (contracted.reshape(3, *density.shape) * density).sum(axis=1))
            gradient -= part
            # Moving all three centres changes nothing, which gives the auxiliary centre's share.
            gradient[atom] += part.sum(axis=0)
        return gradient
