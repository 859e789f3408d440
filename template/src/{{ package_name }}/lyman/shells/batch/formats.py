"""A batch's rows as bytes and back: JSON Lines, or CSV for a spreadsheet."""

import csv
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import StringIO
from typing import Any, BinaryIO

from ...bulk.labels import fields_of, is_amount
from ...codec import JSON, decode, encode, to_text
from ...host.secrets import hide
from ...text import clip

Header = tuple[str, ...]  # the names of the columns; JSON Lines has none

FORMAT = 1
MARK = "lyman_batch"  # the first key of a JSON row and the last column; its value is the format

_JSON_START = b'{"%b":' % MARK.encode()
_FIRST = ("id", "outcome")
_INPUT_SHOWN = 1000  # characters
_DETAILS = ("error", "tools", "model", "rounds", "prompt_tokens", "completion_tokens")
_LAST = ("agent", "event_id", MARK)
_RESERVED = (*_FIRST, *_DETAILS, *_LAST, "input", "confidence", "guess", "waiting", "other_fields")
_CSV_START = BOM_UTF8 + b"id,outcome,"
_CSV_END = re.compile(rb",[0-9a-f]{32},\d+\r?\n")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")


class Cells(dict[str, str]):
    """A row as a CSV file has it."""


class Unreadable(Exception):
    """A file has something that is not a row."""

    def __init__(self, start: int, line: int, is_torn: bool) -> None:
        self.start, self.line = start, line
        self.is_torn = is_torn  # it is the last row, cut short by a crash or a full disk


class JsonLines:
    start = b""
    header: Header = ()

    def about(self, text: str) -> JSON:
        """A program finds the input by its id."""
        return {}

    def make_room(self, row: JSON) -> None:
        """Any row fits."""

    def header_line(self) -> bytes:
        return b""

    def line(self, row: JSON) -> bytes:
        return encode(row) + b"\n"


class Sheet:
    """CSV with a column for each field of the structured output, or else for the answer."""

    start = BOM_UTF8  # or Excel would read it in the machine's old encoding

    def __init__(self, schema: JSON | None) -> None:
        fields = fields_of(schema or {})
        self._columns = {name: f"value.{name}" if name in _RESERVED else name for name in fields}
        self._amounts = {name for name, field in fields.items() if is_amount(field)}
        answer = [_cell(name) for name in self._columns.values()] or ["answer"]
        self.header: Header = (*_FIRST, "input", *answer, *_DETAILS, *_LAST)

    def about(self, text: str) -> JSON:
        """A person needs to see the input beside its answer."""
        return {"input": clip(hide(text), _INPUT_SHOWN)}

    def make_room(self, row: JSON) -> None:
        """Adds any column that `row` needs, such as one that the user has added."""
        more = [name for name, cell in self._cells(row).items() if cell and name not in self.header]
        if more:
            self.header = (*self.header[: -len(_LAST)], *more, *_LAST)

    def header_line(self) -> bytes:
        return _csv_line(self.header)

    def line(self, row: JSON) -> bytes:
        cells = self._cells(row)
        return _csv_line(cells.get(name, "") for name in self.header)

    def _cells(self, row: JSON) -> Cells:
        if isinstance(row, Cells):
            return row
        flat = {**row, **row.get("usage", {})}
        flat["tools"] = "; ".join(f"{c['name']}: {c['status']}" for c in row.get("tools", ()))
        value = flat.pop("value", None)
        if self._columns and isinstance(value, dict):
            flat["answer"] = None
            others = {name: each for name, each in value.items() if name not in self._columns}
            flat["other_fields"] = others or None
        elif value is not None:
            flat["answer"] = value
        cells = Cells({k: _cell(v) for k, v in flat.items() if k not in ("usage", "total_tokens")})
        for name in self._columns.keys() & (value if isinstance(value, dict) else ()):
            cells[_cell(self._columns[name])] = _cell(value[name], name in self._amounts)
        return cells


def with_id(row: JSON, row_id: object) -> JSON:
    return Cells(row, id=_cell(row_id)) if isinstance(row, Cells) else {**row, "id": row_id}


def _cell(value: Any, is_amount: bool = False) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if value is None:
        return ""
    if not isinstance(value, str):
        return to_text(value)
    if is_amount and _NUMBER.fullmatch(value):
        return value
    is_formula = value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r"))
    return f"'{value}" if is_formula else value


def _csv_line(cells: Iterable[str]) -> bytes:
    text = StringIO()
    csv.writer(text).writerow(cells)
    return text.getvalue().encode()


def stored_rows(file: BinaryIO) -> Iterator[tuple[int, Header, JSON]]:
    """Each row with its start and its header. Raises Unreadable at a fault.

    The formats may be mixed, as when the user has joined two files.
    """
    csv.field_size_limit(2**31 - 1)
    header: Header = ()
    start, number, has_rows = file.seek(0), 1, False
    while record := _next_record(file, header):
        if new_header := _header_in(record):
            header, has_rows = new_header, True
        elif record.strip(b", \r\n"):
            try:
                row = _row_in(record, header)
            except ValueError:
                raise Unreadable(start, number, _is_torn(record, has_rows)) from None
            has_rows = True
            yield start, header, row
        start += len(record)
        number += record.count(b"\n")


def row_at(file: BinaryIO, start: int, header: Header) -> JSON:
    file.seek(start)
    return _row_in(_next_record(file, header), header)


def _row_in(record: bytes, header: Header) -> JSON:
    """Raises ValueError if `record` is no row."""
    if record.startswith(b"{") or not header:
        try:
            row = decode(record)
        except ValueError:  # a row may have been appended to a torn one
            row = decode(record[max(record.rfind(_JSON_START), 0) :])
    else:
        row = Cells(zip(header, _csv_cells(record), strict=True))
    if not isinstance(row, dict) or not row.get(MARK):
        raise ValueError("not a row")
    if str(row[MARK]) == str(FORMAT) and not isinstance(row.get("event_id"), str):
        raise ValueError("not a row")
    return row


def _next_record(file: BinaryIO, header: Header) -> bytes:
    """A line, and in CSV the further lines of a quoted cell."""
    line = file.readline()
    if not header or line.startswith(b"{"):
        return line
    lines, quotes = [line], line.count(b'"')
    while quotes % 2 and (line := file.readline()):
        lines.append(line)
        quotes += line.count(b'"')
    return b"".join(lines)


def _csv_cells(record: bytes) -> list[str]:
    try:
        return next(csv.reader([record.decode("utf-8-sig")], strict=True))
    except csv.Error as error:
        raise ValueError("not CSV") from error


def _header_in(record: bytes) -> Header:
    if MARK.encode() in record and not record.startswith(b"{"):
        with suppress(ValueError):
            names = tuple(_csv_cells(record))
            if {*_FIRST, *_LAST} <= set(names):
                return names
    return ()


def _is_torn(record: bytes, follows_rows: bool) -> bool:
    """Whether this is the beginning of a last row, with no whole row in it."""
    is_open = not record.startswith(b"{") and record.count(b'"') % 2 == 1 and follows_rows
    if _CSV_END.search(record) or (record.endswith(b"\n") and not is_open):
        return False
    starts = (_JSON_START, _CSV_START)
    return follows_rows or any(each.startswith(record[: len(each)]) for each in starts)
