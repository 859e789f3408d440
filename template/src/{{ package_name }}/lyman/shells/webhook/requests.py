"""What all of the webhook's routes share: who may send, how much, and JSON in and out."""

import asyncio
from contextlib import suppress
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit
from uuid import uuid4

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from ...codec import JSON, decode, encode
from ...conversation import Conversation
from ...host import setting
from ..events import Refused
from ..network import GRACE, MAX_EVENT_BYTES, Patience, sent_text

_RETRY = {"Retry-After": "5"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: _RETRY, 503: _RETRY}


async def read_object(request: Request, patience: Patience, shape: str) -> JSON:
    """The request's JSON object. `shape` tells a sender who got it wrong what to send."""
    # A page can post text and forms to any site, but JSON only with that site's consent.
    content_type = request.headers.get("content-type", "").partition(";")[0]
    if content_type.strip().lower() != "application/json":
        raise Refused("Send the header Content-Type: application/json.", 415)
    async with patience.waiting("the rest of the body"):
        body = await _read_body(request)
    try:
        fields = decode(sent_text(body, "the body"))
    except ValueError as error:
        raise Refused(f"The body is not JSON ({error}). {shape}") from None
    if not isinstance(fields, dict):
        raise Refused(f"The body is not a JSON object. {shape}")
    return fields


def event_id_of(request: Request) -> str:
    return request.headers.get("x-event-id") or str(uuid4())


def status_of(turn: Conversation) -> int:
    """As with the script's exit codes: an answer, a failure, or no answer that can be trusted."""
    return {"answered": 200, "error": 502}.get(turn.outcome or "", 422)


def json_response(body: JSON, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    kind = _Lingering if status == 413 else Response
    headers = _HEADERS.get(status, {}) | (headers or {})
    return kind(encode(body), status, headers, "application/json")


class _Lingering(Response):
    """Goes out at once, and then discards input for a moment.

    Many clients read only once they have sent everything, and would see just a broken pipe.
    """

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = {"status": self.status_code, "headers": self.raw_headers}
        await send({"type": "http.response.start", **start})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(GRACE):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})


def check_sender(headers: Headers, token: str) -> None:
    if token:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not compare_digest(given.strip().encode(), token.encode()):
            raise Refused("Send the header Authorization: Bearer <the server's LYMAN_TOKEN>.", 401)
    elif "origin" in headers:
        raise Refused("The Origin header shows a web page, which needs LYMAN_TOKEN set.", 403)
    elif not _names_loopback(headers.get("host", "")):  # a page's own name may resolve to us
        raise Refused("The Host header must be localhost, unless LYMAN_TOKEN is set.", 403)


def _names_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name in ("localhost", setting("LYMAN_HOST") or None) or ip_address(name).is_loopback
    except ValueError:
        return False


async def _read_body(request: Request) -> bytearray:
    too_large = f"The body is larger than {MAX_EVENT_BYTES >> 20} MiB. Send less."
    if int(request.headers.get("content-length", 0)) > MAX_EVENT_BYTES:
        raise Refused(too_large, 413)
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_EVENT_BYTES:
                raise Refused(too_large, 413)
    except ClientDisconnect:
        raise Refused("The client hung up before the end of the body.") from None
    return body
