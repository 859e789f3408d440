"""A batch's items, kept on disk so that memory stays flat."""

from collections import Counter
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import IO, NamedTuple

from ...bulk.rows import Id, Row
from ...codec import decode, encode


class Item(NamedTuple):
    id: Id
    event_id: str  # the same on every run, until the item's id or input changes
    input: str
    problem: str


class Items:
    """Copies `rows` to `spool` first, so a fault in the file shows before any model call.

    The input may then be a pipe, or be edited during the run.
    """

    def __init__(self, rows: Iterable[Row], spool: IO[bytes]) -> None:
        self._spool, self.count = spool, 0
        copies: Counter[str] = Counter()
        for row in rows:
            # With no id an item is known by its text, so it keeps its answer when rows move.
            event_id = _digest(str(row.id) if row.has_id else None, row.input, bool(row.problem))
            if not row.has_id:
                copies[event_id] += 1
                event_id = _digest(event_id, copies[event_id])
            spool.write(encode([row.id, event_id, row.input, row.problem]) + b"\n")
            self.count += 1

    def __iter__(self) -> Iterator[Item]:
        self._spool.seek(0)
        return (Item(*decode(line)) for line in self._spool)


def _digest(*parts: object) -> str:
    return blake2b(encode(parts), digest_size=16).hexdigest()
