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

# Tags are known by their shape, as each family of models spells its own: <think>, </mm:think>,
# <|START_THINKING|>, [THINK]. A frame is any other control token that stands around an answer.
_TOPIC = r"(?i:(?:[a-z]{1,12}[:_]){0,2}(?:think(?:ing)?|thoughts?|reasoning)(?:[:_]\w{1,16})?)"
_THINKING = rf"</?[|｜]?/?{_TOPIC}[|｜]?>|◁/?{_TOPIC}▷|\[/?(?:THINK|THINKING|THOUGHT)\]"
_CHANNEL = r"<\|channel>thought|<\|channel\|>(?:analysis|final)<\|message\|>|<channel\|>"
_FRAME = r"<\|(?:start|begin)\|>assistant|<[|｜][\w▁]{1,30}[|｜]>|<turn\|>"
_TAG = rf"(?:(?P<thinking>{_THINKING}|{_CHANNEL})\n{{0,2}}|{_FRAME})"
_CLOSING = r"(?i)/|(?<![a-z])(?:end|stop)(?![a-z])|<channel\||>final<"
_OF_A_CALL = r"(?i)tool|call|function|action|python|channel"
_UNFINISHED = (
    r"(?:<\|(?:channel|start|begin)\|?>\w{0,9}(?:<[|\w]{0,9})?|[<\[◁][^\s<>\[\]▷]{0,50}"
    rf"|(?:{_THINKING}|{_CHANNEL})\n?)\Z"
)
_LONGEST = 64
# What is left of harmony's and Gemma's channels when a server strips their control tokens.
_STRIPPED = (
    r"(?s)analysis(?=\S)(.*?)assistant(?:final|(?=commentary))"
    r"|thought\n(?=[A-Z*]|call:)(.*?)(?=call:[\w.-]+\{|<channel\|>|\Z)(?:<channel\|>)?"
)
_TAG_MARK = re.compile(r"[<\[◁]")


def thinking_of(message: JSON) -> str:
    """The thinking kept on a message."""
    return "\n".join(dict.fromkeys(message[name] for name in THINKING_FIELDS if message.get(name)))


def text_in(message: JSON) -> str:
    """What a message says, without its images and its thinking."""
    return split_parts(message.get("content"))[1]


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


def split_tags(content: str, thought_already: bool = False) -> tuple[str, str]:
    """The thinking and the answer in a whole reply's text."""
    if stripped := _stripped_thinking(content):
        return (stripped[1] or stripped[2] or "").strip(), content[stripped.end() :]
    if not _TAG_MARK.search(content):
        return "", content
    thinking: list[str] = []
    text: list[str] = []
    for delta in TagSplitter(thought_already).feed(content, last=True):
        if delta.kind == "retract":
            thinking, text = thinking + text, []
        elif delta.kind == "text":
            text.append(delta.text)
        else:
            thinking.append(delta.text)
    return "".join(thinking).strip(), "".join(text)


def _stripped_thinking(content: str) -> re.Match[str] | None:
    return re.match(_STRIPPED, content) if content.startswith(("analysis", "thought\n")) else None


class TagSplitter:
    """Thinking is a tagged block that opens the reply, or whatever precedes a lone closing tag.

    Any other tag is being quoted, and stays in the answer.
    """

    def __init__(self, thought_already: bool = False) -> None:
        self.thought_already = thought_already  # so no closing tag is a lone one
        self._held = ""  # what may turn out to be the start of a tag
        self._text_so_far: list[str] = []
        self._opener = ""  # inside a block: the tag that began it
        self._answering = False
        self._framed = False  # the server lets control tokens through
        self._mentions = 0

    def feed(self, fragment: str, last: bool = False) -> list[Delta]:
        text, self._held = self._held + fragment, ""
        if text and self._answering and not _TAG_MARK.search(text):  # nearly every fragment
            self._text_so_far.append(text)
            return [Delta("text", text)]
        deltas = [*self._split(text, last)]
        if last and (stripped := _stripped_thinking("".join(self._text_so_far))):
            deltas += [Delta("retract"), Delta("text", stripped.string[stripped.end() :])]
        return deltas

    def _split(self, text: str, last: bool) -> Iterator[Delta]:
        at, end = 0, len(text)
        if _TAG_MARK.search(text):
            unfinished = re.compile(_UNFINISHED).search(text, max(0, end - _LONGEST))
            if unfinished and not last:
                end = unfinished.start()
            for tag in re.finditer(_TAG, text):
                if tag.end() > end:
                    end = min(end, tag.start())
                    break
                yield from self._text(text[at : tag.start()])
                yield from self._thinking_tag(tag[0]) if tag["thinking"] else self._frame(tag[0])
                at = tag.end()
        self._held = text[end:]
        yield from self._text(text[at:end])

    def _thinking_tag(self, tag: str) -> Iterator[Delta]:
        closes = bool(re.search(_CLOSING, tag))
        if self._opener and not closes:
            yield Delta("thinking", tag)
        elif not self._answering:
            self._opener = "" if closes else tag
            self._framed |= "|" in tag
            self.thought_already = True
        elif closes and self._ends_thinking(tag):  # the opening tag was in the prompt template
            self._answering, self.thought_already = False, True
            self._text_so_far.clear()
            yield Delta("retract")
        else:
            # An opening tag that starts a line begins an example, and the closing one ends it.
            self.thought_already |= not closes and self._text_so_far[-1].endswith("\n")
            self._mentions += 1
            yield from self._text(tag)

    def _ends_thinking(self, closing_tag: str) -> bool:
        if self._framed and "final" in closing_tag:
            return True
        if self.thought_already or self._mentions > 20:  # which bounds the time that this takes
            return False
        return not _is_quoted("".join(self._text_so_far), closing_tag, bool(self._mentions))

    def _frame(self, token: str) -> Iterator[Delta]:
        if self._opener and token == "<|end|>":
            self._opener = ""
        elif self._opener or re.search(_OF_A_CALL, token) or (self._answering and not self._framed):
            self._framed |= not (self._answering or self._opener) and "channel" in token
            yield from self._text(token)
        else:
            self._framed = True

    def _text(self, text: str) -> Iterator[Delta]:
        if self._opener:
            if text:
                yield Delta("thinking", text)
            return
        if self._answering:
            if text:
                self._text_so_far.append(text)
        elif text.strip():  # white space waits, and is dropped if it stands around a tag
            text = "".join(self._text_so_far) + text
            text = text.lstrip() if self.thought_already or self._framed else text
            self._text_so_far, self._answering = [text], True
        else:
            self._text_so_far.append(text)
        if text and self._answering:
            yield Delta("text", text)


def _is_quoted(before: str, closing_tag: str, mentioned: bool) -> bool:
    """Whether a lone closing tag stands in code, in quotes or in the midst of a sentence."""
    if len(re.findall(r"(?m)^ *```", before)) % 2 or before.rstrip().endswith((":", "：")):
        return True
    if closing_tag.endswith("\n\n") or before.endswith("\n"):
        return False
    if before.rpartition("\n")[2].count("`") % 2:
        return True
    if before.rstrip(" ").endswith((".", "!", "?", "。", "！", "？")):
        return mentioned and before.rstrip(" ").endswith("...")
    # A model runs its last word straight into the tag. A writer sets the tag off.
    if closing_tag.endswith("\n") and not mentioned:
        return before[-1] in " \t\"'(“‘"
    return mentioned or not (before[-1].isascii() and before[-1].isalnum())
