"""For `text_tools`: finds the calls in a reply's text, and tells them from quoted ones."""

import re
from collections.abc import Collection
from json import JSONDecoder
from typing import Any

from ..codec import JSON, decode, encode
from ..conversation import UNREADABLE
from ..model.wire.text_calls import OPENER, calls_in_json, name_of_broken_call, unfenced
from ..text import clip

_LANDMARK = re.compile(
    r"(?P<code>```.*?(?:```|\Z)|`[^`\n]*`)|(?P<invented><tool_response>)"
    rf"|(?:{OPENER})\s*(?:```\w*\s*)?(?=[{{[]|<function=)|(?=<function=[\w.-]+>)",
    re.DOTALL,
)
_FUNCTION = re.compile(r"<function=([\w.-]+)>\s*")
_PARAMETER = re.compile(
    r"<parameter=([^<>\n]+)>(?:\r?\n)?(.*?)(?:\r?\n)?</parameter>\s*", re.DOTALL
)
_CLOSERS = re.compile(r"(?:\s*(?:</function>|(?:```\s*)?</\|?(?:tool|function)_calls?\|?>))*")
_NEXT_VALUE = re.compile(r"[\s,;]*(?=[{[])")
_SENTENCE_ENDS = ("\n", *".!?:…。！？：")


def parse_calls(content: str, tools: Collection[str]) -> tuple[str, list[JSON]]:
    """The words before the calls, and each call's `name` and `arguments`.

    A broken call to a known tool comes out with unreadable arguments, so the model hears of it.
    """
    text = content.strip()
    if re.match(r"```[\w-]*\s*[{[<]", text) and text.endswith("```"):
        text = unfenced(text) if text.count("```") == 2 else _bare_fences(text)
    if text.startswith(("{", "[")) and not re.match(OPENER, text):
        return "", _bare_calls(text, tools)
    return _marked_calls(text, tools)


def _bare_fences(text: str) -> str:
    """Several fences in a row, or one whose JSON holds a fence, without their marks."""
    return re.sub(r"(?m)^[ \t]*```[\w-]*|```\Z", "", text).strip()


def _bare_calls(text: str, tools: Collection[str]) -> list[JSON]:
    """JSON with no marks may be an answer, so it must be all of the reply, and name real tools."""
    try:
        calls, end = _json_calls(text, 0)
    except ValueError:
        name = name_of_broken_call(text)
        return [_broken(name, text)] if name and name in tools else []
    whole = _CLOSERS.fullmatch(text, end)
    return calls if whole and all(call["name"] in tools for call in calls) else []


def _marked_calls(text: str, tools: Collection[str]) -> tuple[str, list[JSON]]:
    """Calls count if they open or end the reply. In the midst of words, they are being quoted."""
    calls: list[JSON] = []
    prose, end, at = "", 0, 0
    while found := _LANDMARK.search(text, at):
        if found["invented"] and calls:  # the model has gone on to make up the result
            text = text[: found.start()]
            break
        if found["code"] or found["invented"]:
            at = found.end()
            continue
        words = text[end : found.start()]
        if words.strip() and not words.rstrip(" \t").endswith(_SENTENCE_ENDS):
            return "", []
        prose = prose if calls else words.strip()
        try:
            more, end = _marked_call(text, found.end())
        except ValueError:
            rest = text[found.end() :]
            named = _FUNCTION.match(rest) or re.search(r"""name["']?\s*:\s*["']([\w.-]+)""", rest)
            if not named or named[1] not in tools:
                return "", []
            more, end = [_broken(named[1], rest)], len(text)
        calls += more
        at = end
    after = text[end:].lstrip(" \t\r")
    quoted = after.strip() and (prose or not after.startswith("\n"))
    return ("", []) if quoted else (prose, calls)


def _marked_call(text: str, at: int) -> tuple[list[JSON], int]:
    """The calls after an opening mark, and where they end. Raises ValueError if broken."""
    if function := _FUNCTION.match(text, at):
        arguments: Any = {}
        at = function.end()
        if text.startswith("{", at):
            arguments, at = _json_at(text, at)
        else:  # values stay text: the tool's schema says which are numbers or lists
            while parameter := _PARAMETER.match(text, at):
                arguments[parameter[1]], at = parameter[2], parameter.end()
            if not text.startswith(("</function>", "</tool_call>"), at):
                raise ValueError("the call is not closed")
        calls = [{"name": function[1], "arguments": arguments}]
    else:
        calls, at = _json_calls(text, at)
    closers = _CLOSERS.match(text, at)
    return calls, closers.end() if closers else at


def _json_calls(text: str, at: int) -> tuple[list[JSON], int]:
    calls: list[JSON] = []
    while (start := _NEXT_VALUE.match(text, at)) and not text.startswith("[TOOL_", start.end()):
        value, at = _json_at(text, start.end())
        found = calls_in_json(value)
        if not found or (isinstance(value, list) and len(found) < len(value)):
            raise ValueError("this is not a call")
        calls += found
    if not calls:
        raise ValueError("there is no call")
    return calls, at


def _json_at(text: str, at: int) -> tuple[Any, int]:
    """Only a JSON parser knows where a value ends: its strings may hold tags and fences."""
    try:
        # Models leave real line breaks in strings. `decode` refuses NaN, and `encode` surrogates.
        value, end = JSONDecoder(strict=False, parse_constant=decode).raw_decode(text, at)
        encode(value)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None
    return value, end


def _broken(name: str, text: str) -> JSON:
    return {"name": name, "arguments": {UNREADABLE: clip(text, 500)}}
