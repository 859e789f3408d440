"""Cuts a body into events, and joins them into the response that a blocking request would get."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from ...codec import JSON, decode
from ..reply import Delta, Failure
from .calls import OPAQUE_FIELDS, StreamedCalls, calls_in, decode_calls
from .response import BROKEN_OFF, failure_in, words_of
from .thinking import INLINE, THINKING_FIELDS, TagSplitter, split_parts
from .transport import TransportError

Tell = Callable[[list[Delta]], None]

DONE = object()
_FIELDS = (b"data:", b"event:", b"error:", b"id:", b"retry:", b":")
_ANY_FIELD = re.compile(rb"[a-z_-]*:")  # one that we do not know is to be ignored
_HEARTBEATS = (b"ping", b"keepalive", b"keep-alive", b"heartbeat")
# The halves of an escaped character such as an emoji, at the end and at the start of a string.
_FIRST_HALF = rb'(?i)\\ud[89ab]\w\w(?=")'
_SECOND_HALF = rb'(?i)(?<=")(?=\\ud[c-f]\w\w)'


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
        return _decode(data)
    except ValueError:
        return data.decode(errors="replace")


def _decode(data: bytes) -> Any:
    if b"-Infinity" in data:  # which is not JSON
        data = re.sub(rb'("logprob":\s*)-Infinity', rb"\1-9999.0", data)
    return decode_calls(data.decode()) if b"_call" in data else decode(data)


def _rejoined(data: bytes, half: bytes) -> tuple[bytes, bytes]:
    """`data` with the `half` of a character that the last event ended in, and its own last half."""
    if start := re.search(_SECOND_HALF, data):
        data = data[: start.start()] + half + data[start.start() :]
    end = re.search(_FIRST_HALF, data)
    return (data[: end.start()] + data[end.end() :], end[0]) if end else (data, b"")


def events(chunks: Iterable[bytes]) -> Iterator[Any]:
    """Each event's data, decoded. Errors, however framed, come out as `{"error": …}` or text."""
    data: list[bytes] = []
    name = last = half = b""
    for line in _lines(chunks):
        last = line or last
        if line.startswith(b"data:"):
            content = line[5:]
            if data or name == b"error":
                data.append(content)
                continue
            try:  # nearly always the whole event, and some servers leave out the blank line
                yield _decode(content)
            except ValueError:
                with suppress(ValueError):
                    mended, half = _rejoined(content, half)
                    yield _decode(mended)
                    continue
                if content.strip() == b"[DONE]":
                    yield DONE
                elif name not in _HEARTBEATS:
                    data.append(content)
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
        after_cr = last == ord("\r")
        if unfinished:
            partial.append(unfinished)
    yield from (b"".join(partial), b"")


def join_stream(events: Iterable[Any], tools: Collection[str], tell: Tell | None) -> JSON | Failure:
    """Reads up to `[DONE]`. Meanwhile `tell`, if any, gets the text and the thinking."""
    message = _Message(tools, tell)
    response: JSON = {}
    logprobs: list[JSON] = []
    reason, done, any_choice = None, False, False
    try:
        for event in events:
            if event is DONE:
                done = True
                break
            if event is None:
                continue
            if failure := failure_in(event):
                return failure
            response = response or event
            if usage := event.get("usage"):
                response["usage"] = usage
            for choice in event.get("choices") or ():
                if not choice.get("index"):  # with `n` above 1, the first choice is the reply
                    any_choice = True
                    reason = choice.get("finish_reason") or reason
                    message.add(choice.get("delta") or choice.get("message") or {})
                    if scored := choice.get("logprobs"):
                        logprobs += scored.get("content") or ()
    except AttributeError, LookupError, TypeError:
        return Failure(f"The server sent an event that is not a delta: {words_of(event)}")
    except TransportError as error:  # after the finish reason, a drop loses only the usage
        if not (reason and error.failure.transient):
            raise
    if not (done or reason):
        return Failure("The server's stream stopped before the reply was done.", transient=True)
    if not any_choice:
        return Failure("The server's stream held no choices.")
    if not reason and not message.calls.have_arguments():  # or one would run on its defaults
        return BROKEN_OFF
    choice = {"index": 0, "message": message.whole(), "finish_reason": reason}
    if logprobs:
        choice["logprobs"] = {"content": logprobs}
    return {**response, "object": "chat.completion", "choices": [choice]}


class _Message:
    def __init__(self, tools: Collection[str], tell: Tell | None) -> None:
        self._tell = tell
        self._tags = TagSplitter()
        names = ("content", "refusal", *THINKING_FIELDS)
        self._texts: dict[str, list[str]] = {name: [] for name in names}
        self._opaque: JSON = {}
        self.calls = StreamedCalls(tools)

    def add(self, delta: JSON) -> None:
        content = delta.get("content")
        if len(delta) > 1 or type(content) is not str:  # anything but the commonest delta
            content = self._add_other_fields(delta)
        if content:
            self._texts["content"].append(content)
            if self._tell:
                self._tell(self._tags.feed(content))

    def _add_other_fields(self, delta: JSON) -> str:
        thinking, content = split_parts(delta.get("content"))
        if thinking:
            self._texts[INLINE].append(thinking)
        for name, value in delta.items():
            if value and name in THINKING_FIELDS:  # vLLM sends the same text under two names
                thinking = "".join(split_parts(value))
                self._texts[name].append(thinking)
            elif value and name == "refusal":
                self._texts[name].append(str(value))
            elif value and name in OPAQUE_FIELDS:
                if isinstance(value, list):
                    self._opaque.setdefault(name, []).extend(value)
                else:
                    self._opaque[name] = value
        if thinking and self._tell:
            self._tags.thought_already = True
            self._tell([Delta("thinking", thinking)])
        for fragment in calls_in(delta):
            self.calls.add(fragment)
        return content

    def whole(self) -> JSON:
        if self._tell:
            self._tell(self._tags.feed("", last=True))
        texts = {name: "".join(pieces) for name, pieces in self._texts.items() if pieces}
        return {"role": "assistant", **texts, **self._opaque, "tool_calls": self.calls.whole()}
