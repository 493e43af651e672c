"""Structures in NumPy files: npz archives, and the paper's folder of .npy files."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.data import atomic_numbers

from ..errors import DataError

_SPELLINGS = {
    "positions": "r positions position pos coords coord coordinates xyz structures geometries",
    "numbers": "z numbers atomic_numbers atomic_number nuclear_charges atom_types species elements symbols atoms",
    "energy": "e energy energies total_energy total_energies",
    "cc_energy": "cc_energies cc_energy e_cc",
    "dft_energy": "dft_energies dft_energy e_dft",
    "forces": "f forces force dft_forces",
    "level": "theory level level_of_theory",
    "energy_unit": "e_unit energy_unit energy_units",
    "length_unit": "r_unit length_unit length_units distance_unit",
    "charge": "charge total_charge",
    "multiplicity": "multiplicity mult",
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


def _find(arrays: Mapping[str, np.ndarray], what: str, path: Path, key: str | None = None) -> np.ndarray | None:
    found = [name for name in ([key.lower()] if key else _SPELLINGS[what].split()) if name in arrays]
    if (not found and (key or what in ("positions", "numbers"))) or (len(found) > 1 and what == "energy"):
        remedy = (
            "Name the energies with --energy-key." if what == "energy" else f"Name it {_SPELLINGS[what].split()[1]!r}."
        )
        raise DataError(
            f"Expected one plain array of {what} in {path}, which holds {', '.join(arrays) or 'none'}. {remedy}"
        )
    return arrays[found[0]] if found else None


def _numbers(array: np.ndarray, path: Path) -> np.ndarray:
    if array.dtype.kind not in "US":
        return np.rint(array).astype(int)
    symbols = np.char.title(np.char.strip(array.astype(str)))
    if unknown := sorted(set(symbols.ravel()) - {"", *atomic_numbers}):
        raise DataError(f"{path} has the unknown element {str(unknown[0])!r}.")
    return np.vectorize(lambda symbol: atomic_numbers.get(symbol, 0))(symbols)


def read_arrays(path: Path, energy_key: str | None = None) -> list[Atoms]:
    """All frames, with energies, units and level in ``info``. An atomic number of 0 is padding."""
    arrays = _load(path)
    found = {what: _find(arrays, what, path, energy_key if what == "energy" else None) for what in _SPELLINGS}
    present = {what: array for what, array in found.items() if array is not None}
    positions, numbers = present.pop("positions"), _numbers(present.pop("numbers"), path)
    numbers = numbers[..., 0] if numbers.ndim > 1 and numbers.shape[-1] == 1 else numbers
    try:
        if positions.shape[-2:] != (numbers.shape[-1], 3) and positions.shape[-1] != 3 * numbers.shape[-1]:
            raise ValueError("the positions are not (frames, atoms, 3)")
        positions = positions.reshape(-1, numbers.shape[-1], 3).astype(float)
        numbers = np.broadcast_to(numbers, positions.shape[:2])
        forces = present.pop("forces").reshape(positions.shape) if "forces" in present else None
        columns = {
            what: array.reshape(len(positions)).astype(float)
            if what.endswith("energy")
            else np.broadcast_to((array.astype(str) if array.dtype.kind == "S" else array).ravel(), len(positions))
            for what, array in present.items()
        }
    except (ValueError, IndexError) as error:
        shapes = ", ".join(f"{what} {array.shape}" for what, array in found.items() if array is not None)
        raise DataError(f"The arrays in {path} do not describe the same frames and atoms: {shapes}.") from error
    frames = []
    for index, real in enumerate(numbers > 0):
        info = {what: column[index].item() for what, column in columns.items()}
        frames.append(atoms := Atoms(numbers[index, real], positions[index, real], info=info))
        if forces is not None:
            atoms.calc = SinglePointCalculator(atoms, forces=forces[index, real])
    return frames
