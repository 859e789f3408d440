"""Keeps text from users, models and tools as text: on a terminal, in a log and in JSON."""

import re
import sys

# Control characters but for tab and newline, and the marks that reorder what a person reads.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """`text` with control characters spelled out. Safe on any fragment of a stream."""
    if text.isprintable():
        return text
    return _CONTROLS.sub(_spelt_out, text.replace("\r", ""))


def _spelt_out(found: re.Match[str]) -> str:
    return ascii(found[0])[1:-1]


def say(message: str) -> None:
    """Tell the person something, on stderr."""
    print(printable(message), file=sys.stderr, flush=True)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def one_line(text: str, limit: int = 200) -> str:
    """The start of `text` as one printable line."""
    return clip(printable(" ".join(clip(text, limit * 20).split())), limit)


def well_formed(text: str) -> str:
    """`text` without lone surrogates, which file names can hold and UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
