"""Tells a model's thinking from its answer, in a whole reply or in fragments of one."""

import re
from collections.abc import Iterator
from typing import Any

from ...codec import JSON
from ..reply import Delta

# Thinking is kept on its message under the name that it came with. INLINE is for thinking
# that came inside the content: no server knows that name, so it never goes back.
INLINE = "thinking"
THINKING_FIELDS = ("reasoning_content", "reasoning", INLINE)

_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<seed:think>": "</seed:think>",
    "◁think▷": "◁/think▷",
    "[THINK]": "[/THINK]",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|><|start|>assistant<|channel|>final<|message|>",
}
_SPELLINGS = [*_TAGS, *(end + blank for end in _TAGS.values() for blank in ("\n\n", "\n", ""))]
_ANY_TAG = re.compile("|".join(map(re.escape, _SPELLINGS)))
_TAG_MARK = re.compile(r"[<\[◁]")
_LONGEST = max(map(len, _SPELLINGS))
_TAG_STARTS = {tag[:n] for tag in _SPELLINGS for n in range(1, len(tag))}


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
        self._before: list[str] = []  # the text before the first tag
        self._closing: str | None = None  # inside a block: the tag that ends it
        self._tagged = False  # a tag has been seen, so a closing one is no longer lone
        self._answering = False

    def feed(self, fragment: str, last: bool = False) -> list[Delta]:
        text, self._held = self._held + fragment, ""
        if text and self._answering and not _TAG_MARK.search(text):  # nearly every fragment
            self._before.append(text)
            return [Delta("text", text)]
        return [*self._split(text, last)]

    def _split(self, text: str, last: bool) -> Iterator[Delta]:
        for start in () if last else _TAG_MARK.finditer(text, max(0, len(text) - _LONGEST)):
            if (tail := text[start.start() :]) in _TAG_STARTS:
                text, self._held = text[: start.start()], tail
                break
        at = 0
        for tag in _ANY_TAG.finditer(text):
            yield from self._text(text[at : tag.start()])
            yield from self._tag(tag[0])
            at = tag.end()
        yield from self._text(text[at:])

    def _tag(self, tag: str) -> Iterator[Delta]:
        if tag.strip() == self._closing:
            self._closing = None
        elif self._closing:
            yield Delta("thinking", tag)
        elif not self._answering:
            self._closing = _TAGS.get(tag)
        elif self._tagged or tag in _TAGS or _is_quoted("".join(self._before), tag):
            yield Delta("text", tag)
        else:  # the opening tag was in the prompt template
            self._answering = False
            yield Delta("retract")
        self._tagged = True

    def _text(self, text: str) -> Iterator[Delta]:
        if not self._tagged:
            self._before.append(text)
        if not (self._closing or self._answering):  # white space is dropped if a tag follows
            self._answering = bool(text := text.lstrip())
            text = "".join(self._before) if text and not self._tagged else text
        if text:
            yield Delta("thinking" if self._closing else "text", text)


def _is_quoted(before: str, closing_tag: str) -> bool:
    """Whether a lone closing tag stands in code, in quotes or in the midst of a sentence."""
    if len(re.findall(r"(?m)^ *```", before)) % 2:
        return True
    if closing_tag.endswith("\n\n") or before.endswith("\n"):
        return False
    if before.rpartition("\n")[2].count("`") % 2:
        return True
    if before.rstrip(" ").endswith((".", "!", "?", "。", "！", "？")):
        return False
    # A model runs its last word straight into the tag. A writer sets the tag off.
    if closing_tag.endswith("\n"):
        return before[-1] in " \t\"'(“‘"
    return not (before[-1].isascii() and before[-1].isalnum())
