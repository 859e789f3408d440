"""One turn as it is written to a trace, and the notes that a caller can keep with it."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic
from typing import Any

from ..codec import JSON
from ..tools.call import running_call
from .writer import TraceFile


class Recording:
    """The events of one turn, each with its time since the turn began."""

    def __init__(self, file: TraceFile, parent: Recording | None) -> None:
        self._file = file
        self._id = os.urandom(6).hex()
        self._began = monotonic()
        self._call = running_call.get(None)  # in whose tool it began, however far out that is
        self._outermost: Recording = parent._outermost if parent else self
        self._is_whole = True
        self.place = parent._place_of(self) if parent else _claim_notes(self)

    def since_start(self, moment: float) -> float:
        return round(moment - self._began, 6)

    def write(self, kind: str, fields: JSON, stored: Callable[[], JSON] = dict) -> None:
        """`stored` gives the fields that name values, and is called once the file is locked."""
        event = {"type": kind, "turn": self._id, "at": self.since_start(monotonic()), **fields}
        # Once an event is lost the rest are left out, as a turn with a hole would mislead.
        if self._outermost._is_whole and not self._file.append(event, stored):
            self._outermost._is_whole = False

    def _place_of(self, nested: Recording) -> JSON:
        call = nested._call
        return {
            "parent": self._id,
            "call": call.id if call and call is not self._call else None,
            "offset": self.since_start(nested._began),
        }


_noting: ContextVar[tuple[JSON, list[Recording]] | None] = ContextVar("noting", default=None)


@contextmanager
def noting(**notes: Any) -> Iterator[JSON]:
    """Keeps `notes` with the first turn that is traced in the block, which may add to them."""
    noted: list[Recording] = []
    outer = _noting.set((notes, noted))
    try:
        yield notes
    finally:
        _noting.reset(outer)
        for recording in noted:
            recording.write("notes", {"notes": notes})


def _claim_notes(recording: Recording) -> JSON:
    notes, noted = _noting.get() or ({}, [recording])
    if noted:
        return {}
    noted.append(recording)
    return {"notes": notes}
