"""One round with the model: `request | send | reply`."""

from collections.abc import Callable, Iterable
from typing import Any

from ..codec import JSON
from ..conversation import Conversation
from ..pipeline import Gang, Worker, freeze, relay_worker
from ..roles import MODEL_CALL, REPLY, REQUEST, RETRY, RETRY_ORDER, SEND
from ..tools import Tool, toolbox
from ..turn import awaits_reply
from .config import Model
from .exchange import Exchange
from .reply import Delta
from .retry import retrying
from .wire.assembly import with_unique_ids
from .wire.overflow import catch_cut_prompt
from .wire.request import request_body
from .wire.send import send
from .wire.text_calls import is_call_as_text
from .wire.thinking import thinking_of

_CUT = (
    "length",
    "max_tokens",
    "model_length",
    "max_output_tokens",
    "model_context_window_exceeded",
)
_ABORTED = (
    *("content_filter", "error", "abort", "aborted", "cancelled", "canceled", "timeout"),
    *("insufficient_system_resource", "safety", "recitation", "repetition"),
    *("network_error", "sensitive", "refusal", "content_filtered", "failed", "incomplete"),
)
_CALLED = ("tool_calls", "function_call")
_PARSE_CALLS = (
    "Switch on the server's tool parsing (--jinja for llama-server, --enable-auto-tool-choice for "
    "vLLM), or splice in text_tools from lyman/parts/text_tools.py."
)


def chat_completion(
    model: Model, tools: Iterable[Tool] = (), *, retries: int = 2
) -> Gang[Conversation, Conversation]:
    offered = freeze([tool.definition for tool in toolbox(tools).values()])
    last: Exchange | None = None

    def request(conversation: Conversation) -> Exchange:
        """Builds the request from the history, the tools and the model's parameters."""
        nonlocal last
        body = request_body(conversation, model, offered, last)
        last = exchange = Exchange(conversation, model, body)
        return exchange

    attempt = relay_worker(send, role=SEND) | relay_worker(catch_cut_prompt, attached=True)
    retry = Gang(attempt, around=retrying(retries), role=RETRY, order=RETRY_ORDER)
    return Gang(
        relay_worker(request, role=REQUEST) | retry | relay_worker(reply, role=REPLY),
        name="chat_completion",
        doc="One round with the model.",
        when=awaits_reply,
        role=MODEL_CALL,
    )


def send_with(transport: Callable[[JSON], Any]) -> Worker[Exchange, Exchange]:
    """A stage to replace `send`. `transport` takes a request body and returns the response's."""

    def send(exchange: Exchange) -> Exchange:
        """Gets the response from a function in place of a server."""
        return exchange.with_response(transport(exchange.body))

    return relay_worker(send)


def reply(exchange: Exchange) -> Conversation:
    """Adds the reply to the history, and ends the turn if the reply cannot be trusted."""
    conversation, reply = exchange.conversation, exchange.reply
    if failure := exchange.failure:
        return conversation.finish(failure.outcome, failure.message)
    if reply is None:
        raise ValueError("`send` must return exchange.with_response(…) or .with_failure(…).")
    message, reason = with_unique_ids(reply.message, conversation.messages), reply.finish_reason
    if exchange.listeners and not exchange.shown:  # it came all at once
        whole = [Delta("thinking", thinking_of(message)), Delta("text", message["content"])]
        exchange.tell(delta for delta in whole if delta.text)
    conversation = conversation.with_assistant_message(message, reply.usage)
    conversation = conversation.replace(model=exchange.model.name, model_asked=exchange.model.name)

    if reason in _CUT:
        advice = 'Raise "max_tokens" in settings.py, or the server\'s context window.'
        return conversation.finish("truncated", f"The token limit cut the reply short. {advice}")
    if reason in _ABORTED:
        return conversation.finish("error", f"The server broke off the reply: {reason}.")
    if "tool_calls" in message:
        return conversation
    if is_call_as_text(message["content"], exchange.tool_names):
        advice = _PARSE_CALLS if exchange.tool_names else "The request offered it no tools."
        return conversation.finish(
            "unparsed_call", f"The model wrote a tool call as text. {advice}"
        )
    if reason in _CALLED and message["content"].strip():
        return conversation.finish("error", "The server announced tool calls and sent none.")
    return conversation


def preview(exchange: Exchange) -> Conversation:
    """What `reply` would make of `exchange`, with nothing shown to a display."""
    return reply(exchange.replace(listeners=[]))
