"""Reads a tool call from text, in the four ways that chat templates have a model write one.

JSON       {"name": "add", "arguments": {"a": 1}}
A name     add[ARGS]{"a": 1}    call:add{a:1}    add<arg_key>a</arg_key><arg_value>1</arg_value>
XML        <function=add><parameter=a>1</parameter></function>    <invoke name="add">…</invoke>
Python     [add(a=1)]
"""

import ast
import json
import re
from collections.abc import Collection, Iterable
from typing import Any

from ...codec import JSON, decode, to_text
from .calls import ARGUMENT_KEYS, JSON_STRING, arguments_in, decode_calls, end_of_brackets

# The general shape of a control token: <tool_call>, <|python_tag|>, [ARGS].
TOKEN = r"</?[\w|｜▁:-]{2,50}>|\[/?[A-Z][A-Z_]{2,24}\]"
ELEMENT = r"""<[\w|｜:]{0,20}(?:function|invoke|tool\w{0,5})(?:=|\s+name=)["']?([\w.-]+)["']?>"""
# A tool's name, with what some templates put around it.
NAME = r"(?:call:|to=|Action: )?([\w.-]{1,99})(?::\d+)?"
JSON_START = r"\[?\s*\{"
PYTHON_START = r"\[?\s*(?:print\()?([\w.-]{1,99})\("
AFTER_NAME = (
    rf"(?:\s|\[CALL_ID\]\w+|(?!<arg_key>|</tool_call>)(?:{TOKEN})|(?:```)?json|Action Input:)*+"
    r"(?=\{|<arg_key>|</tool_call>)"
)

_PARAMETER = (
    r"""(?s)\s*<[\w|｜:]{0,20}parameter(?:=|\s+name=)["']?([^<>"'\n]+)["']?[^<>]{0,40}>"""
    r"(?:\r?\n)?(.*?)(?:\r?\n)?</[\w|｜:]{0,20}parameter>"
)
_KEY_AND_VALUE = r"(?s)\s*<arg_key>([^<>]*)</arg_key>\s*<arg_value>(.*?)</arg_value>"
_GEMMA_STRING = r'(?P<quote><\|"\|>|<escape>)(?P<text>.*?)(?:(?P=quote)|\Z)'
_PYTHON_STRING = rf"""'''.*?(?:'''|\Z)|\"\"\".*?(?:\"\"\"|\Z)|'(?:[^'\\]++|\\.)*+'?|{JSON_STRING}"""
_NAME_KEYS = ("name", "tool", "function", "tool_name", "action")
_OTHER_KEYS = ("id", "type", "index", "tool_call_id", "call_id", *ARGUMENT_KEYS)


def match(pattern: str, text: str, at: int) -> re.Match[str] | None:
    """Patterns are compiled on first use, as most turns need none of them."""
    return re.compile(pattern).match(text, at)


def tool_name(written: str, tools: Collection[str]) -> str:
    """The name without a namespace such as `functions.` or `default_api.`."""
    return written if written in tools else written.rpartition(".")[2]


def read_calls(text: str, at: int) -> tuple[list[JSON], int] | None:
    """The `name` and `arguments` of each call that starts at `at`, and where they end.

    None if no call starts there. Raises ValueError for one that starts and cannot be read.
    """
    if element := match(ELEMENT + r"\s*", text, at):
        arguments, end = _arguments(text, element.end(), _PARAMETER)
        return [{"name": element[1], "arguments": arguments}], end
    if match(JSON_START, text, at):
        end = end_of_brackets(text, at)
        calls = _calls_in_json(decode_calls(_strict(text[at:end])))
        return (calls, end) if calls else None
    if match(PYTHON_START, text, at):
        end = end_of_brackets(text, at, _PYTHON_STRING)
        return _calls_in_python(text[at:end]), end
    if named := match(NAME + AFTER_NAME, text, at):
        arguments, end = _arguments(text, named.end(), _KEY_AND_VALUE)
        return [{"name": named[1], "arguments": arguments}], end
    return None


def _arguments(text: str, at: int, pair: str) -> tuple[str, int]:
    """An object, or else tagged pairs. Their values stay text, and the tool's schema types them."""
    if text.startswith("{", at):
        end = end_of_brackets(text, at, f"{_GEMMA_STRING}|{JSON_STRING}")
        arguments = _strict(text[at:end], quote_keys=True)
        decode(arguments)
        return arguments, end
    pairs = []
    while found := match(pair, text, at):
        pairs.append((found[1], to_text(found[2])))
        at = found.end()
    if not match(r"\s*</", text, at):
        raise ValueError("the call is not closed")
    return _object(pairs), at


def _object(pairs: Iterable[tuple[str, str]]) -> str:
    """Written out by hand, so that a key that the model repeated reaches the tool's check."""
    return "{" + ", ".join(f"{to_text(key)}: {value}" for key, value in pairs) + "}"


def _strict(written: str, quote_keys: bool = False) -> str:
    """JSON for what models write: real line breaks in strings, and Gemma's quotes and bare keys."""
    pattern = rf"(?s)(?P<json>{JSON_STRING})"
    if quote_keys:
        pattern += rf"|{_GEMMA_STRING}|(?<![\w-])(?P<key>[\w-]++)(?=\s*:)"
    return re.sub(pattern, _as_json_string, written)


def _as_json_string(found: re.Match[str]) -> str:
    if found["json"]:
        return to_text(_checked(json.loads(found["json"], strict=False)))
    return to_text(found["key"] or found["text"])


def _checked(text: str) -> str:
    text.encode()  # half of a surrogate pair is a ValueError
    return text


def _calls_in_json(value: Any) -> list[JSON]:
    """The calls that a JSON value spells, in any usual way. It must hold nothing else."""
    if isinstance(value, list):
        found = [_calls_in_json(each) if isinstance(each, dict) else [] for each in value]
        return [call for calls in found for call in calls] if all(found) else []
    for wrapper in ("function", "function_call", "tool_call", "tool_calls"):
        if isinstance(value.get(wrapper), dict | list):
            return _calls_in_json(value[wrapper])
    for key in _NAME_KEYS:
        if isinstance(value.get(key), str) and value.keys() <= {key, *_OTHER_KEYS}:
            arguments = arguments_in(value)
            if isinstance(arguments, str) and arguments.startswith("{"):
                decode(arguments)
            return [{"name": value[key], "arguments": arguments}]
    return []


def _calls_in_python(source: str) -> list[JSON]:
    """The source is parsed, and never run."""
    try:
        tree = ast.parse(source.strip(), mode="eval").body
        calls = tree.elts if isinstance(tree, ast.List) else [tree]
        return [_python_call(each) for each in calls]
    except (SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError("this is not a call with literal arguments") from error


def _python_call(node: ast.expr) -> JSON:
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "print" and len(node.args) == 1:
        node = node.args[0]
    if not isinstance(node, ast.Call) or node.args or not all(k.arg for k in node.keywords):
        raise ValueError("the arguments have no names")
    pairs = [(str(keyword.arg), _python_value(keyword.value)) for keyword in node.keywords]
    return {"name": ast.unparse(node.func), "arguments": _object(pairs)}


def _python_value(node: ast.expr) -> str:
    if isinstance(node, ast.Dict):
        keys = [str(ast.literal_eval(key or "")) for key in node.keys]
        return _object(zip(keys, map(_python_value, node.values), strict=True))
    if isinstance(node, ast.List | ast.Tuple):
        return f"[{', '.join(map(_python_value, node.elts))}]"
    if isinstance(node, ast.Name) and node.id in ("true", "false", "null"):
        return node.id
    return _checked(json.dumps(ast.literal_eval(node), ensure_ascii=False, allow_nan=False))
