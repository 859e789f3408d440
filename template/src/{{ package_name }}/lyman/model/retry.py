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
        """
        retries, give_up = 0, monotonic() + exchange.model.timeout
        while True:
            sent = send(exchange)
            failure = sent.failure
            if failure is None or not failure.transient or sent.shown:
                return sent
            wait = backoff * 2**retries * uniform(0.75, 1)
            if not (failure.loading and times and monotonic() < give_up):
                retries += 1
            if retries > times:
                return sent
            exchange.tell([Delta("notice", f"{failure.message} Trying again.")])
            sleep(min(max(wait, failure.retry_after), longest_wait))

    return retry
