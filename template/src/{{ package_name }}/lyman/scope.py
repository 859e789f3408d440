"""What belongs to a turn while it runs, and is no part of its conversation.

It reaches workers, tools and nested turns through context variables, and is never stored.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from math import inf
from queue import Empty, SimpleQueue
from threading import Event, RLock
from time import monotonic
from typing import TYPE_CHECKING, Any

from .conversation import CallStatus, Conversation
from .host import SetupError
from .pipeline import Pipeline, PolicyViolation, culprit

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Circuit = Pipeline[Conversation]
Splice = Callable[[Circuit], Circuit]

# Seconds that a wait may go without a look for cancellation, or on Windows for Ctrl-C.
GLANCE = 0.2
_cancelling = RLock()


class Scope:
    """One turn under way."""

    def __init__(self, agent: Any = None, deps: Any = None, parent: Scope | None = None) -> None:
        self.agent = agent
        self.parent = parent  # the turn in whose worker or tool this one was started
        self.deps: Any = parent.deps if parent and deps is None else deps
        self.begin_round(Conversation())
        self.nested: list[Conversation] = []  # the finished turns that were started in this one
        self.inherited_splices: tuple[Splice, ...] = ()  # what those turns get of this one's
        self.loop: AbstractEventLoop | None = None  # the caller's, for async tools
        self.blocks_a_loop = False  # an async tool waits for it without `await`
        if parent:
            self.blocks_a_loop = parent.blocks_a_loop or _is_on_a_loop()
            self.loop = None if self.blocks_a_loop else parent.loop
        self.has_ended = False
        self.listener: Callable[[Any], object] | None = None  # takes the events of a stream

    def begin_round(self, conversation: Conversation) -> None:
        self.latest = conversation  # as the present round began
        self._calling = conversation
        self._results: dict[str, tuple[str, CallStatus]] = {}

    def note_call(
        self, conversation: Conversation, call_id: str, result: str, status: CallStatus
    ) -> None:
        """Keeps what is known of a call, so that it is reported even if a later worker raises."""
        self._calling = conversation
        self._results[call_id] = result, status

    def with_nested(self, turn: Conversation) -> Conversation:
        """`turn` with what its nested turns spent. One that lacked approval spoils its answer."""
        while self.nested:
            nested = self.nested.pop()
            turn = turn.replace(usage=turn.usage + nested.usage)
            if nested.outcome in ("unapproved", "paused") and turn.outcome == "answered":
                turn = turn.finish("unapproved", why_unapproved(nested))
        return turn

    def failed(self, error: Exception) -> Conversation:
        """The turn as it ends when a worker raises `error`."""
        turn = self._calling
        for call_id, (result, status) in self._results.items():
            turn = turn.with_tool_result(call_id, result).with_statuses({call_id: status})
        self.begin_round(self.with_nested(turn.finish("error", describe(error))))
        return self.latest


def why_unapproved(nested: Conversation) -> str | None:
    if nested.outcome == "paused":
        return f"{nested.error} It is inside another turn, so it cannot pause. Give it an approver."
    return nested.error


def _is_on_a_loop() -> bool:
    if "asyncio" not in sys.modules:
        return False
    try:
        return bool(sys.modules["asyncio"].get_running_loop())
    except RuntimeError:
        return False


running_turn: ContextVar[Scope | None] = ContextVar("running_turn", default=None)


class Strays:
    """A thread that was started without `copy_context()` does not know which turn it serves.

    Where only one turn runs at a time, as in a replay, any such thread must serve that one.
    """

    are_adopted = False
    parent: Scope | None = None

    @classmethod
    @contextmanager
    def adopted(cls) -> Iterator[None]:
        cls.are_adopted = True
        try:
            yield
        finally:
            cls.are_adopted, cls.parent = False, None


def new_scope(agent: Any, deps: Any) -> Scope:
    """The scope of a turn that starts here and now."""
    around = running_turn.get() or Strays.parent
    if around and not around.has_ended:  # a task that a tool left running can outlive its turn
        return Scope(agent, deps, parent=around)
    scope = Scope(agent, deps)
    if Strays.are_adopted:
        Strays.parent = scope
    return scope


def current_turn() -> Scope:
    """Inside a worker, an approver or a tool: the turn that it serves, with its `deps`."""
    return running_turn.get() or Scope()


def inherited[F: Callable[..., Any]](fn: F, splice: Splice | None = None) -> F:
    """Marks the splice `fn` as one that nested turns, such as a sub-agent's, get too.

    If `fn` is the function of a stage, give the `splice` that those turns are to get.
    """
    fn.inherited_splice = splice or fn  # type: ignore[attr-defined]
    return fn


def inherited_from(functions: Iterable[object]) -> tuple[Splice, ...]:
    """The splices with which any of `functions` were marked, each once."""
    marks = [getattr(each, "inherited_splice", None) for each in functions]
    return tuple(dict.fromkeys(mark for mark in marks if mark))


def describe(error: Exception) -> str:
    """An exception as one message."""
    if isinstance(error, PolicyViolation | SetupError):
        return str(error)
    where = f" in worker {name!r}" if (name := culprit(error)) else ""
    return f"{type(error).__name__}{where}: {error}"


class Cancelled(BaseException):
    """Raised in a turn that is cancelled. Like KeyboardInterrupt, it is not an Exception."""


class Cancellation:
    """A way to stop a turn or a call from another thread, with all that is nested in it.

    Pass one to `Runner.run`, which raises Cancelled once you have called `cancel()`.
    """

    def __init__(self, within: Cancellation | None = None) -> None:
        self._line: tuple[Cancellation, ...] = (self, *within._line) if within else (self,)
        self._asked = False
        self._callbacks: list[Callable[[], object]] = []

    def cancel(self) -> None:
        """Stops the turn or the call. Any thread may call this."""
        with _cancelling:
            self._asked = True
            for callback in self._callbacks:
                callback()

    def check(self) -> None:
        """Raises Cancelled if it is time to stop."""
        for each in self._line:
            if each._asked:
                raise Cancelled

    @contextmanager
    def calling(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """A cancellation during the block calls `interrupt`, which must be quick and not raise."""
        with _cancelling:
            self.check()
            for each in self._line:
                each._callbacks.append(interrupt)
        try:
            yield
        finally:
            with _cancelling:
                for each in self._line:
                    each._callbacks.remove(interrupt)

    def wait(self, event: Event, seconds: float = inf) -> bool:
        """`event.wait(seconds)`, except that it raises Cancelled when it is time to stop."""
        deadline = monotonic() + seconds
        while not event.wait(min(deadline - monotonic(), GLANCE)):
            self.check()
            if monotonic() >= deadline:
                return False
        return True


running_cancellation: ContextVar[Cancellation | None] = ContextVar("cancellation", default=None)


def current_cancellation() -> Cancellation:
    """That of the call or the turn that is running. Outside a turn, one that nobody cancels."""
    return running_cancellation.get() or Cancellation()


def sleep(seconds: float) -> None:
    """Like `time.sleep`, but it does not hold up a turn that is cancelled."""
    current_cancellation().wait(Event(), seconds)


def next_from[T](queue: SimpleQueue[T]) -> T:
    """Like `queue.get()`, but Ctrl-C ends the wait on Windows too."""
    while True:
        with suppress(Empty):
            return queue.get(timeout=GLANCE)
