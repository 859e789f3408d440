"""Where async tools run: on the loop of an async caller, or else on one loop of lyman's own.

Only this module imports anyio, and only the first async tool imports this module.
"""

import asyncio
import atexit
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import ExitStack, nullcontext, suppress
from math import inf
from threading import Event, Lock

from anyio import CapacityLimiter, to_thread
from anyio.from_thread import BlockingPortal, start_blocking_portal

from ..scope import Cancelled, current_cancellation, current_turn

_lock = Lock()
_portal: BlockingPortal | None = None


def portal() -> BlockingPortal:
    """The way to lyman's own loop."""
    global _portal
    with _lock:
        if _portal is None:
            stack = ExitStack()
            _portal = stack.enter_context(start_blocking_portal())
            # Leaving as if by an exception cancels the tasks that are still running.
            atexit.register(stack.__exit__, SystemExit, SystemExit(), None)
        return _portal


def wait_for[T](awaitable: Awaitable[T], seconds: float) -> T:
    """Returns once `awaitable` has ended. Raises Cancelled if it was stopped or ran out of time."""
    turn = current_turn()
    if turn.loop:
        return _wait_on(turn.loop, awaitable, seconds)
    with start_blocking_portal() if turn.blocks_a_loop else nullcontext(portal()) as way:
        return _wait_on(way.call(asyncio.get_running_loop), awaitable, seconds)


def _wait_on[T](loop: asyncio.AbstractEventLoop, awaitable: Awaitable[T], seconds: float) -> T:
    outcome: Future[T] = Future()
    tasks: list[asyncio.Task[None]] = []
    timers: list[asyncio.TimerHandle] = []
    ended = Event()

    async def await_tool() -> None:
        # Raised on the loop itself, a SystemExit would stop everything else that runs there.
        try:
            outcome.set_result(await awaitable)
        except asyncio.CancelledError:
            raise
        except BaseException as error:
            outcome.set_exception(error)

    def start_task() -> None:
        task = loop.create_task(await_tool())
        task.add_done_callback(note_the_end)
        tasks.append(task)
        if seconds < inf:
            timers.append(loop.call_later(seconds, task.cancel))

    def note_the_end(task: asyncio.Task[None]) -> None:
        for timer in timers:
            timer.cancel()
        ended.set()

    def cancel_on_the_loop() -> None:
        tasks[0].cancel()  # it is there by now, as the loop takes its calls in order

    def cancel_task() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(cancel_on_the_loop)

    loop.call_soon_threadsafe(start_task)
    try:
        with current_cancellation().calling(cancel_task):
            _until_ended(ended, loop)
    except Cancelled:  # before it had begun
        cancel_task()
        _until_ended(ended, loop)
    if not outcome.done():
        raise Cancelled
    return outcome.result()


def _until_ended(ended: Event, loop: asyncio.AbstractEventLoop) -> None:
    while not ended.wait(1) and not loop.is_closed():
        pass


async def in_thread[T](work: Callable[[], T]) -> T:
    """Runs `work` off the loop, with no wait for a free thread. Cancelling abandons it."""
    return await to_thread.run_sync(work, abandon_on_cancel=True, limiter=CapacityLimiter(1))
