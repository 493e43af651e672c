"""Write structures with their results, in any format of ASE's or as a CSV table."""

from __future__ import annotations

import csv
from collections.abc import Sequence
from pathlib import Path

import ase.io
from ase import Atoms
from ase.io.formats import UnknownFileTypeError, filetype, get_ioformat

from ..errors import DataError, OptionError
from ..files import PathLike, replacing

_TABLE = {"energy_uncertainty": "uncertainty (eV)", "dft_energy": "dft (eV)", "correction": "correction (eV)"}


def check_output(path: PathLike, many: bool, keep: Sequence[object] = ()) -> None:
    """Before the work is done, refuse a name that cannot take the result, or that is one of the files to ``keep``."""
    target = Path(path)
    if target.exists() and any(isinstance(k, str | Path) and Path(k).exists() and target.samefile(k) for k in keep):
        raise OptionError(f"{path} is an input of this job, and would be lost. Choose another name for the output.")
    if target.suffix.lower() == ".csv":
        return
    try:
        kind = get_ioformat(filetype(str(target), read=False))
        usable = kind.can_write and not (many and kind.single) and not target.is_dir()
    except UnknownFileTypeError:
        usable = False
    if not usable:
        raise OptionError(
            f"Cannot write {'frames' if many else 'a structure'} as {path}. End the name in .xyz or .traj."
        )
    if target.exists() and kind.name == "db":
        raise OptionError(f"{path} is a database, and would be lost. Choose another name for the output.")


def write_frames(path: PathLike, frames: Sequence[Atoms], keep: Sequence[object] = ()) -> None:
    """The file is replaced whole or not at all."""
    check_output(path, len(frames) > 1, keep)
    try:
        with replacing(path) as draft:
            if draft.suffix.lower() != ".csv":
                ase.io.write(draft, frames)
                return
            if frames[0].calc is None:
                raise OptionError(f"A table cannot hold structures. End {path} in .xyz.")
            keys = [key for key in _TABLE if key in frames[0].info]
            with draft.open("w", newline="") as file:
                table = csv.writer(file)
                table.writerow(["frame", "energy (eV)", *(_TABLE[key] for key in keys)])
                table.writerows([i, a.calc.results["energy"], *(a.info[k] for k in keys)] for i, a in enumerate(frames))
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror}. Any earlier file there is intact.") from error
