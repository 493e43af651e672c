"""Any file of structures, as a list of `Atoms` whose ``info`` holds what the file states about them."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

import ase.db
import ase.io
import numpy as np
from ase import Atoms, units
from ase.io.formats import UnknownFileTypeError, filetype, ioformats

from ...core.errors import DataError, DeltaDFTError
from ...core.files import PathLike
from .arrays import read_arrays
from .inputs import is_orca_input, read_gaussian_input, read_orca_input, turbomole_state
from .jobs import read_other_output, read_output
from .programs import program_of
from .text import read_lines
from .xyz import read_xyz

_LARGEST_FILE = 4e9  # bytes
_COMPRESSED = (".gz", ".bz2", ".xz")
_GAUSSIAN_INPUTS = (".gjf", ".gjc", ".com", ".gau")
_MOLFILES = {".sdf": "read_sdf", ".sd": "read_sdf", ".mol": "read_sdf", ".mdl": "read_sdf"}
_MOLFILES |= {".mol2": "read_mol2", ".pdb": "read_pdb", ".ent": "read_pdb"}
_ASE_CONTAINERS = ("traj", "db", "json", "bundletrajectory")  # these hold whatever numbers were put into them
_STATE_SPELLINGS = {
    **dict.fromkeys(["total_charge", "net_charge", "chrg"], "charge"),
    **dict.fromkeys(["spin_multiplicity", "spinmultiplicity"], "multiplicity"),
    **dict.fromkeys(["unpaired", "unpaired_electrons"], "uhf"),
}


def by_number(path: Path) -> str:
    """A key that sorts ``job2`` before ``job10``."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), str(path))


def cube_files(path: Path) -> list[Path]:
    """The cube file at ``path``, or those in that folder in the order of the numbers in their names."""
    found = [file for file in (path.iterdir() if path.is_dir() else [path]) if file.suffix.lower() in (".cube", ".cub")]
    return sorted(found, key=by_number)


def _converted(frames: list[Atoms]) -> list[Atoms]:
    """Mark frames that their reader has put into Å and eV, so that no declared unit is applied on top."""
    for atoms in frames:
        atoms.info["units_converted"] = True
    return frames


def _through_ase(path: Path, kind: str) -> list[Atoms]:
    try:
        if kind == "db":
            rows = ase.db.connect(path, use_lock_file=False).select()
            frames = [row.toatoms(add_additional_information=True) for row in rows]
        else:
            frames = ase.io.read(path, ":", format=kind, do_not_split_by_at_sign=True)
    except DeltaDFTError:
        raise
    except Exception as error:  # ASE's many readers raise nearly anything on a file that is not theirs
        raise DataError(
            f"Cannot read {path} in ASE's format {kind!r} ({type(error).__name__}: {error}). Check that it is whole, "
            "and that its name ends as its format's should, such as .xyz."
        ) from error
    for atoms in frames:
        stated = atoms.info | atoms.info.pop("key_value_pairs", {}) | atoms.info.pop("data", {})
        per_atom = {key: np.array(value) for key, value in stated.items() if np.shape(value) == (len(atoms), 3)}
        atoms.arrays = per_atom | atoms.arrays
        atoms.info = {str(key).lower(): value for key, value in stated.items() if key not in per_atom}
        if atoms.calc is not None and "energy" in atoms.calc.results:
            atoms.info |= {"energy": atoms.calc.results["energy"], "usual_energy_unit": "ev"}
        if kind == "cube":
            atoms.cell, atoms.pbc = None, False
    is_output = kind not in _ASE_CONTAINERS and any(atoms.calc for atoms in frames)
    return _converted(frames) if is_output or kind in ("cube", "turbomole") else frames


def _ase_format(path: Path) -> str | None:
    with suppress(UnknownFileTypeError):
        kind = filetype(str(path))
        return kind if kind in ioformats and ioformats[kind].can_read else None
    return None


def _by_content(path: Path, suffix: str) -> list[Atoms]:
    """Programs' inputs and outputs, whose names say little, and all of ASE's other formats."""
    kind = _ase_format(path)
    if kind and (kind in _ASE_CONTAINERS or ioformats[kind].isbinary or path.is_dir()):
        return _through_ase(path, kind)
    if path.is_dir():
        raise DataError(f"The folder {path} holds no cube or .npy files. To read its outputs, write {path / '*.out'}.")
    text = "\n".join(read_lines(path)) + "\n"
    if program := program_of(text):
        return _converted(read_output(path, text, program))
    if is_orca_input(text):
        return read_orca_input(path, text)
    if suffix in _GAUSSIAN_INPUTS or (
        suffix in (".inp", ".in") and re.search(r"^ *#\S* .*\w/\w", text, re.M) and not kind
    ):
        return read_gaussian_input(path, text)
    if kind in ("xyz", "extxyz"):
        return read_xyz(path)
    if re.search(r"^\$coord", text, re.M) and kind != "turbomole-gradient":
        frames = _through_ase(path, "turbomole")
        frames[0].info |= turbomole_state(text)
        frames[0].positions /= units.Bohr if re.search(r"^\$coord +angs", text, re.M) else 1  # ASE assumes bohr
        return frames
    if kind:
        return _through_ase(path, kind)
    if not (frames := read_other_output(text)):
        raise DataError(
            f"Cannot read structures from {path}: its format is not recognised. Check that it is whole and that its "
            "name ends as it should, such as .xyz. For another program's results, use an xyz file and --energies."
        )
    return _converted(frames)


def _by_name(path: Path) -> list[Atoms]:
    suffix = (path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path).suffix.lower()
    if suffix in (".xyz", ".extxyz"):
        return read_xyz(path)
    if cubes := cube_files(path):
        return [atoms for file in cubes for atoms in _through_ase(file, "cube")]
    if suffix in (".smi", ".smiles"):
        from .drawings import read_smiles

        return _converted(read_smiles(path))
    if suffix in _MOLFILES:
        from . import molfiles

        return getattr(molfiles, _MOLFILES[suffix])(path)
    return _by_content(path, suffix)


def read_frames(path: PathLike) -> list[Atoms]:
    """In the file's own units. "usual_length_unit" and "usual_energy_unit" are those that its format defines."""
    path = Path(path)
    if not path.exists():
        raise DataError(f"There is no file {path}.")
    if path.stat().st_size > _LARGEST_FILE:
        raise DataError(f"{path} is larger than {_LARGEST_FILE / 1e9:.0f} GB. Keep every tenth frame, or split it.")
    in_arrays = path.suffix.lower() == ".npz" or (path.is_dir() and any(path.glob("*.npy")))
    if not (frames := read_arrays(path) if in_arrays else _by_name(path)):
        raise DataError(f"{path} holds no structures.")
    for atoms in frames:
        atoms.info = {_STATE_SPELLINGS.get(key, key): value for key, value in atoms.info.items()}
        atoms.info |= {} if in_arrays else {"usual_length_unit": "angstrom"}
    return frames
