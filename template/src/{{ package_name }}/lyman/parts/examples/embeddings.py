"""Embeddings from a `/v1/embeddings` server. Those of labelled rows are kept on disk."""

from contextlib import closing
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...conversation import Conversation
from ...host import SetupError, setting
from ...host.database import Database
from ...host.state import private_file
from ...model import Exchange, Failure, Model, post, retrying

Floats = NDArray[np.floating[Any]]

FORMAT = 1
_SCHEMA = (
    "CREATE TABLE vectors (model TEXT, digest BLOB, vector BLOB NOT NULL, "
    "PRIMARY KEY (model, digest))"
)
_STORED_AS = "<f4"
_BATCH = 32
_TOO_MUCH = (400, 413, 422, 500)  # servers refuse a long text or a large batch with any of these
_ALWAYS_FITS = 100  # characters
_PROBE = "Is this still the same model?"


def embedding_model(chat: Model) -> Model | None:
    """The model that the environment names. It is on the agent's own server unless it says."""
    name, url = setting("LYMAN_EMBED_MODEL"), setting("LYMAN_EMBED_BASE_URL")
    if url and not name:
        raise SetupError("LYMAN_EMBED_BASE_URL is set, so name its model in LYMAN_EMBED_MODEL.")
    if not name:
        return None
    shares_server = not url or url.rstrip("/") == chat.base_url.rstrip("/")
    key = setting("LYMAN_EMBED_API_KEY", chat.api_key if shares_server else "")
    if (url or chat.base_url) == "demo":
        raise SetupError("The demo gives no embeddings. Set LYMAN_EMBED_BASE_URL to a server.")
    try:
        return Model(url or chat.base_url, name, api_key=key, timeout=chat.timeout)
    except SetupError as error:
        raise _explained(str(error)) from None


class Embedder:
    """Gives a row of length 1 for each text."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._size: int | None = None

    def fresh(self, texts: list[str]) -> Floats:
        """What the server refuses goes again in halves: first the batch, and then the text."""
        body = {"model": self._model.name, "input": texts}
        sent = retrying()(Exchange(Conversation(), self._model, body), _post)
        if sent.failure is None:
            return self._vectors_in(sent.response, len(texts))
        if sent.failure.status in _TOO_MUCH or sent.failure.outcome == "overflow":
            if half := len(texts) // 2:
                return np.vstack([self.fresh(texts[:half]), self.fresh(texts[half:])])
            if len(texts[0]) > _ALWAYS_FITS:
                return self.fresh([texts[0][: len(texts[0]) // 2]])
        raise _explained(sent.failure.message)

    def kept(self, texts: list[str]) -> Floats:
        """Asks only for those that are not on disk, and stores each batch as it comes."""
        file = private_file("embeddings.sqlite")
        with closing(Database(file, "embeddings", FORMAT, _SCHEMA)) as database:
            self._forget_another_model(database)
            batches = []
            for start in range(0, len(texts), _BATCH):
                batch = texts[start : start + _BATCH]
                found = {text: self._stored(database, text) for text in batch}
                if missing := [text for text, vector in found.items() if vector is None]:
                    found |= self._store(database, missing, self.fresh(missing))
                batches.append(np.array([found[text] for text in batch]))
        return np.vstack(batches)

    def _forget_another_model(self, database: Database) -> None:
        """llama-server answers to any name, so only a known text shows which model it holds."""
        now, before = self.fresh([_PROBE]), self._stored(database, _PROBE)
        if before is None or len(before) != self._size or np.linalg.norm(now - before) > 0.05:
            database.query("DELETE FROM vectors WHERE model = ?", self._model.name)
            self._store(database, [_PROBE], now)

    def _stored(self, database: Database, text: str) -> Floats | None:
        statement = "SELECT vector FROM vectors WHERE model = ? AND digest = ?"
        found = database.query(statement, self._model.name, _digest(text))
        return np.frombuffer(found[0][0], _STORED_AS) if found else None

    def _store(self, database: Database, texts: list[str], vectors: Floats) -> dict[str, Floats]:
        by_text = dict(zip(texts, vectors, strict=True))
        with database.transaction() as connection:
            for text, vector in by_text.items():
                row = self._model.name, _digest(text), vector.astype(_STORED_AS).tobytes()
                connection.execute("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", row)
        return by_text

    def _vectors_in(self, response: Any, count: int) -> Floats:
        try:
            entries = {entry.get("index", at): entry for at, entry in enumerate(response["data"])}
            vectors = np.array([entries[at]["embedding"] for at in range(count)], np.float32)
        except AttributeError, LookupError, TypeError, ValueError:
            vectors = np.empty(0, np.float32)
        if vectors.ndim != 2 or not vectors.size or not np.isfinite(vectors).all():
            raise _explained("The server's reply does not hold one vector for each text.")
        self._size = self._size or vectors.shape[1]
        if vectors.shape[1] != self._size:
            raise _explained("The server has changed its model. Start the agent again.")
        return as_unit(vectors)


def as_unit(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    unit: Floats = vectors / np.maximum(lengths, 1e-12)
    return unit


def _post(exchange: Exchange) -> Exchange:
    result = post(exchange.model, "embeddings", exchange.body)
    if not isinstance(result, Failure):
        return exchange.replace(response=result)
    may_pass = result.transient and result.status not in _TOO_MUCH
    return exchange.with_failure(result.replace(transient=may_pass))


def _digest(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=16).digest()


def _explained(problem: str) -> SetupError:
    """The advice in `problem` was written for the agent's own server."""
    for name in ("BASE_URL", "MODEL", "API_KEY"):
        problem = problem.replace(f"LYMAN_{name}", f"LYMAN_EMBED_{name}")
    return SetupError(
        f"The examples cannot be embedded. {problem.rstrip('.')}. Check LYMAN_EMBED_MODEL and "
        "LYMAN_EMBED_BASE_URL, or unset both to rank the examples by their words."
    )
