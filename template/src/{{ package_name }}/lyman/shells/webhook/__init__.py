"""A supplier over HTTP. This folder is the only importer of Starlette and uvicorn."""

import asyncio
import socket
from functools import partial
from ipaddress import ip_address
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from uvicorn.protocols.http.h11_impl import H11Protocol

from ...codec import JSON
from ...conversation import Conversation
from ...host import SetupError, setting
from ...parts.sessions import Session, SessionConflict, check_name, save_turn
from ...runner import Runner
from ...text import one_line
from ...turn import result_of
from ..events import Refused, checked_input, log, run_event
from ..network import BACKLOG, Patience, address, listen, where
from ..serving import Events
from .openai import openai_routes
from .requests import check_sender, event_id_of, json_response, read_object, status_of

_SHAPE = 'Send {"input": "your text"}.'
_DECISIONS = 'Send {"session": NAME, "decisions": {CALL_ID: true, false or "a reason to deny"}}.'


def webhook(events: Events) -> None:
    token, patience = setting("LYMAN_TOKEN"), Patience(events)
    host, port = address()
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
        event_id = event_id_of(request)
        try:
            check_sender(request.headers, token)
            fields = await read_object(request, patience, _SHAPE)
            _check_event(fields)
            job = partial(_take_turn, events.runner, fields, event_id)
            turn = await asyncio.wrap_future(events.submit_job(job))
        except Refused as refusal:
            return json_response(refusal.report(), refusal.status)
        return json_response(result_of(turn), status_of(turn), {"X-Event-Id": event_id})

    async def health(request: Request) -> Response:
        return json_response({"status": "ok"})

    own_routes = [Route("/events", post_event, methods=["POST"]), Route("/health", health)]
    return Starlette(routes=own_routes + openai_routes(events, patience, token))


def _check_event(fields: JSON) -> None:
    if "decisions" in fields:
        decisions = fields["decisions"]
        if fields.keys() != {"session", "decisions"} or not isinstance(decisions, dict):
            raise Refused(f"Decisions come in an object, with a session alone. {_DECISIONS}")
        if not decisions or not all(isinstance(each, bool | str) for each in decisions.values()):
            raise Refused(f"A decision is missing, or of the wrong type. {_DECISIONS}")
    elif "input" not in fields:
        raise Refused(f'The body has no field "input". {_SHAPE}')
    elif unknown := fields.keys() - {"input", "session"}:
        raise Refused(f'The field "{one_line(min(unknown))}" is not known. {_SHAPE}')
    else:
        checked_input(fields["input"])
    try:
        if "session" in fields:
            check_name(fields["session"])
    except SetupError as error:
        raise Refused(str(error)) from None


def _take_turn(runner: Runner, fields: JSON, event_id: str) -> Conversation:
    """This runs once the event has a slot, so decisions that are told `busy` are not used up."""
    if "session" not in fields:
        return run_event(runner, fields["input"], event_id)
    try:
        session = Session(fields["session"], caller_saves=True)
        if "decisions" in fields:
            begun = session.decide(runner, fields["decisions"])
        else:
            begun = session.begin(runner, fields["input"])
    except SetupError as error:
        raise Refused(str(error), 409 if isinstance(error, SessionConflict) else 500) from None
    return save_turn(run_event(runner, begun, event_id))


async def _serve(application: Starlette, listener: socket.socket, patience: Patience) -> None:
    class Connection(H11Protocol):
        """uvicorn would wait for ever on a client that sends half a header, or takes no reply."""

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._watch(idle_after=False)

        def _watch(self, idle_after: object) -> None:
            is_stuck = self.transport.is_closing()  # on a reply that the client does not take
            if is_stuck or self.cycle is idle_after:  # or there was no request since the last look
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
