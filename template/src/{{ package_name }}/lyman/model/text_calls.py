"""Recognises a tool call that a model wrote as text, so that it cannot pass for an answer."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from ..codec import JSON, decode

# How the common chat templates open a call.
OPENER = r"<\|?tool_calls?\|?>|<function_calls?>|\[TOOL_(?:CALLS|REQUEST)\]|<\|python_tag\|>"
_MARKED = (
    f"({OPENER}|functools)"  # followed by what looks like a call
    r"\s{0,99}(\{|\[\s{0,99}\{|<function|<invoke|(call:)?[\w.-]{1,99}\s{0,9}([({[]|<arg|</tool))"
    r"|\A\s*<tool_call>\s*\Z|<function=[\w.-]{1,99}>|<｜tool▁calls?▁begin｜>|\bto=functions\."
)
_SIGNS = ("<", "[TOOL_", "functools[", "to=functions.")
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")


def unfenced(text: str) -> str:
    """What is inside the code fence, if one fence is all of `text`."""
    text = text.strip()
    if text.startswith("```") and text.endswith("```") and text.count("```") == 2:
        return re.sub(r"\A(json|[\w-]*(?=\s))", "", text[3:-3]).strip()
    return text


def is_call_as_text(content: str, tools: Collection[str]) -> bool:
    """Marked calls count anywhere outside code. Bare ones must be the whole reply."""
    text = unfenced(content)
    if any(sign in text for sign in _SIGNS):
        prose = "\0".join(re.split("`+", text)[::2])
        if re.search(_MARKED, prose):
            return True
    if text.startswith(("{", "[")):
        for document in (text, text.partition("\n")[0]):  # several calls may come one to a line
            with suppress(ValueError):
                # A model that was offered tools and invents another has still not answered.
                return any(
                    call["name"] in tools or bool(tools and '"arguments"' in document)
                    for call in calls_in_json(decode(document))
                )
    pythonic = re.fullmatch(r"\[?([\w.-]+)\((?:\w+=.*|\{.*)?\)\]?", text, re.DOTALL)
    return (pythonic[1] if pythonic else name_of_broken_call(text)) in tools


def name_of_broken_call(text: str) -> str | None:
    """The tool's name, if `text` at least starts as a call in JSON."""
    start = re.match(r'\[?\s*\{\s*"name":\s*"([^"]+)",\s*"(?:arguments|parameters)"', text)
    return start[1] if start else None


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
