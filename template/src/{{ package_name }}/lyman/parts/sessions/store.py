"""The file of sessions: one row for each turn. Rows are added and marked, never rewritten."""

from typing import NamedTuple

from ...codec import JSON
from ...conversation import Conversation
from ...host import SetupError
from ...host.database import Database
from ...host.state import private_file

FILE = "sessions.sqlite"
VERSION = 1

_SCHEMA = (
    # AUTOINCREMENT, or a process that outlives a deletion could undo a new turn by an old id.
    """CREATE TABLE turns (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        session TEXT NOT NULL,
        saved TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
        undone INTEGER NOT NULL DEFAULT 0,
        new_data INTEGER NOT NULL,  -- if not, `data` is left out and is that of the turn before
        turn TEXT NOT NULL
    )""",
    "CREATE INDEX by_session ON turns (session)",
)
_UNDO = "UPDATE turns SET undone = 1 WHERE id = ?"


class Row(NamedTuple):
    id: int
    undone: bool
    turn: Conversation


class Store:
    def __init__(self) -> None:
        path = private_file(FILE)
        try:
            self._file = Database(path, "sessions", VERSION, *_SCHEMA)
        except SetupError as error:
            raise SetupError(f"{error} LYMAN_STATE_DIR says where it is kept.") from error

    def rows(self, session: str) -> list[Row]:
        query = "SELECT id, undone, new_data, turn FROM turns WHERE session = ? ORDER BY id"
        rows: list[Row] = []
        data: JSON = {}
        for number, undone, new_data, document in self._file.query(query, session):
            try:
                turn = Conversation.from_json(document)
            except ValueError as error:
                problem = f"The session {session!r} in {self._file.path} cannot be read. {error}"
                raise SetupError(f"{problem} Run `lyman update`, or use another name.") from error
            if new_data and not undone:
                data = turn.data
            rows.append(Row(number, bool(undone), turn.replace(data=data) if data else turn))
        return rows

    def add(self, session: str, turn: Conversation, new_data: bool, replaced: int | None) -> int:
        """Stores `turn`, undoes the turn that it replaces in the same step, and returns its id."""
        insert = "INSERT INTO turns (session, new_data, turn) VALUES (?, ?, ?)"
        document = (turn if new_data else turn.replace(data={})).to_json()
        with self._file.transaction() as connection:
            connection.execute(_UNDO, [replaced])
            return connection.execute(insert, [session, new_data, document]).lastrowid or 0

    def undo(self, number: int) -> None:
        self._file.query(_UNDO, number)

    def summaries(self) -> list[tuple[str, int, str]]:
        """Each session's name, its number of turns and the local time of its last, newest first."""
        rows = self._file.query(
            "SELECT session, sum(NOT undone), datetime(max(saved), 'localtime') "
            "FROM turns GROUP BY session ORDER BY max(id) DESC"
        )
        return [(name, turns, saved) for name, turns, saved in rows]

    def delete(self, session: str) -> None:
        self._file.query("PRAGMA secure_delete = ON")  # or the text stays in the file's free pages
        self._file.query("DELETE FROM turns WHERE session = ?", session)
