"""Recognises a tool call that a model wrote as text, so that it cannot pass for an answer."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from ..codec import decode

# How the common chat templates open a call, followed by what looks like one.
_MARKED = (
    r"(<\|?tool_calls?\|?>|<function_calls?>|\[TOOL_(CALLS|REQUEST)\]|<\|python_tag\|>|functools)"
    r"\s{0,99}(\{|\[\s{0,99}\{|<function|<invoke|(call:)?[\w.-]{1,99}\s{0,9}([({[]|<arg|</tool))"
    r"|\A\s*<tool_call>\s*\Z|<function=[\w.-]{1,99}>|<｜tool▁calls?▁begin｜>|\bto=functions\."
)
_SIGNS = ("<", "[TOOL_", "functools[", "to=functions.")
_CALL_KEYS = {"name", "arguments", "parameters", "args", "input", "id", "type"}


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
                return _names_a_tool(decode(document), tools)
    pythonic = re.fullmatch(r"\[?([\w.-]+)\((?:\w+=.*|\{.*)?\)\]?", text, re.DOTALL)
    broken = re.match(r'\[?\s*\{\s*"name":\s*"([^"]+)",\s*"(?:arguments|parameters)"', text)
    return bool((call := pythonic or broken) and call[1] in tools)


def _names_a_tool(value: Any, tools: Collection[str]) -> bool:
    if isinstance(value, list):
        return any(isinstance(each, dict) and _names_a_tool(each, tools) for each in value)
    if not isinstance(value, dict):
        return False
    for wrapper in ("function", "function_call", "tool_call", "tool_calls"):
        if isinstance(value.get(wrapper), dict | list):
            return _names_a_tool(value[wrapper], tools)
    for key in ("name", "tool", "function", "tool_name"):
        if isinstance(value.get(key), str) and value.keys() <= _CALL_KEYS | {key}:
            # A model that was offered tools and invents another has still not answered.
            return value[key] in tools or bool(tools and key == "name" and "arguments" in value)
    return False
