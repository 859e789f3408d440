"""A supplier over HTTP: POST /events and GET /health. Only this imports Starlette and uvicorn."""

import asyncio
import socket
from contextlib import suppress
from hmac import compare_digest
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from ..codec import JSON, decode, encode
from ..host import SetupError, setting
from ..text import one_line
from ..turn import result_of
from .events import Refused, checked_input, log
from .network import BACKLOG, GRACE, MAX_EVENT_BYTES, Patience, address, listen, text_of, where
from .serving import Events

_SHAPE = 'Send {"input": "your text"}.'
_RETRY = {"Retry-After": "5"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: _RETRY, 503: _RETRY}


def webhook(events: Events) -> None:
    token, patience, (host, port) = setting("LYMAN_TOKEN"), Patience(events), address()
    if not (token.isascii() and token.isprintable()):
        raise SetupError("LYMAN_TOKEN holds a line break or a character that is not ASCII.")
    if not token and not ip_address(host).is_loopback:
        raise SetupError(
            f"On {host}, anyone who can reach this machine could run your agent. "
            "Set LYMAN_TOKEN to a long random secret, or unset LYMAN_HOST."
        )
    with listen(host, port) as listener:
        asyncio.run(_serve(_application(events, patience, token), listener, patience))


def _application(events: Events, patience: Patience, token: str) -> Starlette:
    async def post_event(request: Request) -> Response:
        try:
            _check_sender(request.headers, token)
            async with patience.waiting("the rest of the body"):
                text = _input_of(await _read_body(request))
            event_id = request.headers.get("x-event-id", "")
            turn = await asyncio.wrap_future(events.submit(text, event_id))
        except Refused as refusal:
            return _json(refusal.report(), refusal.status, _HEADERS.get(refusal.status))
        # As with the script's exit codes: a failure, or no answer that can be trusted.
        status = 200 if turn.outcome == "answered" else 502 if turn.outcome == "error" else 422
        return _json(result_of(turn), status, {"X-Event-Id": turn.data.get("event_id", "")})

    async def health(request: Request) -> Response:
        return _json({"status": "ok"})

    return Starlette(
        routes=[Route("/events", post_event, methods=["POST"]), Route("/health", health)]
    )


def _json(body: JSON, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    kind = _Lingering if status == 413 else Response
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


def _check_sender(headers: Headers, token: str) -> None:
    if token:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not compare_digest(given.strip().encode(), token.encode()):
            raise Refused("Send the header Authorization: Bearer <the server's LYMAN_TOKEN>.", 401)
    elif "origin" in headers:
        raise Refused("The Origin header shows a web page, which needs LYMAN_TOKEN set.", 403)
    elif not _names_loopback(headers.get("host", "")):  # a page's own name may resolve to us
        raise Refused("The Host header must be localhost, unless LYMAN_TOKEN is set.", 403)
    # A page can post text and forms to any site, but JSON only with that site's consent.
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise Refused("Send the header Content-Type: application/json.", 415)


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


def _input_of(body: bytearray) -> str:
    try:
        fields = decode(text_of(body))
    except ValueError as error:
        raise Refused(f"The body is not JSON ({error}). {_SHAPE}") from None
    if not isinstance(fields, dict):
        raise Refused(f"The body is not a JSON object. {_SHAPE}")
    if "input" not in fields:
        raise Refused(f'The body has no field "input". {_SHAPE}')
    if unknown := fields.keys() - {"input"}:
        raise Refused(f'The field "{one_line(min(unknown))}" is not known. {_SHAPE}')
    return checked_input(fields["input"])


async def _serve(application: Starlette, listener: socket.socket, patience: Patience) -> None:
    class Connection(H11Protocol):
        """uvicorn would wait for ever on a client that sends half a header, or takes no reply."""

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._watch(idle_after=False)

        def _watch(self, idle_after: object) -> None:
            if self.cycle is idle_after:  # no request since the last look
                self.transport.abort()
            idle = self.cycle is None or self.cycle.response_complete
            self._timer = self.loop.call_later(patience.seconds, self._watch, idle and self.cycle)

        def connection_lost(self, exc: Exception | None) -> None:
            self._timer.cancel()
            super().connection_lost(exc)

    config = uvicorn.Config(
        application,
        http=Connection,
        ws="none",
        lifespan="off",
        backlog=BACKLOG,
        log_config=None,
        access_log=False,
        proxy_headers=False,
    )
    server = uvicorn.Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    log.info("Listening on http://%s", where(listener))
    await patience.until_stopping()
    server.should_exit = True
    await serving
