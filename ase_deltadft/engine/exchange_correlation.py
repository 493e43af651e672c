"""A GGA's energy, potential and gradient, from orbital values that are kept across SCF cycles."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from pyscf import dft, gto

from .molecule import natural_orbitals, sum_by_atom

_BLOCK = 896  # points; a block's orbital values stay in the processor's cache
_NEGLIGIBLE_WEIGHT = 1e-13
_HESSIAN_ROWS = ((4, 5, 6), (5, 7, 8), (6, 8, 9))


@dataclass
class _Block:
    """Points (points, 3) of one atom's grid, with their weights and, if kept, (4, functions, points) values."""

    atom: int
    points: np.ndarray
    weights: np.ndarray
    values: np.ndarray | None = None


class ExchangeCorrelation:
    """The quadrature on PySCF's Becke grid. Densities are (spins, functions, functions), with 1 or 2 spins.

    ``parallel_map`` maps a function over blocks, on threads or not.
    """

    def __init__(self, mol: gto.Mole, functional: str, grids: dft.Grids, parallel_map: Callable) -> None:
        self.mol, self.functional, self.parallel_map = mol, functional, parallel_map
        self._numint = dft.numint.NumInt()
        self._blocks = []
        atomic = grids.gen_atomic_grids(mol, grids.atom_grid, grids.radi_method, grids.level, grids.prune)
        partition = grids.get_partition(mol, atomic, grids.radii_adjust, grids.atomic_radii, concat=False)
        for atom, (points, weights) in enumerate(zip(*partition, strict=True)):
            kept = np.flatnonzero(np.abs(weights) > _NEGLIGIBLE_WEIGHT)
            for part in np.array_split(kept, -(-len(kept) // _BLOCK)):
                self._blocks.append(_Block(atom, np.asfortranarray(points[part]), weights[part]))

        self._pairs = i, j = np.triu_indices(mol.natm, 1)
        adjust = grids.radii_adjust(mol, grids.atomic_radii)
        self._size_shift = np.array([adjust(a, b, 0.0) for a, b in zip(i, j, strict=True)])[:, None]

        kept_blocks = self._blocks[: int(0.5e6 * mol.max_memory / (32 * mol.nao * _BLOCK))]
        for block, values in zip(kept_blocks, parallel_map(self._values, kept_blocks), strict=True):
            block.values = values

    def _values(self, block: _Block, derivatives: int = 1) -> np.ndarray:
        return self._numint.eval_ao(self.mol, block.points, deriv=derivatives).transpose(0, 2, 1)

    def _local(self, block: _Block, orbitals: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The weighted energy at each point, and its derivatives (spins, 4, points) by ρ and ∇ρ."""
        rho = np.array([np.einsum("kog,og->kg", psi, psi[0]) for psi in orbitals])
        rho[:, 1:] *= 2
        per_electron, potential = self._numint.eval_xc_eff(
            self.functional, rho if len(rho) == 2 else rho[0], deriv=1, xctype="GGA", spin=len(rho) - 1
        )[:2]
        return per_electron * rho[:, 0].sum(axis=0) * block.weights, potential.reshape(rho.shape) * block.weights

    def potential(self, densities: np.ndarray) -> tuple[float, np.ndarray]:
        """The energy, and its derivative by each density matrix."""
        coefficients = [natural_orbitals(density) for density in densities]

        def integrate(block: _Block) -> tuple[float, np.ndarray]:
            values = self._values(block) if block.values is None else block.values
            energy, potential = self._local(block, [c @ values for c in coefficients])
            potential[:, 0] *= 0.5
            return energy.sum(), np.array([values[0] @ np.einsum("kg,kng->ng", v, values).T for v in potential])

        total, half = 0.0, np.zeros_like(densities)
        for energy, matrix in self.parallel_map(integrate, self._blocks):
            total += energy
            half += matrix
        return total, half + half.transpose(0, 2, 1)

    def gradient(self, densities: np.ndarray) -> np.ndarray:
        """The nuclear gradient (atoms, 3), with the response of the grid, so the net force is zero."""
        coefficients = [natural_orbitals(density) for density in densities]

        def integrate(block: _Block) -> np.ndarray:
            values = self._values(block, derivatives=2)
            orbitals = [c @ values[:4] for c in coefficients]
            energy, potential = self._local(block, orbitals)
            by_function = np.zeros((3, self.mol.nao))
            for c, psi, v in zip(coefficients, orbitals, potential, strict=True):
                # Contracting over the points first leaves only (functions, orbitals) arrays.
                first = values[1:4] @ np.einsum("kg,kog->og", v, psi).T
                weighted = (v[1:, None] * psi[0]).transpose(0, 2, 1)
                for axis, rows in enumerate(_HESSIAN_ROWS):
                    first[axis] += sum(values[row] @ w for row, w in zip(rows, weighted, strict=True))
                by_function += np.einsum("xno,on->xn", first, c)
            gradient = self._weight_response(block, energy) - 2 * sum_by_atom(self.mol, by_function)
            # The points ride on their atom, so it takes what makes the block's sum vanish.
            gradient[block.atom] -= gradient.sum(axis=0)
            return gradient

        return sum(self.parallel_map(integrate, self._blocks), np.zeros((self.mol.natm, 3)))

    def _weight_response(self, block: _Block, energy: np.ndarray) -> np.ndarray:
        """Σ energy ∇ ln(weight) at fixed points, for Becke's weights P_atom / Σ P, P_i = Π_j s(μ_ij)."""
        i, j = self._pairs
        nuclei = self.mol.atom_coords()
        offsets = nuclei[:, :, None] - block.points.T
        reach = np.sqrt(np.einsum("axg,axg->ag", offsets, offsets))
        bonds = nuclei[i] - nuclei[j]
        lengths = np.linalg.norm(bonds, axis=1, keepdims=True)
        mu = (reach[i] - reach[j]) / lengths
        step = mu + self._size_shift * (1 - mu * mu)
        slope = (1 - 2 * self._size_shift * mu) * (1.5**3 / lengths)
        for _ in range(3):
            square = step * step
            slope *= 1 - square
            step *= 1.5 - 0.5 * square
        towards_i, towards_j = np.maximum(1 - step, 1e-30), np.maximum(1 + step, 1e-30)
        table = np.ones((len(nuclei), *reach.shape))
        table[i, j], table[j, i] = towards_i, towards_j
        cells = table.prod(axis=1)
        share = cells * (-energy / cells.sum(axis=0))
        share[block.atom] += energy
        by_mu = slope * (share[j] / towards_j - share[i] / towards_i)
        incidence = np.eye(len(nuclei))[:, i] - np.eye(len(nuclei))[:, j]
        through_points = np.einsum("ag,axg->ax", incidence @ by_mu / reach, offsets)
        return through_points - incidence @ (np.einsum("pg,pg->p", by_mu, mu)[:, None] * bonds / lengths)
