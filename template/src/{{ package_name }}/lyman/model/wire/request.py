"""What goes on the wire."""

from collections.abc import Sequence

from ...codec import JSON
from ...conversation import Conversation
from ...pipeline.handoff import FrozenList, freeze
from ..config import Model
from .thinking import INLINE, THINKING_FIELDS

# On a message whose calls were read out of its text: that text. It goes back as the content, since
# a chat template whose calls the server cannot read tends to leave `tool_calls` out of the prompt.
WRITTEN = "written"

# Some chat templates refuse an empty reply, or a user message straight after a tool result.
_NO_ANSWER = freeze({"role": "assistant", "content": "(no answer)"})


def request_body(conversation: Conversation, model: Model, tools: list[JSON]) -> JSON:
    body = {
        "model": model.name,
        "messages": wire_messages(conversation, model.send_thinking),
        "tools": tools or None,  # strict hosts refuse an empty list
        "stream": model.stream or None,
        "stream_options": {"include_usage": True} if model.stream else None,
        **model.params,
    }
    return {key: value for key, value in body.items() if value is not None}


def token_limit_field(fields: JSON) -> str:
    """The name under which a request, or a model's `params`, limits the length of a reply."""
    return "max_completion_tokens" if "max_completion_tokens" in fields else "max_tokens"


def without_streaming(body: JSON) -> JSON:
    """Streaming changes how a reply arrives, and nothing that it says."""
    return {key: value for key, value in body.items() if key not in ("stream", "stream_options")}


def wire_messages(conversation: Conversation, send_thinking: str = "turn") -> list[JSON]:
    """The history as the server is to see it.

    Between the rounds of a turn the result only grows, so the server's prompt cache holds.
    """
    wire: list[JSON] = []
    for at, message in enumerate(conversation.messages):
        role = message["role"]
        if role == "assistant":
            has_calls = "tool_calls" in message
            if not has_calls and not message["content"].strip():
                message = _NO_ANSWER
            elif len(message) > 2 + has_calls:  # it has more than a role, content and calls
                in_turn = send_thinking == "turn" and has_calls and at >= conversation.turn_start
                message = _as_sent(message, with_thinking=in_turn or send_thinking == "always")
        elif role == "user" and wire:  # after a failed turn, roles must still alternate
            if wire[-1]["role"] == "tool":
                wire.append(_NO_ANSWER)
            elif wire[-1]["role"] == "user":
                content = joined(wire.pop()["content"], message["content"])
                message = freeze({**message, "content": content})
        wire.append(message)
    return FrozenList(wire)


def _as_sent(message: JSON, with_thinking: bool) -> JSON:
    left_out = (WRITTEN, INLINE) if with_thinking else (WRITTEN, *THINKING_FIELDS)
    sent = {key: value for key, value in message.items() if key not in left_out}
    sent["content"] = message.get(WRITTEN, message["content"])
    return freeze(sent)


def joined(*contents: str | list[JSON]) -> str | list[JSON]:
    """The contents of several messages as that of one."""
    if all(isinstance(each, str) for each in contents):
        return "\n\n".join(map(str, contents))
    parts: list[JSON] = []
    for content in contents:
        parts += [{"type": "text", "text": content}] if isinstance(content, str) else content
    return parts


def same_start(first: Sequence[object], second: Sequence[object]) -> int:
    """How many items the two have in common before they part, as two requests' messages do."""
    most = min(len(first), len(second))
    if first[:most] == second[:most]:
        return most
    return next(at for at in range(most) if first[at] != second[at])
