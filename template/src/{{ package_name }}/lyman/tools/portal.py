"""The one event loop on which async tools run. It starts when the first of them is called."""

import atexit
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import ExitStack
from threading import Lock
from typing import TypeVar

from anyio import get_cancelled_exc_class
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
