"""Reads and indexes a labelled file once, however many circuits and threads use it."""

from collections.abc import Sequence
from functools import lru_cache
from os import PathLike
from pathlib import Path
from threading import Lock

from ...bulk.rows import Reading, Row, read_rows
from ...codec import JSON, to_text
from ...host import SetupError
from ...host.state import PACKAGE_DIR
from ...model import Model
from .embeddings import Embedder, embedding_model
from .labelled import Labelled
from .search import Search

_loading = Lock()


class Source:
    def __init__(self, rows: Sequence[Row]) -> None:
        if not rows:
            raise SetupError("examples() was given no rows. Give it a labelled file.")
        for row in rows:
            if row.problem:
                raise SetupError(row.problem)
        self._rows = rows
        self._lock = Lock()
        self._labelled: dict[str, Labelled] = {}
        self._searches: dict[object, Search] = {}

    def labelled(self, schema: JSON | None) -> Labelled:
        key = to_text(schema)
        with self._lock:
            if key not in self._labelled:
                self._labelled[key] = Labelled(self._rows, schema)
            return self._labelled[key]

    def search(self, labelled: Labelled, chat: Model) -> Search:
        """Made at the first turn and not at start, so that a replay needs no server."""
        model = embedding_model(chat)
        key = labelled, model and (model.base_url, model.name)
        with self._lock:
            if key not in self._searches:
                self._searches[key] = Search(labelled, Embedder(model) if model else None)
            return self._searches[key]


def source_of(labelled: str | PathLike[str] | Sequence[Row], reading: Reading) -> Source:
    """A relative path is looked for beside agent.py, in the project, and in the working folder."""
    if not isinstance(labelled, str | PathLike):
        return Source(labelled)
    for folder in (PACKAGE_DIR, PACKAGE_DIR.parent.parent, Path.cwd()):
        if (path := folder / labelled).is_file():
            with _loading:
                return _read(path, reading, (path.stat().st_mtime_ns, path.stat().st_size))
    raise SetupError(
        f"examples() finds no file called {labelled}. Put it beside agent.py, or give a full path."
    )


@lru_cache(maxsize=8)
def _read(path: Path, reading: Reading, version: object) -> Source:
    return Source([*read_rows(path, reading)])
