"""Reads CSV as spreadsheets export it: with any usual separator, and a title above the header."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from ..codec import JSON
from ..host import SetupError
from ..text import one_line
from .lines import MAX_CHARACTERS

_ONE_COLUMN = "\x1f"  # a separator that no text holds, so that commas need no quotes


class Columns(NamedTuple):
    """The names of the two columns that every file of rows can have."""

    input: str = "input"
    id: str = "id"


class Entry(NamedTuple):
    line: int
    fields: JSON
    problem: str = ""


class Header(NamedTuple):
    lines: int  # up to its end
    separator: str
    names: list[str]


def column_name(text: str) -> str:
    return " ".join(text.split()).casefold()


def read_table(
    path: Path, top: list[str], lines: Iterator[str], columns: Columns
) -> Iterator[Entry]:
    """`top` is the start of `lines`. The cells of columns that share a name come as one tuple."""
    if not (first := next((line for line in top if line.strip()), "")):
        return
    if not (header := find_header(top, columns)):
        raise SetupError(
            f"{path} has no header with a column called {columns.input!r}. It begins: "
            f"{one_line(first)}\nName the column with --input-column, or add a header row."
        )
    names, line = header.names, header.lines + 1
    for name in columns:
        if names.count(name) > 1:
            raise SetupError(f"{path} has two columns called {name!r}. Rename one.")
    body = islice(lines, header.lines, None)
    reader = csv.reader(body, delimiter=header.separator, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and cells != ["```"] and not _repeats(names, cells):
                yield Entry(line, _named(names, cells), _problem(header, cells))
            line = header.lines + reader.line_num + 1
    except csv.Error as error:  # where the next row starts is now anyone's guess
        raise SetupError(
            f"{path}, line {line}: a quoted cell does not end properly ({error}). "
            'Close it, and write a quote inside a cell as "".'
        ) from error


def _problem(header: Header, cells: list[str]) -> str:
    width = len(header.names)
    if any(cells[width:]):
        return "has more cells than the header. Quote text that holds the separator."
    if header.separator == "\t" and width > 1:  # often written with no quoting at all
        lines = "\t".join(cells[:width]).split("\n")
        full = all(line.count("\t") == width - 1 for line in lines)
        if full and lines[1:] and all(re.match(r"[\w-]*\d[\w-]*\t", line) for line in lines):
            return (
                "opens a quote that takes in the next lines, which look like rows. "
                'Quote that cell, with "" for each quote in it, or save the file as CSV.'
            )
    return ""


def find_header(top: list[str], columns: Columns) -> Header | None:
    """The first row that names the input column, and for choice the id column too."""
    csv.field_size_limit(MAX_CHARACTERS)
    found = [header for separator in ",;\t|" for header in _headers(top, separator, columns)]
    best = min(
        found, key=lambda h: (columns.id not in h.names, h.lines, -len(h.names)), default=None
    )
    if best and len(best.names) == 1 and best.separator not in top[best.lines - 1]:
        return best._replace(separator=_ONE_COLUMN)
    return best


def _headers(top: list[str], separator: str, columns: Columns) -> Iterator[Header]:
    reader, widest = csv.reader(top, delimiter=separator, skipinitialspace=True), 0
    with suppress(csv.Error):
        for row in reader:
            names = [column_name(cell) for cell in row]
            while names and not names[-1]:
                names.pop()
            # Under a row that is as full, the word is more likely a value than a name.
            if columns.input in names and (columns.id in names or widest < max(len(names), 2)):
                yield Header(reader.line_num, separator, names)
            widest = max(widest, sum(map(bool, names)))


def _repeats(names: list[str], cells: list[str]) -> bool:
    """Whether this is the header again, as in exports that were joined."""
    return 1 < len(names) <= len(cells) and all(map(str.__eq__, names, map(str.casefold, cells)))


def _named(names: list[str], cells: Iterable[str]) -> JSON:
    fields: JSON = {}
    for name, cell in zip_longest(names, cells, fillvalue=""):
        if name in fields:
            earlier = fields[name]
            fields[name] = (*earlier, cell) if isinstance(earlier, tuple) else (earlier, cell)
        elif name:
            fields[name] = cell
    return fields
