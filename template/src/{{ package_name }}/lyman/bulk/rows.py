"""The one reader of eval's cases and batch's items: JSON Lines, CSV or plain lines."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from ..codec import JSON, decode, to_text
from ..host import SetupError
from ..text import one_line, well_formed
from .lines import NOT_UTF8, has_stray_bytes, read_lines
from .table import Columns, Entry, column_name, find_header, read_table

T = TypeVar("T")
Id = str | int | float

LOOK_AHEAD = 50  # lines in which to find the header, and rows in which to find an id


class Row(NamedTuple):
    line: int
    id: Id  # as the file has it; where it has none, the row's number
    has_id: bool
    input: str
    fields: JSON  # every column, under its name in lower case
    problem: str  # why this row cannot be used, with its place; the other rows still can


def read_rows(path: Path, input_column: str = "input", id_column: str = "id") -> Iterator[Row]:
    """Streams the rows, keeping only their ids. Raises SetupError if the whole file is unfit.

    That can be after the last row, so read them all before acting on any.
    """
    columns = Columns(column_name(input_column), column_name(id_column))
    lines_by_id: dict[str, int] = {}
    top, entries = _peek(_entries(path, columns))
    has_ids = any(columns.id in entry.fields for entry in top)
    first_problem, usable = "", False
    for number, (line, fields, problem) in enumerate(entries, 1):
        given, text = as_text(fields.get(columns.id)), as_text(fields.get(columns.input))
        if has_stray_bytes(*fields.values()):
            given, text, problem = well_formed(given), "", NOT_UTF8
        elif not problem and not text.strip():
            problem = _no_input(fields, columns.input)
        has_ids = has_ids or columns.id in fields
        row_id: Id = f"line {line}" if has_ids else number
        if has_id := bool(given.strip()):
            row_id = fields[columns.id] if type(fields[columns.id]) in (int, float) else given
        if (earlier := lines_by_id.setdefault(str(row_id), line)) != line:
            raise SetupError(
                f"{path}: lines {earlier} and {line} have the same id, {one_line(str(row_id))}. "
                "Give each row its own, or name another column with --id-column."
            )
        problem = problem and well_formed(f"{path}, line {line} {problem}")
        first_problem, usable = first_problem or problem, usable or not problem
        yield Row(line, row_id, has_id, text, fields, problem)
    if not usable:
        raise SetupError(first_problem or f"{path} holds no rows. Check that it is the right file.")
    if not has_ids and columns.id != "id":
        raise SetupError(f"{path} has no column called {id_column!r}. Check --id-column.")


def as_text(value: Any) -> str:
    """A field as text. JSON Lines can hold any value where CSV has a string."""
    return value if isinstance(value, str) else "" if value is None else to_text(value)


def _no_input(fields: JSON, column: str) -> str:
    if column in fields:
        return f"has an empty {column!r}. Fill it in, or remove the row."
    names = one_line(", ".join(fields)) or "nothing"
    return f"has no {column!r}. It has: {names}. Add it, or name another with --input-column."


def _entries(path: Path, columns: Columns) -> Iterator[Entry]:
    (top, lines), suffix = _peek(read_lines(path)), path.suffix.lower()
    first = next((line.strip() for line in top if line.strip()), "")
    if suffix in (".csv", ".tsv"):
        return read_table(path, top, lines, columns)
    if suffix in (".jsonl", ".ndjson", ".json"):
        if first.startswith("[") or first == "{":
            raise SetupError(
                f"{path} is a JSON array or indented JSON, not one object a line. "
                "Convert it with jq -c '.[]' (an array) or jq -c . (objects)."
            )
        return _json_lines(lines, columns)
    # The name does not tell, as with stdin or a spreadsheet's tab-separated .txt.
    if first.startswith("{") and columns.input in _json_entry(1, first, columns).fields:
        return _json_lines(lines, columns)
    if columns != Columns() or _is_plainly_a_table(top, columns):
        return read_table(path, top, lines, columns)
    return (Entry(number, {columns.input: line}) for number, line in _filled(lines))


def _is_plainly_a_table(top: list[str], columns: Columns) -> bool:
    if not (header := find_header(top, columns)):
        return False
    # In a sentence that happens to hold the word, a space follows each comma.
    prose = f"{header.separator} " in top[header.lines - 1] and " " in "".join(header.names)
    signs = [columns.id in header.names, header.lines == 1, not prose]
    return sum(signs) >= 2


def _peek(things: Iterator[T]) -> tuple[list[T], Iterator[T]]:
    """The first few, and all of them."""
    top = list(islice(things, LOOK_AHEAD))
    return top, chain(top, things)


def _filled(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    return ((number, text) for number, line in enumerate(lines, 1) if (text := line.strip()))


def _json_lines(lines: Iterable[str], columns: Columns) -> Iterator[Entry]:
    return (_json_entry(number, line, columns) for number, line in _filled(lines))


def _json_entry(number: int, line: str, columns: Columns) -> Entry:
    try:
        value = decode(line)
    except UnicodeError:
        return Entry(number, {}, NOT_UTF8)
    except ValueError as error:
        return Entry(number, {}, f"is not JSON ({error}). Mend or remove it: {one_line(line, 60)}")
    if isinstance(value, str):
        return Entry(number, {columns.input: value})
    if not isinstance(value, dict):
        return Entry(number, {}, f'is not an object. Write it as {{"{columns.input}": "…"}}.')
    fields = {column_name(key): each for key, each in value.items()}
    problem = "has two keys that differ only in case or spacing. Rename one."
    return Entry(number, fields, problem * (len(fields) < len(value)))
