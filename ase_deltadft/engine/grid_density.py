"""A density given on a grid, by any program, as a stored density."""

from __future__ import annotations

import numpy as np
from ase import units

from ..core.errors import DataError
from ..numerics.kernels import squared_distances
from .atomic_densities import superposed
from .molecule import DENSITY_BASIS, with_basis

_CORE_RADIUS = 0.5  # Å; inside it, pseudopotentials and all-electron programs differ, and grids are too coarse
_MOST_POINTS = 60_000
_RIDGE = 0.03  # the weight of the superposed atoms, everywhere, against that of the grid


def fit_grid_density(
    numbers: np.ndarray, positions: np.ndarray, points: np.ndarray, values: np.ndarray, source: object
) -> np.ndarray:
    """From values in e/bohr³ at points (n, 3) in Å, with or without the cores.

    The difference from the superposed atoms is fitted by least squares outside the cores. Inside, they stand in.
    """
    reach = squared_distances(points, positions)
    in_core = (reach[:, numbers > 2] < _CORE_RADIUS**2).any(axis=1)
    useful = np.random.default_rng(0).permutation(np.flatnonzero((reach.min(axis=1) < 2.5**2) & ~in_core))[
        :_MOST_POINTS
    ]
    basis, atoms = with_basis(numbers, positions, DENSITY_BASIS), superposed(numbers)
    if len(useful) < 10 * basis.nao:
        raise DataError(f"{source} has too few grid points around the molecule. Use a spacing of 0.2 Å or less.")
    near_nuclei = basis.eval_gto("GTOval", points[in_core] / units.Bohr) if in_core.any() else np.zeros((0, basis.nao))
    guess = min(
        atoms.sum(axis=0), atoms[1], key=lambda candidate: np.abs(values[in_core] - near_nuclei @ candidate).sum()
    )
    functions, values = basis.eval_gto("GTOval", points[useful] / units.Bohr), values[useful]
    start = functions @ guess
    if not np.abs(values - start).sum() < 0.4 * start.sum():
        raise DataError(
            f"{source} does not look like this molecule's total or valence density in e/bohr³: between the atoms it "
            f"holds {values.sum() / start.sum():.2g} times the expected charge. Check that it is not an orbital, "
            "one spin, a potential, or in e/Å³."
        )
    gram = functions.T @ functions
    overlap = basis.intor("int1e_ovlp")
    gram += _RIDGE * np.median(gram.diagonal() / overlap.diagonal()) * overlap
    return atoms.sum(axis=0) + np.linalg.solve(gram, functions.T @ (values - start))
