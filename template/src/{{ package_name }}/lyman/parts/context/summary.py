"""For `fit_context`: a running summary of the turns that are left out of the request."""

from zlib import crc32

from ...codec import JSON, encode
from ...conversation import Conversation
from ...model import (
    Delta,
    Exchange,
    Send,
    joined,
    preview,
    request_body,
    text_in,
    token_limit_field,
)
from .tokens import PER_MESSAGE, shortened, tokens_in

_HEADING = "Summary of our conversation so far:\n"
_PROMPT = (
    "{transcript}\n\n---\nSummarise the conversation above in at most {words} words. Keep the "
    "names, numbers, decisions and open tasks, those of any earlier summary too. "
    "Reply with the summary alone."
)


def with_summary(
    exchange: Exchange, send: Send, messages: list[JSON], window: int, size: int, spare: int
) -> tuple[Exchange, JSON]:
    """The last of `messages`, led by a summary of the others in at most `spare` tokens.

    The summary is kept in the conversation's data, so each message is summarised once.
    """
    *dropped, first_kept = messages
    stored = exchange.conversation.data.get("summary_of_history")
    if not stored or stored["check"] != _check(dropped, stored["messages"]):
        stored = {"messages": 0, "text": ""}  # none yet, or it is of another history
    text = stored["text"]
    if new := dropped[stored["messages"] :]:
        exchange.tell([Delta("notice", "Summarising the oldest turns.")])
        asked = preview(send(_request(exchange, text, new, window, size)))
        conversation = exchange.conversation.replace(usage=asked.usage)
        # A summary that was cut short would stand for good in place of what it left out.
        if asked.outcome is None and (written := asked.messages[-1]["content"].strip()):
            text = shortened(written, size)
            stored = {"messages": len(dropped), "check": _check(dropped, len(dropped))}
            conversation = conversation.with_data(summary_of_history=stored | {"text": text})
        else:
            exchange.tell([Delta("notice", "The summary failed, and will be tried again.")])
        exchange = exchange.replace(conversation=conversation)
    spare -= tokens_in(_HEADING) + PER_MESSAGE
    if not text or spare <= 0:
        return exchange, first_kept
    # Not in the system prompt, as it retells what users and tools wrote.
    content = joined(_HEADING + shortened(text, spare), first_kept["content"])
    return exchange, {**first_kept, "content": content}


def _check(messages: list[JSON], count: int) -> int | None:
    return crc32(encode([messages[0], messages[count - 1]])) if count <= len(messages) else None


def _request(exchange: Exchange, earlier: str, new: list[JSON], window: int, size: int) -> Exchange:
    for_reply = max(size, window // 5)  # a model may think first
    room = window - for_reply - tokens_in(earlier + _HEADING + _PROMPT) - 2 * PER_MESSAGE
    transcript = shortened("\n".join(map(_line, new)), room)
    if earlier:
        transcript = f"{_HEADING}{earlier}\n\n{transcript}"
    prompt = _PROMPT.format(transcript=transcript, words=size // 2)
    model = exchange.model.replace(stream=False)
    body = request_body(Conversation().with_user_message(prompt), model, [])
    fields = {"response_format": None, "stop": None, token_limit_field(body): for_reply}
    asked = Exchange(exchange.conversation, model, body, purpose="summary")
    return asked.without_tools().with_body(**fields)


def _line(message: JSON) -> str:
    calls = [call["function"] for call in message.get("tool_calls", ())]
    called = "".join(f" [called {call['name']} with {call['arguments']}]" for call in calls)
    return f"{message['role']}: {text_in(message)}{called}"
