"""Keeps the model's replies in a SQLite file, so that only a request that changed is sent."""

import atexit
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache as remembered
from hashlib import sha256
from logging import getLogger
from os import PathLike
from pathlib import Path
from time import monotonic

from ..codec import decode, encode, to_text
from ..host import SetupError
from ..host.database import Database
from ..host.secrets import encode_hidden
from ..model import (
    Exchange,
    Model,
    Send,
    calls_in_text,
    preview,
    served_model,
    with_text_calls,
    without_streaming,
)
from ..roles import SEND
from ..scope import Circuit, inherited
from ..turn import finish_if_done

FORMAT = 1
# A key is a hash of the request, and then one of the model that answered, where that is known.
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
    """Keeps replies in the SQLite file `path`, and answers a repeated request from there.

    It is a wrapper for `send`: `circuit.wrap(SEND, cached("replies.sqlite"))`.
    """
    replies = _Replies(Path(path).absolute())

    def cache(exchange: Exchange, send: Send) -> Exchange:
        """Gives the stored reply to a request that was made before, or stores the new one."""
        current = attempt.get(Attempt())
        key = _key(exchange, current.repeat)
        if found := replies.find(key, exchange):
            stored, seconds = found
            current.hits += 1
            current.seconds_saved += seconds
            return stored
        started = monotonic()
        sent = send(exchange)
        if _is_sound(sent) and not _quotes_a_key(sent):
            replies.store(key, sent, monotonic() - started)
        return sent

    def cache_nested_turn(circuit: Circuit) -> Circuit:
        return circuit.wrap(SEND, cache)

    return inherited(cache, cache_nested_turn)


class _Replies:
    """The replies in one file, each of which is served only for the model that gave it."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._has_warned = False
        # By URL and name: what the server said of its model, and until when that is believed.
        self._served: dict[tuple[str, str], tuple[tuple[str, str] | None, float]] = {}
        self._answered_by: dict[tuple[str, str], str] = {}

    def find(self, key: bytes, exchange: Exchange) -> tuple[Exchange, float] | None:
        rows = []
        with self._tolerating_the_disk():
            query = "SELECT * FROM replies WHERE key BETWEEN ? AND ? ORDER BY key DESC"
            rows = open_cache(self._file).query(query, key, key + b"\xff" * len(key))
        for stored_key, response, seconds in rows:
            stored = exchange.with_response(decode(response))
            mark = stored_key[len(key) :]
            if self._is_current(stored, mark, is_only=len(rows) == 1) and _is_sound(stored):
                return stored, seconds
        return None

    def store(self, key: bytes, sent: Exchange, seconds: float) -> None:
        if name := _answerer(sent):
            self._answered_by[sent.model.base_url, sent.model.name] = name
            key += _mark(self._ask_the_server(sent.model))
        with self._tolerating_the_disk():
            row = key, to_text(sent.response), seconds
            open_cache(self._file).query("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", *row)

    def _is_current(self, stored: Exchange, mark: bytes, is_only: bool) -> bool:
        """Whether the model that gave a reply is the one that would answer now."""
        model, name = stored.model, _answerer(stored)
        if not name:  # as from a function in place of a server
            return True
        if self._answered_by.get((model.base_url, model.name), name) != name:
            return False
        served = self._ask_the_server(model)
        if served is None:  # with no server, a run can still be made from the cache
            return is_only
        if mark:
            return mark == _mark(served)
        return name.startswith(served[0].removesuffix(":latest"))

    def _ask_the_server(self, model: Model) -> tuple[str, str] | None:
        """So rarely that it takes a twentieth of the time: on one machine, many times a second."""
        began = monotonic()
        served, believed_until = self._served.get((model.base_url, model.name), (None, 0.0))
        if began >= believed_until:
            served = served_model(model)
            self._served[model.base_url, model.name] = served, began + 20 * (monotonic() - began)
        return served

    @contextmanager
    def _tolerating_the_disk(self) -> Iterator[None]:
        """A full or read-only disk costs the cache, and not the reply."""
        try:
            yield
        except SetupError as error:
            if not isinstance(error.__cause__, OSError | sqlite3.OperationalError):
                raise
            if not self._has_warned:
                self._has_warned = True
                getLogger("lyman").warning("Replies are not being cached. %s", error)


def _answerer(exchange: Exchange) -> str:
    return exchange.reply.model if exchange.reply else ""


def _mark(served: tuple[str, str] | None) -> bytes:
    return sha256(encode(served)).digest() if served and served[0] else b""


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
    if sent.reads_text_calls and (found := calls_in_text(sent, sent.known_tools)):
        sent = with_text_calls(sent, found)
    return finish_if_done(preview(sent)).outcome in (None, "answered", "runaway")


def _quotes_a_key(sent: Exchange) -> bool:
    return encode_hidden(sent.response) != encode(sent.response)
