"""Write structures with their results, in any format of ASE's, as SDF or as a CSV table."""

from __future__ import annotations

import csv
import logging
from collections.abc import Sequence
from pathlib import Path

import ase.db
import ase.io
from ase import Atoms
from ase.io.formats import UnknownFileTypeError, filetype, get_ioformat

from ..core.errors import DataError, DeltaDFTError, ExtrapolationError, OptionError
from ..core.files import PathLike, replacing
from .outputs import STRUCTURES, TABLE, TABLE_HEADER, check_output

logger = logging.getLogger(__name__)

# The keys of ``info`` that tables and databases get, with their headings in a table.
_COLUMNS = {
    "energy_uncertainty": "uncertainty (eV)",
    "dft_energy": "dft (eV)",
    "correction": "correction (eV)",
    "outside": "outside",
}
_FORMATS_WITH_MARKS = ("csv", "extxyz", "traj", "db", "json", "sdf")


def _format_of(path: PathLike, many: bool) -> str:
    """The format that the name of the file asks for: csv, sdf, or one of those that ASE writes."""
    if (ending := Path(path).suffix.lower()[1:]) in ("csv", "sdf"):
        return ending
    try:
        ioformat = get_ioformat(filetype(str(Path(path).absolute()), read=False))
        if ioformat.can_write and not (many and ioformat.single):
            return ioformat.name
    except UnknownFileTypeError:
        pass
    raise OptionError(f"Cannot write {'frames' if many else 'a structure'} as {path}. End the name in .xyz or .traj.")


def _table_of_marks(path: PathLike) -> Path:
    return Path(f"{path}.outside.csv")


def check_frames_output(path: PathLike, many: bool, inputs: Sequence[object] = ()) -> None:
    """`check_output` for what `write_frames` writes. The format must take one structure, or ``many``."""
    file_format = _format_of(path, many)
    check_output(path, TABLE if file_format == "csv" else STRUCTURES, inputs)
    if file_format not in _FORMATS_WITH_MARKS:
        check_output(_table_of_marks(path), TABLE, inputs)


def _write_table(path: Path, frames: Sequence[Atoms]) -> None:
    if frames[0].calc is None:
        raise OptionError("A table cannot hold structures. End the output's name in .xyz.")
    keys = [key for key in _COLUMNS if any(key in atoms.info for atoms in frames)]
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow([*TABLE_HEADER, *(_COLUMNS[key] for key in keys)])
        for index, atoms in enumerate(frames):
            table.writerow(
                [atoms.info.get("input_index", index), atoms.calc.results["energy"], *map(atoms.info.get, keys)]
            )


def _write_database(path: Path, frames: Sequence[Atoms], file_format: str) -> None:
    """``ase.io.write`` would drop ``info``, and the marks with it."""
    with ase.db.connect(path, type=file_format, serial=True, use_lock_file=False) as database:
        for atoms in frames:
            database.write(atoms, **{key: atoms.info[key] for key in (*_COLUMNS, "input_index") if key in atoms.info})


def _keep_marks_beside(path: PathLike, frames: Sequence[Atoms]) -> None:
    """For a format that has no place for them. The marks of an earlier file of that name do not stay."""
    table = _table_of_marks(path)
    table.unlink(missing_ok=True)
    if any(atoms.info.get("outside") for atoms in frames):
        write_frames(table, frames)
        logger.warning("The format of %s cannot mark frames outside the training data. %s does.", path, table)


def write_frames(path: PathLike, frames: Sequence[Atoms], keep: Sequence[object] = ()) -> None:
    """The file is replaced whole or not at all, and never if it is among those to ``keep``."""
    check_frames_output(path, len(frames) > 1, keep)
    file_format = _format_of(path, len(frames) > 1)
    try:
        with replacing(path) as draft:
            if file_format == "csv":
                _write_table(draft, frames)
            elif file_format == "sdf":
                from .sdf import write_sdf  # RDKit takes long to load

                write_sdf(draft, frames)
            elif file_format in ("db", "json"):
                _write_database(draft, frames, file_format)
            else:
                ase.io.write(draft, frames, format=file_format)
        if file_format not in _FORMATS_WITH_MARKS:
            _keep_marks_beside(path, frames)
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror}. Any earlier file there is intact.") from error


def uncertain_file(output: PathLike) -> Path:
    """Where a job that writes ``output`` collects the frames for `deltadft refine --start`."""
    return Path(output).with_suffix(".uncertain.xyz")


def with_frame_saved(error: ExtrapolationError, path: Path) -> ExtrapolationError:
    """Add the frame that stopped the direct mode to a file, and return the error with a note of that."""
    try:
        check_output(path, STRUCTURES)
    except DeltaDFTError as refusal:
        return ExtrapolationError(f"{error} It could not be saved. {refusal}", error.atoms)
    path.parent.mkdir(parents=True, exist_ok=True)
    ase.io.write(path, error.atoms, append=True)
    return ExtrapolationError(f"{error} It is saved in {path}.", error.atoms)
