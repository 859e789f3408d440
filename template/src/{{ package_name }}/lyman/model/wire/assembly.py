"""Reads a chat completion into one clean reply, whichever server wrote it."""

from contextlib import suppress
from itertools import repeat
from typing import Any

from ...codec import JSON, decode, to_text
from ...conversation import UNREADABLE, Usage
from ...text import clip
from ..reply import Failure, Reply
from .failures import failure_in, words_of
from .thinking import INLINE, THINKING_FIELDS, split_parts, split_tags

OPAQUE_FIELDS = ("extra_content", "reasoning_details")  # signatures that must go back untouched


def read_response(response: Any) -> Reply | Failure:
    try:
        return failure_in(response) or _read(response)
    except (AttributeError, LookupError, TypeError, RecursionError):
        return Failure(f"The server's reply is not a chat completion: {words_of(response)}")


def _read(response: JSON) -> Reply | Failure:
    choice = response["choices"][0]
    raw, reason = choice["message"], str(choice.get("finish_reason") or "").lower()
    in_parts, content = split_parts(raw.get("content"))
    in_tags, content = split_tags(content)
    if raw.get("refusal") and not content:
        return Failure(f"The model refused: {words_of(raw['refusal'])}")
    message: JSON = {"role": "assistant", "content": content}
    if calls := calls_in(raw):
        message["tool_calls"] = [_call(call) for call in calls]
    for name in THINKING_FIELDS:
        thinking = "".join(split_parts(raw[name])) if name in raw else ""
        if thinking := thinking + (in_parts + in_tags if name == INLINE else ""):
            message[name] = thinking
            message["content"] = content.lstrip("\n")
    message |= {name: raw[name] for name in OPAQUE_FIELDS if raw.get(name)}
    usage = response.get("usage") or {}
    counts = [usage.get("prompt_tokens"), usage.get("completion_tokens")]
    return Reply(message, reason, Usage(*[n if isinstance(n, int) else 0 for n in counts]))


def calls_in(message: JSON) -> list[JSON]:
    """The calls in a message or a delta, in the current form or the older `function_call`."""
    if calls := message.get("tool_calls"):
        return calls if isinstance(calls, list) else [calls]
    return [{"function": call}] if (call := message.get("function_call")) else []


def arguments_in(function: JSON) -> Any:
    """Missed under its other name, they would leave the tool to run on its defaults."""
    return function.get("arguments", function.get("parameters"))


def _call(raw: JSON) -> JSON:
    function = raw.get("function") or raw
    return {
        "id": str(raw.get("id") or ""),
        "type": "function",
        "function": {
            "name": str(function.get("name") or "").strip() or "unnamed",
            "arguments": _arguments(arguments_in(function)),
        },
        **{name: raw[name] for name in OPAQUE_FIELDS if raw.get(name)},
    }


def _arguments(sent: Any) -> str:
    """A JSON object in a string. It is mended only where there is one way to read it."""
    value = sent
    with suppress(ValueError):
        for _ in range(3):  # it may have been encoded twice
            if isinstance(value, str):
                text = value.strip()
                while text.startswith("{}") and text[2:].lstrip().startswith(("{", '"{')):
                    text = text[2:].lstrip()  # a placeholder, sent before the real arguments
                value = decode(text or "null")
                if isinstance(value, dict):
                    return text
        if value is None or isinstance(value, dict):
            return to_text(value or {})
    return to_text({UNREADABLE: clip(sent if isinstance(sent, str) else to_text(sent), 500)})


def with_unique_ids(message: JSON, history: list[JSON]) -> JSON:
    """`message` with missing and repeated call ids replaced, the same way on every run."""
    if "tool_calls" not in message:
        return message
    taken = {"", *map(dict.get, history, repeat("tool_call_id"))}
    calls, serial = [], len(history)
    for call in message["tool_calls"]:
        call_id = call["id"]
        while call_id in taken:
            serial += 1
            call_id = f"call{serial:05x}"  # Mistral's templates want nine letters or digits
        taken.add(call_id)
        calls.append({**call, "id": call_id})
    return {**message, "tool_calls": calls}
