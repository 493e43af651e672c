"""Any file of structures, as a list of `Atoms` whose ``info`` holds what the file states about them."""

from __future__ import annotations

import re
from pathlib import Path

import ase.db
import ase.io
import numpy as np
from ase import Atoms
from ase.io.formats import filetype

from ..errors import DataError, DeltaDFTError
from ..files import PathLike
from ..structure import check_structure
from ..units import canonical_unit, length_factor
from .arrays import read_arrays
from .checks import check_lengths
from .frames import Frame
from .xyz import ENERGY_KEYS, read_xyz

_LARGEST_FILE = 4e9  # bytes


def cube_files(path: Path) -> list[Path]:
    """The cube file at ``path``, or those in that folder in the order of the numbers in their names."""
    found = [file for file in (path.iterdir() if path.is_dir() else [path]) if file.suffix.lower() in (".cube", ".cub")]
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(12), file.name))


def _through_ase(path: Path, energy_key: str | None) -> list[Atoms]:
    is_cube = bool(cube_files(path))
    try:
        kind = "cube" if is_cube else filetype(str(path))
        if kind in ("xyz", "extxyz"):
            return read_xyz(path)
        if kind == "db":
            frames = [
                row.toatoms(add_additional_information=True)
                for row in ase.db.connect(path, use_lock_file=False).select()
            ]
        else:
            frames = ase.io.read(path, ":", format=kind, do_not_split_by_at_sign=True)
    except DeltaDFTError:
        raise
    except Exception as error:  # ASE's many readers raise nearly anything on a file that is not theirs
        raise DataError(
            f"Cannot read structures from {path} ({type(error).__name__}: {error}). Check that it is whole, and "
            "that its name ends as its format's should, such as .xyz."
        ) from error
    for atoms in frames:
        stated = atoms.info | atoms.info.pop("key_value_pairs", {})
        atoms.info = {str(key).lower(): value for key, value in stated.items()}
        if atoms.calc is not None and "energy" in atoms.calc.results:
            atoms.info["energy"] = atoms.calc.results["energy"]
            if energy_key is None:
                atoms.info.setdefault("usual_energy_unit", "ev")
        if is_cube:
            atoms.cell, atoms.pbc = None, False
    return frames


def read_frames(path: PathLike, energy_key: str | None = None) -> list[Atoms]:
    """In the file's own units. "usual_length_unit" and "usual_energy_unit" are those that its format defines."""
    path = Path(path)
    if not path.exists():
        raise DataError(f"There is no file {path}.")
    if path.stat().st_size > _LARGEST_FILE:
        raise DataError(f"{path} is larger than {_LARGEST_FILE / 1e9:.0f} GB. Keep every tenth frame, or split it.")
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]]
    if path.suffix.lower() == ".npz" or (path.is_dir() and any(path.glob("*.npy"))):
        return read_arrays(path, energy_key)
    if path.is_dir() and cube_files(path):
        frames = [atoms for file in cube_files(path) for atoms in _through_ase(file, energy_key)]
    elif {".xyz", ".extxyz"} & set(suffixes) and suffixes[-1] in (".xyz", ".extxyz", ".gz", ".bz2", ".xz"):
        frames = read_xyz(path)
    else:
        frames = _through_ase(path, energy_key)
    if not frames:
        raise DataError(f"{path} holds no structures.")
    for atoms in frames:
        atoms.info["usual_length_unit"] = "angstrom"
    return frames


def stated_unit(frames: list[Atoms], kind: str, declared: str | None, source: object) -> str:
    """The "energy" or "length" unit, as declared, stated in the file or defined by its format. Never guessed."""
    stated = {canonical_unit(str(atoms.info[f"{kind}_unit"])) for atoms in frames if f"{kind}_unit" in atoms.info}
    if len(stated) > 1:
        raise DataError(f"{source} states several {kind} units: {', '.join(sorted(stated))}. Split the file.")
    if declared is not None and stated - {canonical_unit(declared)}:
        raise DataError(f"{source} states its {kind} unit as {stated.pop()}, not {declared}. Leave out --{kind}-unit.")
    usual = {atoms.info.get(f"usual_{kind}_unit") for atoms in frames} - {None}
    if not (unit := declared or next(iter(stated or usual), None)):
        example = "hartree, eV, kcal/mol or kJ/mol" if kind == "energy" else "angstrom or bohr"
        raise DataError(f"{source} does not state its {kind} unit. Declare it with --{kind}-unit: {example}.")
    return canonical_unit(unit)


def stated_energy(atoms: Atoms, key: str | None, where: str) -> float:
    """A frame's energy in the file's unit, or NaN if it has none."""
    info = atoms.info
    if key is not None and key.isdecimal() and 0 < int(key) <= len(info.get("unnamed", [])):
        return float(info["unnamed"][int(key) - 1])
    names = [name for name in ([key.lower()] if key else ENERGY_KEYS) if name in info]
    if key is None and not names and not {"cc_energy", "dft_energy"} & set(info):
        names = [name for name in info if re.search(r"energy$|^e[_(]", name)]
        if len(names) > 1 or (not names and len(info.get("unnamed", [])) > 1):
            raise DataError(
                f"{where} has several values that could be its energy: {names or info['unnamed']}. Choose one with "
                "--energy-key: its name, or its place among the decimal numbers, from 1."
            )
        if not names:
            return float(info.get("unnamed", [np.nan])[0])
    try:
        return float(info[names[0]]) if names else np.nan
    except (TypeError, ValueError) as error:
        raise DataError(f"{where} has the energy {info[names[0]]!r}, which is not a number.") from error


def forces_of(atoms: Atoms) -> np.ndarray | None:
    """As the file has them, whatever its constraints."""
    results = atoms.calc.results if atoms.calc is not None else {}
    return results.get("forces", atoms.arrays.get("force"))


def read_structures(path: PathLike, length_unit: str | None = None) -> list[Atoms]:
    """The frames of a file in Å, after checking their bond lengths."""
    frames = read_frames(path)
    unit = stated_unit(frames, "length", length_unit, path)
    check_lengths([Frame(atoms.numbers, atoms.positions * length_factor(unit)) for atoms in frames], unit, path)
    for atoms in frames:
        atoms.positions *= length_factor(unit)
        atoms.info = {
            key: value for key, value in atoms.info.items() if key not in ("usual_length_unit", "length_unit")
        }
    return frames


def read_structure(source: Atoms | PathLike, length_unit: str | None = None) -> Atoms:
    """A checked copy of a structure, or of a file's last frame, without the file's results."""
    atoms = (source if isinstance(source, Atoms) else read_structures(source, length_unit)[-1]).copy()
    check_structure(atoms)
    return without_results(atoms)


def without_results(atoms: Atoms) -> Atoms:
    """Drop from ``info`` the energies that belonged to the file's own calculation."""
    atoms.info = {k: v for k, v in atoms.info.items() if k not in (*ENERGY_KEYS, "unnamed", "md") and "energy" not in k}
    return atoms
