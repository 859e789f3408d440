"""The output file, which is also the whole of a batch's saved state."""

import os
import shutil
import stat
from bisect import bisect
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from ...bulk.index import Index
from ...codec import JSON, decode
from ...host import SetupError
from ...host.private import open_private
from ...host.secrets import hidden
from .formats import (
    FORMAT,
    MARK,
    Cells,
    Header,
    JsonLines,
    Sheet,
    Unreadable,
    row_at,
    stored_rows,
    with_id,
)
from .items import Item


def outdated_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.outdated")


@contextmanager
def open_results(path: Path, schema: JSON | None) -> Iterator[Results]:
    """The results in `path`, which no other batch may then write."""
    if path.exists() and not path.is_file():
        raise SetupError(f"{path} is not a plain file. Give --out the name of one.")
    lock_path = _beside(path.resolve(), "lock")
    lock = FileLock(lock_path, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise SetupError(f"Another batch is writing {path}. Wait, or name another --out.") from None
    try:
        with closing(Results(path, schema)) as results:
            results.read()
            yield results
    finally:
        with suppress(OSError):  # on Windows, releasing it deletes it
            lock_path.unlink()
        lock.release()


class Results:
    """Rows are appended as they come, so a crash loses none."""

    def __init__(self, path: Path, schema: JSON | None) -> None:
        self.path, self._target = path, path.resolve()
        self.outdated = 0  # answers moved aside, as their item or their agent has changed
        # Where each event's row starts.
        self.answered, self.failed = Index(), Index()
        self._set_aside: list[int] = []
        self._headers: list[tuple[int, Header]] = [(0, ())]  # each with the start of its rows
        self._layout = Sheet(schema) if path.suffix.lower() == ".csv" else JsonLines()
        self._file = _open(self._target)

    def read(self) -> None:
        try:
            for start, header, row in stored_rows(self._file):
                self._check(row)
                if header != self._headers[-1][1]:
                    self._headers.append((start, header))
                self._note(row, start)
        except Unreadable as fault:
            if not fault.is_torn:
                raise SetupError(
                    f"{self.path} is not a batch's output: line {fault.line} is not one of its "
                    "rows. It was left as it is. Name another --out."
                ) from None
            self._file.truncate(fault.start)

    def makers(self, items: Iterable[Item]) -> Iterator[tuple[str, JSON]]:
        """The event id of each answered item, and its agent's record, which may be empty."""
        for item in items:
            if item.event_id in self.answered:
                yield item.event_id, _maker_in(self._row_at(self.answered[item.event_id]))

    def set_aside(self, event_id: str) -> None:
        """This answer no longer counts, and `tidy` moves it."""
        self._set_aside.append(self.answered.pop(event_id))

    def add(self, item: Item, result: JSON) -> None:
        row = {MARK: FORMAT, **hidden({"id": item.row.id, **result}), "event_id": item.event_id}
        row |= self._layout.about(item.row.input)
        self._layout.make_room(row)
        if self._layout.header != self._headers[-1][1]:
            self._headers.append((self._write_header(self._file), self._layout.header))
        self._note(row, self._write(self._file, row))
        self._file.flush()

    def tidy(self, items: Iterable[Item]) -> None:
        """Rewrite the file in one step, with one row an item, in the order of the items."""
        answered, failed = self.answered, self.failed
        self.answered, self.failed = Index(), Index()
        with _replacing(self._target) as draft:
            self._write_header(draft)
            for item in items:
                start = answered.pop(item.event_id, failed.get(item.event_id))
                if start is not None:
                    # A row's number changes when it moves.
                    row = with_id(self._row_at(start), hidden(item.row.id))
                    self._note(row, self._write(draft, row))
            draft.flush()
            self._move_aside([*self._set_aside, *answered.values()])
            self._file.close()  # Windows cannot replace an open file
        self._file = _open(self._target)
        self._headers, self._set_aside = [(0, self._layout.header)], []

    def close(self) -> None:
        self._file.close()

    def _move_aside(self, answers: list[int]) -> None:
        """They are kept, as perhaps the wrong input was named, and they took hours."""
        if not answers:
            return
        path = outdated_path(self.path).resolve()
        with _replacing(path) as draft:
            if path.exists():
                _copy_whole_rows(path, draft)
            self._write_header(draft)
            for start in answers:
                self._write(draft, self._row_at(start))
        self.outdated += len(answers)

    def _check(self, row: JSON) -> None:
        if str(row[MARK]) != str(FORMAT):
            raise SetupError(
                f"{self.path} is in format {row[MARK]!r}, and this batch reads format {FORMAT}. "
                "Run `lyman update`, or name another --out."
            )
        if isinstance(row, Cells) and not isinstance(self._layout, Sheet):
            raise SetupError(f"{self.path} holds CSV. Give it a name that ends in .csv.")
        self._layout.make_room(row)

    def _note(self, row: JSON, start: int) -> None:
        event_id = row["event_id"]
        if row.get("outcome") != "answered":
            self.failed[event_id] = start
            return
        if event_id in self.answered:  # the user has joined two files
            self.set_aside(event_id)
        self.answered[event_id] = start

    def _row_at(self, start: int) -> JSON:
        _, header = self._headers[bisect(self._headers, start, key=itemgetter(0)) - 1]
        return row_at(self._file, start, header)

    def _write_header(self, file: BinaryIO) -> int:
        start = file.seek(0, os.SEEK_END)
        file.write((b"" if start else self._layout.start) + self._layout.header_line())
        return start

    def _write(self, file: BinaryIO, row: JSON) -> int:
        start = file.seek(0, os.SEEK_END)
        file.write(self._layout.line(row))
        return start


def _maker_in(row: JSON) -> JSON:
    record = row.get("agent")
    if isinstance(record, str):  # a cell
        with suppress(ValueError):
            record = decode(record)
    return record if isinstance(record, dict) else {}


def _copy_whole_rows(path: Path, draft: BinaryIO) -> None:
    with path.open("rb") as file:
        shutil.copyfileobj(file, draft)
        try:
            for _ in stored_rows(file):
                pass
        except Unreadable as fault:
            if fault.is_torn:
                draft.truncate(fault.start)
                return
        file.seek(max(draft.tell() - 1, 0))
        if file.read(1) not in (b"", b"\n"):
            draft.write(b"\n")


def _beside(path: Path, purpose: str) -> Path:
    return path.with_name(f".{path.name}.lyman-{purpose}")


def _open(path: Path) -> BinaryIO:
    return open(path, "a+b", opener=open_private)


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A draft that takes the place of `path` if all goes well, and is deleted if not."""
    draft_path = _beside(path, "draft")
    draft_path.unlink(missing_ok=True)
    try:
        with _open(draft_path) as draft:
            yield draft
            draft.flush()
            os.fsync(draft.fileno())
        # A mode that the user chose stays, unless it lets everyone read.
        if path.exists() and not path.stat().st_mode & stat.S_IROTH:
            shutil.copymode(path, draft_path)
        draft_path.replace(path)
    finally:
        draft_path.unlink(missing_ok=True)
