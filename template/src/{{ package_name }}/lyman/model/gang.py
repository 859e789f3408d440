"""One round with the model: `request | retry(send | catch_cut_prompt) | reply`."""

from collections.abc import Callable, Iterable
from typing import Any

from ..codec import JSON
from ..conversation import Conversation
from ..pipeline import Gang, Worker, freeze, relay_worker
from ..roles import MODEL_CALL, REPLY, REQUEST, RETRY, RETRY_ORDER, SEND
from ..text import one_line
from ..tools import Tool, toolbox
from ..turn import awaits_reply
from .config import Model
from .exchange import Exchange
from .reply import Delta, Failure, Reply
from .retry import retrying
from .wire.calls import with_unique_ids
from .wire.request import request_body
from .wire.response import lost_its_calls, why_not_whole
from .wire.screen import CallScreen
from .wire.server import complete
from .wire.text_calls import is_call_as_text
from .wire.thinking import thinking_of
from .wire.window import find_cut


def chat_completion(
    model: Model, tools: Iterable[Tool] = (), *, retries: int = 2
) -> Gang[Conversation, Conversation]:
    """The gang that asks `model` once, offering it `tools`, and appends its reply.

    A request that fails for a reason that may pass is sent up to `retries` more times.
    """
    offered = freeze([tool.definition for tool in toolbox(tools).values()])

    def request(conversation: Conversation) -> Exchange:
        """Builds the request from the history, the tools and the model's parameters."""
        return Exchange(conversation, model, request_body(conversation, model, offered))

    attempt = relay_worker(send, role=SEND) | relay_worker(catch_cut_prompt, attached=True)
    retry = Gang(attempt, around=retrying(retries), role=RETRY, order=RETRY_ORDER)
    return Gang(
        relay_worker(request, role=REQUEST) | retry | relay_worker(reply, role=REPLY),
        name="chat_completion",
        doc="One round with the model.",
        when=awaits_reply,
        role=MODEL_CALL,
    )


def send(exchange: Exchange) -> Exchange:
    """Posts the request to the model's server, and reads the response, streamed or not."""
    tools = exchange.known_tools
    screen = CallScreen(tools) if exchange.listeners and exchange.reads_text_calls else None
    shown = False

    def show(deltas: list[Delta]) -> None:
        nonlocal shown
        if screen:
            deltas = screen.filter(deltas)
        if deltas:
            shown = True
            exchange.tell(deltas)

    tell = show if exchange.listeners else None
    result = complete(exchange.model, exchange.body, tools, tell)
    sent = exchange.replace(shown=True) if shown else exchange
    if isinstance(result, Failure):
        return sent.with_failure(result)
    if screen and shown:
        exchange.tell(screen.release())
    return sent.with_response(result)


def send_with(transport: Callable[[JSON], Any]) -> Worker[Exchange, Exchange]:
    """A stage to replace `send`. `transport` takes a request body and returns the response's."""

    def send(exchange: Exchange) -> Exchange:
        """Gets the response from a function in place of a server."""
        return exchange.with_response(transport(exchange.body))

    return relay_worker(send)


def catch_cut_prompt(exchange: Exchange) -> Exchange:
    """Fails with `overflow` if the server cut the prompt and answered all the same."""
    if exchange.reply is None:
        return exchange
    failure = find_cut(exchange.model, exchange.body, exchange.response or {}, exchange.reply)
    return exchange.with_failure(failure) if failure else exchange


def reply(exchange: Exchange) -> Conversation:
    """Adds the reply to the history, and ends the turn if the reply cannot be trusted."""
    conversation, reply = exchange.conversation, exchange.reply
    if failure := exchange.failure:
        return conversation.finish(failure.outcome, failure.message)
    if reply is None:
        raise ValueError("`send` must return exchange.with_response(…) or .with_failure(…).")
    if exchange.listeners and not exchange.shown:
        _show_at_once(exchange, reply.message)
    message = with_unique_ids(reply.message, conversation.messages)
    asked = exchange.model.name
    conversation = conversation.with_assistant_message(message, reply.usage)
    conversation = conversation.replace(model=reply.model or asked, model_asked=asked)
    if fault := why_not_whole(reply) or _why_no_answer(exchange, reply):
        return conversation.finish(fault.outcome, fault.message)
    return conversation


def preview(exchange: Exchange) -> Conversation:
    """What `reply` would make of `exchange`, with nothing shown to a display."""
    return reply(exchange.replace(listeners=[]))


def _show_at_once(exchange: Exchange, message: JSON) -> None:
    text = message["content"]
    if exchange.reads_text_calls and is_call_as_text(text, exchange.known_tools):
        text = ""
    whole = [Delta("thinking", thinking_of(message)), Delta("text", text)]
    exchange.tell(delta for delta in whole if delta.text)


def _why_no_answer(exchange: Exchange, reply: Reply) -> Failure | None:
    if "tool_calls" in reply.message:
        return None
    text = reply.message["content"]
    if is_call_as_text(text, exchange.known_tools):
        if not exchange.tool_names:
            advice = "The request offered it no tools."
        elif exchange.reads_text_calls:
            advice = "It is broken, or may be a quotation. Show an example call in the prompt."
        else:
            advice = "Splice in read_text_calls from lyman.model, or the part text_tools."
        problem = f"The model wrote a tool call as text, and nothing ran: {one_line(text[-200:])}"
        return Failure(f"{problem} {advice}", "unparsed_call")
    if lost_its_calls(reply):
        return Failure("The server announced tool calls and sent none.")
    return None
