"""Runs the calls of a round side by side, each on a thread of its own."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from inspect import isawaitable
from logging import getLogger
from threading import TIMEOUT_MAX, Lock
from time import monotonic
from traceback import format_exc

from ..codec import to_text
from . import threads
from .call import Call, approve, running_call
from .definition import Tool, ToolError

MAX_AT_ONCE = 32

log = getLogger("lyman")


def execute(calls: list[Call]) -> Iterator[Call]:
    """Checks each call's arguments and runs the valid ones. Results leave in call order."""
    jobs: deque[_Job] = deque()
    overdue: list[_Job] = []

    def finish_until(left: int) -> Iterator[Call]:
        while len(jobs) > left:
            yield jobs[0].wait(overdue)
            jobs.popleft()

    try:
        for call in calls:
            job = _Job(approve(call))  # again, so that no splice lets a call by unapproved
            yield from finish_until(0 if job.alone else MAX_AT_ONCE - 1)
            jobs.append(job)
            job.start(overdue)
            if job.alone:
                yield from finish_until(0)
        yield from finish_until(0)
    finally:
        for job in jobs:
            job.cancel()


class _Job:
    """One call, from its check to its result."""

    def __init__(self, call: Call) -> None:
        self.call = call  # replaced by the call with its result
        self.alone = False
        self.cancel: Callable[[], object] = lambda: None  # only async tools can be stopped
        self._running: Lock | None = None
        if call.result is None:
            try:
                self._arguments = call.checked_arguments()
                self.alone = call.tool.alone
            except ToolError as error:
                self.call = call.with_error(str(error))

    def start(self, overdue: list["_Job"]) -> None:
        if self.call.result is not None:
            return
        for other in overdue:
            if other.call.result is None and (self.alone or other.alone):
                why = f"{other.call.name} timed out and may still be at work"
                self.call = self.call.with_error(f"{self.call.name} did not run, as {why}.")
                return
        self._started = monotonic()
        self._running = threads.start(self._work)

    def wait(self, overdue: list["_Job"]) -> Call:
        if self._running is None:
            return self.call
        self._running.acquire(timeout=self._time_left())
        if (call := self.call).result is not None:
            return call
        self.cancel()
        overdue.append(self)
        return call.replace(seconds=monotonic() - self._started).with_error(_timed_out(call.tool))

    def _time_left(self) -> float:
        return min(max(self._started + self.call.tool.timeout - monotonic(), 0), TIMEOUT_MAX)

    def _awaited(self, awaitable: Awaitable[object]) -> object:
        from .portal import start_awaiting

        future = start_awaiting(awaitable)
        self.cancel = future.cancel
        try:  # timed here too, as `wait` may still be busy with an earlier call
            settled = future.result(self._time_left())
        except TimeoutError:
            future.cancel()
            raise ToolError(_timed_out(self.call.tool)) from None
        return settled()

    def _work(self) -> None:
        call, tool = self.call, self.call.tool
        running_call.set(call)
        try:
            value = tool.fn(**self._arguments)
            if isawaitable(value):
                value = self._awaited(value)
            if isinstance(value, Iterator):  # a generator does its work, and fails, only now
                value = list(value)
            done = call.with_result(_cut(_as_text(value), tool.max_result))
        except ToolError as error:
            done = call.with_error(_cut(str(error), tool.max_result))
        except BaseException as error:  # SystemExit too: a tool cannot end the program
            log.info("The tool %s raised an exception.", tool.name, exc_info=error)
            problem = _cut(f"{type(error).__name__}: {error}", tool.max_result)
            advice = "Change the arguments, or go on without it."
            done = call.with_error(f"{tool.name} failed with {problem}\n{advice}")
            done = done.replace(traceback=format_exc())
        self.call = done.replace(seconds=monotonic() - self._started)


def _timed_out(tool: Tool) -> str:
    return (
        f"{tool.name} timed out after {tool.timeout:g} seconds, and may or may not have taken "
        "effect. Ask it for less, or go on without it."
    )


def _as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    try:
        return to_text(value)
    except (TypeError, UnicodeError):  # the tool has run, so this must not look like a failure
        return str(value)


def _cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[Cut: these are the first {limit} of {len(text)} characters.]"
