"""The item inside the model gang: one request and what came of it."""

from collections.abc import Callable, Iterable
from typing import Any, Self, Unpack

from ..codec import JSON, Record
from ..conversation import Conversation
from ..host.secrets import hide
from ..pipeline import Options, Worker
from ..pipeline.workers import for_each_item
from .config import Model
from .reply import Delta, Failure, Reply
from .wire.response import read_response


class Exchange(Record, frozen=True):
    """One request to the model and what came of it. It is the item inside `chat_completion`.

    `request` makes it, `send` adds a `reply` or a `failure`, and `reply` unpacks it.
    """

    conversation: Conversation
    model: Model
    body: JSON  # the request, as it goes on the wire
    response: Any = None  # the server's JSON; a stream is joined into the blocking form
    reply: Reply | None = None
    failure: Failure | None = None
    listeners: list[Callable[[Delta], object]] = []  # noqa: RUF012
    shown: bool = False  # listeners have been given some of the reply
    schema: JSON | None = None  # the shape that the answer must have
    unsure: bool = False  # the reply's confidence is below the threshold
    purpose: str = ""  # such as "summary", for a request that is no round of the turn
    unlisted_tools: list[str] = []  # noqa: RUF012  # known to the model, but not in `body`
    reads_text_calls: bool = False  # a later stage reads calls that come as text

    @property
    def tool_names(self) -> list[str]:
        """The tools that the request offers."""
        return [tool["function"]["name"] for tool in self.body.get("tools", ())]

    @property
    def known_tools(self) -> list[str]:
        """The tools that the model may try to call."""
        return [*self.tool_names, *self.unlisted_tools]

    def with_body(self, **fields: Any) -> Self:
        """Set fields of the request. None takes a field out."""
        return self.replace(body={k: v for k, v in (self.body | fields).items() if v is not None})

    def without_tools(self) -> Self:
        """Offer no tools in the request. A call to one of them is still known for a call."""
        withheld = self.replace(unlisted_tools=self.known_tools)
        return withheld.with_body(tools=None, tool_choice=None, parallel_tool_calls=None)

    def as_stream(self) -> Self:
        """Ask for the reply in pieces, unless the model's own `params` say how it is to come."""
        if "stream" in self.model.params:
            return self
        options = self.model.params.get("stream_options", {"include_usage": True})
        streaming = self.replace(model=self.model.replace(stream=True))
        return streaming.with_body(stream=True, stream_options=options)

    def with_response(self, response: Any) -> Self:
        """Take a chat completion, as a server would send it to a blocking request."""
        read = read_response(response)
        if isinstance(read, Failure):
            return self.with_failure(read)
        return self.replace(response=response, reply=read, failure=None)

    def with_failure(self, failure: Failure) -> Self:
        """Say that the request failed. Known secrets in the failure are hidden."""
        key = self.model.api_key
        failure = failure.replace(message=hide(failure.message, key), body=hide(failure.body, key))
        return self.replace(reply=None, failure=failure)

    def tell(self, deltas: Iterable[Delta]) -> None:
        for delta in deltas:
            for listener in self.listeners:
                listener(delta)


class Unsent(BaseException):
    """Carries a request back out from where it would be sent, for a replay or an export.

    It is not an Exception, so no stage on the way takes it for a failure, and no cache keeps it.
    """

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange


def on_delta(
    listener: Callable[[Delta], object], **options: Unpack[Options]
) -> Worker[Exchange, Exchange]:
    """A stage to splice after `request`. It gives `listener` the reply as it arrives."""

    options.setdefault("policy", "shared")  # a delta is immutable, so there is nothing to freeze
    return Worker("listener", listener, for_each_item(_add_listener), **options)


def _add_listener(listener: Callable[[Delta], object], exchange: Exchange) -> Iterable[Exchange]:
    return (exchange.replace(listeners=[*exchange.listeners, listener]),)
