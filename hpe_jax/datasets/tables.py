"""Reads a table as people and spreadsheets save it."""

import csv
import functools
import itertools
import math
import re
from pathlib import Path

import numpy as np

from hpe_jax.errors import HpeError
from hpe_jax.files import decode_text, read_file

LARGEST_TABLE, MOST_LINES, MOST_COLUMNS = 2**29, 2_000_000, 2000
_LONGEST_LINE = 2**20
_SEPARATORS = ",;\t|"
_HEADER_LINES = 100  # a title and notes may come first
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")  # or a number with three decimals


class Table:
    """The rows under the header, which is the first line that has a column named `key`."""

    def __init__(self, path: Path, key: str) -> None:
        self.path, lines = path, _read_lines(path)
        start, separator = _find_header(lines, key, path)
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        self._lines: list[int] = []
        tidy, rows = functools.cache(str.strip), []  # the cache keeps one copy of a repeated cell
        try:
            header = [name.strip().lower() for name in next(reader)]
            named, key_place = _check_header(header, key, path), header.index(key)
            for record in reader:
                cells, line = list(map(tidy, record)), start + reader.line_num
                if not any(cells) or (cells[0].startswith("#") and not any(cells[1:])):
                    continue
                if len(cells) < named or any(cells[len(header) :]):
                    cause = f"it has {len(cells)} cells, and the header has {named}."
                    raise HpeError(f"{path}, line {line}: {cause}")
                if cells[key_place].lower() != key:  # joined files repeat their header
                    rows.append(cells)
                    self._lines.append(line)
                elif [cell.lower() for cell in cells[:named]] != header[:named]:
                    raise HpeError(f"{path}, line {line}: a second header has other columns.")
        except csv.Error as error:
            raise HpeError(f"{path}, line {start + reader.line_num}: {error}.") from error
        if not rows:
            raise HpeError(f"{path} has no rows under its header.")
        # By their names in lower case.
        self.columns: dict[str, tuple[str, ...]] = dict(
            zip(header[:named], zip(*rows, strict=False), strict=False)
        )
        self._number = functools.lru_cache(2**17)(self._parse)
        self._is_decimal = functools.cache(self._writes_fractions_with)

    def __len__(self) -> int:
        return len(self._lines)

    def error(self, row: int, cause: str) -> HpeError:
        return HpeError(f"{self.path}, line {self._lines[row]}: {cause}")

    def numbers(self, names: list[str] | tuple[str, ...]) -> np.ndarray:
        """[rows, names], with NaN for an empty cell or an absent column."""
        values = np.full((len(self), len(names)), np.nan)
        for place, name in enumerate(names):
            if cells := self.columns.get(name):
                try:
                    values[:, place] = list(map(self._number, cells))
                except ValueError as error:
                    cell, cause = error.args
                    raise self.error(cells.index(cell), f"{name} is {cell[:40]!r}{cause}") from None
        return values

    def _parse(self, cell: str) -> float:
        text = cell.replace("\N{MINUS SIGN}", "-").removesuffix("°").strip()
        if text.lower() in _MISSING:
            return math.nan
        if (found := _THOUSANDS.fullmatch(text)) and not self._is_decimal(found[1]):
            raise ValueError(cell, ". Write numbers without thousands separators.")
        if not _NUMBER.fullmatch(text) or abs(value := float(text.replace(",", "."))) > 1e30:
            raise ValueError(cell, ", which is not a number.")
        return value

    def _writes_fractions_with(self, mark: str) -> bool:
        cells = (cell for cell in itertools.chain(*self.columns.values()) if mark in cell)
        if any(_NUMBER.fullmatch(cell) and not _THOUSANDS.fullmatch(cell) for cell in cells):
            return True
        return mark == "." and not self._is_decimal(",")


def _read_lines(path: Path) -> list[str]:
    content = read_file(path, LARGEST_TABLE)
    if content.startswith(b"PK\3\4"):
        raise HpeError(f"{path} is a workbook or an archive. Save it as CSV, or unpack it.")
    if max(content.count(b"\n"), content.count(b"\r")) > MOST_LINES:
        raise HpeError(f"{path} has over {MOST_LINES:,} lines, the limit for a table.")
    if max(map(len, content.splitlines()), default=0) > _LONGEST_LINE:
        raise HpeError(f"{path} has a line of over 1 MiB, so it is not a table.")
    return [f"{line}\n" for line in re.split(r"\r*\n|\r", decode_text(content))]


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


def _check_header(header: list[str], key: str, path: Path) -> int:
    """Counts the columns up to the last that has a name."""
    names = list(filter(None, header))
    if key not in names:
        raise HpeError(f"{path} has a stray quotation mark in its header.")
    if len(names) > MOST_COLUMNS:
        raise HpeError(f"{path} has over {MOST_COLUMNS:,} columns, the limit for a table.")
    if twice := [name for name in names if names.count(name) > 1]:
        raise HpeError(f"{path} has two columns named {twice[0]}.")
    return header.index(names[-1]) + 1
