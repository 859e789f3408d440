"""Keeps account of the tools at work in this process, so that an `alone` call runs alone.

Calls queue in the order in which they come. Each waits for the earlier ones that it may not run
beside, whichever round or turn those belong to.
"""

from contextvars import ContextVar
from math import inf
from threading import Event, RLock
from time import monotonic

from ..scope import Cancellation, current_cancellation, current_turn
from .definition import Tool, ToolError

Queue = dict["Ticket", None]  # an ordered set

_lock = RLock()
_queue_of_process: Queue = {}
_at_work: Queue = {}

running_ticket: ContextVar[Ticket | None] = ContextVar("running_ticket", default=None)


class Ticket:
    """One call's place, from when it wants to run until its tool has really ended."""

    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        self.deadline = inf
        self.ended = Event()
        self._out_of_the_way = Event()
        self._turn = current_turn()
        self._inside: Ticket | None = None  # an `alone` call, such as a sub-agent, that holds it
        self._held: Queue = {}  # the calls that this one holds, which queue among themselves

    def wait_to_start(self) -> None:
        """Raises ToolError if a call that has timed out stands in the way."""
        with _lock:
            self._inside = _holder_within(running_ticket.get())
            queue = self._queue()
            ahead = [other for other in queue if self.tool.alone or other.tool.alone]
            queue[self] = None
        try:
            for other in reversed(ahead):
                self._wait_for(other)
        except BaseException:
            self.leave()
            raise
        self.deadline = monotonic() + self.tool.timeout
        _at_work[self] = None

    def leave(self) -> None:
        with _lock:
            _at_work.pop(self, None)
            if self._held:  # one of them has timed out and is still at work, so the place is kept
                self.deadline = 0
            else:
                self._give_up_place()
            self.ended.set()

    def _wait_for(self, other: Ticket) -> None:
        while not current_cancellation().wait(other._out_of_the_way, 0.05):
            if monotonic() < other.deadline:
                continue
            # It may never end, so it must not stop the other turns' tools that only read.
            if other._turn is not self._turn and not (self.tool.alone and other.tool.alone):
                return
            why = f"{other.tool.name} timed out and may still be at work"
            raise ToolError(f"{self.tool.name} did not run, as {why}.")

    def _queue(self) -> Queue:
        return self._inside._held if self._inside else _queue_of_process

    def _give_up_place(self) -> None:
        self._queue().pop(self, None)
        self._out_of_the_way.set()
        holder = self._inside
        if holder and holder.ended.is_set() and not holder._held:
            holder._give_up_place()


def _holder_within(host: Ticket | None) -> Ticket | None:
    """The nearest `alone` call around a nested turn. That turn's calls cannot wait for it.

    Nor can they wait for any other tool around them, so those give up their places.
    """
    while host and (not host.tool.alone or host._out_of_the_way.is_set()):
        host._give_up_place()
        host = host._inside
    return host


def running_tools() -> list[str]:
    """The names of the tools that are at work, those that have timed out included."""
    return [ticket.tool.name for ticket in list(_at_work)]


def wait_for_tools(seconds: float = inf) -> bool:
    """Waits until no tool is at work, and returns whether that is so. Call it before you exit."""
    deadline = monotonic() + seconds
    while tickets := list(_at_work):
        if not Cancellation().wait(tickets[0].ended, deadline - monotonic()):
            return False
    return True
