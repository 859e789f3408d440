"""Reads a row in chat format: what to send, and the reference answer, which is never sent."""

from collections import deque
from typing import Any, NamedTuple

from ..codec import JSON, to_text

# The API's roles, and ShareGPT's.
_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}


class Chat(NamedTuple):
    history: list[JSON]
    question: JSON  # the last user message
    reference: list[JSON]  # what follows it


def chat_in(value: Any) -> Chat | None:
    """None if `value` is no chat. Raises ValueError if it is one that cannot be used."""
    if isinstance(value, dict):
        value = value.get("messages")
    if not isinstance(value, list) or not value or not all(map(_role, value)):
        return None
    try:
        messages = _with_call_ids([_message(each) for each in value])
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise ValueError(
            "has a message that is not in the chat format. Each needs a role and content, "
            "and a tool's result must follow its call."
        ) from error
    asked = [at for at, message in enumerate(messages) if message["role"] == "user"]
    if not asked:
        raise ValueError("is a chat with no user message. Add one.")
    last = asked[-1]
    return Chat(messages[:last], messages[last], messages[last + 1 :])


def text_and_images(message: JSON) -> tuple[str, list[JSON]]:
    content = message["content"]
    if isinstance(content, str):
        return content, []
    texts = [part["text"] for part in content if part["type"] == "text"]
    return "\n".join(texts), [part for part in content if part["type"] != "text"]


def _role(message: Any) -> str | None:
    if not isinstance(message, dict):
        return None
    return _ROLES.get(str(message.get("role", message.get("from"))).lower())


def _message(given: JSON) -> JSON:
    """In the API's shape, and without the keys that only trainers read, such as `weight`."""
    if given.get("tool_calls"):
        content = given.get("content")
    else:
        content = given["content"] if "content" in given else given["value"]
    message = {"role": _role(given), "content": content}
    if isinstance(content, list):
        text, images = text_and_images(message)
        message["content"] = content if images else text
    elif not isinstance(content, str):
        message["content"] = "" if content is None else to_text(content)
    if given.get("tool_calls"):
        message["tool_calls"] = [_call(call) for call in given["tool_calls"]]
    if message["role"] == "tool":
        message["tool_call_id"] = given.get("tool_call_id")
    return message


def _call(given: JSON) -> JSON:
    name, arguments = given["function"]["name"], given["function"].get("arguments", {})
    text = arguments if isinstance(arguments, str) else to_text(arguments)
    function = {"name": name, "arguments": text}
    return {"id": given.get("id"), "type": "function", "function": function}


def _with_call_ids(messages: list[JSON]) -> list[JSON]:
    """Files for training often leave them out, and servers want them."""
    waiting: deque[str] = deque()
    for at, message in enumerate(messages):
        if message["role"] == "tool":
            message["tool_call_id"] = message["tool_call_id"] or waiting.popleft()
            continue
        waiting.clear()
        for number, call in enumerate(message.get("tool_calls", ())):
            call["id"] = call["id"] or f"call_{at}_{number}"
            waiting.append(call["id"])
    return messages
