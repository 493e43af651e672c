"""The molecule in an input file of Gaussian or ORCA: Cartesian or as a Z-matrix, with its charge and isotopes.

ASE builds the geometry from the rows. Its own readers of these files drop the charge and refuse common layouts.
"""

from __future__ import annotations

import re
from itertools import takewhile
from pathlib import Path

from ase import Atoms
from ase.io.zmatrix import parse_zmatrix

from ...core.errors import DataError
from .elements import element_of, isotope_mass, set_isotopes
from .text import NUMBER, number
from .xyz import read_xyz

_GAUSSIAN_STATE = re.compile(r"([-+]?\d+)[\s,]+(\d+)(?:[\s,]+[-+]?\d+[\s,]+\d+)*,?")
_GAUSSIAN_VARIABLE = re.compile(rf"([A-Za-z]\w*)[\s=,]+({NUMBER})(?:[\s,].*)?")
_ORCA_BLOCK = re.compile(r"^[ \t]*\*\s*(xyzfile|xyz|int(?:ernal)?|gzmt)\s+([-+]?\d+)\s+(\d+)([^*]*)", re.I | re.M)


def _numeric(cell: str) -> str:
    """Python's spelling of a number. Atom indices and the names of variables stay as they are."""
    return cell if cell.isdecimal() or (value := number(cell)) is None else repr(value)


def _build(path: Path, rows: list[list[str]], masses: list[float | None], variables: dict[str, float]) -> Atoms:
    """From rows of a label and either x, y, z or a Z-matrix's references and values. Dummy atoms are dropped."""
    symbols, lines, labels = [], [], [row[0].lower() for row in rows]
    for index, (label, *cells) in enumerate(rows):
        element = ("X", None) if re.fullmatch(r"(?:xx?|da)\d*", label, re.I) else element_of(label)
        if element is None:
            raise DataError(f"{path}: {label!r} is not an element. Ghost atoms and cell vectors are not supported.")
        symbols.append(element[0])
        masses[index] = masses[index] or element[1]
        cells = [_numeric(cell.lower()) for cell in cells]
        if len(cells) == 3 or (len(cells) == 4 and float(number(cells[0]) or 0) in (0, -1)):  # with a freeze code
            cells = ["0", *cells[-3:]]
        elif cells[6:] not in ([], ["0"]):
            raise DataError(f"{path}: cannot read the atom {' '.join(rows[index])!r}. Use Cartesian coordinates.")
        else:
            cells[::2] = [str(labels.index(cell) + 1) if cell in labels else cell for cell in cells[::2]]
        lines.append(" ".join(["X", *cells]))
    try:
        atoms = Atoms(symbols, parse_zmatrix(lines, defs=variables).positions)
    except (ValueError, RuntimeError, AssertionError, IndexError, ZeroDivisionError) as error:
        raise DataError(
            f"{path}: the geometry is neither Cartesian nor a complete Z-matrix ({error}). Check rows and variables."
        ) from error
    set_isotopes(atoms, masses)
    return atoms[atoms.numbers > 0]


def _gaussian_atom(line: str) -> tuple[list[str], float | None]:
    """The cells of a line such as ``C-CT-0.1(Iso=13) 0.0 0.0 0.0 H``, and the isotope's mass."""
    label, *cells = re.sub(r"\(.*?\)", "", line).replace(",", " ").split()
    label = label if "-bq" in label.lower() else label.partition("-")[0]
    if len(cells) > 3 and cells[-1].upper() in ("H", "M", "L") and number(cells[-2]) is not None:  # an ONIOM layer
        cells.pop()
    isotope, element = re.search(rf"\biso *= *({NUMBER})", line, re.I), element_of(label)
    return [label, *cells], isotope_mass(element[0], float(isotope[1])) if isotope and element else None


def _gaussian_job(path: Path, job: str) -> Atoms | None:
    """``None`` if the job takes its geometry from a checkpoint file."""
    lines = [line.partition("!")[0].strip() for line in job.splitlines()]
    route_start = next((i for i, line in enumerate(lines) if line.startswith("#")), len(lines))
    route = " ".join(takewhile(bool, lines[route_start:]))
    if not route or re.search(r"geom\w*[=( ]+[^ ]*(?:check|chk)", route, re.I):
        return None
    states = [(i, match) for i in range(route_start, len(lines)) if (match := _GAUSSIAN_STATE.fullmatch(lines[i]))]
    if not states:
        raise DataError(f"{path} has no line with the charge and multiplicity, such as '0 1', above its atoms.")
    start, state = states[0]
    atom_lines = list(
        takewhile(
            lambda line: line and not line.endswith(":") and "=" not in re.sub(r"\(.*?\)", "", line), lines[start + 1 :]
        )
    )
    if not atom_lines:
        raise DataError(f"{path} has no atoms directly below its charge and multiplicity. Remove the empty line.")
    rest = lines[start + 1 + len(atom_lines) :]
    stray = [line for line in rest if re.fullmatch(r"[A-Za-z]{1,2}\d*(?:[\s,]+[-+]?\d*\.\d+){3}", line)]
    if stray:
        raise DataError(f"{path} has an empty line among its atoms, above {stray[0]!r}. Remove it.")
    defined = filter(None, map(_GAUSSIAN_VARIABLE.fullmatch, reversed(rest)))
    rows, masses = zip(*map(_gaussian_atom, atom_lines), strict=True)
    atoms = _build(path, list(rows), list(masses), {match[1].lower(): number(match[2]) or 0.0 for match in defined})
    atoms.info = {"charge": int(state[1]), "multiplicity": int(state[2])}
    if re.search(r"units?[=( ]+[^ ]*rad", route, re.I):
        raise DataError(f"{path} has its angles in radians. Give them in degrees.")
    if re.search(r"units?[=( ]+[^ ]*(?:au|bohr)", route, re.I):
        atoms.info["length_unit"] = "bohr"
    return atoms


def read_gaussian_input(path: Path, text: str) -> list[Atoms]:
    """One frame for each job that has a geometry of its own."""
    jobs = [_gaussian_job(path, job) for job in re.split(r"^\s*--link1--\s*$", text, flags=re.I | re.M)]
    if not (frames := [atoms for atoms in jobs if atoms is not None]):
        raise DataError(
            f"{path} holds no geometry: it lacks a route line that starts with #, or reads a checkpoint file. "
            "Give the job's output or an xyz file."
        )
    return frames


def _orca_atom(line: str, kind: str, index: int) -> tuple[list[str], float | None]:
    mass = re.search(rf"\sM\s*=?\s*({NUMBER})", line, re.I)
    line = re.split(r"\s(?:M\s*=?\s*\d|new\w+)", line, flags=re.I)[0]
    label, *cells = re.sub(r"\(\d+\)|\$", "", line).replace(",", " ").split()
    if kind.startswith("int"):  # three reference atoms, then the distance and the two angles
        cells = [cell for pair in list(zip(cells[:3], cells[3:], strict=False))[:index] for cell in pair]
    return [label + ":" * (":" in cells), *cells], float(mass[1]) if mass else None


def is_orca_input(text: str) -> bool:
    return bool(_ORCA_BLOCK.search(text))


def read_orca_input(path: Path, text: str) -> list[Atoms]:
    """One frame for each block of coordinates, or the frames of the xyz file that it names."""
    text, frames = re.sub(r"#.*", "", text), []
    in_bohr = re.search(r"^\s*!.*\bbohrs\b", text, re.I | re.M)
    for kind, charge, multiplicity, block in _ORCA_BLOCK.findall(text):
        lines = [line.strip() for line in block.splitlines() if line.strip()]
        if kind.lower() == "xyzfile":
            if not (name := block.partition("\n")[0].strip().strip('"')):
                continue  # the geometry of the previous job
            if not (path.parent / name).is_file():
                raise DataError(f"{path} takes its geometry from {name}, which is not in its folder.")
            structures = [Atoms(atoms.numbers, atoms.positions) for atoms in read_xyz(path.parent / name)]
        else:
            rows = [_orca_atom(line, kind.lower(), index) for index, line in enumerate(lines)]
            structures = [_build(path, [cells for cells, _ in rows], [mass for _, mass in rows], {})]
        for atoms in structures:
            atoms.info = {"charge": int(charge), "multiplicity": int(multiplicity)}
            atoms.info |= {"length_unit": "bohr"} if in_bohr else {}
        frames += structures
    return frames


def turbomole_state(text: str) -> dict[str, int]:
    """What the ``$eht`` line of a Turbomole coord file states."""
    line = " ".join(re.findall(r"^\s*\$eht\b.*", text, re.I | re.M)).lower()
    stated = {name: int(value) for name, value in re.findall(r"(charge|unpaired)\s*=\s*([-+]?\d+)", line)}
    return {"uhf" if name == "unpaired" else name: value for name, value in stated.items()}
