"""A dict of numbers that is kept on disk, so that memory does not grow with the number of rows."""

import sqlite3
from collections.abc import Iterator, MutableMapping
from weakref import finalize

from ..host import SetupError


class Index(MutableMapping[str, int]):
    def __init__(self) -> None:
        # With no name, SQLite uses a little memory, and beyond that a file that it deletes.
        self._database = sqlite3.connect("", check_same_thread=False)
        finalize(self, self._database.close)
        self._run("CREATE TABLE pairs (key TEXT PRIMARY KEY, value INTEGER) WITHOUT ROWID")

    def __getitem__(self, key: str) -> int:
        for (value,) in self._run("SELECT value FROM pairs WHERE key = ?", key).fetchall():
            return int(value)
        raise KeyError(key)

    def __setitem__(self, key: str, value: int) -> None:
        self._run("REPLACE INTO pairs VALUES (?, ?)", key, value)

    def __delitem__(self, key: str) -> None:
        if not self._run("DELETE FROM pairs WHERE key = ?", key).rowcount:
            raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        """The keys, in the order of their values."""
        return (key for (key,) in self._run("SELECT key FROM pairs ORDER BY value"))

    def __len__(self) -> int:
        return int(self._run("SELECT count(*) FROM pairs").fetchone()[0])

    def _run(self, statement: str, *values: str | int) -> sqlite3.Cursor:
        try:
            return self._database.execute(statement, values)
        except sqlite3.OperationalError as error:
            advice = "Make room in the temporary folder, or set TMPDIR to another."
            raise SetupError(f"Cannot write a temporary file: {error}. {advice}") from error
