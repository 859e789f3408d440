"""Runs a supplier's events a few at a time, and finishes those in hand when told to stop."""

import signal
from argparse import ArgumentParser
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from threading import Event, Semaphore
from uuid import uuid4

from ..conversation import Conversation
from ..host import number
from ..runner import Runner
from ..scope import GLANCE
from ..text import one_line, printable
from .command import finish_tools, log_to_stderr, on_stop_signals
from .events import LOG_LAYOUT, Refused, log, run_event


class Busy(Refused):
    """The same event may be taken in a moment."""

    outcome = "busy"


class Events:
    """What a supplier is given. It submits events, and returns once `stopping` is set."""

    def __init__(self, runner: Runner) -> None:
        self.stopping = Event()
        self.runner = runner
        self._jobs = number("LYMAN_JOBS", 4, least=1)
        self._queue = number("LYMAN_QUEUE", 64)
        self._room = Semaphore(self._jobs + self._queue)
        self._threads = ThreadPoolExecutor(self._jobs, "event")

    def submit(self, text: str, event_id: str = "", *, wait: bool = False) -> Future[Conversation]:
        """Queue an event. If the queue is full, raise Busy, or with `wait`, wait for room."""
        job = partial(run_event, self.runner, text, event_id or str(uuid4()))
        return self.submit_job(job, wait=wait)

    def submit_job(
        self, job: Callable[[], Conversation], *, wait: bool = False
    ) -> Future[Conversation]:
        """Like `submit`, for a function that calls `run_event` in its own way."""
        if not self._room.acquire(blocking=wait):
            load = f"{self._jobs} running and {self._queue} waiting"
            raise Busy(f"There is no room for this event, with {load}. Try again soon.", 429)
        future = self._threads.submit(job)
        future.add_done_callback(self._free_place)
        return future

    def _free_place(self, done: Future[Conversation]) -> None:
        self._room.release()

    def drain(self) -> None:
        self._threads.shutdown()


def serve(runner: Runner, supplier: Callable[[Events], object]) -> None:
    """Run `supplier` until it returns, then finish every event that it submitted."""
    events = Events(runner)

    def stop(*_: object) -> None:
        if not events.stopping.is_set():  # a wrapper such as `uv run` may repeat the signal
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            events.stopping.set()
            log.info("Stopping once the events in hand are finished. Ctrl-C now abandons them.")

    def supply_and_drain() -> None:
        try:
            supplier(events)
        finally:
            events.drain()

    log_to_stderr(LOG_LAYOUT)
    signal.signal(signal.SIGINT, stop)
    on_stop_signals(stop)
    # On a thread of its own, a supplier is never interrupted, and cannot take over the signals.
    with ThreadPoolExecutor(1, "supplier") as thread:
        served = thread.submit(supply_and_drain)
        while not served.done():
            wait([served], timeout=GLANCE)  # on Windows, a signal does not end a wait
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    finish_tools(log.warning)
    served.result()


def reply_text(turn: Conversation) -> str:
    """The answer or `error: <outcome>: <why>`, safe to show on a terminal."""
    if turn.outcome == "answered":
        return printable(turn.answer or "").rstrip("\n") + "\n"
    return error_text(str(turn.outcome), turn.error or "")


def error_text(outcome: str, why: str) -> str:
    return f"error: {outcome}: {one_line(why, 2000)}\n"


def parse_arguments(description: str | None) -> None:
    """There are none, but --help must not start a server."""
    settings = (
        "Set by the environment: LYMAN_HOST (127.0.0.1), LYMAN_PORT (1216), LYMAN_JOBS (4 events "
        "at once), LYMAN_QUEUE (64 waiting), LYMAN_CLIENT_TIMEOUT (30 seconds)."
    )
    ArgumentParser(description=description, epilog=settings).parse_args()
