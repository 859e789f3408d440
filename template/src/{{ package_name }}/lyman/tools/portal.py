"""The one event loop for async tools, started by the first of them. Only this imports anyio."""

import atexit
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import ExitStack
from threading import Lock
from typing import TypeVar

from anyio import CapacityLimiter, get_cancelled_exc_class, to_thread
from anyio.from_thread import BlockingPortal, start_blocking_portal

T = TypeVar("T")

_lock = Lock()
_portal: BlockingPortal | None = None


def portal() -> BlockingPortal:
    global _portal
    with _lock:
        if _portal is None:
            stack = ExitStack()
            _portal = stack.enter_context(start_blocking_portal())
            # Leaving as if by an exception cancels the tasks that are still running.
            atexit.register(stack.__exit__, SystemExit, SystemExit(), None)
        return _portal


def start_awaiting(awaitable: Awaitable[T]) -> Future[Callable[[], T]]:
    """The future gives a function that returns the result or raises the exception.

    Raised on the loop itself, a SystemExit would stop every other async tool.
    """

    async def settle() -> Callable[[], T]:
        try:
            result = await awaitable
        except get_cancelled_exc_class():
            raise
        except BaseException as error:
            outcome: Future[T] = Future()
            outcome.set_exception(error)
            return outcome.result
        return lambda: result

    return portal().start_task_soon(settle)


async def in_thread(work: Callable[[], T]) -> T:
    """Runs `work` off the loop, with no wait for a free thread. Cancelling abandons it."""
    return await to_thread.run_sync(work, abandon_on_cancel=True, limiter=CapacityLimiter(1))
