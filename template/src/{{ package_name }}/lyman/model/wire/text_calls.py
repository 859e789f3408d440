"""Finds the tool calls that a model wrote as text, and tells them from ones that it quotes.

A call is marked if a control token announces it, and bare if only an offered tool's name does.
It is plain, and may run, only where a model that means it puts it. In doubt it does not run, and
does not pass for an answer either.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from ...codec import JSON, decode
from .call_syntax import (
    AFTER_NAME,
    ELEMENT,
    JSON_START,
    NAME,
    PYTHON_START,
    TOKEN,
    match,
    read_calls,
    tool_name,
)
from .calls import unreadable

RESULT = r"<[|｜]?tool[_▁](?:response|result|output)"
# A token that announces a call. One without bars may be the XML of an answer, and must say more.
_MARK = (
    rf"(?i:(?!{RESULT}|<[^<>]{{0,40}}(?:end|suffix)[^<>]{{0,20}}>)"
    r"(?:<[|｜][\w|｜▁]{0,20}(?:tool|action|python|function)[\w|｜▁]{0,30}>"
    r"|<[\w:]{0,20}(?:tool|function)_?(?:call|use|code)\w{0,20}>|<tools?>(?=\s*[{[])))"
    rf"|\[TOOL_[A-Z]+\]|{ELEMENT}|<\|channel\|>commentary|to=functions\.|functools(?=\[)|```tool"
)
# What stands before, between and after calls.
_FRAME = (
    rf"(?:[\s,;]|(?!{RESULT})(?:{TOKEN})(?:assistant|function(?=<))?|commentary\b"
    r"|```(?:json|xml|tool\w*)?|functools(?=\[))*+"
)
SENTENCE_ENDS = ".!?:…。！？：\n"
PLACE = rf"(?=[<\[]|to=functions|functools\[)|(?:\A|(?<=[{SENTENCE_ENDS}]))[ \t]*+(?=\S)"
_QUOTE = r"(?ms:```(?!tool).*?(?:```|\Z)|(?<!`)`[^`\n]++`|^[ \t]*>[^\n]*)"
_INTRODUCES_A_QUOTE = (
    r"(?i)\b(example|e\.g|such as|like (this|so)|looks? like|you (would|could|can)"
    r"|says|said|reads|wrote|contains)\b[^.!?\n]*:?\s*\Z"
)
_WHOLE_SOURCE = r"(?s)[\w.-]+\((\w+=.*|\{.*|[^()]*)\)"
_HAS_ARGUMENTS = r"""["'](arguments|parameters)["']|\A[\w:.]+(\{|\[ARGS)|\A\[[\w.]+\("""
HEAD = 160  # a call gives itself away within so many characters
_MOST_TRIES = 200  # which bounds the time that any text can take


class TextCalls(NamedTuple):
    """`calls` is empty if there is doubt. `prose` comes before them, and `written` has both."""

    calls: list[JSON]
    prose: str = ""
    written: str = ""


class _Run(NamedTuple):
    """Calls with nothing but control tokens between them."""

    calls: list[JSON]
    marked: bool
    broken: bool
    before: str
    written: str
    after: str
    end: int


def is_call_as_text(content: str, tools: Collection[str]) -> bool:
    return find_calls(content, tools) is not None


def find_calls(content: str, tools: Collection[str]) -> TextCalls | None:
    """None if `content` is an answer. A broken call comes out with unreadable arguments."""
    text = content.strip()
    if not any(sign in text for sign in ("<", "[TOOL_", "```tool", "to=functions.", *tools)):
        return None
    if re.match(RESULT, text):  # the model has made up a result
        return TextCalls([])
    if _is_json_answer(unfenced(text), tools):
        return None
    found, end = TextCalls([]), 0
    for start in islice(_starts(text, tools), _MOST_TRIES):
        if start < end:
            continue
        if found.calls and re.search(RESULT, text[end : start + HEAD]):
            break
        run = _run_at(text, start, end, tools)
        if not run or (not run.marked and (found.calls or not _stands_alone(run))):
            continue
        if not _is_plain(run):
            return TextCalls([])
        prose = found.prose if found.calls else run.before.strip()
        found, end = TextCalls(found.calls + run.calls, prose, text[: run.end]), run.end
    if not found.calls:
        source = unfenced(text)  # all of the reply may be a call in a fence for Python, say
        return TextCalls([]) if source != text and is_call_as_text(source, tools) else None
    is_amid_words = found.prose and _up_to_a_result(text[end:]).strip()
    return TextCalls([]) if is_amid_words else found


def _up_to_a_result(text: str) -> str:
    """A model may go on from its call to make up the result."""
    return re.split(RESULT, text, maxsplit=1)[0]


def unfenced(text: str) -> str:
    """What is inside the code fence, if one fence is all of `text`."""
    text = text.strip()
    if text.startswith("```") and text.endswith("```") and text.count("```") == 2:
        return re.sub(r"\A(json|[\w-]*(?=\s))", "", text[3:-3]).strip()
    return text


def _is_json_answer(text: str, tools: Collection[str]) -> bool:
    with suppress(ValueError):
        if text.startswith(("{", "[")) and decode(text) is not None:
            read = read_calls(text, 0)
            return not read or not any(tool_name(c["name"], tools) in tools for c in read[0])
    return False


def _starts(text: str, tools: Collection[str]) -> Iterator[int]:
    """Where a call may start. Code and block quotes are passed over, but for a fence's start."""
    for place in re.finditer(rf"[ \t]?(?P<quote>{_QUOTE})|(?=```tool)|{PLACE}", text):
        if not place["quote"]:
            if may_open_a_call(text[place.end() : place.end() + HEAD], tools):
                yield place.end()
        elif place["quote"].startswith("```"):
            at = place.start("quote")
            head = text[at : at + HEAD]
            if may_open_a_call(head, tools) and not (at and re.match(r"```\w*\s*<", head)):
                yield at


def may_open_a_call(head: str, tools: Collection[str]) -> bool:
    at = after_frame(head, 0)
    if _is_marked(head, 0, at):
        return True
    if match(JSON_START, head, at):
        words = re.findall(r"""["']([\w.-]+)(?=["'])""", head)
        names_a_tool = any(tool_name(word, tools) in tools for word in words)
        return names_a_tool or (bool(tools) and words[:1] in (["arguments"], ["parameters"]))
    return _name_at(head, at, tools) in tools


def after_frame(text: str, at: int) -> int:
    frame = match(_FRAME, text, at)
    return frame.end() if frame else at


def _is_marked(text: str, start: int, at: int) -> bool:
    mark = re.compile(_MARK).search(text, start, at + HEAD)
    return mark is not None and mark.start() <= at


def _name_at(text: str, at: int, tools: Collection[str]) -> str:
    """The tool that a call at `at` names, even if the rest of the call cannot be read."""
    named = (
        match(ELEMENT, text, at)
        or match(PYTHON_START, text, at)
        or match(NAME + AFTER_NAME, text, at)
        or match(JSON_START + r"""[^{]{0,99}?(?:name|tool)["']?\s*:\s*["']([\w.-]+)""", text, at)
    )
    return tool_name(named[1], tools) if named else ""


def _run_at(text: str, start: int, last_end: int, tools: Collection[str]) -> _Run | None:
    calls: list[JSON] = []
    end, at = start, after_frame(text, start)
    marked, before = _is_marked(text, start, at), text[last_end:start]
    with suppress(ValueError):
        while read := read_calls(text, at):
            calls += [{**call, "name": tool_name(call["name"], tools)} for call in read[0]]
            end, at = read[1], after_frame(text, read[1])
            if not (may_open_a_call(text[end : end + HEAD], tools) or text[at : at + 1] == "{"):
                break
    name = _name_at(text, at, tools)
    if name in tools:
        calls.append({"name": name, "arguments": unreadable(text[at:])})
        return _Run(calls, marked, True, before, text[start:], "", len(text))
    if _is_marked(text, end, at) and _looks_like_a_call(text, end, at, tools):
        return _Run([], True, True, before, text[start:], "", len(text))
    if not calls or not (marked or any(call["name"] in tools for call in calls)):
        return None
    written = text[start:at].rstrip()
    end = start + len(written)
    return _Run(calls, marked, False, before, written, _up_to_a_result(text[end:]), end)


def _looks_like_a_call(text: str, start: int, at: int, tools: Collection[str]) -> bool:
    """After a mark: whether there is more to it than a mention of the mark."""
    if match(r"[{[<]|[\w.:=-]{1,99}\s?[({[<]", text, at):
        return True
    begins_a_line = start == 0 or "\n" in text[start - 1 : at]
    next_word = text[at : at + HEAD].partition(" ")[0]
    is_mention = text[at - 1] == " " and tool_name(next_word, tools) not in tools
    return begins_a_line and not is_mention


def _stands_alone(run: _Run) -> bool:
    """Whether a bare call is more than a part of what the reply explains."""
    if _introduces_a_quote(run.before):
        return False
    if run.broken and _is_source(run):  # its arguments have no names, or it starts a sentence
        return not run.before and bool(re.fullmatch(_WHOLE_SOURCE, run.written))
    if run.broken:
        return bool(re.search(_HAS_ARGUMENTS, run.written[:HEAD]))
    if run.before and _is_source(run):  # as the last line of a list of functions is not
        return not run.after.strip() and run.calls[0]["arguments"] != "{}"
    if run.written.startswith("```"):
        return not run.after.strip()
    return _ends_its_line(run)


def _is_plain(run: _Run) -> bool:
    if not run.calls:
        return False
    if not run.marked:  # it must be all of the reply, and be unlike an answer
        has_arguments = all(call["arguments"] is not None for call in run.calls)
        return has_arguments and not (run.before or run.after.strip() or _is_source(run))
    if run.before.strip() and run.before.rstrip(" \t")[-1] not in SENTENCE_ENDS:
        return False
    return _ends_its_line(run) and not _introduces_a_quote(run.before)


def _is_source(run: _Run) -> bool:
    """Whether it is written as a line of a program would be."""
    return bool(re.match(r"(```\s*)?[\w.-]+\(", run.written))


def _ends_its_line(run: _Run) -> bool:
    return not run.after.partition("\n")[0].strip()


def _introduces_a_quote(before: str) -> bool:
    return bool(re.search(_INTRODUCES_A_QUOTE, before[-200:]))
