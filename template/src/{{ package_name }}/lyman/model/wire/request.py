"""What goes on the wire."""

from ...codec import JSON
from ...conversation import Conversation
from ...pipeline.handoff import FrozenList, freeze
from ..config import Model
from ..exchange import Exchange
from .thinking import INLINE, THINKING_FIELDS, thinking_of

# Some chat templates refuse an empty reply, or a user message straight after a tool result.
_NO_ANSWER = freeze({"role": "assistant", "content": "(no answer)"})


def request_body(
    conversation: Conversation, model: Model, tools: list[JSON], earlier: Exchange | None = None
) -> JSON:
    body = {
        "model": model.name,
        "messages": wire_messages(conversation, model.send_thinking, earlier),
        "tools": tools or None,  # strict hosts refuse an empty list
        "stream": model.stream or None,
        "stream_options": {"include_usage": True} if model.stream else None,
        **model.params,
    }
    return {key: value for key, value in body.items() if value is not None}


def without_streaming(body: JSON) -> JSON:
    """Streaming changes how a reply arrives, and nothing that it says."""
    return {key: value for key, value in body.items() if key not in ("stream", "stream_options")}


def wire_messages(
    conversation: Conversation, send_thinking: str = "turn", earlier: Exchange | None = None
) -> list[JSON]:
    """The history as the server is to see it.

    Between the rounds of a turn the result only grows, so the server's prompt cache holds. That
    also lets it go on from an `earlier` request, which saves time and changes nothing.
    """
    messages, done = conversation.messages, 0
    wire: list[JSON] = []
    if earlier and _still_holds(earlier.conversation, conversation):
        wire, done = list(earlier.body["messages"]), len(earlier.conversation.messages)
    for at, message in enumerate(messages[done:], done):
        role = message["role"]
        if role == "assistant":
            calls = "tool_calls" in message
            if len(message) > 2 + calls:
                in_turn = send_thinking == "turn" and calls and at >= conversation.turn_start
                hidden = (INLINE,) if in_turn or send_thinking == "always" else THINKING_FIELDS
                message = {key: value for key, value in message.items() if key not in hidden}
            if not calls and not message["content"].strip():
                message = _NO_ANSWER
        elif role == "user" and wire:  # after a failed turn, roles must still alternate
            if wire[-1]["role"] == "tool":
                wire.append(_NO_ANSWER)
            elif wire[-1]["role"] == "user":
                message = {**message, "content": joined(wire.pop()["content"], message["content"])}
        wire.append(freeze(message))
    return FrozenList(wire)


def _still_holds(old: Conversation, new: Conversation) -> bool:
    """Whether all that was sent for `old` goes out unchanged for `new`."""
    if old.messages != new.messages[: len(old.messages)]:
        return False
    since = old.messages[min(old.turn_start, new.turn_start) :]
    return old.turn_start == new.turn_start or not any(map(thinking_of, since))


def joined(*contents: str | list[JSON]) -> str | list[JSON]:
    """The contents of several messages as that of one."""
    if all(isinstance(each, str) for each in contents):
        return "\n\n".join(map(str, contents))
    parts = ([{"type": "text", "text": c}] if isinstance(c, str) else c for c in contents)
    return [part for each in parts for part in each]
