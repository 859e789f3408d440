"""Sends a request again when its failure may pass. It wraps `send`, so no tool runs twice."""

from collections.abc import Callable
from random import uniform
from time import monotonic

from ..scope import sleep
from .exchange import Exchange
from .reply import Delta

Send = Callable[[Exchange], Exchange]


def retrying(
    times: int = 2, backoff: float = 0.5, longest_wait: float = 30.0
) -> Callable[[Exchange, Send], Exchange]:
    """`backoff` is the first wait in seconds, and doubles. `longest_wait` caps Retry-After."""

    def retry(exchange: Exchange, send: Send) -> Exchange:
        """Tries again after a connection error, 408, 429 or 5xx, unless text was shown.

        While the server says that the model is loading, it waits as long as the timeout allows.
        When requests crowd each other out of the server's window, fewer go at once.
        """
        retries, give_up = 0, monotonic() + exchange.model.timeout
        while True:
            sent = send(exchange)
            failure = sent.failure
            if failure is None or not failure.transient or sent.shown or not times:
                return sent
            wait = backoff * 2**retries * uniform(0.75, 1)
            is_loading = failure.loading and monotonic() < give_up
            has_made_room = failure.crowded and failure.routine
            if not (is_loading or has_made_room):
                retries += 1
            if retries > times:
                return sent
            if failure.routine:
                sleep(0)  # which ends a turn that has been cancelled
            else:
                exchange.tell([Delta("notice", f"{failure.message} Trying again.")])
                sleep(min(max(wait, failure.retry_after), longest_wait))

    return retry
