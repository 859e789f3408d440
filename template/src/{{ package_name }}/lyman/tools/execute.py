"""Runs the calls of a round side by side, each on a thread of its own."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from inspect import isawaitable
from time import monotonic

from ..codec import JSON
from ..conversation import CallStatus
from ..host.secrets import hide, log_traceback, marker_in
from ..scope import (
    Cancellation,
    Cancelled,
    current_cancellation,
    current_turn,
    running_cancellation,
)
from . import threads
from .call import Call, approve, running_call
from .definition import ToolError
from .gate import Ticket, running_ticket
from .results import as_text

MAX_AT_ONCE = 32


def execute(calls: list[Call]) -> Iterator[Call]:
    """Checks each call's arguments and runs the valid ones. Results leave in call order."""
    jobs: deque[_Job] = deque()

    def finish_until(left: int) -> Iterator[Call]:
        while len(jobs) > left:
            yield jobs[0].wait()
            jobs.popleft()

    try:
        for call in calls:
            job = _Job(approve(call))  # again, so that no splice lets a call by unapproved
            yield from finish_until(0 if job.is_alone else MAX_AT_ONCE - 1)
            jobs.append(job)
            job.start()
            if job.is_alone:
                yield from finish_until(0)
        yield from finish_until(0)
    finally:
        for job in jobs:
            job.cancellation.cancel()


class _Job:
    """One call, from its check to its result."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self._finished: Call | None = None  # set by the tool's thread
        self.is_alone = call.name in call.tools and call.tool.alone
        # It stops an async tool or a nested turn. Python cannot stop a plain function.
        self.cancellation = Cancellation(current_cancellation())
        self._ticket: Ticket | None = None

    def start(self) -> None:
        if self.call.result is not None:
            return
        try:
            arguments = self.call.checked_arguments()
            _refuse_markers(self.call)
            self.cancellation.check()
            ticket = Ticket(self.call.tool)
            ticket.wait_to_start()
        except ToolError as error:
            self.call = self.call.with_error(str(error))
            return
        self._ticket = ticket
        _note(self.call, "Error: it was started, and may have taken effect.", "failed")
        self._started = monotonic()
        try:
            threads.start(partial(self._work, ticket, arguments))
        except RuntimeError:  # the system has no more threads to give
            ticket.leave()
            raise

    def wait(self) -> Call:
        if self._ticket is None:
            return self.call
        current_cancellation().wait(self._ticket.ended, self._ticket.deadline - monotonic())
        current_cancellation().check()
        if (call := self._finished) is None:
            call = self._timed(_timed_out(self.call))
            self.cancellation.cancel()
        _note(call, call.result or "", call.status)
        return call

    def _work(self, ticket: Ticket, arguments: JSON) -> None:
        running_call.set(self.call)
        running_ticket.set(ticket)
        running_cancellation.set(self.cancellation)
        try:
            self._finished = self._timed(_run(self.call, arguments, ticket.deadline))
        finally:
            ticket.leave()

    def _timed(self, call: Call) -> Call:
        return call.replace(started=self._started, seconds=monotonic() - self._started)


def _refuse_markers(call: Call) -> None:
    """A file that was read and written back would have the marker in place of its secret."""
    if marker := marker_in(call.arguments):
        raise ToolError(
            f"{call.name} did not run, as its arguments hold {marker}, which only stands for a "
            "hidden value. Leave that part out, or ask the user to do this by hand."
        )


def _note(call: Call, result: str, status: CallStatus) -> None:
    current_turn().note_call(call.conversation, call.id, result, status)


def _run(call: Call, arguments: JSON, deadline: float) -> Call:
    """Calls the tool. Whatever comes of that is a result for the model."""
    tool = call.tool
    try:
        value = tool.fn(**arguments)
        if isawaitable(value):
            from .portal import wait_for

            value = wait_for(value, deadline - monotonic())
        if isinstance(value, Iterator):  # a generator does its work, and fails, only now
            value = list(value)
        return call.with_result(_cut(as_text(value), tool.max_result))
    except ToolError as error:
        return call.with_error(_cut(str(error), tool.max_result))
    except Cancelled:  # by its timeout, or else nobody reads the result
        return _timed_out(call)
    except BaseException as error:  # SystemExit too: a tool cannot end the program
        traceback = log_traceback(f"The tool {tool.name} raised an exception.")
        problem = _cut(f"{type(error).__name__}: {error}", tool.max_result)
        advice = "Change the arguments, or go on without it."
        failed = call.with_error(f"{tool.name} failed with {problem}\n{advice}")
        return failed.replace(traceback=traceback)


def _timed_out(call: Call) -> Call:
    return call.with_error(
        f"{call.name} timed out after {call.tool.timeout:g} seconds, and may or may not have taken "
        "effect. Ask it for less, or go on without it.",
        "timed_out",
    )


def _cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    start = hide(text)[:limit]  # hidden first, or the cut could leave half of a secret
    return f"{start}\n[Cut: these are the first {limit} of {len(text)} characters.]"
