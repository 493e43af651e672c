"""Structures in NumPy files: npz archives, and the paper's folder of .npy files."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.data import atomic_numbers

from ...core.errors import DataError
from .elements import HYDROGEN_ISOTOPES, set_isotopes
from .names import names_an_energy, names_forces

_SPELLINGS = {
    "positions": "r positions position pos coords coord coordinates xyz structures geometries",
    "numbers": "z numbers atomic_numbers atomic_number nuclear_charges atom_types species elements symbols atoms",
    "level": "theory level level_of_theory",
    "energy_unit": "e_unit energy_unit energy_units",
    "length_unit": "r_unit length_unit length_units distance_unit",
    "force_unit": "f_unit force_unit force_units forces_unit",
    "charge": "charge total_charge",
    "multiplicity": "multiplicity mult",
    "spin": "spin",
}


def _load(path: Path) -> dict[str, np.ndarray]:
    """The arrays by lower-case name. Those that hold Python objects are skipped, as loading one can run code."""
    arrays: dict[str, Any] = {}
    try:
        stored = {file.stem: file for file in sorted(path.glob("*.npy"))} if path.is_dir() else np.load(path)
        for name in stored:
            try:
                arrays[name.lower()] = np.load(stored[name], mmap_mode="r") if path.is_dir() else stored[name]
            except ValueError as error:
                if "object" not in str(error).lower():
                    raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise DataError(f"{path} is damaged, or is not a NumPy archive ({error}).") from error
    return arrays


def _take(arrays: dict[str, np.ndarray], what: str, path: Path) -> np.ndarray | None:
    """Remove and return the array of ``what``, under any of its spellings."""
    found = [name for name in _SPELLINGS[what].split() if name in arrays]
    if not found and what in ("positions", "numbers"):
        raise DataError(
            f"Expected one plain array of {what} in {path}, which holds {', '.join(arrays) or 'none'}. "
            f"Name it {_SPELLINGS[what].split()[1]!r}."
        )
    return arrays.pop(found[0]) if found else None


def _elements(array: np.ndarray, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Atomic numbers, and the masses of the atoms that are written as D or T, with 0 for the others."""
    array = array[..., 0] if array.ndim > 1 and array.shape[-1] == 1 else array
    if array.dtype.kind not in "US":
        return np.rint(array).astype(int), np.zeros(array.shape)
    symbols = np.char.title(np.char.strip(array.astype(str)))
    if unknown := sorted(set(symbols.ravel()) - {"", *atomic_numbers, *HYDROGEN_ISOTOPES}):
        raise DataError(f"{path} has the unknown element {str(unknown[0])!r}.")
    masses = np.vectorize(lambda symbol: HYDROGEN_ISOTOPES.get(symbol, 0.0))(symbols)
    return np.where(masses > 0, 1, np.vectorize(lambda symbol: atomic_numbers.get(symbol, 0))(symbols)), masses


def _labels(arrays: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> tuple[dict, dict]:
    """The arrays of one number a frame, and those of forces, by name. ``shape`` is that of the positions."""
    values, forces = {}, {}
    for name, array in arrays.items():
        if array.dtype.kind not in "fiu":
            continue
        if names_forces(name) and (array.size == np.prod(shape) or array.ndim > 1):
            forces[name] = array.reshape(shape)
        elif array.size == shape[0] or (names_an_energy(name) and array.size == len(np.atleast_1d(array)) > 1):
            values[re.sub("energies$", "energy", name)] = array.reshape(shape[0]).astype(float)
    return values, forces


def read_arrays(path: Path) -> list[Atoms]:
    """All frames, with energies, units and level in ``info``. An atomic number of 0 is padding."""
    arrays = _load(path)
    shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items() if array.ndim)
    stated = {what: array for what in _SPELLINGS if (array := _take(arrays, what, path)) is not None}
    positions, (numbers, masses) = stated.pop("positions"), _elements(stated.pop("numbers"), path)
    try:
        if positions.shape[-2:] != (numbers.shape[-1], 3) and positions.shape[-1] != 3 * numbers.shape[-1]:
            raise ValueError("the positions are not (frames, atoms, 3)")
        positions = positions.reshape(-1, numbers.shape[-1], 3).astype(float)
        numbers, masses = (np.broadcast_to(array, positions.shape[:2]) for array in (numbers, masses))
        columns, forces = _labels(arrays, positions.shape)
        for what, array in stated.items():
            columns[what] = np.broadcast_to(
                (array.astype(str) if array.dtype.kind == "S" else array).ravel(), len(positions)
            )
    except (ValueError, IndexError) as error:
        raise DataError(f"The arrays in {path} do not describe the same frames and atoms: {shapes}.") from error
    plain_forces = next((forces.pop(name) for name in ("forces", "force", "f") if name in forces), None)
    frames = []
    for index, real in enumerate(numbers > 0):
        info = {what: column[index].item() for what, column in columns.items()}
        frames.append(atoms := Atoms(numbers[index, real], positions[index, real], info=info))
        set_isotopes(atoms, masses[index, real].tolist())
        atoms.arrays |= {name: array[index, real] for name, array in forces.items()}
        if plain_forces is not None:
            atoms.calc = SinglePointCalculator(atoms, forces=plain_forces[index, real])
    return frames
