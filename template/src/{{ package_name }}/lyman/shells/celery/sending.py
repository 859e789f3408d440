"""Sends events to the workers and waits for their results, but not for ever."""

from collections.abc import Callable
from contextlib import suppress
from time import monotonic, sleep
from typing import Any
from urllib.parse import urlsplit
from uuid import uuid4

from celery import exceptions, states  # type: ignore[import-untyped]
from kombu.exceptions import OperationalError
from redis import RedisError

from ...codec import JSON
from ...conversation import Conversation
from ...host import SetupError
from ...scope import describe
from ...turn import result_of
from .app import BEATS, broker_url, has_workers, visibility_timeout

KEEP_RESULT = 3600  # seconds


def remote(handle: Any) -> Callable[[str | JSON, str], JSON]:
    """`answer(text, event_id)`, run by a worker. Threads may share it.

    Raises SetupError, now or later, if the broker or every worker is gone.
    """
    app, broker = handle.app, urlsplit(broker_url()).netloc.rpartition("@")[2]
    beat = visibility_timeout(app) / BEATS
    app.finalize()

    def unreachable(error: Exception) -> SetupError:
        advice = "Start it, or check LYMAN_BROKER_URL."
        return SetupError(f"Redis at {broker} cannot be used: {str(error).strip(' .')}. {advice}")

    def require_workers() -> None:
        give_up = monotonic() + 2 * beat  # one may be starting
        while not has_workers(app):
            if monotonic() > give_up:
                advice = f"Start one with: celery -A {app.main} worker"
                raise SetupError(f"No worker is running on Redis at {broker}. {advice}")
            sleep(0.1)

    def wait_for(text: str | JSON, event_id: str) -> Any:
        # Celery's backend is not thread-safe, but `app.backend` is a separate one in each thread.
        result = app.AsyncResult(str(uuid4()), backend=app.backend)
        while True:
            if result.state == states.PENDING:  # not sent yet, or lost when Redis restarted
                app.backend.store_result(result.id, None, "SENT")
                result = handle.apply_async((text, event_id), task_id=result.id)
            with suppress(exceptions.TimeoutError):
                value = result.get(timeout=beat, propagate=False)
                # Not deleted at once: it is what stops a late second delivery from running.
                app.backend.expire(app.backend.get_key_for_task(result.id), KEEP_RESULT)
                return value
            require_workers()

    def answer(text: str | JSON, event_id: str) -> JSON:
        try:
            value = wait_for(text, event_id)
        except (RedisError, OperationalError, exceptions.BackendError, RuntimeError) as error:
            raise unreachable(error.__cause__ or error) from None  # type: ignore[arg-type]
        if isinstance(value, Exception):
            return result_of(Conversation().finish("error", describe(value)))
        return dict(value)

    try:
        require_workers()
    except RedisError as error:
        raise unreachable(error) from None
    return answer
