"""Tells a model's thinking from its answer, in a whole reply or in fragments of one."""

import re
from collections.abc import Iterator
from typing import Any

from ..codec import JSON
from .reply import Delta

# Thinking is kept on its message under the name that it came with. INLINE is for thinking
# that came inside the content: no server knows that name, so it never goes back.
INLINE = "thinking"
THINKING_FIELDS = ("reasoning_content", "reasoning", INLINE)

_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "[THINK]": "[/THINK]",
    "<|channel>thought": "<channel|>",
}
_ANY_TAG = re.compile("|".join(map(re.escape, [*_TAGS, *_TAGS.values()])))
_TAG_STARTS = {tag[:n] for pair in _TAGS.items() for tag in pair for n in range(1, len(tag))}
_MAYBE_TAG = re.compile(f"[<[][^<[]{{0,{max(map(len, _TAGS))}}}\\Z")


def thinking_of(message: JSON) -> str:
    """The thinking kept on a message."""
    return "\n".join(dict.fromkeys(message[name] for name in THINKING_FIELDS if message.get(name)))


def split_parts(content: Any) -> tuple[str, str]:
    """The thinking and the text in `content`: a string, null, a part or a list of parts."""
    if isinstance(content, list):
        pairs = [split_parts(part) for part in content]
        return "".join(pair[0] for pair in pairs), "".join(pair[1] for pair in pairs)
    if isinstance(content, dict):
        kind = content.get("type", "text")
        if "thinking" in kind or "reasoning" in kind:
            return "".join(split_parts(content.get(kind) or content.get("text"))), ""
        return split_parts(content.get("text"))
    return "", "" if content is None else str(content)


def split_tags(content: str) -> tuple[str, str]:
    """The thinking and the answer in a whole reply's text."""
    if not _ANY_TAG.search(content):
        return "", content
    thinking: list[str] = []
    text: list[str] = []
    for delta in TagSplitter().feed(content, last=True):
        if delta.kind == "retract":
            thinking, text = text, []
        else:
            (text if delta.kind == "text" else thinking).append(delta.text)
    return "".join(thinking).strip(), "".join(text)


class TagSplitter:
    """Thinking is a tagged block that opens the reply, or whatever precedes a lone closing tag.

    Any other tag is being quoted, and stays in the answer.
    """

    def __init__(self) -> None:
        self._held = ""  # what may turn out to be the start of a tag
        self._blank: list[str] = []  # white space, which is dropped if a tag follows
        self._closing: str | None = None  # inside a block: the tag that ends it
        self._tagged = False  # a tag has been seen, so a closing one is no longer lone
        self._answering = False
        self._backticks = 0
        self._previous = "\n"

    def feed(self, fragment: str, last: bool = False) -> Iterator[Delta]:
        text, self._held = self._held + fragment, ""
        if not last and (end := _MAYBE_TAG.search(text)) and end[0] in _TAG_STARTS:
            text, self._held = text[: end.start()], end[0]
        at = 0
        for tag in _ANY_TAG.finditer(text):
            yield from self._text(text[at : tag.start()])
            yield from self._tag(tag[0])
            at = tag.end()
        yield from self._text(text[at:])

    def _tag(self, tag: str) -> Iterator[Delta]:
        if tag == self._closing:
            self._closing = None
        elif self._closing:
            yield Delta("thinking", tag)
        elif not self._answering:
            self._closing = _TAGS.get(tag)
        elif self._tagged or tag in _TAGS or self._backticks % 2 or self._previous in " \t\"'(“‘":
            yield from self._text(tag)
        else:  # the opening tag was in the prompt template
            self._answering = False
            yield Delta("retract")
        self._tagged = True

    def _text(self, text: str) -> Iterator[Delta]:
        if not text:
            return
        if self._closing:
            yield Delta("thinking", text)
        elif not self._answering and text.isspace():
            self._blank.append(text)
        else:
            if not self._answering:
                text = text.lstrip() if self._tagged else "".join(self._blank) + text
            self._answering, self._previous = True, text[-1]
            self._backticks += text.count("`")
            yield Delta("text", text)
