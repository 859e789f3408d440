"""The item inside the model gang: one request and what came of it."""

from collections.abc import Callable, Iterable
from typing import Any, Self, Unpack

from ..codec import JSON, Record
from ..conversation import Conversation
from ..pipeline import Worker
from ..pipeline.stages import End, Options, Step
from .config import Model, redact
from .reply import Delta, Failure, Reply
from .wire.assembly import read_response


class Exchange(Record, frozen=True):
    """`request` makes it, `send` adds a reply or a failure, and `reply` unpacks it."""

    conversation: Conversation
    model: Model
    body: JSON  # the request, as it goes on the wire
    response: Any = None  # the server's JSON; a stream is joined into the blocking form
    reply: Reply | None = None
    failure: Failure | None = None
    listeners: list[Callable[[Delta], object]] = []  # noqa: RUF012
    shown: bool = False  # listeners have been given some of the reply

    @property
    def tool_names(self) -> list[str]:
        """The tools that the request offers."""
        return [tool["function"]["name"] for tool in self.body.get("tools", ())]

    def with_body(self, **fields: Any) -> Self:
        """Set fields of the request. None takes a field out."""
        return self.replace(body={k: v for k, v in (self.body | fields).items() if v is not None})

    def with_response(self, response: Any) -> Self:
        """Take a chat completion, as a server would send it to a blocking request."""
        read = read_response(response)
        if isinstance(read, Failure):
            return self.with_failure(read)
        return self.replace(response=response, reply=read, failure=None)

    def with_failure(self, failure: Failure) -> Self:
        failure = failure.replace(message=redact(failure.message, self.model.api_key))
        return self.replace(reply=None, failure=failure)

    def tell(self, deltas: Iterable[Delta]) -> None:
        for delta in deltas:
            for listener in self.listeners:
                listener(delta)


def on_delta(
    listener: Callable[[Delta], object], **options: Unpack[Options]
) -> Worker[Exchange, Exchange]:
    """A side worker to splice after `request`. It gives `listener` the reply as it arrives."""

    def start(guarded: Callable[[Delta], object]) -> Step:
        return lambda item: (
            item if type(item) is End else item.replace(listeners=[*item.listeners, guarded]),
        )

    options.setdefault("policy", "shared")  # a delta is immutable, so there is nothing to freeze
    return Worker("side", listener, start, **options)
