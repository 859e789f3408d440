"""A SQLite file that is versioned, private to the user, and safe to share between processes."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from zlib import crc32

from . import SetupError
from .private import make_private, open_private


class Database:
    """A file of one `kind`, such as "cache", made from the statements of `schema` if it is new.

    Any other file is refused and left as it is. Threads may share a database.
    """

    def __init__(self, path: Path, kind: str, version: int, *schema: str) -> None:
        self.path, self._kind, self._lock = path, kind, RLock()
        stamp = (crc32(f"lyman {kind}".encode()) >> 1, version)
        with self._explained():
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                os.close(open_private(path, os.O_CREAT | os.O_WRONLY))
            self._connection = sqlite3.connect(
                path.absolute(), timeout=60, isolation_level=None, check_same_thread=False
            )
        if not (found := self._stamp()):
            with self.transaction() as connection:
                if not (found := self._stamp()):  # another process may have been quicker
                    make_private(path)
                    connection.execute(f"PRAGMA application_id = {stamp[0]}")
                    connection.execute(f"PRAGMA user_version = {version}")
                    for statement in schema:
                        connection.execute(statement)
        if found and found != stamp:
            self.close()
            if found[0] != stamp[0]:
                raise self._foreign()
            raise SetupError(
                f"{path} is a {kind} file in format {found[1]}, and this lyman reads format "
                f"{version}. Run `lyman update`, or name another file."
            )

    def query(self, statement: str, *values: object) -> list[sqlite3.Row]:
        """Run one statement, and return its rows."""
        with self._lock, self._explained():
            return self._connection.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """All of the block or none of it, with no other writer in between."""
        with self._lock, self._explained(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield self._connection

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _stamp(self) -> tuple[int, int] | None:
        """Whose the file is and in which format, or None if it is blank."""
        [(owner, version, tables)] = self.query(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        )
        if owner or version or tables:
            return owner, version
        if self.path.stat().st_size == 1:  # SQLite takes any one byte for a blank database
            raise self._foreign()
        return None

    def _foreign(self) -> SetupError:
        return SetupError(f"{self.path} is not a lyman {self._kind} file. Name another file.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorname", "") == "SQLITE_NOTADB":
                raise self._foreign() from error
            raise SetupError(
                f"The {self._kind} file {self.path} cannot be used: {error}. "
                "Check its permissions and its disk, or name another file."
            ) from error
