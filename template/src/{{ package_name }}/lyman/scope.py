"""What belongs to a turn while it runs, and is no part of its conversation.

It reaches workers, tools and nested turns through context variables, and is never stored.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf
from threading import Event, RLock
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

from .conversation import Conversation
from .host import SetupError
from .pipeline import Pipeline, PolicyViolation, culprit

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Circuit = Pipeline[Conversation]
Splice = Callable[[Circuit], Circuit]
F = TypeVar("F", bound=Callable[..., Any])

# Seconds that a wait may go without a look for cancellation, or on Windows for Ctrl-C.
_GLANCE = 0.2
_cancelling = RLock()


class Scope:
    """One turn under way."""

    def __init__(self, agent: Any = None, deps: Any = None, parent: "Scope | None" = None) -> None:
        self.agent = agent
        self.parent = parent  # the turn in whose worker or tool this one was started
        self.deps: Any = parent.deps if parent and deps is None else deps
        self.latest = Conversation()  # as the present round began
        self.nested: list[Conversation] = []  # the finished turns that were started in this one
        self.bequest: tuple[Splice, ...] = ()  # the splices that those turns get
        self.loop: AbstractEventLoop | None = None  # the caller's, for async tools
        if parent and parent.loop and not _is_running_here(parent.loop):
            self.loop = parent.loop
        self.listener: Callable[[Any], object] | None = None  # takes the events of a stream

    def with_nested(self, turn: Conversation) -> Conversation:
        """`turn` with what its nested turns spent. One that lacked approval spoils its answer."""
        while self.nested:
            nested = self.nested.pop()
            turn = turn.replace(usage=turn.usage + nested.usage)
            if nested.outcome == "unapproved" and turn.outcome == "answered":
                turn = turn.finish("unapproved", nested.error)
        return turn

    def failed(self, error: Exception) -> Conversation:
        """The turn as it ends when a worker raises `error`."""
        self.latest = self.with_nested(self.latest.finish("error", describe(error)))
        return self.latest


def _is_running_here(loop: "AbstractEventLoop") -> bool:
    """A turn that is waited for on the loop's own thread could never use that loop."""
    from asyncio import get_running_loop

    try:
        return get_running_loop() is loop
    except RuntimeError:
        return False


running_turn: ContextVar[Scope | None] = ContextVar("running_turn", default=None)


def current_turn() -> Scope:
    """Inside a worker, an approver or a tool: the turn that it serves, with its `deps`."""
    return running_turn.get() or Scope()


def inherited(fn: F, splice: Splice | None = None) -> F:
    """Marks a splice that nested turns get too. For a stage's function, they get `splice`."""
    fn.for_nested_turns = splice or fn  # type: ignore[attr-defined]
    return fn


def describe(error: Exception) -> str:
    """An exception as one message."""
    if isinstance(error, PolicyViolation | SetupError):
        return str(error)
    where = f" in worker {name!r}" if (name := culprit(error)) else ""
    return f"{type(error).__name__}{where}: {error}"


class Cancelled(BaseException):
    """Nobody waits for this turn any more. Like Ctrl-C, it is not an Exception."""


class Cancellation:
    """A way to stop a turn or a call from another thread, with all that is nested in it."""

    def __init__(self, within: "Cancellation | None" = None) -> None:
        self._line: tuple[Cancellation, ...] = (self, *within._line) if within else (self,)
        self._asked = False
        self._callbacks: list[Callable[[], object]] = []

    def cancel(self) -> None:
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
        while not event.wait(min(deadline - monotonic(), _GLANCE)):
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
