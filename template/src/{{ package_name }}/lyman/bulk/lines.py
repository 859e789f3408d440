"""Streams the lines of a text file."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..host import SetupError
from ..text import well_formed

MAX_CHARACTERS = 16 * 2**20  # in a line or a cell
NOT_UTF8 = 'is not UTF-8 text. Save the file as UTF-8 ("CSV UTF-8" in a spreadsheet).'
# How UTF-16, .xlsx or .ods, and .xls begin, as `surrogateescape` shows it.
_NOT_TEXT = ("\udcff\udcfe", "\udcfe\udcff", "PK\x03\x04", "\udcd0\udccf")


def read_lines(path: Path) -> Iterator[str]:
    """`-` is stdin. A stray byte becomes a lone surrogate, so that it spoils one row only."""
    source = os.dup(0) if str(path) == "-" else path
    try:
        with open(source, encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_CHARACTERS + 1), ""), 1):
                if number == 1 and (line.startswith(_NOT_TEXT) or "\0" in line[:2]):
                    raise SetupError(f"{path} {NOT_UTF8}")
                if len(line) > MAX_CHARACTERS:
                    raise SetupError(
                        f"{path}, line {number}: it has over {MAX_CHARACTERS:,} characters. "
                        "Shorten or remove it."
                    )
                yield line.removeprefix("\ufeff")  # left by joining files with cat
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from error


def has_stray_bytes(*values: object) -> bool:
    """Whether any of these, made from such lines, is text that was not UTF-8."""
    return any(
        has_stray_bytes(*each) if isinstance(each, tuple) else well_formed(each) != each
        for each in values
        if isinstance(each, str | tuple)
    )
