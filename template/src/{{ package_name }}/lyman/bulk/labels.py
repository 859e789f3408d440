"""Reads the columns that are named like a schema's fields, as values of those fields."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from ..codec import JSON, decode
from ..codec.schemas import branches
from ..host import SetupError
from ..text import one_line
from .cells import Ambiguous, Column
from .rows import Row, as_text

_FORMATS = ("date", "date-time", "time", "decimal")
# The order in which a union's kinds are tried, and what a message calls them.
_WORDS = {
    "integer": "a whole number",
    "number": "a number, such as 1234.5",
    "decimal": "a number, such as 1234.5",
    "boolean": "true or false",
    "date": "a date, such as 2024-03-31",
    "date-time": "a date and time, such as 2024-03-31 14:30",
    "time": "a time, such as 14:30",
    "object": "a JSON object",
    "array": "a list",
    "string": "text",
    "null": "null",
}


def fields_of(schema: JSON) -> dict[str, JSON]:
    """The schema of each field of an object, or of each object of a union."""
    fields: dict[str, JSON] = {}
    for option in _options(schema):
        for name, field in option.get("properties", {}).items():
            fields[name] = {"anyOf": [fields[name], field]} if name in fields else field
    return fields


def is_amount(field: JSON) -> bool:
    """Whether a field holds numbers, even if JSON has them as text, as it does a Decimal."""
    return any(_kind(option) in ("number", "decimal") for option in _options(field))


def label_columns(schema: JSON, names: Iterable[str]) -> dict[str, str]:
    """The field that each of these columns is named like, where there is one."""
    names = list(names)
    columns: dict[str, str] = {}
    for field in fields_of(schema):
        exact = [name for name in names if _plain(name) == _plain(field)]
        loose = [name for name in names if _letters(name) == _letters(field)]  # as in "Paid?"
        if exact or len(loose) == 1:
            columns |= dict.fromkeys(exact or loose, field)
    return columns


def read_labels(rows: Sequence[Row], schema: JSON) -> list[JSON]:
    """Each row's labels, as plain JSON. A blank cell is no label.

    The rows come together, as one cell may show how its column writes numbers or dates.
    """
    fields = fields_of(schema)
    columns = label_columns(schema, dict.fromkeys(name for row in rows for name in row.fields))
    labels = [_expected_fields(row, fields) for row in rows]
    for name, field in columns.items():
        options = list(_options(fields[field]))
        cells = {at: row.fields[name] for at, row in enumerate(rows) if _has_label(row, name)}
        column = Column(cells.values(), semicolons=rows[0].separator == ";")
        for at, cell in cells.items():
            try:
                labels[at][field] = _value(cell, options, column)
            except ValueError as error:
                shown = one_line(as_text(cell), 60)
                raise SetupError(
                    f'{rows[at].place}: {name!r} is "{shown}", which {error}'
                ) from None
    return labels


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _has_label(row: Row, name: str) -> bool:
    if row.problem or name not in row.fields or name in row.used:
        return False
    cell = row.fields[name]
    return not isinstance(cell, str) or bool(cell.strip())


def _expected_fields(row: Row, fields: Iterable[str]) -> JSON:
    with suppress(ValueError):
        answer = decode(row.expected or as_text(row.fields.get("json")))
        if isinstance(answer, dict):
            return {field: answer[field] for field in fields if field in answer}
    return {}


def _options(schema: Any) -> Iterator[JSON]:
    """The alternatives that a schema allows, each with one type or one value."""
    for branch in branches(schema) if isinstance(schema, dict) else [{}]:
        if "enum" in branch:
            yield from ({**branch, "const": value} for value in branch["enum"])
        else:
            yield branch


def _kind(option: JSON) -> str:
    kind = option.get("type") or "string"
    return str(option["format"] if kind == "string" and option.get("format") in _FORMATS else kind)


def _value(cell: Any, options: list[JSON], column: Column) -> Any:
    if isinstance(cell, tuple) and not any(_kind(option) == "array" for option in options):
        raise ValueError("comes from several columns of that name. Rename all but one.")
    if cell is None or (cell == "null" and any(_kind(option) == "null" for option in options)):
        return None
    choices = [option["const"] for option in options if "const" in option]
    if isinstance(cell, str) and cell in choices:
        return cell
    for kind in _WORDS:
        for option in (option for option in options if _kind(option) == kind):
            try:
                return _read(cell, option, column)
            except Ambiguous:
                raise
            except ValueError:
                continue
    allowed = [_WORDS.get(_kind(each), "text") for each in options if "const" not in each]
    if choices:
        allowed.insert(0, f"one of {one_line(', '.join(map(as_text, choices)))}")
    raise ValueError(f"is not {', or '.join(dict.fromkeys(allowed))}. Mend it, or leave it blank.")


def _read(cell: Any, option: JSON, column: Column) -> Any:
    """Raises ValueError if the cell is no value of this one option."""
    kind = _kind(option)
    if kind == "array":
        items = list(_options(option.get("items")))
        return [_value(each, items, column) for each in _members(cell)]
    if kind == "object":
        value = decode(cell) if isinstance(cell, str) else cell
        if not isinstance(value, dict):
            raise ValueError
        return value
    if not option.get("type"):  # anything goes
        return cell
    value = as_text(cell).strip() if kind == "string" else column.read(cell, kind)
    if "const" not in option:
        return value
    if value == option["const"] or (kind == "string" and _plain(value) == _plain(option["const"])):
        return option["const"]
    raise ValueError


def _members(cell: Any) -> list[Any]:
    """A JSON array, several columns of one name, or text with a separator between its members."""
    if isinstance(cell, str) and cell.startswith("["):
        cell = decode(cell)
    elif isinstance(cell, str):
        separator = next((mark for mark in "\n;|" if mark in cell), ",")
        cell = [each.strip() for each in cell.split(separator)]
    members = cell if isinstance(cell, list | tuple) else [cell]
    return [each for each in members if each != ""]
