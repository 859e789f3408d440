"""Cuts a response body into JSON events, be it server-sent events or one plain document."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from ..codec import decode

DONE = object()
_FIELDS = (b"data:", b"event:", b"error:", b"id:", b"retry:", b":")


def sniff(chunks: Iterator[bytes]) -> tuple[bool, Iterable[bytes]]:
    """Whether the body is a stream of events, and the body. Its Content-Type may be wrong."""
    head = b""
    for chunk in chunks:
        head = (head + chunk).removeprefix(b"\xef\xbb\xbf").lstrip()
        if len(head) >= 6:
            break
    return head.startswith(_FIELDS), chain([head], chunks)


def parse(data: bytes) -> Any:
    """The JSON in `data`, or else its text, which can only be an error message."""
    try:
        return decode(data)
    except ValueError:
        return data.decode(errors="replace")


def events(chunks: Iterable[bytes]) -> Iterator[Any]:
    """Each event's data, decoded. Errors, however framed, come out as `{"error": …}` or text."""
    data: list[bytes] = []
    failed, last = False, b":"
    for line in _lines(chunks):
        last = line or last
        if line.startswith(b"data:"):
            if data or failed:
                data.append(line[5:])
                continue
            try:  # nearly always the whole event, and some servers leave out the blank line
                yield decode(line[5:])
            except ValueError:
                if line[5:].strip() == b"[DONE]":
                    yield DONE
                else:
                    data.append(line[5:])
        elif not line:
            if data and (payload := b"\n".join(data).strip()):
                yield {"error": parse(payload)} if failed else parse(payload)
            data, failed = [], False
        elif line.startswith(b"event:"):
            failed = line[6:].strip() == b"error"
        elif line.startswith((b"error:", b"{")):  # llama.cpp's own field, or no field at all
            data.append(line.removeprefix(b"error:"))
            failed = line.startswith(b"error:")
    if not last.startswith((*_FIELDS, b"{")):  # a dying server's last words
        yield parse(last)


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    # Bytes, because str.splitlines() also splits at U+2028, which JSON may hold raw.
    partial: list[bytes] = []
    after_cr = False
    for chunk in chunks:
        if after_cr and chunk:
            chunk, after_cr = chunk.removeprefix(b"\n"), False
        if not chunk:
            continue
        lines, last = chunk.splitlines(), chunk[-1]
        unfinished = None if last in b"\r\n" else lines.pop()
        if partial and lines:
            lines[0] = b"".join([*partial, lines[0]])
            partial = []
        yield from lines
        after_cr = last == 13
        if unfinished:
            partial.append(unfinished)
    yield from (b"".join(partial), b"")
