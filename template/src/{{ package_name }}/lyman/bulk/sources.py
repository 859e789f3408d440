"""Tells what the user has named (a table, JSON, plain lines or many files) and reads its rows."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

from ..codec import decode
from ..host import SetupError
from ..text import one_line
from .lines import read_lines, wrong_encoding
from .table import FILE, LOOK_AHEAD, Entry, Reading, column_name, find_header, read_table

MAX_DOCUMENT = 256 * 2**20  # characters in a JSON array, which is read whole
IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".heic", ".avif")
_TABLES, _WORKBOOKS, _JSON = (".csv", ".tsv"), (".xlsx", ".xlsm"), (".jsonl", ".ndjson", ".json")


def open_source(paths: Sequence[Path], reading: Reading) -> tuple[Path, Iterator[Entry]]:
    """The folder that the entries' `file` is relative to, and the entries."""
    path = paths[0]
    if len(paths) > 1:  # a pattern that the shell has expanded
        if any(each.suffix.lower() in _TABLES + _WORKBOOKS + _JSON[:2] for each in paths):
            raise SetupError(
                "Name one file of rows at a time. To make an item of each whole file, "
                "name their folder, or put the pattern in quotes."
            )
        folder = Path(os.path.commonpath([Path(os.path.abspath(each)).parent for each in paths]))
        return folder, _files(folder, paths, reading)
    if path.is_dir():
        return path, _files(path, [path], reading)
    if _is_pattern(str(path)) and not path.exists():
        folder = Path(*takewhile(_is_plain, path.parts))
        matches = [Path(match) for match in glob.glob(str(path), recursive=True)]
        if not matches:
            raise SetupError(f"No file matches {path}. Check the pattern.")
        return folder, _files(folder, matches, reading)
    if path.suffix.lower() in IMAGES:
        return path.parent, _files(path.parent, [path], reading)
    if path.suffix.lower() in _WORKBOOKS:
        from .workbook import read_workbook

        return path.parent, read_workbook(path, reading)
    return path.parent, _text_entries(path, reading)


def _is_pattern(text: str) -> bool:
    return any(mark in text for mark in "*?[")


def _is_plain(text: str) -> bool:
    return not _is_pattern(text)


def _files(folder: Path, paths: Iterable[Path], reading: Reading) -> Iterator[Entry]:
    """An entry for each of these files, and for each file in these folders."""
    names = {os.path.relpath(file, folder) for path in paths for file in _walk(path)}
    for number, name in enumerate(sorted(names), 1):
        as_id = os.fsencode(name.replace(os.sep, "/")).decode(errors="backslashreplace")
        yield Entry(number, {reading.id: as_id, FILE: name}, unit="file")


def _walk(path: Path) -> Iterator[Path]:
    """Hidden files, such as .env, are no items. A folder that cannot be listed fails as one."""
    try:
        children = list(path.iterdir())
    except OSError:
        yield path
        return
    for child in children:
        if not child.name.startswith(".") and not (child.is_symlink() and child.is_dir()):
            yield from _walk(child)


def _text_entries(path: Path, reading: Reading) -> Iterator[Entry]:
    suffix = path.suffix.lower()
    limit = MAX_DOCUMENT if suffix == ".json" else 0
    top, lines = peek(read_lines(path, reading.encoding, limit))
    filled = [line.strip() for line in top if line.strip()]
    if not filled and len(top) < LOOK_AHEAD:
        return iter(())
    first = filled[0] if filled else ""
    if suffix in _TABLES:
        return read_table(path, top, lines, reading)
    if suffix in _JSON:
        is_document = first.startswith("[") or first == "{"
        return _json_document(path, lines, reading) if is_document else _json_lines(lines, reading)
    # The name does not tell, as with stdin or a spreadsheet's tab-separated .txt.
    if first == "[" or (len(filled) == 1 and re.match(r'\[\s*\{\s*"', first)):
        return _json_document(path, lines, reading)
    if first.startswith("{") and _has_input(_json_line(1, first, reading), reading):
        return _json_lines(lines, reading)
    if reading.columns != Reading().columns or _is_plainly_a_table(top, reading):
        return read_table(path, top, lines, reading)
    return (Entry(number, {reading.inputs[0]: line}) for number, line in _filled(lines))


def _has_input(entry: Entry, reading: Reading) -> bool:
    """A line of a log may well have the key `file`, so here that is not enough."""
    return any(name in entry.fields for name in reading.inputs if name != FILE)


def _is_plainly_a_table(top: list[str], reading: Reading) -> bool:
    header = find_header(top, reading)
    if not header:
        return False
    # In a sentence that happens to hold the word, a space follows each comma.
    prose = f"{header.separator} " in top[header.lines - 1] and " " in "".join(header.names)
    signs = [reading.id in header.names, header.lines == 1, not prose]
    return sum(signs) >= 2


def peek[T](things: Iterator[T]) -> tuple[list[T], Iterator[T]]:
    """The first few, and all of them."""
    top = list(islice(things, LOOK_AHEAD))
    return top, chain(top, things)


def _filled(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    return ((number, text) for number, line in enumerate(lines, 1) if (text := line.strip()))


def _json_document(path: Path, lines: Iterable[str], reading: Reading) -> Iterator[Entry]:
    """An array of rows, or one indented object."""
    pieces, size = [], 0
    for line in lines:
        pieces.append(line)
        size += len(line)
        if size > MAX_DOCUMENT:
            advice = "Convert it to JSON Lines, which has no limit, with jq -c '.[]'."
            raise SetupError(f"{path} has over {MAX_DOCUMENT:,} characters. {advice}")
    try:
        document = decode("".join(pieces))
    except UnicodeError as error:
        raise SetupError(f"{path} {wrong_encoding(reading.encoding)}") from error
    except ValueError as error:
        advice = "It must be one JSON array, or one object a line."
        raise SetupError(f"{path} is not JSON ({error}). {advice}") from error
    for number, value in enumerate(document if isinstance(document, list) else [document], 1):
        yield _json_entry(number, value, reading)._replace(unit="item")


def _json_lines(lines: Iterable[str], reading: Reading) -> Iterator[Entry]:
    for number, line in _filled(lines):
        if not line.startswith("```"):  # a code fence, as a model writes them
            yield _json_line(number, line, reading)


def _json_line(number: int, line: str, reading: Reading) -> Entry:
    try:
        return _json_entry(number, decode(line), reading)
    except UnicodeError:
        return Entry(number, {}, wrong_encoding(reading.encoding))
    except ValueError as error:
        return Entry(number, {}, f"is not JSON ({error}). Mend or remove it: {one_line(line, 60)}")


def _json_entry(number: int, value: Any, reading: Reading) -> Entry:
    if isinstance(value, str):
        return Entry(number, {reading.inputs[0]: value})
    if not isinstance(value, dict):
        return Entry(number, {}, f'is not an object. Write it as {{"{reading.inputs[0]}": "…"}}.')
    fields = {column_name(key): each for key, each in value.items()}
    if len(fields) < len(value):
        problem = "has two keys that differ only in case or spacing. Rename one."
        return Entry(number, fields, problem)
    return Entry(number, fields)
