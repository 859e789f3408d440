"""The default `send` worker: one request to an OpenAI-compatible server."""

from contextlib import suppress
from email.utils import parsedate_to_datetime
from time import time
from typing import Any

from ...codec import JSON
from ..config import Model
from ..exchange import Exchange
from ..reply import Delta, Failure
from . import transport
from .events import events, parse, sniff
from .failures import classify
from .stream import join_stream


def send(exchange: Exchange) -> Exchange:
    """Posts the request to the model's server, and reads the response, streamed or not."""
    if exchange.model.base_url == "demo":
        from .demo import demo_response

        return exchange.with_response(demo_response(exchange.body))
    shown = False

    def tell(deltas: list[Delta]) -> None:
        nonlocal shown
        if deltas:
            shown = True
            exchange.tell(deltas)

    try:
        with transport.request(exchange.model, "chat/completions", exchange.body) as response:
            streamed, body = sniff(response.chunks)
            result: Any
            if response.status != 200:
                result = _refusal(exchange.model, response, parse(b"".join(body)))
            elif not streamed:
                result = parse(b"".join(body))
            else:
                result = join_stream(
                    events(body), exchange.tool_names, tell if exchange.listeners else None
                )
                if not isinstance(result, Failure):
                    response.drain()
    except transport.TransportError as error:
        result = error.failure
    sent = exchange.replace(shown=True) if shown else exchange
    if isinstance(result, Failure):
        return sent.with_failure(result)
    sent = sent.with_response(result)
    if sent.failure and "unexpected endpoint" in sent.failure.message.lower():  # LM Studio's 404
        return sent.with_failure(_advised(sent.failure, _where_is_the_model(sent.model)))
    return sent


def post(model: Model, path: str, body: JSON) -> JSON | Failure:
    """The JSON that another endpoint under the base URL gives, such as "embeddings"."""
    try:
        with transport.request(model, path, body) as response:
            result = parse(b"".join(response.chunks))
    except transport.TransportError as error:
        return error.failure
    if response.status != 200:
        return _refusal(model, response, result)
    return result if isinstance(result, dict) and not result.get("error") else classify(result)


def _refusal(model: Model, response: transport.Response, body: Any) -> Failure:
    failure = classify(body, response.status)
    if response.status in (401, 403):
        return _advised(failure, "Set LYMAN_API_KEY to a key that the server accepts.")
    if 300 <= response.status < 400:
        moved = response.headers.get("location", "another address")
        return _advised(failure, f"It redirects to {moved}: set LYMAN_BASE_URL to match.")
    if response.status in (404, 405) or (response.status == 400 and model.name in failure.message):
        return _advised(failure, _where_is_the_model(model))
    return failure.replace(retry_after=_seconds(response.headers.get("retry-after", "0")))


def _advised(failure: Failure, advice: str) -> Failure:
    return failure.replace(message=f"{failure.message.rstrip('.')}. {advice}".strip())


def is_down(model: Model) -> bool:
    """Whether nothing answers at the model's server, or only a proxy does."""
    try:
        with transport.request(transport.impatient(model), "models") as response:
            b"".join(response.chunks)  # or the connection could not be used again
            return response.status in (502, 503, 504)
    except transport.TransportError:
        return model.base_url != "demo"


def list_models(model: Model) -> list[str] | None:
    """The names of the server's models, or None if it does not say."""
    with suppress(TypeError, LookupError):
        return [str(each["id"]) for each in transport.look_up(model, "models")["data"] or ()]
    return None


def _where_is_the_model(model: Model) -> str:
    base_url = model.base_url.rstrip("/").removesuffix("/chat/completions")
    names = list_models(model)
    if names is None or not base_url.endswith("/v1"):
        mended = base_url.removesuffix("/api").removesuffix("/v1") + "/v1"
        if mended == model.base_url.rstrip("/"):
            return f"Check that an OpenAI-compatible server with {model.name!r} is at {mended}."
        if names is None or model.name in names:
            return f"A base URL usually ends in /v1: set LYMAN_BASE_URL={mended}"
    if model.name in names or f"{model.name}:latest" in names:
        return ""
    return (
        f"The server has no model {model.name!r}. It has: {', '.join(names[:50]) or 'none'}. "
        f"Set LYMAN_MODEL to one that it has, or fetch it (ollama pull {model.name})."
    )


def _seconds(retry_after: str) -> float:
    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError):
        return parsedate_to_datetime(retry_after).timestamp() - time()
    return 0.0
