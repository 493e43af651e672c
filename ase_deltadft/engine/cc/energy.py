"""Coupled-cluster energies."""

from __future__ import annotations

import numpy as np
from ase import units
from pyscf import cc, gto, scf
from pyscf.data.elements import chemcore

from ...errors import ConvergenceError
from ...levels import CCLevel
from ..molecule import DEFAULT_MEMORY_GB, molecule
from ..threads import using_blas_threads, using_threads
from .ccsd import solve_ccsd
from .hamiltonian import transformed
from .triples import triples_energy

_FEWEST_PAIRS = 5  # smaller molecules are cheap, and their models come close to single precision's round-off


def _reference(mol: gto.Mole, max_cycles: int) -> scf.hf.SCF:
    method = (scf.UHF if mol.spin else scf.RHF)(mol).set(conv_tol=1e-10, max_cycle=max_cycles, chkfile=None)
    method.kernel()
    if mol.spin:
        # Open shells often land on a saddle point, which would put a step in the Δ surface.
        for _ in range(3):
            orbitals, _, stable, _ = method.stability(return_status=True)
            if stable:
                break
            method.kernel(method.make_rdm1(orbitals, method.mo_occ))
    return method


def single_precision_GB(mol: gto.Mole, frozen: int) -> float:
    """The memory that the single-precision code needs, or infinity where it does not apply."""
    size, pairs = float(mol.nao), mol.nelectron // 2 - frozen
    if mol.spin or pairs < _FEWEST_PAIRS or mol.nao == mol.nelectron // 2:
        return np.inf
    return 0.5 + 1e-9 * (size**4 + 4 * pairs * size**3 + max(2 * size**4, 150 * (pairs * size) ** 2))


def _single_precision(reference: scf.hf.RHF, frozen: int, triples: bool, cycles: int, threads: int) -> float | None:
    hamiltonian, ladder = transformed(reference, frozen)
    with using_blas_threads(threads):
        if solved := solve_ccsd(hamiltonian, ladder, cycles):
            return solved[0] + (triples_energy(hamiltonian, *solved[1:]) if triples else 0.0)
    return None


def _stock_correlation(reference: scf.hf.SCF, frozen: int, triples: bool, cycles: int) -> float | None:
    """PySCF's correlation energy in hartree, or ``None`` if it does not converge."""
    method = cc.CCSD(reference, frozen).set(conv_tol=2e-8, conv_tol_normt=2e-5, max_cycle=cycles)
    method.async_io = False
    integrals = method.ao2mo()
    method.kernel(eris=integrals)
    return method.e_corr + (method.ccsd_t(eris=integrals) if triples else 0.0) if method.converged else None


def coupled_cluster_energy(
    numbers: np.ndarray,
    positions: np.ndarray,
    level: CCLevel,
    *,
    threads: int | None = None,
    memory_GB: float = DEFAULT_MEMORY_GB,
    max_cycles: int = 100,
) -> float:
    """The total energy in eV."""
    remedy = f"did not converge in {max_cycles} cycles. Check the geometry, charge and spin."
    with using_threads(threads) as threads:
        mol = molecule(numbers, positions, level, memory_GB)
        reference, frozen = _reference(mol, max_cycles), level.frozen_core * chemcore(mol)
        if not reference.converged:
            raise ConvergenceError(f"The Hartree-Fock reference of {level.name} {remedy}")
        settings = (reference, frozen, level.method.upper() == "CCSD(T)", max_cycles)
        fits = single_precision_GB(mol, frozen) <= memory_GB
        correlation = _single_precision(*settings, threads) if fits else _stock_correlation(*settings)
        if correlation is None:
            raise ConvergenceError(f"The CCSD iteration of {level.name} {remedy}")
        return float((reference.e_tot + correlation) * units.Hartree)
