"""A batch's items, kept on disk so that memory stays flat."""

from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from ...bulk.index import Index
from ...bulk.rows import Row
from ...codec import decode, encode
from .maker import digest


class Item(NamedTuple):
    event_id: str  # the same on every run, until the item's id or input changes
    row: Row


class Items:
    """Copies `rows` to `spool` first, so a fault in the file shows before any model call.

    The input may then be a pipe, or be edited during the run.
    """

    def __init__(self, rows: Iterable[Row], spool: IO[bytes]) -> None:
        self._spool, self.count = spool, 0
        copies = Index()
        for row in rows:
            content = row.digest if row.history or row.images else row.input
            event_id = digest(str(row.id) if row.has_id else None, content, bool(row.problem))
            if not row.has_id:  # it is known by its text, so it keeps its answer when rows move
                copies[event_id] = copies.get(event_id, 0) + 1
                event_id = digest(event_id, copies[event_id])
            spool.write(encode([event_id, row._replace(fields={}, reference=())]) + b"\n")
            self.count += 1

    def __iter__(self) -> Iterator[Item]:
        self._spool.seek(0)
        for line in self._spool:
            event_id, row = decode(line)
            yield Item(event_id, Row(*row))
