"""Reads CSV as spreadsheets export it: with any usual separator, and a title above the header."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from ..codec import JSON
from ..host import SetupError
from ..text import one_line
from .lines import MAX_CHARACTERS

LOOK_AHEAD = 50  # lines in which to find the header, and rows in which to find an id
FILE, MESSAGES = "file", "messages"  # the columns that can stand in for `input`

_ONE_COLUMN = "\x1f"  # a separator that no text holds, so that commas need no quotes
_AMOUNT = re.compile(r"\d+(,\d{2,3})+(\.\d+)?( ?[^\d,\s]+)?")  # such as 1,250.00 EUR


class Reading(NamedTuple):
    """How to read a file of rows."""

    input_column: str = "input"
    id_column: str = "id"
    encoding: str = "utf-8"

    @property
    def id(self) -> str:
        return column_name(self.id_column)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that can hold a row's input, best first."""
        name = column_name(self.input_column)
        return (name, MESSAGES, FILE) if name == "input" else (name,)

    @property
    def columns(self) -> set[str]:
        """The names that mean something to the reader."""
        return {self.id, *self.inputs}

    def unusual(self) -> dict[str, str]:
        """The fields that are not at their defaults."""
        usual = self._field_defaults
        return {name: value for name, value in self._asdict().items() if value != usual[name]}

    def as_options(self) -> list[str]:
        """What to add to a command so that it reads a file in this way."""
        return [f"--{name.replace('_', '-')}={value}" for name, value in self.unusual().items()]


class Entry(NamedTuple):
    """A row as its file has it."""

    line: int
    fields: JSON
    problem: str = ""
    unit: str = "line"  # what `line` counts
    separator: str = ""


class Header(NamedTuple):
    lines: int  # up to its end
    separator: str
    names: list[str]


def column_name(text: str) -> str:
    return " ".join(text.split()).casefold()


def read_table(
    path: Path, top: list[str], lines: Iterator[str], reading: Reading
) -> Iterator[Entry]:
    """`top` is the start of `lines`."""
    first = next((line for line in top if line.strip()), "")
    if not first:
        return
    header = checked_header(path, find_header(top, reading), first, reading)
    body, line = islice(lines, header.lines, None), header.lines + 1
    reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if is_row(header.names, cells):
                fields, problem = named(header.names, cells), _problem(header, cells, reading)
                yield Entry(line, fields, problem, separator=header.separator)
            line = header.lines + reader.line_num + 1
    except csv.Error as error:  # where the next row starts is now anyone's guess
        raise SetupError(
            f"{path}, line {line}: a quoted cell does not end properly ({error}). "
            'Close it, and write a quote inside a cell as "".'
        ) from error


def _problem(header: Header, cells: list[str], reading: Reading) -> str:
    if _has_swallowed_rows(header, cells, reading.id):
        return (
            "opens a quote that takes in the next lines, which look like rows. If the quote is "
            'part of the text, quote that cell and write "" for it. If the lines are one cell, '
            "save the file as .xlsx."
        )
    if any(cells[len(header.names) :]):
        return "has more cells than the header. Quote text that holds the separator."
    return ""


def _has_swallowed_rows(header: Header, cells: list[str], id_column: str) -> bool:
    """A stray opening quote and a later one, as in 27", make one valid cell of several rows."""
    if len(header.names) == 1 or not any("\n" in cell for cell in cells):
        return False
    separator = header.separator
    # A separator in another cell was quoted on purpose.
    unquoted = [cell if "\n" in cell else cell.replace(separator, " ") for cell in cells]
    lines = [line for line in separator.join(unquoted).split("\n") if line.strip()]
    first, *later = [_cells_of(line, separator) for line in lines]
    width = len(header.names)
    if any(first[width:]) or not later:
        return False
    if id_column not in header.names:
        return all(len(row) == width for row in (first, *later))
    at = header.names.index(id_column)
    like_rows = [row for row in later if _could_follow(first, row, at, separator)]
    return 2 * len(like_rows) >= len(later)


def _cells_of(line: str, separator: str) -> list[str]:
    """In prose a space follows a comma, and between cells none does."""
    return line.split("\t") if separator == "\t" else re.split(f"[{separator}](?! )", line)


def _could_follow(first: list[str], row: list[str], at: int, separator: str) -> bool:
    """Whether `row` has more than an id, and its id, in column `at`, is like that of `first`."""
    if at >= min(len(first), len(row)) or sum(map(bool, row)) < 2:
        return False
    earlier, later = first[at], row[at]
    if len(row) == 2 and _AMOUNT.fullmatch(separator.join(row)):
        return earlier.isdecimal() and later == f"{float(earlier) + 1:.0f}"
    return _shape(earlier) == _shape(later)


def _shape(text: str) -> tuple[str, bool]:
    """What the ids of a file have in common: their punctuation, and whether they have digits."""
    return re.sub(r"\w", "", text), any(map(str.isdigit, text))


def find_header(top: list[str], reading: Reading) -> Header | None:
    """The first row that names an input column, and for choice the id column too."""
    csv.field_size_limit(MAX_CHARACTERS)
    found: list[Header] = []
    for separator in ",;\t|":
        found += headers_in(_numbered_rows(top, separator), reading, separator)
    best = best_header(found, reading)
    if best and len(best.names) == 1 and best.separator not in top[best.lines - 1]:
        return best._replace(separator=_ONE_COLUMN)
    return best


def _numbered_rows(top: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(top, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):
        for row in reader:
            yield reader.line_num, row


def headers_in(
    rows: Iterable[tuple[int, Sequence[object]]], reading: Reading, separator: str = ""
) -> Iterator[Header]:
    """Each of these rows that could be the header."""
    widest = 0
    for number, row in rows:
        names = [column_name(str(cell)) for cell in row]
        while names and not names[-1]:
            names.pop()
        # Under a row that is as full, the word is more likely a value than a name.
        stands_out = reading.id in names or widest < max(len(names), 2)
        if stands_out and any(name in names for name in reading.inputs):
            yield Header(number, separator, names)
        widest = max(widest, sum(map(bool, names)))


def best_header(headers: Iterable[Header], reading: Reading) -> Header | None:
    def rank(header: Header) -> tuple[int, ...]:
        names = header.names
        return reading.id not in names, reading.inputs[0] not in names, header.lines, -len(names)

    return min(headers, key=rank, default=None)


def checked_header(path: Path, header: Header | None, start: str, reading: Reading) -> Header:
    if not header:
        raise SetupError(
            f"{path} has no header with a column called {reading.inputs[0]!r}. It begins: "
            f"{one_line(start)}\nName the column with --input-column, or add a header row."
        )
    source = next(name for name in reading.inputs if name in header.names)
    for name in (source, reading.id):
        if header.names.count(name) > 1:
            raise SetupError(f"{path} has two columns called {name!r}. Rename one.")
    return header


def is_row(names: list[str], cells: list[Any]) -> bool:
    """Not blank, not the end of a code fence, and not the header again, as in joined exports."""
    if cells == ["```"] or all(cell == "" for cell in cells):
        return False
    as_names = [str(cell).casefold() for cell in cells[: len(names)]]
    return len(names) == 1 or as_names != names


def named(names: list[str], cells: Iterable[Any]) -> JSON:
    """The cells of columns that share a name come as one tuple."""
    fields: JSON = {}
    for name, cell in zip_longest(names, cells, fillvalue=""):
        if name in fields:
            earlier = fields[name]
            fields[name] = (*earlier, cell) if isinstance(earlier, tuple) else (earlier, cell)
        elif name:
            fields[name] = cell
    return fields
