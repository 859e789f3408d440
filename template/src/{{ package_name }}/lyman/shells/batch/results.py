"""The output file, which is also the whole of a batch's saved state."""

import fcntl
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from ...codec import JSON, decode, encode
from ...host import SetupError
from .items import Item

FORMAT = 1
MARK = "lyman_batch"  # the first key of every row; its value is the format
_ROW_START = b'{"%b":' % MARK.encode()


class Results:
    """Rows are appended as they come, so a crash loses none. Only their places are in memory."""

    def __init__(self, path: Path) -> None:
        self.path, self.outdated_path = path, path.with_name(f"{path.name}.outdated")
        self.outdated = 0  # answers moved there, as their item has changed or gone
        # Where each event's row starts.
        self.answered: dict[str, int] = {}
        self.failed: dict[str, int] = {}
        if path.exists() and not path.is_file():
            raise SetupError(f"{path} is not a plain file. Give --out the name of one.")
        self._file = self._locked(path)
        self._read()

    def add(self, item: Item, result: JSON) -> None:
        row = {MARK: FORMAT, "id": item.id, **result, "event_id": item.event_id}
        start = self._file.seek(0, os.SEEK_END)
        self._file.write(encode(row) + b"\n")
        self._file.flush()
        self._note(row, start)

    def tidy(self, items: Iterable[Item]) -> None:
        """Rewrite the file in one step, with one row an item, in the order of the items."""
        if not (self.answered or self.failed):
            return
        target = self.path.resolve()
        draft = self._locked(target.with_name(f".{target.name}.lyman-draft"))
        draft.truncate(0)
        draft.seek(0)
        shutil.copymode(target, draft.name)
        answered, failed, self.answered, self.failed = self.answered, self.failed, {}, {}
        for item in items:
            start = answered.pop(item.event_id, failed.pop(item.event_id, None))
            if start is not None:
                row = decode(self._line_at(start))
                row["id"] = item.id  # a row's number changes when it moves
                self._note(row, draft.tell())
                draft.write(encode(row) + b"\n")
        if answered:  # perhaps the wrong input was named, and these took hours
            with self.outdated_path.open("ab") as outdated:
                shutil.copymode(target, self.outdated_path)
                outdated.writelines(map(self._line_at, answered.values()))
            self.outdated += len(answered)
        draft.flush()
        os.fsync(draft.fileno())
        os.replace(draft.name, target)
        self._file.close()
        self._file = draft

    def close(self) -> None:
        self._file.close()

    def _locked(self, path: Path) -> BinaryIO:
        file = path.open("a+b")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.samestat(os.fstat(file.fileno()), path.stat()):  # or it was just tidied
                return file
        except BlockingIOError:
            pass
        raise SetupError(f"Another batch is writing {self.path}. Wait, or name another --out.")

    def _read(self) -> None:
        start, line = self._file.seek(0), b"\n"
        for number, line in enumerate(self._file, 1):
            try:
                row = decode(line)
            except ValueError:
                row = None
                if self._is_torn(line):
                    self._file.truncate(start)
                    return
            if line.strip():
                self._note(self._checked(row, number), start)
            start += len(line)
        if not line.endswith(b"\n"):
            self._file.write(b"\n")

    def _is_torn(self, line: bytes) -> bool:
        """Whether this is the last line, cut short by a crash."""
        begins_a_row = _ROW_START.startswith(line[: len(_ROW_START)])
        follows_rows = bool(self.answered or self.failed) and line.startswith((b"{", b"\0"))
        return not line.endswith(b"\n") and (begins_a_row or follows_rows)

    def _checked(self, row: object, number: int) -> JSON:
        if isinstance(row, dict) and row.get(MARK, FORMAT) != FORMAT:
            raise SetupError(
                f"{self.path} is in format {row[MARK]!r}, and this batch reads format {FORMAT}. "
                "Run `lyman update`, or name another --out."
            )
        if isinstance(row, dict) and MARK in row and isinstance(row.get("event_id"), str):
            return row
        raise SetupError(
            f"{self.path} is not a batch's output: line {number} is not one of its rows. "
            "It was left as it is. Name another --out."
        )

    def _note(self, row: JSON, start: int) -> None:
        starts = self.answered if row.get("outcome") == "answered" else self.failed
        starts[row["event_id"]] = start

    def _line_at(self, start: int) -> bytes:
        self._file.seek(start)
        return self._file.readline()
