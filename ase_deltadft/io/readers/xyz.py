"""xyz and extended xyz files, with the energy wherever the comment line has it.

ASE parses the columns. The frames are found here, because it stops at the first empty line without a word.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from pathlib import Path

import ase.io
from ase import Atoms

from ...core.errors import DataError
from .elements import HYDROGEN_ISOTOPES, element_of, set_isotopes
from .names import names_a_method
from .text import NUMBER, distinct_name, energy_unit_in, number, read_lines

_PAIR = re.compile(r"""(?<![^\s,;"])([A-Za-z_][\w\-()/]*)\s*[=:]\s*("[^"]*"|'[^']*'|[^\s,;]+(?:,\d+)?)""")
_DECIMAL = re.compile(rf"(?<![\w./-])(?=[-+]?\d*\.\d){NUMBER}(?![\d.])")
_OTHER_COLUMNS = re.compile(r'Properties="?(?!"|species:S:1:pos:)', re.I)
_PAIR_WITH_UNIT = re.compile(rf"{_PAIR.pattern}( +[(\[]?[A-Za-z][\w/-]*[)\]]?(?![\w/-]| *[=:(]))?")
_CHARGE_AND_MULTIPLICITY = re.compile(r'[\s"]*([-+]?[0-4])[\s,;]+([1-7])[\s,;"]*')
_SPELT_OUT_STATE = re.compile(r"\b(charge|multiplicity|mult)\s+([-+]?\d+)(?![.\d])", re.I)
_LAYOUT_KEYS = {"properties": "Properties", "lattice": "Lattice", "pbc": "pbc"}


def _cells(line: str) -> list[str]:
    line = line.replace('"', " ")
    if "," in line:
        decimal_commas = "." not in line and len(line.replace(";", " ").replace(", ", "").split()) >= 4
        line = line.replace(",", "." if decimal_commas else " ")
    return line.replace(";", " ").split()


def _atom_line(cells: list[str]) -> str | None:
    """A clean line, if the cells are an element followed by at least three numbers."""
    if len(cells) < 4 or None in (position := [number(cell) for cell in cells[1:4]]):
        return None
    if (element := element_of(cells[0])) is None:
        return None
    symbol = cells[0][0].upper() if element[1] else element[0]  # D and T stay as they are
    return " ".join([symbol, *map(repr, position), *cells[4:]])


def _blocks(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """Each frame's first line number, comment and atom lines."""
    lines = read_lines(path)
    cells = [_cells(line) for line in lines]
    if any(_OTHER_COLUMNS.search(line) for line in lines[:5]):  # a program wrote it, so its lines are clean
        atoms = [line if len(row) > 3 and "=" not in line else None for line, row in zip(lines, cells, strict=True)]
    else:
        atoms = [_atom_line(row) for row in cells]
    counts = [len(row) == 1 and row[0].isdecimal() for row in cells]
    filled = [i for i, row in enumerate(cells) if row and not (lines[i].lstrip().startswith("#") and not counts[i - 1])]
    if not any(counts):
        if filled and all(atoms[i] for i in filled):
            yield 1, "", [atom for atom in atoms if atom]
            return
        raise DataError(f"{path} is not an xyz file: no line holds the number of atoms.")
    at = next(k for k, i in enumerate(filled) if counts[i] or atoms[i])
    while at < len(filled):
        start = filled[at]
        if not counts[start]:
            raise DataError(
                f"{path}, line {start + 1}: expected the number of atoms of a frame, found {lines[start].strip()!r}. "
                "Check the count of the frame above."
            )
        count, at, comment = int(cells[start][0]), at + 1, ""
        # A comment of four numbers looks like an atom, but is one line too many.
        one_more = at + count < len(filled) and atoms[filled[at + count]]
        spare = one_more and (cells[filled[at]][0].isdecimal() or cells[filled[at]][0] == "t")
        if at < len(filled) and (not atoms[filled[at]] or (spare and filled[at] == start + 1)):
            comment, at = lines[filled[at]], at + 1
        atom_rows = filled[at : at + count]
        if wrong := [i for i in atom_rows if not atoms[i]]:
            raise DataError(
                f"{path}, line {wrong[0] + 1}: expected an element and three coordinates, found "
                f"{lines[wrong[0]].strip()!r}. The frame at line {start + 1} should have {count} atoms."
            )
        if len(atom_rows) < count:
            raise DataError(
                f"{path} ends after {len(atom_rows)} of the {count} atoms of the frame at line {start + 1}."
            )
        yield start + 1, comment, [atoms[i] or "" for i in atom_rows]
        at += count


def _pairs(comment: str) -> tuple[dict[str, object], str]:
    """The key=value pairs, and the text that belongs to none of them. A number's own unit becomes ``KEY_unit``."""
    info: dict[str, object] = {}

    def take(pair: re.Match[str]) -> str:
        key, text, following = distinct_name(pair[1].lower(), info), pair[2].strip("\"'"), pair[3] or ""
        leading = re.fullmatch(f"({NUMBER})([A-Za-z/]*)", text)
        if not leading or (leading[2] and not energy_unit_in(text)):
            info[key] = text
            return following
        info[key] = number(leading[1])
        if unit := energy_unit_in(leading[2] or following):
            info[f"{key}_unit"] = unit
        return " " if unit else following

    rest = _PAIR_WITH_UNIT.sub(take, comment)
    return info, rest


def _comment_info(comment: str) -> dict[str, object]:
    """The key=value pairs, keys in lower case. Numbers without a key are listed under "unnamed"."""
    if comment.startswith('"'):  # a spreadsheet's quoting of the whole line
        comment = comment.strip(",;\t ").removeprefix('"').removesuffix('"').replace('""', '"')
    if "." not in comment:
        comment = re.sub(r"(?<=\d),(?=\d)", ".", comment)
    comment = _SPELT_OUT_STATE.sub(r"\1=\2", comment)
    comment = re.sub(rf"(?<!\S)(E|energy)\s+(?={NUMBER}(?![\w.]))", r"\1=", comment, flags=re.I)
    # In "HF energy = -76.0" the method is part of the key.
    comment = re.sub(
        r"(?<![^\s,;])([A-Za-z][\w()/-]*) (energy *[=:])",
        lambda words: f"{words[1]}_{words[2]}" if names_a_method(words[1]) else words[0],
        comment,
        flags=re.I,
    )
    info, rest = _pairs(comment)
    if unnamed := _DECIMAL.findall(rest):
        info["unnamed"] = [number(text) for text in unnamed]
    if unit := energy_unit_in(" ".join([rest, *(str(info.get(key, "")) for key in ("unit", "units"))])):
        info.setdefault("energy_unit", unit)
    return info


def _bare_state(comment: str, atoms: Atoms) -> dict[str, int] | None:
    """A comment such as "1 2" is the charge and multiplicity, as in Psi4 and Q-Chem, if the electrons allow it."""
    if not (pair := _CHARGE_AND_MULTIPLICITY.fullmatch(comment)):
        return None
    charge, multiplicity = int(pair[1]), int(pair[2])
    possible = (atoms.numbers.sum() - charge + multiplicity) % 2 == 1
    return {"charge": charge, "multiplicity": multiplicity} if possible else None


def _frame(lines: list[str], layout: dict[str, object]) -> Atoms:
    rows = [line.split() for line in lines]
    extra = [row[4:] for row in rows]
    if "Properties" not in layout and all(len(cells) == 3 and None not in map(number, cells) for cells in extra):
        layout = {**layout, "Properties": "species:S:1:pos:R:3:forces:R:3"}
        rows = [[*row[:4], *(repr(number(cell)) for cell in row[4:])] for row in rows]
    masses = [HYDROGEN_ISOTOPES.get(row[0]) for row in rows]
    lines = [" ".join(["H" if mass else row[0], *row[1:]]) for row, mass in zip(rows, masses, strict=True)]
    comment = " ".join(f'{name}="{value}"' for name, value in layout.items())
    atoms = ase.io.read(io.StringIO("\n".join([str(len(lines)), comment, *lines, ""])), format="extxyz", parallel=False)
    set_isotopes(atoms, masses)
    atoms.info = {"unnamed_columns": len(extra[0])} if "Properties" not in layout and len(extra[0]) > 3 else {}
    return atoms


def read_xyz(path: Path) -> list[Atoms]:
    """All frames. Each ``info`` holds what its comment line states. Three further bare columns are forces."""
    frames, states = [], []
    for line, comment, lines in _blocks(path):
        info = _comment_info(comment)
        try:
            atoms = _frame(lines, {name: info.pop(key) for key, name in _LAYOUT_KEYS.items() if key in info})
        except (ValueError, OSError, KeyError, IndexError) as error:
            raise DataError(
                f"{path}, frame at line {line}: its columns do not fit its comment line ({error})."
            ) from error
        atoms.info |= info
        frames.append(atoms)
        states.append(_bare_state(comment, atoms))
    if all(states):
        for atoms, state in zip(frames, states, strict=True):
            atoms.info = state
    return frames
