"""Cuts a response body into JSON events, be it server-sent events or one plain document."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from ...codec import decode

DONE = object()
_FIELDS = (b"data:", b"event:", b"error:", b"id:", b"retry:", b":")
_ANY_FIELD = re.compile(rb"[a-z_-]*:")  # one that we do not know is to be ignored
_HEARTBEATS = (b"ping", b"keepalive", b"keep-alive", b"heartbeat")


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
    name = last = b""
    for line in _lines(chunks):
        last = line or last
        if line.startswith(b"data:"):
            if data or name == b"error":
                data.append(line[5:])
                continue
            try:  # nearly always the whole event, and some servers leave out the blank line
                yield decode(line[5:])
            except ValueError:
                if line[5:].strip() == b"[DONE]":
                    yield DONE
                elif name not in _HEARTBEATS:
                    data.append(line[5:])
        elif not line.strip():
            payload = b"\n".join(data).strip()
            if name == b"error":
                yield {"error": parse(payload) or "(no message)"}
            elif payload:
                yield parse(payload)
            data, name = [], b""
        elif line.startswith(b"event:"):
            name = line[6:].strip()
        elif line.startswith(b"error:"):  # llama.cpp's own field
            data.append(line[6:])
            name = b"error"
        elif not _ANY_FIELD.match(line):  # bare JSON, or an error in plain words
            data.append(line)
    if _ANY_FIELD.match(last) and not last.startswith(_FIELDS):  # such as "panic: out of memory"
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
