"""Reads a table as people and spreadsheets save it."""

import csv
import functools
import io
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from hpe_jax.errors import HpeError
from hpe_jax.files import decode_text

LARGEST_TABLE = 2**30  # bytes
_SEPARATORS = ",;\t|"
_HEADER_LINES = 100  # a title and notes may come first
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")  # or a number with three decimals


class Row(NamedTuple):
    path: Path
    line: int
    cells: dict[str, str]  # by the column's name in lower case
    is_decimal: Callable[[str], bool]  # whether this file writes fractions with a mark

    def error(self, cause: str) -> HpeError:
        return HpeError(f"{self.path}, line {self.line}: {cause}")

    def number(self, column: str) -> float:
        """NaN for an empty cell or an absent column."""
        text = self.cells.get(column, "").replace("\N{MINUS SIGN}", "-").removesuffix("°").strip()
        if text.lower() in _MISSING:
            return math.nan
        if (found := _THOUSANDS.fullmatch(text)) and not self.is_decimal(found[1]):
            raise self.error(f"{column} is {text!r}. Write numbers without thousands separators.")
        if not _NUMBER.fullmatch(text) or math.isinf(value := float(text.replace(",", "."))):
            raise self.error(f"{column} is {text[:40]!r}, which is not a number.")
        return value


def read_table(path: Path, key: str) -> list[Row]:
    """The rows under the header, which is the first line that has a column named `key`."""
    if not path.is_file():
        raise HpeError(f"There is no file {path}. Give the CSV file itself as the source.")
    if path.stat().st_size > LARGEST_TABLE:
        raise HpeError(f"{path} is over {LARGEST_TABLE >> 30} GiB.")
    lines = io.StringIO(decode_text(path.read_bytes()), newline=None).readlines()
    start, separator = _find_header(lines, key, path)
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    rows: list[Row] = []

    @functools.cache
    def is_decimal(mark: str) -> bool:
        cells = (cell for row in rows for cell in row.cells.values() if mark in cell)
        if any(_NUMBER.fullmatch(cell) and not _THOUSANDS.fullmatch(cell) for cell in cells):
            return True
        return mark == "." and not is_decimal(",")

    try:
        header = [name.strip().lower() for name in next(reader)]
        if twice := [name for name in header if name and header.count(name) > 1]:
            raise HpeError(f"{path} has two columns named {twice[0]}.")
        named = max(place for place, name in enumerate(header) if name) + 1
        for record in reader:
            cells = [cell.strip() for cell in record]
            named_cells = dict(zip(header, cells, strict=False))
            row = Row(path, start + reader.line_num, named_cells, is_decimal)
            if not any(cells) or (cells[0].startswith("#") and not any(cells[1:])):
                continue
            if len(cells) < named or any(cells[len(header) :]):
                raise row.error(f"it has {len(cells)} cells, and the header has {named}.")
            if [cell.lower() for cell in cells] != header:  # joined files repeat their header
                rows.append(row)
    except csv.Error as error:
        raise HpeError(f"{path}, line {start + reader.line_num}: {error}.") from error
    if not rows:
        raise HpeError(f"{path} has no rows under its header.")
    return rows


def _find_header(lines: list[str], key: str, path: Path) -> tuple[int, str]:
    for number, line in enumerate(lines[:_HEADER_LINES]):
        for separator in _SEPARATORS:
            names = [name.strip().strip('"').strip().lower() for name in line.split(separator)]
            if key in names and sum(map(bool, names)) > 1:
                return number, separator
    raise HpeError(
        f"{path} has no header line with a column named {key}, or is not a CSV file. "
        "See datasets/csv.md."
    )
