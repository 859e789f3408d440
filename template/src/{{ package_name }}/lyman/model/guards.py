"""Two splices for `chat_completion`, which mend the commonest slips of small models."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from ..codec import JSON, decode
from ..conversation import UNREADABLE, Conversation
from ..pipeline import relay_worker
from ..pipeline.stages import Spliceable
from ..roles import REPLY, REQUEST
from .exchange import Exchange
from .reply import Delta
from .wire.calls import clean_call
from .wire.request import WRITTEN
from .wire.text_calls import TextCalls, find_calls
from .wire.thinking import text_in

LOOK_BACK = 12  # rounds in which to look for a call that is being repeated

_OUTSIDE = ("user", "tool")
_AGAIN = (
    "Your reply has a tool call in its text, and that did not run. To call a tool that you are "
    "offered, reply with the call alone. Otherwise answer in plain words, with no call."
)


def read_text_calls[Stages: Spliceable](stages: Stages) -> Stages:
    """A splice that runs a call that the server left as text, or asks again if it is unreadable."""
    return (
        stages.after(REQUEST, relay_worker(expect_text_calls))
        .before(REPLY, relay_worker(read_calls, name="read_text_calls"))
        .after(REPLY, relay_worker(ask_once_more, when=has_unparsed_call))
    )


def expect_text_calls(exchange: Exchange) -> Exchange:
    """Keeps the text of a call off the displays."""
    return exchange.replace(reads_text_calls=True)


def read_calls(exchange: Exchange) -> Exchange:
    """Turns text that is plainly a call to an offered tool into that call."""
    found = calls_in_text(exchange, exchange.tool_names)
    if found and all(_is_sound(call, exchange.tool_names) for call in found.calls):
        return with_text_calls(exchange, found, **{WRITTEN: found.written})
    return exchange


def calls_in_text(exchange: Exchange, tools: list[str]) -> TextCalls | None:
    """The calls that the reply plainly makes in its text, unless it only repeats what it read."""
    if not tools or not exchange.reply or "tool_calls" in exchange.reply.message:
        return None
    found = find_calls(exchange.reply.message["content"], tools)
    if not found or not found.calls:
        return None
    if _was_read(found.written.removeprefix(found.prose), exchange.conversation):
        return None
    return found._replace(calls=[clean_call(call) for call in found.calls])


def _was_read(text: str, conversation: Conversation) -> bool:
    """Whether a user's message or a tool's result holds `text`, however it is spaced."""
    read = [text_in(message) for message in conversation.messages if message["role"] in _OUTSIDE]
    return "".join(text.split()) in "".join("".join(read).split())


def with_text_calls(exchange: Exchange, found: TextCalls, **fields: str) -> Exchange:
    assert exchange.reply
    message = {**exchange.reply.message, "content": found.prose, "tool_calls": found.calls}
    return exchange.replace(reply=exchange.reply.replace(message=message | fields))


def _is_sound(call: JSON, tools: list[str]) -> bool:
    function = call["function"]
    return function["name"] in tools and UNREADABLE not in decode(function["arguments"])


def has_unparsed_call(conversation: Conversation) -> bool:
    return conversation.outcome == "unparsed_call"


def ask_once_more(conversation: Conversation) -> Conversation:
    """Tells the model that its call could not be read, unless it has just been told so."""
    if conversation.rounds >= conversation.max_rounds or _asks_again(conversation.messages[-2]):
        return conversation
    reopened = conversation.replace(outcome=None, error=None)
    return reopened.with_messages({"role": "user", "content": _AGAIN})


def _asks_again(message: JSON) -> bool:
    return (message["role"], message["content"]) == ("user", _AGAIN)


def stop_loops[Stages: Spliceable](stages: Stages) -> Stages:
    """A splice that withholds the tools once the same call has given the same result twice."""
    return stages.after(REQUEST, relay_worker(withhold_tools, name="stop_loops", when=is_looping))


def withhold_tools(exchange: Exchange) -> Exchange:
    """Offers no tools, so that a model that repeats its calls must answer."""
    exchange.tell([Delta("notice", "The model repeats its calls. Asking it to answer.")])
    return exchange.without_tools()


def is_looping(exchange: Exchange) -> bool:
    """Whether each call of the last round gave just what it gave the time before."""
    conversation = exchange.conversation
    last = conversation.messages[-1]
    if last["role"] != "tool" and not _asks_again(last):
        return False
    rounds = islice(_rounds_backwards(conversation), LOOK_BACK + 1)
    unmatched = next(rounds, {})
    for earlier in rounds:
        for call in unmatched.keys() & earlier.keys():
            if unmatched.pop(call) != earlier[call]:
                return False
        if not unmatched:
            return True
    return False


def _rounds_backwards(conversation: Conversation) -> Iterator[dict[tuple[str, str], str]]:
    """For each round of this turn that had calls: their results, by name and arguments."""
    results: dict[str, str] = {}
    for at in reversed(range(conversation.turn_start, len(conversation.messages))):
        message = conversation.messages[at]
        if message["role"] == "tool":
            results[message["tool_call_id"]] = message["content"]
        elif calls := message.get("tool_calls"):
            yield {_identity(**call["function"]): results.get(call["id"], "") for call in calls}


@lru_cache(1024)  # each round looks at the earlier calls again
def _identity(name: str, arguments: str) -> tuple[str, str]:
    """The same for two calls that differ only in spacing or in the order of their keys."""
    with suppress(ValueError):
        return name, json.dumps(decode(arguments), sort_keys=True)
    return name, arguments
