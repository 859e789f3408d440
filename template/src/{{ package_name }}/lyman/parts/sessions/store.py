"""The file of sessions: one row for each turn. Rows are added and marked, never rewritten."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from sqlite3 import Connection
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
        undone INTEGER NOT NULL DEFAULT 0,  -- 1: taken back; 2: a later row has more of this turn
        new_data INTEGER NOT NULL,  -- if not, `data` is left out and is that of the turn before
        turn TEXT NOT NULL
    )""",
    "CREATE INDEX by_session ON turns (session)",
)
_MARK = "UPDATE turns SET undone = ? WHERE id = ? AND NOT undone"
_TAKEN_BACK, _SUPERSEDED = 1, 2


class Row(NamedTuple):
    id: int
    undone: bool
    turn: Conversation


def _opened() -> closing[Database]:
    path = private_file(FILE)
    try:
        return closing(Database(path, "sessions", VERSION, *_SCHEMA))
    except SetupError as error:
        raise SetupError(f"{error} LYMAN_STATE_DIR says where it is kept.") from error


def rows(session: str) -> list[Row]:
    query = "SELECT id, undone, new_data, turn FROM turns WHERE session = ? AND undone != ?"
    with _opened() as file:
        stored = file.query(f"{query} ORDER BY id", session, _SUPERSEDED)
    found: list[Row] = []
    data: JSON = {}
    for number, undone, new_data, document in stored:
        try:
            turn = Conversation.from_json(document)
        except ValueError as error:
            problem = f"The session {session!r} in {file.path} cannot be read. {error}"
            raise SetupError(f"{problem} Run `lyman update`, or use another name.") from error
        if new_data and not undone:
            data = turn.data
        found.append(Row(number, bool(undone), turn.replace(data=data) if data else turn))
    return found


class Writer:
    """Changes to one session, which are made all together or not at all."""

    def __init__(self, connection: Connection, session: str) -> None:
        self._execute, self._session = connection.execute, session

    def add(self, turn: Conversation, new_data: bool) -> int:
        """Stores `turn`, and returns its id."""
        insert = "INSERT INTO turns (session, new_data, turn) VALUES (?, ?, ?)"
        document = (turn if new_data else turn.replace(data={})).to_json()
        return self._execute(insert, [self._session, new_data, document]).lastrowid or 0

    def undo(self, number: int | None) -> None:
        self._execute(_MARK, [_TAKEN_BACK, number])

    def supersede(self, number: int | None) -> bool:
        """Marks a row whose turn goes on in another. Returns False if someone else was first."""
        return self._execute(_MARK, [_SUPERSEDED, number]).rowcount == 1

    def has_other_pause(self, after: int) -> bool:
        """Whether a turn is paused now, or has been since the row `after`."""
        query = (
            "SELECT 1 FROM turns WHERE session = ? AND (NOT undone OR id > ?) "
            "AND json_extract(turn, '$.conversation.outcome') = 'paused'"
        )
        return bool(self._execute(query, [self._session, after]).fetchall())


@contextmanager
def writing(session: str) -> Iterator[Writer]:
    with _opened() as file, file.transaction() as connection:
        yield Writer(connection, session)


def summaries() -> list[tuple[str, int, str]]:
    """Each session's name, its number of turns and the local time of its last, newest first."""
    with _opened() as file:
        found = file.query(
            "SELECT session, sum(NOT undone), datetime(max(saved), 'localtime') "
            "FROM turns GROUP BY session ORDER BY max(id) DESC"
        )
    return [(name, turns, saved) for name, turns, saved in found]


def delete(session: str) -> None:
    with _opened() as file:
        file.query("PRAGMA secure_delete = ON")  # or the text stays in the file's free pages
        file.query("DELETE FROM turns WHERE session = ?", session)
