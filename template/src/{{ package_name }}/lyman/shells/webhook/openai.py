"""The agent as a model: POST /v1/chat/completions and GET /v1/models, in OpenAI's protocol."""

import asyncio
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from time import time
from uuid import uuid4

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from ...codec import JSON, encode
from ...conversation import Conversation
from ...events import Event
from ...runner import Agent
from ...scope import Cancellation, running_cancellation
from ...text import one_line
from ...turn import result_of
from ..events import Refused, log, run_event
from ..network import Patience
from ..serving import Events
from .pacing import Pacer, may_refuse_answers
from .requests import check_sender, event_id_of, json_response, read_object, status_of

NAME = __name__.partition(".")[0]  # of the one model on offer

_SHAPE = 'Send {"messages": [{"role": "user", "content": "your text"}]}.'
_CHANGED = (
    "The turn was answered, but not with the text that had been streamed. "
    "From now on this server sends an answer only when its turn has ended."
)
# OpenAI's SDKs send a request again after most errors, which would run its tools again.
_NO_RETRY = {"X-Should-Retry": "false"}
_STREAM_HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}

# A hash of each recent request whose client hung up in mid-turn, as an SDK does on a timeout.
_abandoned: deque[int] = deque(maxlen=1024)


def openai_routes(events: Events, patience: Patience, token: str) -> list[Route]:
    model = {"id": NAME, "object": "model", "created": int(time()), "owned_by": "lyman"}

    async def list_models(request: Request) -> Response:
        try:
            check_sender(request.headers, token)
        except Refused as refusal:
            return _refusal(refusal)
        return json_response({"object": "list", "data": [model]})

    async def complete_chat(request: Request) -> Response:
        try:
            check_sender(request.headers, token)
            fields = await read_object(request, patience, _SHAPE)
            is_retry = request.headers.get("x-stainless-retry-count", "0") != "0"
            if is_retry and hash(encode(fields)) in _abandoned:
                why = "The first try timed out in mid-turn, and its tools may have run."
                raise Refused(f"{why} Raise the client's timeout before you send it again.")
            return _Completion(events, patience, fields, event_id_of(request))
        except Refused as refusal:
            return _refusal(refusal)

    return [
        Route("/v1/models", list_models),
        Route("/v1/chat/completions", complete_chat, methods=["POST"]),
    ]


def _conversation(agent: Agent, fields: JSON) -> Conversation:
    """What the user and the assistant have said, under the agent's own system prompt."""
    messages = fields.get("messages")
    if not isinstance(messages, list) or not all(isinstance(each, dict) for each in messages):
        raise Refused(f'"messages" must be a list of objects. {_SHAPE}')
    if fields.get("n") not in (None, 1):
        raise Refused('A turn has one answer, so "n" must be 1.')
    said = []
    for message in messages:
        role = message.get("role")
        if role not in ("user", "assistant", "system", "developer", "tool", "function"):
            raise Refused(f"No message can have the role {one_line(repr(role))}. {_SHAPE}")
        if role == "user" or (role == "assistant" and not message.get("tool_calls")):
            said.append({"role": role, "content": _content(message.get("content") or "", role)})
    spoken = [each["role"] for each in messages if each["role"] not in ("system", "developer")]
    if spoken[-1:] != ["user"]:
        raise Refused(f"The last message must be the user's. {_SHAPE}")
    if isinstance(said[-1]["content"], str) and not said[-1]["content"].strip():
        raise Refused("The last message is empty.")
    return agent.new_conversation().with_messages(*said[:-1]).with_next_turn(said[-1])


def _content(content: object, role: str) -> str | list[JSON]:
    parts: list[JSON] = []
    for part in content if isinstance(content, list) else [{"type": "text", "text": content}]:
        match part:
            case {"type": "text", "text": str(text)}:
                parts.append({"type": "text", "text": text})
            # Given any other URL, the model server would fetch whatever a client asked it to.
            case {"type": "image_url", "image_url": {"url": str(url)}} if (
                role == "user" and url.startswith("data:image/")
            ):
                parts.append({"type": "image_url", "image_url": {"url": url}})
            case _:
                raise Refused("A message can hold text, and a user's also data:image/… URLs.")
    if all(part["type"] == "text" for part in parts):
        return "\n\n".join(part["text"] for part in parts)
    return parts


class _Completion(Response):
    """One turn, from its place in the queue to its last byte."""

    # Set once a turn has changed text that was already sent, as a worker of the user's may.
    _has_been_caught_out = False

    def __init__(self, events: Events, patience: Patience, fields: JSON, event_id: str) -> None:
        self._patience, self._fields = patience, fields
        self._headers_out = {"X-Event-Id": event_id}
        self._stamp = {"id": f"chatcmpl-{uuid4().hex}", "created": int(time()), "model": NAME}
        self._has_begun = False
        self._loop = asyncio.get_running_loop()
        self._inbox: asyncio.Queue[Event | None] = asyncio.Queue()
        self._cancellation = Cancellation()
        may_change = self._has_been_caught_out or may_refuse_answers(events.runner.circuit)
        self._pacer = Pacer(is_live=not may_change)

        begun = _conversation(events.runner.agent, fields)
        listener = self._deliver if fields.get("stream") else None
        context = copy_context()
        context.run(running_cancellation.set, self._cancellation)
        job = partial(context.run, run_event, events.runner, begun, event_id, listener)
        self._turn = events.submit_job(job)
        self._turn.add_done_callback(self._deliver_end)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send_message = send
        watcher = asyncio.create_task(self._stop_on_hang_up(receive))
        try:
            await self._send_progress()
            if not self._turn.cancelled():
                await self._finish(self._turn.result(), scope, receive)
        except (OSError, Refused) as error:
            log.info("A connection was dropped: %s", error)
        finally:
            watcher.cancel()
            self._stop()

    async def _send_progress(self) -> None:
        while True:
            try:
                async with asyncio.timeout(self._pacer.patience):
                    event = await self._inbox.get()
            except TimeoutError:
                await self._send_deltas(self._pacer.release())
                continue
            if event is None:
                return
            await self._send_deltas(self._pacer.take(event))

    def _deliver(self, event: Event | None) -> None:
        with suppress(RuntimeError):  # the loop has closed, so nobody is listening
            self._loop.call_soon_threadsafe(self._inbox.put_nowait, event)

    def _deliver_end(self, done: Future[Conversation]) -> None:
        self._deliver(None)

    async def _stop_on_hang_up(self, receive: Receive) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        self._stop()

    def _stop(self) -> None:
        if not self._turn.cancel() and not self._turn.done():  # it is past the queue, and running
            _abandoned.append(hash(encode(self._fields)))
            self._cancellation.cancel()

    async def _finish(self, turn: Conversation, scope: Scope, receive: Receive) -> None:
        is_answered = turn.outcome == "answered"
        if not is_answered:
            await self._send_deltas(self._pacer.set_aside())
        if self._has_begun and not is_answered:
            await self._send_data(encode(_failure(turn)), last=True)
        elif is_answered and self._fields.get("stream"):
            await self._send_answer(turn)
        else:
            body = self._whole(turn) if is_answered else _failure(turn)
            response = json_response(body, status_of(turn), self._headers_out | _NO_RETRY)
            await response(scope, receive, self._send_message)

    def _whole(self, turn: Conversation) -> JSON:
        message = {"role": "assistant", "content": turn.answer}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        usage = result_of(turn)["usage"]
        return {**self._stamp, "object": "chat.completion", "choices": [choice], "usage": usage}

    async def _send_answer(self, turn: Conversation) -> None:
        rest = self._pacer.finish(turn.answer or "")
        if rest is None:
            _Completion._has_been_caught_out = True
            return await self._send_data(encode(_error(_CHANGED, "agent_error", "changed")), True)
        await self._send_deltas(rest)
        await self._send_delta({}, finish_reason="stop")
        options = self._fields.get("stream_options")
        if isinstance(options, dict) and options.get("include_usage"):
            await self._send_chunk(choices=[], usage=result_of(turn)["usage"])
        await self._send_data(b"[DONE]", last=True)

    async def _send_deltas(self, deltas: list[JSON]) -> None:
        for delta in deltas:
            await self._send_delta(delta)

    async def _send_delta(self, delta: JSON, finish_reason: str | None = None) -> None:
        delta = delta if self._has_begun else {"role": "assistant", **delta}
        await self._send_chunk(
            choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}]
        )

    async def _send_chunk(self, **fields: object) -> None:
        await self._send_data(encode({**self._stamp, "object": "chat.completion.chunk", **fields}))

    async def _send_data(self, data: bytes, last: bool = False) -> None:
        async with self._patience.waiting("the client to take its reply"):
            if not self._has_begun:  # only now, so that an early failure has a status of its own
                self._has_begun = True
                await self._send_message(_stream_start(self._headers_out))
            body = b"data: %b\n\n" % data
            await self._send_message(
                {"type": "http.response.body", "body": body, "more_body": not last}
            )


def _stream_start(headers: dict[str, str]) -> Message:
    headers = {"Content-Type": "text/event-stream", **_STREAM_HEADERS, **headers}
    raw = [(name.lower().encode(), value.encode("latin-1")) for name, value in headers.items()]
    return {"type": "http.response.start", "status": 200, "headers": raw}


def _failure(turn: Conversation) -> JSON:
    code = "context_length_exceeded" if turn.outcome == "overflow" else str(turn.outcome)
    return _error(turn.error or "", "agent_error", code)


def _refusal(refusal: Refused) -> Response:
    kind = "server_error" if refusal.outcome == "busy" else "invalid_request_error"
    return json_response(_error(refusal.report()["error"], kind, refusal.outcome), refusal.status)


def _error(message: str, kind: str, code: str) -> JSON:
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}
