"""Streams the lines of a text file, in the encoding that the user names. None is guessed."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..host import SetupError
from ..text import well_formed

MAX_CHARACTERS = 16 * 2**20  # in a line, a cell or a file that is one item
# How .ods or .docx, .xls and PDF begin, as `surrogateescape` shows it.
_DOCUMENTS = ("PK\x03\x04", "\udcd0\udccf\x11", "%PDF-")
# Byte-order marks, read in an encoding that is not theirs.
_MISREAD_MARKS = ("\udcff\udcfe", "\udcfe\udcff", "ÿþ", "þÿ", "ï»¿")


def read_lines(path: Path, encoding: str = "utf-8", limit: int = 0) -> Iterator[str]:
    """`-` is stdin. A stray byte becomes a lone surrogate, so that it spoils one row only."""
    source, limit = os.dup(0) if str(path) == "-" else path, limit or MAX_CHARACTERS
    try:
        with open(source, encoding=encoding, errors="surrogateescape") as file:
            for number, line in enumerate(iter(partial(file.readline, limit + 1), ""), 1):
                if number == 1:
                    _check_start(path, line, encoding)
                if len(line) > limit:
                    raise SetupError(
                        f"{path}, line {number}: it has over {limit:,} characters. "
                        "Shorten or remove it."
                    )
                yield line.removeprefix("\ufeff")  # on any line, in files that cat has joined
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise SetupError(f"{path} {wrong_encoding(encoding)}") from error
    except LookupError as error:
        advice = "Give --encoding a name such as cp1252, latin-1, shift_jis or utf-16."
        raise SetupError(f"{encoding!r} is not a text encoding. {advice}") from error


def _check_start(path: Path, line: str, encoding: str) -> None:
    if line.startswith(_DOCUMENTS):
        raise SetupError(
            f"{path} is a document or an archive, not text. "
            'Save a sheet as .xlsx or "CSV UTF-8", and a page as text or as an image.'
        )
    if line.startswith(_MISREAD_MARKS) or "\0" in line[:2]:
        raise SetupError(f"{path} {wrong_encoding(encoding)}")


def read_text(path: Path, encoding: str = "utf-8") -> str:
    """A whole file of text. Raises SetupError if it is anything else."""
    lines, size = [], 0
    for line in read_lines(path, encoding):
        if "\0" in line or has_stray_bytes(line):
            raise SetupError(f"{path} {wrong_encoding(encoding)}")
        size += len(line)
        if size > MAX_CHARACTERS:
            raise SetupError(f"{path} has over {MAX_CHARACTERS:,} characters. Split it.")
        lines.append(line)
    return "".join(lines)


def wrong_encoding(encoding: str) -> str:
    return (
        f"is not {encoding.upper()} text. Name its encoding with --encoding, such as cp1252 or "
        'utf-16, or save it as UTF-8 ("CSV UTF-8" in a spreadsheet).'
    )


def has_stray_bytes(*values: object) -> bool:
    """Whether any of these, made from such lines, is text that was in another encoding."""
    return any(
        has_stray_bytes(*each) if isinstance(each, tuple) else well_formed(each) != each
        for each in values
        if isinstance(each, str | tuple)
    )
