"""Energies in a CSV or text file beside the structures."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

import numpy as np

from ...core.errors import DataError
from .choosing import Wanted, choose_energy, energy_candidates
from .text import distinct_name, energy_unit_in, number, read_lines, without_units

_MISSING = {"", "nan", "na", "n/a", "none", "null", "-", "failed", "#n/a"}
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|[A-Z/0]+[!?])")
_ID_HEADINGS = {
    "frame",
    "id",
    "frame_id",
    "frame id",
    "index",
    "i",
    "n",
    "no",
    "step",
    "file",
    "filename",
    "job",
    "name",
    "structure",
}


@dataclass(frozen=True)
class EnergyTable:
    """Energies, NaN where a cell is empty, with the frame numbers and the unit that the file states.

    ``other_columns`` hold the cells that may name a row's file.
    """

    path: Path
    energies: np.ndarray
    ids: list[int] | None
    heading: str
    unit: str | None
    other_columns: list[tuple[str, ...]]

    def for_files(self, files: Sequence[Path]) -> np.ndarray | None:
        """One energy a file, if a column names the files. It is NaN for a file that has no row."""
        stems = [file.stem for file in files]
        for cells in self.other_columns:
            named = [cell if cell in stems else Path(cell.replace("\\", "/")).stem for cell in cells]
            if set(named) & set(stems) and not all(number(cell) is not None for cell in set(cells) - set(stems)):
                if len(set(named)) < len(named) or len(set(stems)) < len(stems):
                    raise DataError(f"The file names in {self.path} do not tell all files apart. Make them unique.")
                by_name = dict(zip(named, self.energies, strict=True))
                return np.array([by_name.get(stem, np.nan) for stem in stems])
        return None

    def for_frames(self, frame_ids: Sequence[int | None]) -> np.ndarray:
        """One energy a structure: by the structures' own numbers where both have them, otherwise in order."""
        if self.ids and len(set(self.ids)) < len(self.ids):
            twice = next(i for i in self.ids if self.ids.count(i) > 1)
            raise DataError(f"{self.path} has two rows for frame {twice}. Remove one.")
        if self.ids and set(self.ids) <= set(frame_ids):
            by_id = dict(zip(self.ids, self.energies, strict=True))
            return np.array([np.nan if i is None else by_id.get(i, np.nan) for i in frame_ids])
        if len(self.energies) != len(frame_ids):
            raise DataError(
                f"{self.path} has {len(self.energies)} energies for {len(frame_ids)} structures. Give one row a "
                "structure, with nan where there is no energy."
            )
        return self.energies[np.argsort(self.ids)] if self.ids else self.energies


def _split(path: Path, lines: list[str]) -> list[list[str]]:
    """Cells, with decimal points. The separator is the one that most rows with a digit have."""
    data = [line for line in lines if re.search(r"\d", line)]
    separator = next((s for s in ";\t|," if 2 * sum(s in line.strip() for line in data) > len(data)), None)
    bare = [line.strip() for line in data if not re.search("[A-DF-Za-df-z]", line)]
    if separator == "," and bare and all(re.fullmatch(r'(\d+\s+)?"?[-+]?\d+,\d+([eE][-+]?\d+)?"?', x) for x in bare):
        if all(re.fullmatch(r"\d+,\d+", x) for x in bare):
            raise DataError(f"{path}: {bare[0]!r} may be one number or two. Write the energies with decimal points.")
        separator = None
    if separator is None:
        # A unit in brackets belongs to the heading before it.
        rows = [re.findall(r"[^\s\"]+(?:\s+[(\[][^)\]]*[)\]])?", line) for line in lines]
    else:
        rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines]
    return [[_with_decimal_point(cell.strip()) for cell in row] for row in rows]


def _with_decimal_point(cell: str) -> str:
    if re.fullmatch(r"[-+]?\d{1,3}([, ']\d{3})+\.\d+", cell):
        return re.sub("[, ']", "", cell)
    if re.fullmatch(r"[-+]?(\d{1,3}([. ]\d{3})+|\d+),\d+([eE][-+]?\d+)?", cell):
        return re.sub("[. ]", "", cell).replace(",", ".")
    return cell


def _energy_column(path: Path, headings: list[str], rows: list[list[str]], wanted: Wanted) -> int:
    columns = list(zip(*rows, strict=True))
    numeric: dict[str, int] = {}  # by heading, or by number where there is none
    for c, cells in enumerate(columns):
        if any(number(cell) is not None for cell in cells):
            numeric[distinct_name(headings[c] or str(c + 1), numeric)] = c
    if wanted.energy_key is not None:
        key = wanted.energy_key.lower()
        found = [c for name, c in numeric.items() if key in (name, str(c + 1))]
        found = found or [c for name, c in numeric.items() if key == re.sub(r"\s*[(\[][^(\[]*$", "", name)]
        if len(found) != 1:
            listed = ", ".join(map(repr, numeric))
            raise DataError(f"{path} has the numeric columns {listed}. Name one of them with --energy-key.")
        return found[0]
    examples = {
        name: next(value for cell in columns[c] if (value := number(cell)) is not None)
        for name, c in numeric.items()
        if name not in _ID_HEADINGS and not all(cell.isdecimal() for cell in columns[c] if cell)
    }
    if (chosen := choose_energy(energy_candidates(examples, examples), wanted, path)) is None:
        raise DataError(
            f"{path} has no column of decimal numbers that could be energies, such as -76.3421: a row is {rows[0]}. "
            "Name the column with --energy-key."
        )
    return numeric[chosen]


def _ids(headings: list[str], rows: list[list[str]], energy: int) -> list[int] | None:
    """Frame numbers: under a heading that says so, or in a first column that counts the rows in some order."""
    for c in sorted(set(range(len(headings))) - {energy}, key=lambda c: (headings[c] not in _ID_HEADINGS, c)):
        found = [re.fullmatch(r"[^\d+-]*?[-_]?(\d+)(\.0+|\.[A-Za-z]\w*)?", row[c]) for row in rows]
        ids = [int(match[1]) for match in found if match]
        if all(found) and (headings[c] in _ID_HEADINGS or (c == 0 and (np.diff(sorted(ids)) == 1).all())):
            return ids
    return None


def _headings(above: list[list[str]], filled: int, cells: int) -> tuple[list[str], int]:
    """The headings of the ``filled`` columns in lower case, and how many of the rows ``above`` the table hold them.

    A row has ``cells`` cells, the empty ones at its end included. A row of units may lie below the headings.
    """
    only_units = len(above) > 1 and not re.search(r"\w", without_units(" ".join(above[-1])))
    heading_rows = above[-2:] if only_units else above[-1:]
    if not heading_rows or not filled <= max(c for c, cell in enumerate(heading_rows[0]) if cell) + 1 <= max(
        filled, cells
    ):
        return [""] * filled, 0
    columns = zip(*((row + [""] * filled)[:filled] for row in heading_rows), strict=True)
    return [" ".join(cell for cell in column if cell != "-").lower().strip() for column in columns], len(heading_rows)


def _layout(path: Path, lines: list[str]) -> tuple[list[str], dict[int, list[str]], list[str]]:
    """The headings in lower case, the rows by their index in ``lines``, and the lines above the rows."""
    comments = {i for i, line in enumerate(lines) if line.startswith("#") and not _SPREADSHEET_ERROR.match(line)}
    cells = _split(path, [line.lstrip("#") if i in comments else line for i, line in enumerate(lines)])
    filled = [i for i, row in enumerate(cells) if any(row)]

    def is_data(i: int) -> bool:
        numbers = sum(number(cell) is not None or cell.lower() in _MISSING - {"", "-"} for cell in cells[i])
        return numbers > 0 and i not in comments

    def width(i: int) -> int:
        return max(c for c, cell in enumerate(cells[i]) if cell) + 1

    data = [i for i in filled if is_data(i)]
    if not data:
        raise DataError(f"{path} holds no numbers. Expected one energy a row.")
    # A title may hold a number too, so the table starts at the first row with no more words than
    # most, or that is as wide as the last and has a frame number or a decimal number.
    words = {i: sum(number(cell) is None and cell.lower() not in _MISSING for cell in cells[i]) for i in data}
    usual = median_low(words.values())
    row_like = {i for i in data if cells[i][0].isdecimal() or any("." in c and number(c) for c in cells[i])}
    first = next(i for i in data if words[i] <= usual or (i in row_like and width(i) == width(data[-1])))
    above = [i for i in filled if i < first]
    body = [i for i in filled if first <= i <= data[-1] and i not in comments]
    body = [i for i in body if not above or cells[i] != cells[above[-1]]]
    count = max(map(width, body))
    rows = {i: (cells[i] + [""] * count)[:count] for i in body}
    headings, heading_lines = _headings([cells[i] for i in above], count, len(cells[first]))
    return headings, rows, [lines[i] for i in above[: len(above) - heading_lines]]


def read_table(path: Path, wanted: Wanted | None = None) -> EnergyTable:
    """The column of the wanted energies. Its ``energy_key`` is a heading, or a column's number from 1."""
    if not path.is_file():
        raise DataError(f"There is no file {path}.")
    headings, rows_by_line, title = _layout(path, read_lines(path))
    rows = list(rows_by_line.values())
    chosen = _energy_column(path, headings, rows, wanted or Wanted())
    for i, row in rows_by_line.items():
        if number(row[chosen]) is None and row[chosen].lower() not in _MISSING:
            raise DataError(f"{path}, line {i + 1}: expected an energy, found {row[chosen]!r}. Write a number or nan.")
    energies = np.array([np.nan if (value := number(row[chosen])) is None else value for row in rows])
    elsewhere = [*title, *(" ".join(row[chosen + 1 : chosen + 2]) for row in rows)]
    unit = energy_unit_in(headings[chosen]) or energy_unit_in(" ".join(elsewhere))
    others = [cells for c, cells in enumerate(zip(*rows, strict=True)) if c != chosen]
    return EnergyTable(path, energies, _ids(headings, rows, chosen), headings[chosen], unit, others)
