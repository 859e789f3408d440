"""Holds a batch's requests while its model server restarts."""

from threading import Lock
from time import monotonic, sleep

from ...model import Exchange, Model
from ...model.retry import Send
from ...model.send import is_down
from ...runner import Circuit
from ...text import say

PATIENCE = 20.0  # seconds

_up: set[str] = set()  # the servers that have answered, and have not been given up on since
_waiting = Lock()


def outlast_restarts(circuit: Circuit) -> Circuit:
    """A splice. A server that has never answered is not waited for."""
    return circuit.wrap("send", await_restart, every=True)


def await_restart(exchange: Exchange, send: Send) -> Exchange:
    """Sends a request again once the server that dropped it is back."""
    sent = send(exchange)
    if sent.reply:
        _up.add(exchange.model.base_url)
    elif sent.failure and sent.failure.transient and _comes_back(exchange.model):
        return send(exchange)
    return sent


def _comes_back(model: Model) -> bool:
    """False too if the server is there already, as then `retry` decides."""
    if model.base_url not in _up or not is_down(model):
        return False
    with _waiting:  # one thread watches for all
        if model.base_url in _up and is_down(model):
            say(f"{model.base_url} has gone away. Waiting up to {PATIENCE:g} seconds for it.")
            give_up = monotonic() + PATIENCE
            while is_down(model):
                if monotonic() > give_up:
                    _up.discard(model.base_url)
                    break
                sleep(0.25)
        return model.base_url in _up
