"""Keeps the model's replies in a SQLite file, so that only a request that changed is sent."""

import atexit
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache as remembered
from hashlib import sha256
from os import PathLike
from pathlib import Path
from time import monotonic

from ..codec import decode, encode, to_text
from ..host import SetupError
from ..host.database import Database
from ..host.secrets import encode_hidden
from ..model import Exchange
from ..model.gang import preview
from ..model.retry import Send
from ..model.wire.request import without_streaming
from ..roles import SEND
from ..scope import Circuit, inherited
from ..turn import finish_if_done

FORMAT = 1
_SCHEMA = (
    "CREATE TABLE replies (key BLOB PRIMARY KEY, response TEXT NOT NULL, seconds REAL NOT NULL)"
)


@dataclass
class Attempt:
    """One of several runs of the same input, each of which has replies of its own."""

    repeat: int = 0
    hits: int = 0
    seconds_saved: float = 0.0  # what the model took for the hits when it gave them


# Set by `lyman eval`. Not on the conversation, so that it reaches a sub-agent's cache too.
attempt: ContextVar[Attempt] = ContextVar("attempt")


def cached(path: str | PathLike[str]) -> Callable[[Exchange, Send], Exchange]:
    """A wrapper for `send`: `circuit.wrap("send", cached("replies.sqlite"))`."""
    file = Path(path).absolute()

    def cache(exchange: Exchange, send: Send) -> Exchange:
        """Gives the stored reply to a request that was made before, or stores the new one."""
        database, current = open_cache(file), attempt.get(Attempt())
        key = _key(exchange, current.repeat)
        if found := database.query("SELECT response, seconds FROM replies WHERE key = ?", key):
            [(response, seconds)] = found
            current.hits += 1
            current.seconds_saved += seconds
            return exchange.with_response(decode(response))
        started = monotonic()
        sent = send(exchange)
        if _is_sound(sent) and not _quotes_a_key(sent):
            row = key, to_text(sent.response), monotonic() - started
            database.query("INSERT OR IGNORE INTO replies VALUES (?, ?, ?)", *row)
        return sent

    def cache_nested_turn(circuit: Circuit) -> Circuit:
        return circuit.wrap(SEND, cache)

    return inherited(cache, cache_nested_turn)


@remembered
def open_cache(file: Path) -> Database:
    database = Database(file, "cache", FORMAT, _SCHEMA)
    atexit.register(database.close)  # which folds the log back into the one file
    # With a write-ahead log, storing a reply need not wait for the disk.
    with suppress(SetupError):  # it is read-only, or another process is making the same change
        database.query("PRAGMA journal_mode = WAL")
        database.query("PRAGMA synchronous = NORMAL")
    return database


def _key(exchange: Exchange, repeat: int) -> bytes:
    # The URL counts, as a server that holds one model answers to any name.
    url, body = exchange.model.base_url.rstrip("/"), without_streaming(exchange.body)
    return sha256(encode([url, repeat, body])).digest()


def _is_sound(sent: Exchange) -> bool:
    """A cut, empty or garbled reply is a failure too: mending the server must get a new one."""
    outcome = finish_if_done(preview(sent)).outcome
    # Where no tools went in the request, a call as text is how the model was asked to call.
    by_design = outcome == "unparsed_call" and not sent.tool_names
    return by_design or outcome in (None, "answered", "runaway")


def _quotes_a_key(sent: Exchange) -> bool:
    return encode_hidden(sent.response) != encode(sent.response)
