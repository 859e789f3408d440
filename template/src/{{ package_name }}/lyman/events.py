"""A turn for a caller who cannot stand still: as a stream of events, or as something to await.

The circuit stays synchronous. Each such turn runs on its own thread, so none waits for another.
"""

from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import aclosing, contextmanager, suppress
from contextvars import copy_context
from queue import SimpleQueue
from threading import Thread
from typing import Literal, NamedTuple

from .conversation import Conversation
from .model import Delta, Exchange, on_delta
from .pipeline import relay_worker
from .roles import REQUEST
from .scope import (
    Cancellation,
    Circuit,
    Scope,
    Splice,
    current_turn,
    next_from,
    running_cancellation,
)
from .tools import Call, watch_calls

# Takes a scope, a cancellation and any further splices, and returns the finished turn.
TakeTurn = Callable[..., Conversation]


class Event(NamedTuple):
    """Something that happened in a turn.

    `text`, `thinking` and `notice` have a `text`. `retract` says that the round's text so far was
    thinking. `call` and `result` have a `call`. `end` comes last, with the finished `turn`.
    """

    kind: Literal["text", "thinking", "retract", "notice", "call", "result", "end"]
    text: str = ""
    call: Call | None = None
    turn: Conversation | None = None


def on_event(listener: Callable[[Event], object]) -> Splice:
    """A splice that gives `listener` each event but `end`, on the thread of the turn."""

    def report_delta(delta: Delta) -> None:
        """Reports the reply as it arrives."""
        listener(Event(delta.kind, delta.text))

    def report_call(call: Call) -> None:
        """Reports a call that the model made."""
        listener(Event("call", call=call))

    def report_result(call: Call) -> None:
        """Reports what became of a call."""
        listener(Event("result", call.result or "", call))

    def report_events(circuit: Circuit) -> Circuit:
        circuit = circuit.after(REQUEST, on_delta(report_delta))
        return watch_calls(circuit, report_call, report_result)

    return report_events


def streamed(take_turn: TakeTurn, scope: Scope) -> Generator[Event]:
    inbox: SimpleQueue[Event | BaseException] = SimpleQueue()
    with _under_way(take_turn, scope, inbox.put, _stream_events):
        while True:
            event = _opened(next_from(inbox))
            yield event
            if event.kind == "end":
                return


def streamed_async(take_turn: TakeTurn, scope: Scope) -> AsyncGenerator[Event]:
    return _events_on_loop(take_turn, scope, _stream_events)


async def awaited(take_turn: TakeTurn, scope: Scope) -> Conversation:
    async with aclosing(_events_on_loop(take_turn, scope)) as events:
        end = await anext(events)  # with no splice that reports, there is no other event
    assert end.turn is not None
    return end.turn


async def _events_on_loop(
    take_turn: TakeTurn, scope: Scope, *splices: Splice
) -> AsyncGenerator[Event]:
    import asyncio

    inbox: asyncio.Queue[Event | BaseException] = asyncio.Queue()
    loop = scope.loop = asyncio.get_running_loop()

    def deliver(item: Event | BaseException) -> None:
        with suppress(RuntimeError):  # the loop has closed, so nobody is listening
            loop.call_soon_threadsafe(inbox.put_nowait, item)

    with _under_way(take_turn, scope, deliver, *splices):
        while True:
            event = _opened(await inbox.get())
            yield event
            if event.kind == "end":
                return


@contextmanager
def _under_way(
    take_turn: TakeTurn,
    scope: Scope,
    deliver: Callable[[Event | BaseException], object],
    *splices: Splice,
) -> Iterator[None]:
    """Starts the turn, and cancels it if the block is left before it has ended."""
    cancellation = Cancellation(running_cancellation.get())
    scope.listener = deliver

    def take_turn_and_report() -> None:
        try:
            deliver(Event("end", turn=take_turn(scope, cancellation, *splices)))
        except BaseException as error:
            deliver(error)

    Thread(target=copy_context().run, args=[take_turn_and_report], daemon=True).start()
    try:
        yield
    finally:
        if not scope.has_ended:
            cancellation.cancel()


def _opened(item: Event | BaseException) -> Event:
    if isinstance(item, BaseException):
        raise item
    return item


def _stream_events(circuit: Circuit) -> Circuit:
    return on_event(_tell_the_caller)(circuit).after(REQUEST, relay_worker(ask_for_a_stream))


def ask_for_a_stream(exchange: Exchange) -> Exchange:
    """Has the server send its reply in pieces."""
    return exchange.as_stream()


def _tell_the_caller(event: Event) -> None:
    if listener := current_turn().listener:
        listener(event)
