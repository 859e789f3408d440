"""The task that a worker runs for each event, and when it tries one again."""

import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from logging import INFO, Logger
from multiprocessing import get_context
from random import random
from time import sleep
from typing import Any

from celery import Task, exceptions, signals  # type: ignore[import-untyped]

from ...codec import JSON
from ...conversation import Conversation
from ...host import number
from ...model import Exchange, is_down
from ...pipeline import relay_worker
from ...roles import REPLY
from ...runner import Circuit, Runner
from ...text import one_line, say
from ...turn import result_of
from ..command import USAGE, PrintableFormatter, command, finish_tools
from ..events import LOG_LAYOUT, Refused, checked_input, log, run_event
from .app import DAY, broker_url

PAUSE = 2  # seconds before an event goes back on the queue
LONGEST_PAUSE = 30
LONGEST_OUTAGE = 3600
_NOT_ON_WINDOWS = "Celery does not support Windows. Run this worker in WSL, or use the webhook."


def note_outages(circuit: Circuit) -> Circuit:
    """A splice: marks a turn that failed in a way that may pass, so that it is tried again."""

    def note_outage(exchange: Exchange) -> Exchange:
        if not (exchange.failure and exchange.failure.transient):
            return exchange
        return exchange.replace(conversation=exchange.conversation.with_data(outage=True))

    return circuit.before(REPLY, relay_worker(note_outage))


class _EventTask(Task):  # type: ignore[misc]
    def apply_async(self, *args: Any, **options: Any) -> Any:
        broker_url()  # without one, the event would go nowhere
        return super().apply_async(*args, **options)


def event_task(app: Any, make_runner: Callable[[], Runner]) -> Any:
    """The task `handle(text, event_id="")`. The id is by default Celery's own for the task."""
    runner = cache(make_runner)

    def handle(task: Any, text: object, event_id: object = "") -> JSON:
        run = partial(_try_event, task, runner(), event_id=str(event_id or task.request.id))
        if isinstance(text, dict) and "lyman_batch" in text:
            # Imported by name, as a project without the extra must still pass type checks.
            batch = import_module("..batch.answerers", __package__)
            return dict(batch.serve_item(runner(), text["lyman_batch"], run))
        try:
            return run(checked_input(text))
        except Refused as refusal:
            return refusal.report()

    @command
    def check_setup() -> None:
        broker_url()
        _most_tries()
        make_runner()

    def start_only_if_sound(**_: object) -> None:
        if sys.platform == "win32":
            say(f"error: {_NOT_ON_WINDOWS}")
            sys.exit(USAGE)
        # A broken worker would empty the queue, failing every event. The check has a process
        # of its own, so that what the agent opens is not inherited by the pool.
        check = get_context("fork").Process(target=check_setup)
        check.start()
        check.join()
        if check.exitcode:
            sys.exit(check.exitcode)

    signals.worker_init.connect(start_only_if_sound, weak=False)
    signals.after_setup_logger.connect(_show_our_log)
    signals.worker_process_shutdown.connect(_finish_tools)
    signals.worker_shutdown.connect(_finish_tools)  # a pool of threads has no other process
    # Where the pool's processes are spawned, as on macOS, each must import the task by itself.
    app.conf.include = [*app.conf.include, make_runner.__module__]
    name = f"{app.main}.handle"
    return app.task(handle, name=name, base=_EventTask, bind=True, max_retries=None, shared=False)


def _finish_tools(**_: object) -> None:
    finish_tools(log.warning)


def _show_our_log(logger: Logger, **_: object) -> None:
    log.setLevel(INFO)
    for handler in logger.handlers:
        handler.setFormatter(PrintableFormatter(LOG_LAYOUT))


def _most_tries() -> int:
    return number("LYMAN_TRIES", 6, least=1)


def _try_event(task: Any, runner: Runner, event: str | Conversation, event_id: str) -> JSON:
    label, model, most = one_line(event_id), runner.agent.model, _most_tries()
    if 0 < task.request.retries < LONGEST_OUTAGE / PAUSE and is_down(model):
        log.warning("[%s] waiting: %s is down.", label, model.base_url)
        raise _put_back(task, PAUSE)  # an outage is not the event's fault, so this is no try
    if (tries := _count_try(task)) > most:
        why = "The worker died during the last one. Look for a tool that crashes on this event."
        turn = Conversation().finish("error", why)
    else:
        turn = run_event(runner, event, event_id)
        if turn.outcome != "error" or not turn.data.get("outage"):
            return result_of(turn)
        if tries < most:
            log.warning("[%s] will be tried again, after try %d of %d.", label, tries, most)
            raise _put_back(task, min(PAUSE**tries, LONGEST_PAUSE))
    error = f"Given up after {most} {'try' if most == 1 else 'tries'}. {turn.error}"
    log.error("[%s] %s", label, one_line(error, 1000))
    return result_of(turn.replace(error=error))


def _count_try(task: Any) -> int:
    """Counted in Redis and beforehand, as an event may kill the process that runs it."""
    key, backend = f"{task.app.main}:tries:{task.request.id}", task.backend

    def count() -> Any:
        return backend.client.pipeline().incr(key).expire(key, DAY).execute()[0]

    return int(backend.ensure(count, (), max_retries=None))


def _put_back(task: Any, pause: float) -> Any:
    # The pause holds this slot. With a countdown in its place, a worker whose model server is
    # down would take in the whole queue, and leave nothing to those whose servers are up.
    # Workers poll each second: after whole seconds, the same one would get the event every time.
    sleep(pause + random())
    try:
        return task.retry(countdown=0, throw=False)
    except exceptions.Reject as error:  # Redis is away, and Celery would drop the event
        return exceptions.Reject(error.reason, requeue=True)
