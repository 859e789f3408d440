"""Celery, set up so that an event is not lost, and a long one is not run twice."""

from contextlib import suppress
from threading import Thread
from time import sleep, time
from typing import Any
from urllib.parse import urlsplit

from celery import Celery, signals  # type: ignore[import-untyped]
from kombu.transport.redis import Transport

from ...host import SetupError, number, setting
from ..events import log

DAY = 24 * 3600
BEATS = 6  # renewals in each visibility timeout, so that a few can be missed


def broker_url() -> str:
    url = setting("LYMAN_BROKER_URL")
    with suppress(ValueError):
        parts = urlsplit(url)
        # Celery hides a password in its banner and errors only if it stands in its proper place.
        misplaced = "@" in parts.path + parts.query + parts.fragment or "password" in parts.query
        numbered = parts.port != 0 and (parts.path.strip("/") or "0").isdecimal()
        if parts.scheme in ("redis", "rediss") and parts.hostname and numbered and not misplaced:
            return url
    raise SetupError(  # not quoted, as it may hold a password
        "Set LYMAN_BROKER_URL to the URL of a Redis server, as in redis://:PASSWORD@HOST:6379/0, "
        "with any punctuation in the password percent-encoded."
    )


class _App(Celery):  # type: ignore[misc]
    """Celery puts CELERY_BROKER_URL above any setting, and that may be meant for another app."""

    def __init__(self, main: str, **options: Any) -> None:
        super().__init__(main, **options)
        self.backend_cls = options["backend"]  # or CELERY_RESULT_BACKEND would win

    def connection_for_read(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_read(url or self.conf.lyman_url, **options)

    def connection_for_write(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_write(url or self.conf.lyman_url, **options)

    def connection(self, hostname: str | None = None, *more: Any, **options: Any) -> Any:
        return super().connection(hostname or self.conf.lyman_url, *more, **options)


def make_app(name: str) -> Any:
    """`name` keeps this agent's queue apart from that of any other on the same Redis."""
    try:
        url = broker_url()
        app = _App(name, broker=url, backend=url)
    except SetupError:  # raised again when a worker starts or an event is sent, but not on import
        url = "memory://"
        app = _App(name, broker=url, backend="disabled")
    visibility = number("LYMAN_VISIBILITY_TIMEOUT", 30.0, least=1)
    timeouts = {"socket_timeout": 10, "socket_connect_timeout": 5}
    app.conf.update(
        {f"redis_{option}": seconds for option, seconds in timeouts.items()},
        lyman_url=url,
        task_default_queue=name,
        task_serializer="json",
        result_serializer="json",
        accept_content=["json"],
        result_expires=DAY,
        task_acks_late=True,
        task_reject_on_worker_lost=True,
        worker_deduplicate_successful_tasks=True,
        worker_prefetch_multiplier=1,
        worker_concurrency=number("LYMAN_JOBS", 4, least=1),
        broker_connection_max_retries=None,
        broker_transport_options={
            **timeouts,
            "visibility_timeout": visibility,
            "unacked_key": f"{name}:unacked",
            "unacked_index_key": f"{name}:unacked_index",
            "unacked_mutex_key": f"{name}:unacked_mutex",
            # By default, expired events are looked for every 100 seconds, under a lock that a
            # killed worker keeps for 300.
            "unacked_restore_interval": visibility / BEATS,
            "unacked_restore_throttle": 1,
            "unacked_mutex_expire": visibility,
        },
    )

    def outwait_redis(**_: object) -> None:
        # In a worker, a result that cannot be stored yet must not be lost. A sender gives up.
        app.conf.result_backend_always_retry = True
        # Closing or acknowledging on a lost connection raises this in kombu 5.7, which would
        # end a worker that is in the middle of an event.
        Transport.connection_errors += (AttributeError,)

    def start_renewing(**_: object) -> None:
        Thread(target=_renew_leases, args=[app], daemon=True).start()

    signals.worker_init.connect(outwait_redis, weak=False)
    signals.worker_ready.connect(start_renewing, weak=False)
    return app


def visibility_timeout(app: Any) -> float:
    return float(app.conf.broker_transport_options["visibility_timeout"])


def has_workers(app: Any) -> bool:
    return bool(app.backend.client.exists(f"{app.main}:alive"))


def _renew_leases(app: Any) -> None:
    """Keeps saying that this worker is alive, and that the events it holds were taken just now.

    Redis hands an event out again once it has gone unacknowledged for the visibility timeout.
    Unrenewed, that would have to outlast the longest turn, and a dead worker's events with it.
    """
    from celery.worker import state  # type: ignore[import-untyped]

    index, lease = app.conf.broker_transport_options["unacked_index_key"], visibility_timeout(app)
    while True:
        try:
            app.backend.client.set(f"{app.main}:alive", 1, px=int(lease * 1000))
            if held := [*state.reserved_requests, *state.scheduled_requests]:
                taken = {request.message.delivery_tag: time() for request in held}
                app.backend.client.zadd(index, taken, xx=True)
        except RuntimeError:  # an event came or went while we were listing them
            continue
        except Exception as error:
            log.warning("This worker's hold on its events was not renewed: %s", error)
        sleep(lease / BEATS)
