"""Keeps the text of a tool call off the displays while a reply streams in."""

import re
from collections.abc import Collection

from ..reply import Delta
from .call_syntax import JSON_START
from .text_calls import (
    HEAD,
    PLACE,
    RESULT,
    SENTENCE_ENDS,
    after_frame,
    is_call_as_text,
    may_open_a_call,
)

_PREFIXES = ("call:", "print(", "default_api.", "functions.", "to=", "functools[", "Action: ")


class CallScreen:
    """Passes a streamed reply on, up to the point where a call may begin."""

    def __init__(self, tools: Collection[str]) -> None:
        self._tools = tools
        self._openers = (*tools, *_PREFIXES)
        self._has_places = re.compile(rf"[<\[`={SENTENCE_ENDS}]").search
        self._restart()

    def _restart(self) -> None:
        self._text: list[str] = []
        self._held: list[str] = []
        self._at_a_start = True  # of a sentence
        self._closed = False

    def filter(self, deltas: list[Delta]) -> list[Delta]:
        passed = []
        for delta in deltas:
            if delta.kind == "retract":
                self._restart()
            elif delta.kind == "text":
                self._text.append(delta.text)
                if self._held or self._at_a_start or self._has_places(delta.text):
                    delta = Delta("text", self._safe_part(delta.text))
                    if not delta.text:
                        continue
            passed.append(delta)
        return passed

    def release(self) -> list[Delta]:
        """At the end: what was held back, if it has turned out to be no call."""
        held = "".join(self._held)
        if not held or is_call_as_text("".join(self._text), self._tools):
            return []
        return [Delta("text", held)]

    def _safe_part(self, fragment: str) -> str:
        self._held.append(fragment)
        if self._closed:
            return ""
        lead = "\n" if self._at_a_start else "x"  # it stands for the text that has been passed on
        text = lead + "".join(self._held)
        end = len(text)
        for place in re.compile(rf"(?=```)|{PLACE}").finditer(text, 1):
            head = text[place.end() : place.end() + HEAD]
            self._closed = may_open_a_call(head, self._tools) or bool(re.match(RESULT, head))
            if self._closed or self._is_too_soon(head):
                end = place.end()
                break
        self._held = [text[end:]] if text[end:] else []
        self._at_a_start = bool(self._held) or text.rstrip(" \t")[-1] in SENTENCE_ENDS
        return text[1:end]

    def _is_too_soon(self, head: str) -> bool:
        """Whether more text could make `head` the start of a call."""
        if len(head) >= HEAD:
            return False
        if head[0] in "<[{`":
            unfinished = rf"(?s){JSON_START}.*|\[?\s*\S*|<\S*(invoke|function|tool)[^<>\n]*"
            return bool(re.fullmatch(unfinished, head[after_frame(head, 0) :]))
        if any(opener.startswith(head) for opener in self._openers):
            return True
        return head.startswith(self._openers) and len(head.split()) <= 4
