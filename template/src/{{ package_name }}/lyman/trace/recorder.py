"""Splices a recorder into a circuit. A runner does so when its agent names a trace."""

import os
import sys
from collections.abc import Callable
from contextvars import ContextVar
from datetime import UTC, datetime
from time import monotonic
from typing import TYPE_CHECKING, Any

from ..codec import JSON
from ..conversation import Conversation
from ..host import setting
from ..model import Exchange, Send
from ..pipeline import side_worker
from ..scope import Circuit, current_turn
from ..tools import Call
from ..turn import result_of
from .format import OVERRIDES
from .outline import outline
from .writer import Chain, TraceFile

if TYPE_CHECKING:
    from ..runner import Agent


# How far back a fresh conversation looks for its prompt and tools. One with a history may be a
# resumed session, and searches the whole trace.
RECENT_BYTES = 2 * 2**20

# A turn taken inside another, as by a sub-agent, is a tool's business and is not recorded.
in_turn = ContextVar("in_turn", default=False)


class Tracer:
    """Opens the agent's trace, and gives each of its circuits a recorder."""

    def __init__(self, agent: "Agent") -> None:
        self._agent = agent
        self._file = TraceFile(agent.trace)

    def __call__(self, circuit: Circuit) -> Circuit:
        agent, model = self._agent, self._agent.model
        about = {
            "system_prompt": agent.system_prompt,
            "max_rounds": agent.max_rounds,
            "model": model.name,
            "params": model.params,
            "overrides": [name for name in OVERRIDES if setting(name)],
            "circuit": outline(agent.circuit, circuit),
        }
        return Recorder(self._file, about).splice(circuit)


class Recorder:
    """Takes turns through one circuit, and writes each event as it happens."""

    def __init__(self, file: TraceFile, agent: JSON) -> None:
        self._file, self._agent = file, agent
        self._history, self._requests = Chain(), Chain()
        self._whole = True
        self._turn = ""
        self._asked: Exchange | None = None  # the request under way
        self._attempts: list[Exchange] = []

    def splice(self, circuit: Circuit) -> Circuit:
        return (
            circuit.starting_with(side_worker(self.trace_begin, on_failure=self.trace_failure))
            .wrap("retry", self.trace_model, every=True)
            .wrap("send", self.trace_model, every=True)
            .before("execute", side_worker(self.trace_call, when=is_call), every=True)
            .after("execute", side_worker(self.trace_result, when=is_call), every=True)
        ) | side_worker(self.trace_end)

    def trace_begin(self, conversation: Conversation) -> None:
        if not (self._turn or current_turn().parent or in_turn.get()):
            self._turn, self._began = os.urandom(6).hex(), monotonic()
            self._write("turn", lambda: self._beginning(conversation))

    def trace_end(self, turn: Conversation) -> None:
        history = self._file.history
        self._write(
            "end", lambda: {**result_of(turn), "messages": history(turn.messages, self._history)}
        )
        self._turn = ""

    def trace_failure(self, error: BaseException) -> None:
        if isinstance(error, Exception):
            return self.trace_end(current_turn().failed(error))
        self._write("end", lambda: {"outcome": "interrupted", "error": type(error).__name__})
        self._turn = ""

    def trace_model(self, exchange: Exchange, send: Send) -> Exchange:
        """Around `retry`, records a request and its result. Around `send`, notes each attempt."""
        if not isinstance(exchange, Exchange):  # a stage of yours has the same name
            return send(exchange)
        if self._asked:
            self._note_changes(self._asked, exchange)
            sent = send(exchange)
            if not self._attempts or sent is not self._attempts[-1]:  # `send` inside a `send`
                self._attempts.append(sent)
            return sent
        where = {"round": exchange.conversation.rounds + 1, "url": exchange.model.base_url}
        self._write("request", lambda: {**where, "body": self._body(exchange)})
        self._asked, self._attempts = exchange, []
        try:
            sent = send(exchange)
        finally:
            self._asked = None
        self._note_changes(exchange, sent)  # a cache may have answered before `send`
        self._write("response", lambda: self._result(sent))
        return sent

    def trace_call(self, call: Call) -> None:
        about = {"id": call.id, "name": call.name, "arguments": call.arguments}
        self._write("call", lambda: {"round": call.conversation.rounds, **about})

    def trace_result(self, call: Call) -> None:
        fields = ("id", "result", "failed", "seconds", "traceback")
        self._write("result", lambda: {name: getattr(call, name) for name in fields})

    def _write(self, kind: str, fields: Callable[[], JSON]) -> None:
        if not self._turn:
            return
        at = round(monotonic() - self._began, 6)
        event = {"type": kind, "turn": self._turn, "at": at}
        # Once an event is lost the rest are left out, as a turn with a hole would mislead.
        if kind == "turn" or self._whole:
            self._whole = self._file.append(lambda: event | fields())

    def _beginning(self, conversation: Conversation) -> JSON:
        file = self._file
        file.recall(sys.maxsize if conversation.turn_start > 1 else RECENT_BYTES)
        return {
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "agent": file.value(self._agent),
            "messages": file.history(conversation.messages, self._history),
            "data": {name: file.value(value) for name, value in conversation.data.items()},
            "turn_start": conversation.turn_start,
            "rounds": conversation.rounds,
            "max_rounds": conversation.max_rounds,
        }

    def _note_changes(self, asked: Exchange, sent: Exchange) -> None:
        """A worker inside `retry` may change the request on its way out."""
        if not self._attempts and sent.body is not asked.body and sent.body != asked.body:
            self._write("sent", lambda: {"body": self._body(sent)})

    def _body(self, exchange: Exchange) -> JSON:
        """Each field of the request in its place, with ids for the lists and objects."""
        body = dict(exchange.body)
        for name, value in body.items():
            if name == "messages":
                body[name] = self._file.history(value, self._requests)
            elif isinstance(value, dict | list):
                body[name] = {"value": self._file.value(value)}
        return body

    def _result(self, sent: Exchange) -> JSON:
        reply = sent.reply and {
            "message": self._file.value(sent.reply.message),
            "finish_reason": sent.reply.finish_reason,
            "usage": sent.reply.usage,
        }
        retried = [each.failure.message for each in self._attempts[:-1] if each.failure]
        result = {"reply": reply, "failure": sent.failure, "shown": sent.shown}
        return {**result, "retried": retried, "response": sent.response}


def is_call(item: Any) -> bool:
    return isinstance(item, Call)
