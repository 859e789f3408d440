"""What lyman asks of a server: a completion, its list of models, and a few side requests."""

import re
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from math import inf
from os.path import getmtime
from random import uniform
from threading import Event, Lock
from time import monotonic, time
from typing import Any
from urllib.parse import urlsplit

from ...codec import JSON, encode, to_text
from ...scope import current_cancellation
from ..config import Model
from ..reply import Failure
from . import transport
from .response import BROKEN_OFF, advised, classify, completion, failure_in
from .stream import Tell, events, join_stream, parse, sniff

_DEMO = (
    "I am lyman's demo model: a script, not a language model. "
    "Set LYMAN_BASE_URL and LYMAN_MODEL to talk to a real one."
)


class _Server:
    """What this process has learnt of one server."""

    PATIENCE = 25  # replies in a row, after which one more request may go at once

    def __init__(self) -> None:
        self._gives_finish_reasons = False
        self._lock = Lock()
        self._most_at_once = inf
        self._under_way: set[Event] = set()
        self._waiting: deque[Event] = deque()
        self._good_replies = 0

    @contextmanager
    def place(self) -> Iterator[float]:
        """Waits until one more request may go, and gives the limit that it went under."""
        ticket = Event()
        try:
            with self._lock:
                self._waiting.append(ticket)
                self._admit()
            current_cancellation().wait(ticket)
            yield self._most_at_once
        finally:
            with self._lock:
                holder = self._under_way if ticket.is_set() else self._waiting
                holder.remove(ticket)
                self._admit()

    def _admit(self) -> None:
        while self._waiting and len(self._under_way) < self._most_at_once:
            ticket = self._waiting.popleft()
            self._under_way.add(ticket)
            ticket.set()

    def note_crowding(self, limit: float) -> None:
        with self._lock:
            if limit <= self._most_at_once:  # requests that fail together lower it once
                self._most_at_once = max(1, len(self._under_way) // 2)
            self._good_replies = 0

    def note_reply(self) -> None:
        with self._lock:
            self._good_replies += 1
            if self._good_replies % self.PATIENCE == 0:
                self._most_at_once += 1

    def forgot_the_reason(self, response: Any) -> bool:
        """Whether a response has no finish reason, although earlier ones had."""
        with suppress(LookupError, TypeError, AttributeError):
            if not response["choices"][0].get("finish_reason"):
                return self._gives_finish_reasons
            self._gives_finish_reasons = True
        return False


_servers: dict[str, _Server] = {}


def complete(model: Model, body: JSON, tools: Collection[str], tell: Tell | None) -> Any:
    """The response to one request, or a Failure. `tell` gets a streamed one as it arrives."""
    if model.base_url == "demo":
        return _demo_response(body)
    server = _servers.get(model.base_url) or _servers.setdefault(model.base_url, _Server())
    with server.place() as limit:
        began = monotonic()
        result = _ask(model, "chat/completions", body, tools, tell)
        if not isinstance(result, Failure):
            server.note_reply()
        elif result.crowded:
            server.note_crowding(limit)
            # If it went alone, it met other processes' requests, and must get out of their step.
            pause = uniform(0, 8) * (monotonic() - began)
            return result.replace(routine=limit > 1, retry_after=pause)
    return BROKEN_OFF if server.forgot_the_reason(result) else result


def post(model: Model, path: str, body: JSON) -> JSON | Failure:
    """The JSON that another endpoint under the base URL gives, such as "embeddings"."""
    return _ask(model, path, body)


def _ask(
    model: Model, path: str, body: JSON, tools: Collection[str] = (), tell: Tell | None = None
) -> JSON | Failure:
    try:
        with transport.request(model, path, body) as response:
            streamed, chunks = sniff(response.chunks)
            if streamed and response.status == 200:
                joined = join_stream(events(chunks), tools, tell)
                if not isinstance(joined, Failure):
                    response.drain()
                return joined
            result: JSON = parse(b"".join(chunks))
    except transport.TransportError as error:
        return error.failure
    if response.status != 200:
        return _with_advice(classify(result, response.status), model, body, response)
    with suppress(AttributeError, LookupError, TypeError):  # read_response says what is wrong
        if failure := failure_in(result):
            return _with_advice(failure, model, body, response)
    return result


def _with_advice(
    failure: Failure, model: Model, body: JSON, response: transport.Response
) -> Failure:
    status, words = response.status, failure.message.lower()
    if status in (401, 403):
        return advised(failure, "Set LYMAN_API_KEY to a key that the server accepts.")
    if 300 <= status < 400:  # not followed, as the key and the prompt would go where it leads
        moved = response.headers.get("location", "another address")
        return advised(failure, f"It redirects to {moved}: set LYMAN_BASE_URL to match.")
    if "image" in words and b"data:image/gif" in encode(body):
        return advised(failure, "Ollama takes no GIFs: convert the image to PNG or JPEG.")
    is_lost = status in (404, 405) or "unexpected endpoint" in words  # as LM Studio says, in a 200
    if is_lost or (status == 400 and model.name in failure.message):
        return advised(failure, _where_is_the_model(model))
    return failure.replace(retry_after=_seconds(response.headers.get("retry-after", "0")))


def _where_is_the_model(model: Model) -> str:
    given, mended = model.base_url.rstrip("/"), _usual_base_url(model.base_url)
    names = list_models(model)
    is_listed = any(is_name_of(name, model.name) for name in names or ())
    if mended != given and (names is None or is_listed):
        return f"A base URL usually ends in /v1: set LYMAN_BASE_URL={mended}"
    if names is None:
        return f"Check that an OpenAI-compatible server with {model.name!r} is at {mended}."
    if is_listed:
        return ""
    return (
        f"The server has no model {model.name!r}. It has: {', '.join(names[:50]) or 'none'}. "
        f"Set LYMAN_MODEL to one that it has, or fetch it (ollama pull {model.name})."
    )


def _usual_base_url(base_url: str) -> str:
    """`base_url` less any endpoint, of this API or of the server's own, and ending in /v1."""
    url = urlsplit(base_url)
    path = url.path.rstrip("/")
    if versioned := re.match(r"(?i)(.*?)/v1(/|$)", path):
        path = versioned[1]
    else:
        path = re.sub(r"/(api|chat|completions?|models|responses|embeddings)(/.*)?$", "", path)
    return f"{url.scheme}://{url.netloc}{path}/v1"


def _seconds(retry_after: str) -> float:
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time()
    return 0.0


def _glance(model: Model, path: str, body: JSON | None = None) -> tuple[int, Any]:
    """The status and JSON of a request that waits for no generation. 0 if nothing answers."""
    impatient = model.replace(timeout=min(model.timeout, transport.CONNECT_TIMEOUT))
    if model.base_url != "demo":
        with suppress(transport.TransportError), transport.request(impatient, path, body) as got:
            return got.status, parse(b"".join(got.chunks))
    return 0, None


def look_up(model: Model, path: str, body: JSON | None = None) -> Any:
    """The JSON that a quick side request gets, or None if it fails in any way."""
    status, found = _glance(model, path, body)
    return found if status == 200 and not isinstance(found, str) else None


def is_down(model: Model) -> bool:
    """Whether nothing answers at the model's server, or only a proxy does."""
    return model.base_url != "demo" and _glance(model, "models")[0] in (0, 502, 503, 504)


def list_models(model: Model) -> list[str] | None:
    """The names of the server's models, or None if it does not say."""
    with suppress(TypeError, LookupError):
        return [str(each["id"]) for each in look_up(model, "models")["data"] or ()]
    return None


def is_name_of(listed: str, asked: str) -> bool:
    """Whether a name that a server lists is the one that was asked for. Ollama adds a tag."""
    return listed in (asked, f"{asked}:latest")


def served_model(model: Model) -> tuple[str, str] | None:
    """The name of the model that would answer now, and what tells it from others of that name.

    Both are empty if the server does not say. None if nothing answers.
    """
    status, listing = _glance(model, "models")
    if status == 503:  # it is loading a model, which may be any
        return "(loading)", ""
    with suppress(TypeError, LookupError):
        listed = listing["data"]
        named = [each for each in listed if is_name_of(each["id"], model.name)]
        if named or len(listed) == 1:  # llama-server has one model, which answers to any name
            entry = (named or listed)[0]
            return str(entry["id"]), to_text(_marks_of(entry, model))
    return ("", "") if status else None


def _marks_of(entry: JSON, model: Model) -> list[Any]:
    if entry.get("owned_by") == "llamacpp":
        meta, properties = entry.get("meta") or {}, look_up(model, "../props") or {}
        marks = [meta.get("n_params"), meta.get("size"), properties.get("model_path")]
        if transport.is_local(model.base_url):
            with suppress(OSError, TypeError, ValueError):  # a retrained model has the same size
                marks.append(getmtime(properties.get("model_path", "")))
        return marks
    if "root" in entry:  # vLLM's path to the weights
        return [entry["root"]]
    # Ollama's names have a tag, and it dates each model. Others give the time of the request.
    return [entry.get("created")] if ":" in entry["id"] else []


def _demo_response(body: JSON) -> JSON:
    """The scripted model behind LYMAN_BASE_URL=demo. It calls `current_time` and no other tool."""
    last = body["messages"][-1]
    if last["role"] == "tool":
        return completion(f"The current_time tool says: {last['content']}\n{_DEMO}")
    if any(tool["function"]["name"] == "current_time" for tool in body.get("tools", ())):
        return completion("", {"name": "current_time", "arguments": "{}"})
    return completion(_DEMO)
