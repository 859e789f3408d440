"""Reads the rows of an Excel workbook. This is the only importer of openpyxl."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from datetime import date, datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from ..host import SetupError
from ..text import one_line, say
from .table import (
    LOOK_AHEAD,
    Entry,
    Reading,
    best_header,
    checked_header,
    headers_in,
    is_row,
    named,
)


def read_workbook(path: Path, reading: Reading) -> Iterator[Entry]:
    """The first sheet that has the header. A formula is the value that was saved with it."""
    warnings.filterwarnings("ignore", module="openpyxl")  # of styles and such, which it drops
    try:
        with closing(load_workbook(path, read_only=True, data_only=True)) as book:
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            yield from _entries(path, sheets, reading)
    except SetupError:
        raise
    except FileNotFoundError:
        raise SetupError(f"There is no file called {path}.") from None
    except Exception as error:  # openpyxl lets through whatever its zip and XML readers raise
        why = getattr(error, "strerror", None) or one_line(str(error))
        advice = "Check that it opens in a spreadsheet, and save it as .xlsx with no password."
        raise SetupError(f"Cannot read {path}: {why}. {advice}") from error


def _entries(path: Path, sheets: list[Any], reading: Reading) -> Iterator[Entry]:
    headers = {sheet: best_header(headers_in(_top(sheet), reading), reading) for sheet in sheets}
    sheet, *others = [sheet for sheet in sheets if headers[sheet]] or sheets[:1]
    start = " ".join(str(cell) for _, cells in _top(sheet) for cell in cells)
    header = checked_header(path, headers[sheet], start, reading)
    if others:
        left_out = ", ".join(repr(other.title) for other in others)
        say(f"{path}: reading the sheet {sheet.title!r}, and not {left_out}.")
    for number, cells in islice(_rows(sheet), header.lines, None):
        if is_row(header.names, cells):
            yield Entry(number, named(header.names, cells), unit="row")


def _top(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    return islice(_rows(sheet), LOOK_AHEAD)


def _rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    sheet.reset_dimensions()  # some programs state too few rows, and the rest would be lost
    for number, row in enumerate(sheet.iter_rows(), 1):
        yield number, [_value(cell) for cell in row]


def _value(cell: Any) -> Any:
    """Plain JSON. Numbers and booleans stay so, and dates and times become ISO text."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, str):
        return unescape(value).replace("\r\n", "\n").strip()
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return str(value)
    if isinstance(value, float):
        value = float(f"{value:.15g}")  # all that Excel shows: 0.1 + 0.2 is 0.3
        value = int(value) if value.is_integer() else value
    if type(value) is int and re.fullmatch("00+", cell.number_format or ""):  # shown as 007
        return str(value).zfill(len(cell.number_format))
    return value
