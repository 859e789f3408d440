"""Keeps account of the tools at work in this process, so that an `alone` call runs alone.

Calls queue in the order in which they come. Each waits for the earlier ones that it may not run
beside, whichever round or turn those belong to.
"""

from contextvars import ContextVar
from math import inf
from threading import Event, Lock
from time import monotonic

from ..scope import Cancellation, current_cancellation, current_turn
from .definition import Tool, ToolError

Queue = dict["Ticket", None]  # an ordered set

_lock = Lock()
_queue: Queue = {}
_at_work: Queue = {}

running_ticket: ContextVar["Ticket | None"] = ContextVar("running_ticket", default=None)


class Ticket:
    """One call's place, from when it wants to run until its tool has really ended."""

    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        self.deadline = inf
        self.ended = Event()
        self._turn = current_turn()
        self._out_of_the_way = Event()
        host = running_ticket.get()  # a tool, such as a sub-agent, in which this turn is nested
        self._queue: Queue = host._make_room() if host else _queue
        self._queue_of_nested: Queue = {} if tool.alone else self._queue

    def wait_to_start(self) -> None:
        """Raises ToolError if a call that has timed out stands in the way."""
        with _lock:
            ahead = [other for other in self._queue if self.tool.alone or other.tool.alone]
            self._queue[self] = None
        try:
            for other in reversed(ahead):
                self._wait_for(other)
        except BaseException:
            self.leave()
            raise
        self.deadline = monotonic() + self.tool.timeout
        _at_work[self] = None

    def leave(self) -> None:
        self._step_aside()
        _at_work.pop(self, None)
        self.ended.set()

    def _wait_for(self, other: "Ticket") -> None:
        while not current_cancellation().wait(other._out_of_the_way, 0.05):
            if monotonic() < other.deadline:
                continue
            # It may never end, so it must not stop the other turns' tools that only read.
            if other._turn is not self._turn and not (self.tool.alone and other.tool.alone):
                return
            why = f"{other.tool.name} timed out and may still be at work"
            raise ToolError(f"{self.tool.name} did not run, as {why}.")

    def _make_room(self) -> Queue:
        """The queue for the calls of a nested turn, which cannot wait for the tool around them."""
        if not self.tool.alone:
            self._step_aside()
        return self._queue_of_nested

    def _step_aside(self) -> None:
        with _lock:
            self._queue.pop(self, None)
        self._out_of_the_way.set()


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
