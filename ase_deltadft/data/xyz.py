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
from ase.data import atomic_numbers, chemical_symbols

from ..errors import DataError
from .text import NUMBER, energy_unit_in, number, read_lines

ENERGY_KEYS = (
    "energy",
    "e",
    "total_energy",
    "totalenergy",
    "etot",
    "e_tot",
    "ref_energy",
    "potential_energy",
)
_PAIR = re.compile(r"""(?<![^\s,;"])([A-Za-z_][\w\-()/]*)\s*[=:]\s*("[^"]*"|'[^']*'|[^\s,;]+(?:,\d+)?)""")
_DECIMAL = re.compile(rf"(?<![\w./-])(?=[-+]?\d*\.\d){NUMBER}(?![\d.])")
_OTHER_COLUMNS = re.compile(r'Properties="?(?!"|species:S:1:pos:)', re.I)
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
    first = cells[0]
    symbol = chemical_symbols[int(first)] if first.isdecimal() and int(first) < 119 else first.rstrip("0123456789_")
    return " ".join([symbol.title(), *map(repr, position), *cells[4:]]) if symbol.title() in atomic_numbers else None


def _blocks(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    """Each frame's first line number, comment and atom lines."""
    lines = read_lines(path)
    cells = [_cells(line) for line in lines]
    if any(_OTHER_COLUMNS.search(line) for line in lines[:5]):  # a program wrote it, so its lines are clean
        atoms = [line if len(own) > 3 and "=" not in line else None for line, own in zip(lines, cells, strict=True)]
    else:
        atoms = [_atom_line(own) for own in cells]
    counts = [len(own) == 1 and own[0].isdecimal() for own in cells]
    filled = [i for i, own in enumerate(cells) if own and not (lines[i].lstrip().startswith("#") and not counts[i - 1])]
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
        spare = at + count < len(filled) and atoms[filled[at + count]] and cells[filled[at]][0].isdecimal()
        if at < len(filled) and (not atoms[filled[at]] or (spare and filled[at] == start + 1)):
            comment, at = lines[filled[at]], at + 1
        own = filled[at : at + count]
        if wrong := [i for i in own if not atoms[i]]:
            raise DataError(
                f"{path}, line {wrong[0] + 1}: expected an element and three coordinates, found "
                f"{lines[wrong[0]].strip()!r}. The frame at line {start + 1} should have {count} atoms."
            )
        if len(own) < count:
            raise DataError(f"{path} ends after {len(own)} of the {count} atoms of the frame at line {start + 1}.")
        yield start + 1, comment, [atoms[i] or "" for i in own]
        at += count


def _comment_info(comment: str) -> dict[str, object]:
    """The key=value pairs, keys in lower case. Numbers without a key are listed under "unnamed"."""
    info: dict[str, object] = {}
    if comment.startswith('"'):  # a spreadsheet's quoting of the whole line
        comment = comment.strip(",;\t ").removeprefix('"').removesuffix('"').replace('""', '"')
    if "." not in comment:
        comment = re.sub(r"(?<=\d),(?=\d)", ".", comment)
    for key, text in _PAIR.findall(comment):
        text = text.strip("\"'")
        leading = re.fullmatch(f"({NUMBER})([A-Za-z/]*)", text)
        info[key.lower()] = number(leading[1]) if leading and (not leading[2] or energy_unit_in(text)) else text
    rest = _PAIR.sub(" ", comment)
    if named := re.search(rf"\b(?:E|energy)\s+({NUMBER})(?![\w.])", rest, re.I):
        info.setdefault("energy", number(named[1]))
    elif unnamed := _DECIMAL.findall(rest):
        info["unnamed"] = [number(text) for text in unnamed]
    if unit := energy_unit_in(comment):
        info.setdefault("energy_unit", unit)
    return info


def read_xyz(path: Path) -> list[Atoms]:
    """All frames. Each ``info`` holds what its comment line states."""
    frames = []
    for line, comment, atoms in _blocks(path):
        info = _comment_info(comment)
        layout = " ".join(f'{name}="{info.pop(key)}"' for key, name in _LAYOUT_KEYS.items() if key in info)
        try:
            text = io.StringIO("\n".join([str(len(atoms)), layout, *atoms, ""]))
            frames.append(ase.io.read(text, format="extxyz", parallel=False))
        except (ValueError, OSError, KeyError, IndexError) as error:
            raise DataError(
                f"{path}, frame at line {line}: its columns do not fit its comment line ({error})."
            ) from error
        frames[-1].info = info
    return frames
