"""Structured output: the turn's answer is a value of your type, or the turn is `invalid`."""

import re
from typing import Any, TypeVar

from ..codec import JSON, decode, encode, to_text
from ..codec.shapes import Shape
from ..conversation import Conversation
from ..host import SetupError
from ..model import Delta, Exchange, Send
from ..pipeline import relay_worker
from ..roles import REPLY
from ..runner import Splice
from ..text import clip
from .layers import layer, with_instructions

T = TypeVar("T")

_REPAIR = "That reply cannot be used: "


def structured_output(kind: Any, *, repairs: int = 2) -> Splice:
    """`kind` is a type or a JSON Schema. A wrong reply goes back up to `repairs` times a turn."""
    try:
        shape = Shape.of_schema(kind) if isinstance(kind, dict) else Shape.of_type(kind)
    except (TypeError, NameError) as error:
        raise SetupError(f"structured_output cannot use {kind!r}: {error}.") from error
    wanted = f"only JSON that fits this schema: {to_text(shape.exact)}"
    enforced = {"type": "json_schema", "json_schema": {"name": "answer", "schema": shape.exact}}

    def describe_structure(exchange: Exchange, send: Send) -> Exchange:
        """Tells the model the schema, and asks the server to enforce it.

        Enforcing suppresses tool calls, so with tools it waits until the model tries to answer.
        """
        body, conversation = exchange.body, exchange.conversation
        if _is_repair(conversation.messages[-1]) and conversation.rounds:
            exchange.tell([Delta("notice", "That does not fit the schema. Asking again.")])
        messages = with_instructions(body["messages"], f"Give your final answer as {wanted}")
        asked = exchange.with_body(messages=messages)
        may_call = "tools" in body and not _repairs(conversation)
        if not may_call and "response_format" not in exchange.model.params:
            asked = asked.with_body(response_format=enforced)
        return send(asked)

    def structured_output(conversation: Conversation) -> Conversation:
        """Ends the turn with the checked value, or sends what is wrong back to the model."""
        try:
            value = decode(encode(shape.read(_json_in(conversation.messages[-1]["content"]))))
        except ValueError as error:
            problem = clip(str(error), 1000)
        else:
            return conversation.finish().replace(value=value, answer=to_text(value))
        if _repairs(conversation) < repairs and conversation.rounds < conversation.max_rounds:
            again = f"{_REPAIR}{problem}. Answer again, with {wanted}"
            return conversation.with_messages({"role": "user", "content": again})
        return conversation.finish(
            "invalid",
            f"The reply in round {conversation.rounds} does not fit the schema: {problem}. "
            "Simplify the type, explain it in the prompt, or allow more repairs and rounds.",
        )

    check = relay_worker(structured_output, when=is_answering)
    return lambda circuit: circuit.after(REPLY, check).splice(
        layer(describe_structure, order=20),  # outside fit_context, which counts the schema's text
        layer(response_format, order=60),  # inside fallback, as each model may refuse it
    )


def value_of(turn: Conversation, kind: type[T]) -> T:
    """The turn's value as an instance of `kind`, where `turn.value` is plain JSON."""
    if turn.outcome != "answered":
        raise ValueError(f"The turn has no value, as it ended as {turn.outcome}: {turn.error}")
    # From the reply, as a type's validators may not take their own output.
    value: T = Shape.of_type(kind).read(_json_in(turn.messages[-1]["content"]))
    return value


def response_format(exchange: Exchange, send: Send) -> Exchange:
    """Sends the request again without `response_format`, if the server refuses it."""
    sent = send(exchange)
    failure = sent.failure
    if not failure or failure.outcome != "error" or sent.shown:
        return sent
    named = re.search(r"(?i)format|schema|grammar", failure.message)
    if "response_format" in exchange.body and (named or failure.status in (400, 422, 501)):
        return send(exchange.with_body(response_format=None))
    return sent


def is_answering(conversation: Conversation) -> bool:
    return conversation.outcome is None and not conversation.pending_tool_calls


def _is_repair(message: JSON) -> bool:
    return message["role"] == "user" and str(message["content"]).startswith(_REPAIR)


def _repairs(conversation: Conversation) -> int:
    return sum(map(_is_repair, conversation.messages[conversation.turn_start + 1 :]))


def _json_in(text: str) -> Any:
    """The JSON that is all of `text`, or all that is in its code fence."""
    try:
        return decode(text)
    except ValueError as error:
        words, _, rest = text.partition("```")
        fenced, _, after = rest.rpartition("```")
        in_a_sentence = words.rpartition("\n")[2].strip() and after.partition("\n")[0].strip()
        if not fenced or in_a_sentence:
            raise ValueError(f"it is not JSON ({error})") from None
    return decode(re.sub(r"\A[A-Za-z]\w*(?=\s*[^\w\s]|\s+\w)", "", fenced))
