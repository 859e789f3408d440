"""Holds a batch's requests while its model server restarts."""

from threading import Lock
from time import monotonic

from ...model import Exchange, Model, Send, is_down
from ...roles import SEND
from ...scope import Circuit, inherited, sleep
from ...text import say

PATIENCE = 20.0  # seconds

_up: dict[str, bool] = {}  # by URL: whether the server is worth waiting for
_waiting = Lock()


@inherited
def outlast_restarts(circuit: Circuit) -> Circuit:
    """A splice. A server that is down from the start is not waited for."""
    return circuit.wrap(SEND, await_restart) if circuit.has(SEND) else circuit


def await_restart(exchange: Exchange, send: Send) -> Exchange:
    """Sends a request again once the server that dropped it is back."""
    if (url := exchange.model.base_url) not in _up:
        _up[url] = not is_down(exchange.model)
    sent = send(exchange)
    if sent.reply:
        _up[url] = True
    elif sent.failure and sent.failure.transient and _comes_back(exchange.model):
        return send(exchange)
    return sent


def _comes_back(model: Model) -> bool:
    """False too if the server is there already, as then `retry` decides."""
    if not _up[model.base_url] or not is_down(model):
        return False
    with _waiting:  # one thread watches for all
        if _up[model.base_url] and is_down(model):
            say(f"{model.base_url} has gone away. Waiting up to {PATIENCE:g} seconds for it.")
            give_up = monotonic() + PATIENCE
            while is_down(model):
                if monotonic() > give_up:
                    _up[model.base_url] = False
                    break
                sleep(0.25)
        return _up[model.base_url]
