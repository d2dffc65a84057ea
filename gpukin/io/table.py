"""Text tables, as programs and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from gpukin.core.arrays import Array
from gpukin.core.errors import InputError, suggest
from gpukin.io.text import read_text

_MISSING = {"", "n/a", "na", "nan", "#n/a"}
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)", re.ASCII | re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_UNIT = re.compile(r'[\[(]([^][()]*)[])][\s"]*$')
_TITLE_LINES = 50


def canonical(name: str) -> str:
    """A column's name without case, spaces, punctuation or a unit in brackets."""
    return re.sub(r"[\W_]", "", _UNIT.sub("", name).lower())


def unit_in(header: str) -> str | None:
    """The unit at the end of a header such as `time [min]`."""
    return found[1].strip() if (found := _UNIT.search(header)) else None


@dataclass(frozen=True)
class Table:
    """Cells as text, by column, with the line of the file that each row came from."""

    columns: dict[str, list[str]]
    lines: list[int]

    def find(self, *names: str) -> str | None:
        """The header of the first of these columns that there is, however it is spelt."""
        for name in names:
            found = [header for header in self.columns if canonical(header) == canonical(name)]
            if len(found) > 1:
                raise InputError(f"columns {' and '.join(found)} both look like {name}. Keep one.")
            if found:
                return found[0]
        return None

    def require(self, *names: str) -> str:
        if (found := self.find(*names)) is None:
            raise InputError(f"there is no column {names[0]}. {suggest(names[0], self.columns)}")
        return found

    def numbers(self, header: str, complete: bool = False) -> Array:
        """A column as floats. A missing value is NaN, or an error if it must be `complete`."""
        values = np.full(len(self.lines), np.nan)
        for row, cell in enumerate(self.columns[header]):
            text = cell.replace("\N{MINUS SIGN}", "-")
            if "," in text and _NUMBER.fullmatch(pointed := text.replace(",", ".")):
                if self._comma_doubt:
                    raise InputError(f"{self.at(row, header)}: {cell!r} {self._comma_doubt}")
                text = pointed
            if _NUMBER.fullmatch(text):
                values[row] = float(text)
            elif complete or text.lower() not in _MISSING:
                raise InputError(
                    f"{self.at(row, header)}: {cell!r} is not a number. Write plain numbers, "
                    f"without units or thousands separators{'' if complete else ', or n/a'}."
                )
        return values

    def texts(self, *names: str) -> list[str]:
        """A column that must be there, with text in every cell."""
        cells = self.columns[header := self.require(*names)]
        for row, cell in enumerate(cells):
            if cell.lower() in ("", "n/a"):
                raise InputError(f"{self.at(row, header)}: the cell is empty. Fill it in.")
        return cells

    def holds_words(self, header: str) -> bool:
        """Whether a column has text and not one digit, as remarks do."""
        cells = {cell.lower() for cell in self.columns[header]} - _MISSING
        return bool(cells) and not any(re.search(r"\d|^#|inf", cell) for cell in cells)

    def holds_numbers(self, header: str) -> bool:
        """Whether any cell of a column is a number."""
        cells = (cell.replace("\N{MINUS SIGN}", "-") for cell in self.columns[header])
        return any(_NUMBER.fullmatch(cell.replace(",", ".")) for cell in cells)

    def at(self, row: int, header: str) -> str:
        return f"line {self.lines[row]}, column {header}"

    @cached_property
    def _comma_doubt(self) -> str | None:
        """Why commas in this table's numbers cannot be taken for decimal marks, if they cannot."""
        cells = [cell for column in self.columns.values() for cell in column]
        if any("." in cell and _NUMBER.fullmatch(cell) for cell in cells):
            return "has a comma, but other numbers have a point. Use decimal points only."
        numbers = [c for c in cells if "," in c and _NUMBER.fullmatch(c.replace(",", "."))]
        if all(_MAYBE_THOUSANDS.fullmatch(cell) for cell in numbers):
            return "could have a decimal comma or a thousands separator. Use decimal points."
        return None


def read_table(path: Path, *keys: str) -> Table:
    """Read a table whose header holds one of the `keys`, which also shows how it is separated.

    Lines above the header, and empty rows and columns, are skipped.
    """
    lines = io.StringIO(read_text(path)).readlines()
    try:
        first, delimiter = _find_header(lines, keys)
        reader = csv.reader(lines[first:], delimiter=delimiter, strict=True)
        rows = [(first + reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"this is not a valid table ({error}). Check its quotes.") from error
    (_, header), *body = ((line, cells) for line, cells in rows if any(cells))
    if not body:
        raise InputError("the table has a header but no rows.")
    width = max(i for i, name in enumerate(header) if name) + 1
    for line, cells in body:
        if len(cells) < width or any(cells[width:]):
            raise InputError(
                f"line {line} has {len(cells)} cells but the header has {width}. Check for a "
                "missing cell, a note, or decimal commas in a comma-separated file."
            )
    columns: dict[str, list[str]] = {}
    for name, cells in _named_columns(header[:width], [cells for _, cells in body]):
        if columns.setdefault(name, cells) is not cells:
            raise InputError(f"there are two columns named {name}. Rename one.")
    return Table(columns, [line for line, _ in body])


def write_table(path: Path, columns: Mapping[str, Iterable[object]]) -> None:
    """Tab-separated text, with n/a for NaN."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(map(_format_cell, columns))
    writer.writerows(map(_format_cell, row) for row in zip(*columns.values(), strict=True))
    path.write_text(text.getvalue(), encoding="utf-8")


def by_column(rows: Sequence[Mapping[str, object]]) -> dict[str, list[object]]:
    """Rows as columns, with NaN where a row lacks one."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: [row.get(name, np.nan) for row in rows] for name in names}


def by_row(columns: Mapping[str, Iterable[object]]) -> list[dict[str, object]]:
    """The inverse of `by_column`."""
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _find_header(lines: Sequence[str], keys: Sequence[str]) -> tuple[int, str]:
    wanted = set(map(canonical, keys))
    for number, line in enumerate(lines[:_TITLE_LINES]):
        for delimiter in sorted("\t;,", key=lambda mark: mark not in line):
            if wanted & {canonical(cell) for cell in line.split(delimiter)}:
                return number, delimiter
    raise InputError(
        f"found no header with a column {keys[0]}. Give a table that has one, separated by tabs, "
        "commas or semicolons."
    )


def _named_columns(header: list[str], rows: list[list[str]]) -> Iterator[tuple[str, list[str]]]:
    """Without the unnamed columns that are empty, or only number the rows as pandas and R do."""
    for position, name in enumerate(header):
        cells = [row[position] for row in rows]
        if name:
            yield name, cells
        elif any(cells) and all(
            cells != [str(base + i) for i in range(len(cells))] for base in (0, 1)
        ):
            raise InputError(f"column {position + 1} has values but no name. Name it or remove it.")


def _format_cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        return "n/a" if np.isnan(value) else f"{value:.7g}"
    # A spreadsheet would run such text as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@")) else str(value)
