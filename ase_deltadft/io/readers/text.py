"""Lines, numbers and units as people and programs write them."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path

from ase.io.formats import open_with_compression

from ...core.errors import DataError
from ...core.units import ENERGY_UNITS, canonical_unit

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eEdD][-+]?\d+)?"
_IS_NUMBER = re.compile(NUMBER).fullmatch
_ENERGY_UNIT = re.compile(
    r"(?<![a-z])(k(?:cal|j)(?: ?/ ?mol|[ _]?mol(?:-1)?)?|hartrees?|rydberg|m?ev|eh|ha|ry|cm-1)(?![a-z])", re.I
)
_PLAIN = str.maketrans({"−": "-", "–": "-", "\xa0": " ", "\u202f": " ", "\u200b": ""})


def read_lines(path: Path) -> list[str]:
    with open_with_compression(str(path), "rb") as file:
        text = file.read().decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8, or check that its name ends as it should.")
    return text.translate(_PLAIN).splitlines()


def number(cell: str) -> float | None:
    """The value of a cell, Fortran's D exponents included, or ``None`` if it is not a number."""
    return float(cell.lower().replace("d", "e")) if _IS_NUMBER(cell) else None


def energy_unit_in(text: str) -> str | None:
    """The energy unit that a heading or comment names, if it names exactly one."""
    found = {canonical_unit(word) for word in _ENERGY_UNIT.findall(text)} & set(ENERGY_UNITS)
    return found.pop() if len(found) == 1 else None


def without_units(text: str) -> str:
    """A heading or key without the energy unit that it names."""
    return _ENERGY_UNIT.sub(" ", text)


def distinct_name(name: str, taken: Collection[str]) -> str:
    """The name of a key or heading, numbered if it is a repeat, so that neither hides the other."""
    return next(new for new in (name, *(f"{name} #{n}" for n in range(2, len(taken) + 2))) if new not in taken)
