"""Density-fitted Hartree-Fock, in atomic units. A closed shell has one set of orbitals, and an open shell two.

It is written here because PySCF's multiplies all three-index integrals by the fitting metric, which in a large basis
costs as much as the whole SCF. We multiply only their few occupied rows.
"""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pyscf import df, gto, lib, scf
from scipy.linalg import blas, eigh

from ..core.errors import ConvergenceError
from .molecule import natural_orbitals

_BLOCK_BYTES = 400_000_000  # of integrals that are computed at a time
_SMALLEST_OVERLAP = 1e-10  # combinations of functions with a smaller norm are dropped
_MOST_CYCLES, _KEPT_CYCLES = 100, 10


class FittedIntegrals:
    """The integrals (P|μν), as (fitting functions, lower triangle). With L Lᵀ = (P|Q), the factors B = L⁻¹ (P|μν)
    give (μν|λσ) = Σ B B. Integrals that would fill over half the molecule's memory go to a scratch file."""

    def __init__(self, mol: gto.Mole, aux: gto.Mole) -> None:
        self.mol, self.aux = mol, aux
        self.cholesky = np.linalg.cholesky(aux.intor("int2c2e"))
        shape = (aux.nao, mol.nao * (mol.nao + 1) // 2)
        in_memory = 8e-6 * shape[0] * shape[1] < mol.max_memory / 2
        with tempfile.TemporaryFile(dir=lib.param.TMPDIR) as scratch:
            self.packed = np.empty(shape) if in_memory else np.memmap(scratch, float, "w+", shape=shape)
        edges = aux.ao_loc_nr()
        for shells in np.array_split(np.arange(aux.nbas), min(aux.nbas, 1 + self.packed.nbytes // _BLOCK_BYTES)):
            first, last = shells[0], shells[-1] + 1
            rows = self.packed[edges[first] : edges[last]]
            df.incore.aux_e2(mol, aux, aosym="s2ij", shls_slice=(0, mol.nbas, 0, mol.nbas, first, last), out=rows)

    def _solve(self, array: np.ndarray, transposed: bool = False) -> np.ndarray:
        """L⁻¹ or L⁻ᵀ times the first axis, in place."""
        flat = array.reshape(len(array), -1).T
        solved = blas.dtrsm(1.0, self.cholesky.T, flat, side=1, trans_a=transposed, overwrite_b=True)
        return solved.T.reshape(array.shape)

    def factors(self, orbitals: np.ndarray | None = None) -> np.ndarray:
        """B as (fitting functions, orbitals, functions), for orbitals in rows. Without them, all of B."""
        if orbitals is None:
            return lib.unpack_tril(self._solve(np.array(self.packed)))
        half = np.empty((len(self.packed), *orbitals.shape))
        triangle = np.zeros((self.mol.nao, self.mol.nao))
        for packed, product in zip(self.packed, half if half.size else (), strict=False):
            lib.unpack_tril(packed, filltriu=0, out=triangle)
            blas.dsymm(1.0, triangle.T, orbitals.T, c=product.T, overwrite_c=True)
        return self._solve(half) if half.size else half

    def coulomb(self, fitted_density: np.ndarray) -> np.ndarray:
        """J of a density that is given by its product with the factors."""
        return lib.unpack_tril(self._solve(fitted_density.copy(), transposed=True) @ self.packed)


@dataclass(frozen=True)
class Orbitals:
    """One spin's canonical orbitals (functions, orbitals), of which the first ``occupied`` are filled.
    ``factors`` are those of the occupied ones, as `FittedIntegrals.factors` gives them."""

    coefficients: np.ndarray
    energies: np.ndarray
    occupied: int
    factors: np.ndarray

    @property
    def occupied_rows(self) -> np.ndarray:
        return self.coefficients[:, : self.occupied].T


def projected(rows: np.ndarray, source: gto.Mole, target: gto.Mole) -> np.ndarray:
    """Occupied orbitals of one basis, as nearly as another basis can give them, made orthonormal again."""
    overlap = target.intor("int1e_ovlp")
    rows = np.linalg.solve(overlap, gto.intor_cross("int1e_ovlp", target, source) @ rows.T).T
    return np.linalg.solve(np.linalg.cholesky(rows @ overlap @ rows.T), rows)


def _atomic_guess(mol: gto.Mole) -> list[np.ndarray]:
    densities = scf.uhf.init_guess_by_minao(mol) if mol.spin else [scf.hf.init_guess_by_minao(mol) / 2]
    return [natural_orbitals(np.asarray(density)) for density in densities]


def _canonical(
    fock: np.ndarray, coefficients: np.ndarray, occupied: int, factors: np.ndarray
) -> tuple[Orbitals, float]:
    """Orbitals that diagonalise the occupied and the virtual block, and the second-order estimate of what the
    remaining gradient would lower this spin's energy by."""
    filled, empty = np.split(coefficients, [occupied], axis=1)
    (low, among_filled), (high, among_empty) = (np.linalg.eigh(c.T @ fock @ c) for c in (filled, empty))
    filled, empty = filled @ among_filled, empty @ among_empty
    lowering = np.sum((filled.T @ fock @ empty) ** 2 / (low[:, None] - high))
    return Orbitals(np.hstack([filled, empty]), np.append(low, high), occupied, among_filled.T @ factors), lowering


def hartree_fock(
    integrals: FittedIntegrals, tolerance: float, guess: Sequence[np.ndarray] | None = None
) -> tuple[float, list[Orbitals]]:
    """The energy, and each spin's orbitals once their gradient is below ``tolerance``. ``guess`` holds each spin's
    occupied orbitals in rows."""
    mol, rows = integrals.mol, list(guess or _atomic_guess(integrals.mol))
    overlap, core = mol.intor("int1e_ovlp"), scf.hf.get_hcore(mol)
    norms, vectors = np.linalg.eigh(overlap)
    orthonormal = vectors[:, norms > _SMALLEST_OVERLAP] / np.sqrt(norms[norms > _SMALLEST_OVERLAP])
    weight, diis = 2 / len(rows), lib.diis.DIIS(incore=True)
    diis.space = _KEPT_CYCLES
    coefficients: list[np.ndarray] = []
    for cycle in range(_MOST_CYCLES):
        factors = [integrals.factors(occupied) for occupied in rows]
        coulomb = integrals.coulomb(weight * np.sum(list(map(np.tensordot, factors, rows)), axis=0))
        focks = np.array([core + coulomb - b.reshape(-1, mol.nao).T @ b.reshape(-1, mol.nao) for b in factors])
        by_spin = list(zip(focks, rows, strict=True))
        products = np.array([(orthonormal.T @ (f @ c.T)) @ (c @ overlap @ orthonormal) for f, c in by_spin])
        gradient = products - products.swapaxes(1, 2)  # F D S − S D F
        if cycle and np.linalg.norm(gradient) * np.sqrt(weight) < tolerance:
            energy = mol.energy_nuc() + weight / 2 * sum(np.vdot(c @ (core + f), c) for f, c in by_spin)
            spins = list(map(_canonical, focks, coefficients, mol.nelec, factors))
            return float(energy + weight * sum(lowering for _, lowering in spins)), [spin for spin, _ in spins]
        # The density of superposed atoms is not that of any orbitals, so its gradient would mislead DIIS.
        mixed = diis.update(focks, gradient) if cycle or guess else focks
        coefficients = [orthonormal @ eigh(orthonormal.T @ fock @ orthonormal, driver="evd")[1] for fock in mixed]
        rows = [np.ascontiguousarray(c[:, :count].T) for c, count in zip(coefficients, mol.nelec, strict=False)]
    raise ConvergenceError(f"the Hartree-Fock reference of MP2 did not converge in {_MOST_CYCLES} cycles")
