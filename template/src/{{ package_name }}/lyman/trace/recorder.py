"""The splice that records each turn. A runner adds it when its agent names a trace."""

import sys
from datetime import UTC, datetime
from functools import cached_property, partial
from time import monotonic
from traceback import format_exception
from typing import Any
from weakref import WeakKeyDictionary

from ..codec import JSON
from ..conversation import Conversation
from ..host import setting
from ..model import Exchange, Send
from ..pipeline import side_worker
from ..roles import EXECUTE, RETRY, SEND
from ..scope import Circuit, Scope, current_turn, inherited
from ..tools import Call
from ..turn import result_of
from .calls import gatekeepers, terms_of
from .format import OVERRIDES, VERSION
from .outline import outline
from .recording import Recording
from .stages import (
    TRACING,
    AnyStage,
    conversation_in,
    intercepted,
    is_recorded,
    timed,
    with_each_stage,
)
from .writer import Chain, TraceFile

# How far back a fresh conversation looks for its prompt and tools. One with a history may be a
# resumed session, and searches the whole trace.
RECENT_BYTES = 2 * 2**20
SLOW = 0.01  # seconds from which a worker's own time is recorded

_STORED_APART = ("messages", "data", "turn_start", "rounds", "max_rounds")
_OF_AN_ENDING = ("outcome", "answer", "value", "error", "guess")
# All else that a turn has when it goes on after a pause, such as its decisions.
_STATE = [
    name for name in Conversation.__struct_fields__ if name not in _STORED_APART + _OF_AN_ENDING
]


class Tracer:
    """A splice that records turns in `agent.trace`, and with them the turns nested in them."""

    def __init__(self, agent: Any) -> None:
        self.file = TraceFile(agent.trace)
        self.recordings: WeakKeyDictionary[Scope, Recording] = WeakKeyDictionary()
        inherited(self)

    def __call__(self, circuit: Circuit) -> Circuit:
        if circuit.has(TRACING):  # the turn around this one is traced, or is a replay
            return circuit
        return _Recorder(self, circuit).spliced()


class _Recorder:
    """The stages of one circuit, which takes one turn at a time."""

    _turn: Recording

    def __init__(self, tracer: Tracer, circuit: Circuit) -> None:
        self._file, self._recordings = tracer.file, tracer.recordings
        self._circuit = circuit
        self._history, self._requests = Chain(), Chain()
        self._asked: Exchange | None = None  # the request under way
        self._attempts: list[Exchange] = []
        self._held_by: dict[str, str] = {}  # for a call's id, the worker that answered it

    def spliced(self) -> Circuit:
        circuit = with_each_stage(self._circuit, self._watched)
        if circuit.has(RETRY):
            circuit = circuit.wrap(RETRY, self.trace_request)
        if circuit.has(SEND):
            circuit = circuit.wrap(SEND, self.trace_attempt)
        if circuit.has(EXECUTE):
            circuit = circuit.before(EXECUTE, side_worker(self.trace_call))
            circuit = circuit.after(EXECUTE, side_worker(self.trace_result))
        begin = side_worker(self.trace_begin, role=TRACING, on_failure=self.trace_failure)
        return circuit.starting_with(begin) | side_worker(self.trace_end)

    def trace_begin(self, conversation: Conversation) -> None:
        """Records the turn's history and data, in its first round."""
        scope = current_turn()
        if scope in self._recordings:
            return
        parent = self._recordings.get(scope.parent) if scope.parent else None
        self._turn = self._recordings[scope] = Recording(self._file, parent)
        self._turn.write("turn", self._turn.place, partial(self._beginning, conversation))

    def trace_end(self, turn: Conversation, **more: str) -> None:
        """Records the outcome."""
        if turn.outcome:
            self._turn.write("end", result_of(turn) | more, partial(self._state_of, turn))

    def trace_failure(self, error: BaseException) -> None:
        if current_turn() not in self._recordings:
            return
        if isinstance(error, Exception):
            self.trace_end(current_turn().failed(error), traceback="".join(format_exception(error)))
        else:
            self._turn.write("end", {"outcome": "interrupted", "error": type(error).__name__})

    def trace_request(self, exchange: Exchange, send: Send) -> Exchange:
        """Records a request, and what came of it in the end."""
        about = {
            "round": exchange.conversation.rounds + 1,
            "purpose": exchange.purpose,
            "url": exchange.model.base_url,
        }
        self._turn.write("request", about, partial(self._body, exchange))
        self._asked, self._attempts = exchange, []
        try:
            sent = send(exchange)
            self._note_changes(sent)  # a cache may have answered before `send`
        finally:
            self._asked = None
        self._turn.write("response", {}, partial(self._response, sent))
        return sent

    def trace_attempt(self, exchange: Exchange, send: Send) -> Exchange:
        """Records each time that the request goes to the server."""
        if self._asked is None:  # there is no `retry` around this `send`
            return self.trace_request(exchange, partial(self.trace_attempt, send=send))
        self._note_changes(exchange)
        began = self._turn.since_start(monotonic())
        sent = send(exchange)
        self._attempts.append(sent)
        self._turn.write("attempt", {"began": began, "failure": sent.failure})
        return sent

    def trace_call(self, call: Call) -> None:
        """Records a call, and whether its tool is to run."""
        about = {"round": call.conversation.rounds, "id": call.id, **terms_of(call)}
        held_by = self._held_by.pop(call.id, "")
        if call.result is not None or call.needs_approval:
            about["held_by"] = held_by
        if about["confirm"] or "held_by" in about:
            about["gatekeepers"] = self._gatekeepers
        self._turn.write("call", about)

    def trace_result(self, call: Call) -> None:
        """Records what became of a call."""
        fields = ("id", "result", "status", "failed", "unapproved", "seconds", "traceback")
        about = {name: getattr(call, name) for name in fields}
        about["began"] = None if call.started is None else self._turn.since_start(call.started)
        self._turn.write("result", about)

    def _watched(self, stage: AnyStage) -> AnyStage:
        if stage.role in (RETRY, SEND, EXECUTE):  # their events hold their times
            return stage
        if is_recorded(stage):
            stage = intercepted(stage, self._note_data)
        elif stage.kind == "relay":
            stage = intercepted(stage, self._note_hold)
        return timed(stage, self._note_time)

    def _note_time(self, name: str, began: float) -> None:
        if monotonic() - began >= SLOW:
            self._turn.write("worker", {"name": name, "began": self._turn.since_start(began)})

    def _note_hold(self, name: str, fn: Any, item: Any) -> Any:
        given = fn(item)
        if isinstance(given, Call) and isinstance(item, Call) and given.result != item.result:
            self._held_by[given.id] = name
        return given

    def _note_data(self, name: str, fn: Any, item: Any) -> Any:
        given = fn(item)
        old, new = conversation_in(item).data, conversation_in(given).data
        changed = {key: value for key, value in new.items() if key not in old or old[key] != value}
        self._turn.write("fetched", {"name": name}, partial(self._data, changed))
        return given

    def _note_changes(self, sent: Exchange) -> None:
        """A worker inside `retry` may change the request on its way out."""
        if self._asked and not self._attempts and sent.body != self._asked.body:
            self._turn.write("sent", {}, partial(self._body, sent))

    @cached_property
    def _gatekeepers(self) -> list[str]:
        return gatekeepers(current_turn().agent)

    @cached_property
    def _agent(self) -> JSON:
        agent = current_turn().agent
        return {
            "system_prompt": agent.system_prompt,
            "max_rounds": agent.max_rounds,
            "model": agent.model.name,
            "params": agent.model.params,
            "overrides": [name for name in OVERRIDES if setting(name)],
            "circuit": outline(agent.circuit, self._circuit),
        }

    def _beginning(self, conversation: Conversation) -> JSON:
        self._file.recall(sys.maxsize if conversation.turn_start > 1 else RECENT_BYTES)
        state = {name: getattr(conversation, name) for name in _STATE}
        return {
            "version": VERSION,
            "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
            "agent": self._file.value(self._agent),
            **self._state_of(conversation),
            "turn_start": conversation.turn_start,
            "rounds": conversation.rounds,
            "max_rounds": conversation.max_rounds,
            "state": state if conversation.rounds or conversation.decisions else {},
        }

    def _state_of(self, conversation: Conversation) -> JSON:
        messages = self._file.history(conversation.messages, self._history)
        return {"messages": messages, **self._data(conversation.data)}

    def _data(self, data: JSON) -> JSON:
        return {"data": {name: self._file.value(value) for name, value in data.items()}}

    def _body(self, exchange: Exchange) -> JSON:
        """Each field of the request in its place, with ids for the lists and objects."""
        body = dict(exchange.body)
        for name, value in body.items():
            if name == "messages":
                body[name] = self._file.history(value, self._requests)
            elif isinstance(value, dict | list):
                body[name] = {"value": self._file.value(value)}
        return {"body": body}

    def _response(self, sent: Exchange) -> JSON:
        reply = sent.reply and {
            "message": self._file.value(sent.reply.message),
            "finish_reason": sent.reply.finish_reason,
            "usage": sent.reply.usage,
            "model": sent.reply.model,
        }
        retried = [each.failure.message for each in self._attempts[:-1] if each.failure]
        result = {"reply": reply, "failure": sent.failure, "shown": sent.shown}
        return {**result, "retried": retried, "response": sent.response}
