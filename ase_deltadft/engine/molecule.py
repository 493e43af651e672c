"""PySCF molecules, and the scratch folder of calculations on them."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from pyscf import gto, lib
from pyscf.lib.exceptions import BasisNotFoundError

from ..core.errors import LevelError, StructureError
from ..core.levels import Level
from ..core.structure import formula
from .core_potentials import core_potential

DEFAULT_MEMORY_GB = 4.0
DENSITY_BASIS = "def2-universal-jfit"  # every stored density is fitted in this basis


@cache
def _basis(name: str, number: int) -> list:
    try:
        with warnings.catch_warnings(action="ignore"):
            return gto.format_basis({number: name}).popitem()[1]
    except (BasisNotFoundError, KeyError) as error:
        raise LevelError(
            f"PySCF has no basis set {name!r} for {formula([number])}. Check the spelling, or choose another."
        ) from error


def with_basis(numbers: np.ndarray, positions: np.ndarray, basis: str | dict, **settings: Any) -> gto.Mole:
    """A molecule that carries a basis: a name, or PySCF shells by element symbol."""
    if isinstance(basis, str):
        basis = {formula([z]): _basis(basis, int(z)) for z in set(numbers)}
    atom = list(zip(numbers.tolist(), positions.tolist(), strict=True))
    return gto.M(atom=atom, basis=basis, verbose=0, **{"spin": None, **settings})


def molecule(
    numbers: np.ndarray, positions: np.ndarray, level: Level, memory_GB: float = DEFAULT_MEMORY_GB
) -> gto.Mole:
    """The molecule in the basis, charge and spin of a level of theory. A valence basis brings its core potential."""
    if (int(numbers.sum()) - level.charge + level.spin) % 2:
        raise StructureError(
            f"{formula(numbers)} cannot have charge {level.charge} and {level.spin} unpaired electrons. "
            "State its charge and spin."
        )
    elements = {formula([z]): int(z) for z in set(numbers)}
    basis = {symbol: _basis(level.basis, z) for symbol, z in elements.items()}
    ecp = {symbol: potential for symbol, z in elements.items() if (potential := core_potential(level.basis, z))}
    state = {"charge": level.charge, "spin": level.spin}
    return with_basis(numbers, positions, basis, ecp=ecp, max_memory=memory_GB * 1e3, **state)


def atomic_numbers(mol: gto.Mole) -> np.ndarray:
    """Unlike ``mol.atom_charges()``, these count the electrons that a core potential stands for."""
    return np.array([gto.charge(symbol) for symbol in mol.elements])


def natural_orbitals(density: np.ndarray) -> np.ndarray:
    """Rows C with CᵀC = density. They are far fewer than the basis functions."""
    occupations, vectors = np.linalg.eigh(density)
    occupied = occupations > 1e-11
    return np.ascontiguousarray((vectors[:, occupied] * np.sqrt(occupations[occupied])).T)


def sum_by_atom(mol: gto.Mole, values: np.ndarray) -> np.ndarray:
    """Sum (3, functions) over each atom's basis functions, to (atoms, 3)."""
    return np.add.reduceat(values, mol.aoslice_by_atom()[:, 2], axis=1).T


@contextmanager
def using_scratch(folder: str | None) -> Iterator[None]:
    """Have PySCF put its temporary files in a folder."""
    with lib.temporary_env(lib.param, TMPDIR=folder or lib.param.TMPDIR):
        yield
