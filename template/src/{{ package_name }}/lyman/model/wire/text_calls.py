"""Recognises a tool call that a model wrote as text, so that it cannot pass for an answer."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from ...codec import JSON, decode

# How the common chat templates open a call.
OPENER = r"<\|?tool_calls?\|?>|<function_calls?>|\[TOOL_(?:CALLS|REQUEST)\]|<\|python_tag\|>"
_MARKED = (  # any such tag, followed by what looks like a call
    rf"({OPENER}|<[\w|:]{{0,20}}(?i:tool_?call|function_call)[\w|]{{0,20}}>|<tools>)\s{{0,99}}"
    r"(\{|\[\s{0,99}\{|<function|<invoke|<\|tool|\0\s*</"
    r"|\[?(call:)?[\w.-]{1,99}\s{0,9}([({[]|<arg|</tool))"
    r"|\A\s*<tool_call>\s*\Z|<function=[\w.-]{1,99}>|<｜tool▁calls?▁begin｜>|\bto=functions\."
    r"|\bfunctools\[\s*\{"
)
_SIGNS = ("<", "[TOOL_", "functools[", "to=functions.")
_JSON_START = r"""\{\s*["']name["']:\s*["']([\w.-]+)["'],\s*["'](?:arguments|parameters)["']"""
_PYTHONIC = r"(?s)(?:\[|print\()?([\w.-]+)\((?:\w+=.*|\{.*|[^()]*)\)[\])]?"
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")


def unfenced(text: str) -> str:
    """What is inside the code fence, if one fence is all of `text`."""
    text = text.strip()
    if text.startswith("```") and text.endswith("```") and text.count("```") == 2:
        return re.sub(r"\A(json|[\w-]*(?=\s))", "", text[3:-3]).strip()
    return text


def is_call_as_text(content: str, tools: Collection[str]) -> bool:
    """Marked calls count anywhere outside code. Bare ones must be the reply, or end it."""
    text = unfenced(content)
    if text.startswith(("{", "[")):
        for document in (text, text.partition("\n")[0]):  # several calls may come one to a line
            with suppress(ValueError):
                # A model that was offered tools and invents another has still not answered.
                invents = bool(tools and '"arguments"' in document)
                calls = any(c["name"] in tools or invents for c in calls_in_json(decode(document)))
                if calls or document is text:
                    return calls
    if any(sign in text for sign in _SIGNS):
        prose = "\0".join(re.split("`+", text)[::2])
        if re.search(_MARKED, prose):
            return True
    pythonic = re.fullmatch(_PYTHONIC, text)
    return (pythonic[1] if pythonic else name_of_broken_call(text) or _last_words(text)) in tools


def name_of_broken_call(text: str) -> str | None:
    """The tool's name, if `text` at least starts as a call in JSON."""
    start = re.match(rf"\[?\s*{_JSON_START}", text)
    return start[1] if start else None


def _last_words(text: str) -> str | None:
    """The tool's name, if `text` ends with a call in JSON, as in "Let me look. {…}"."""
    text = text.removesuffix("```").rstrip()
    if text.endswith("}") and (starts := [*re.finditer(_JSON_START, text)]):
        with suppress(ValueError):
            return str(decode(text[starts[-1].start() :])["name"])
    return None


def calls_in_json(value: Any) -> list[JSON]:
    """The `name` and `arguments` of each call that a JSON value spells, in any usual way."""
    if isinstance(value, list):
        return [call for each in value if isinstance(each, dict) for call in calls_in_json(each)]
    if not isinstance(value, dict):
        return []
    for wrapper in ("function", "function_call", "tool_call", "tool_calls"):
        if isinstance(value.get(wrapper), dict | list):
            return calls_in_json(value[wrapper])
    for key in ("name", "tool", "function", "tool_name"):
        if isinstance(value.get(key), str) and value.keys() <= {key, "id", "type", *_ARGUMENT_KEYS}:
            arguments = next((value[name] for name in _ARGUMENT_KEYS if name in value), None)
            return [{"name": value[key], "arguments": arguments}]
    return []
