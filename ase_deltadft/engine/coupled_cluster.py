"""Coupled-cluster energies."""

from __future__ import annotations

import numpy as np
from ase import units
from pyscf import cc, gto, scf

from ..errors import ConvergenceError
from ..levels import CCLevel
from .molecule import DEFAULT_MEMORY_GB, molecule, using_threads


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
    with using_threads(threads):
        reference = _reference(molecule(numbers, positions, level, memory_GB), max_cycles)
        if not reference.converged:
            raise ConvergenceError(f"The Hartree-Fock reference of {level.name} {remedy}")
        method = cc.CCSD(reference).set(conv_tol=2e-8, conv_tol_normt=2e-5, max_cycle=max_cycles)
        method.async_io = False
        if level.frozen_core:
            method.set_frozen()
        integrals = method.ao2mo()
        method.kernel(eris=integrals)
        if not method.converged:
            raise ConvergenceError(f"The CCSD iteration of {level.name} {remedy}")
        triples = method.ccsd_t(eris=integrals) if level.method.upper() == "CCSD(T)" else 0.0
        return float((method.e_tot + triples) * units.Hartree)
