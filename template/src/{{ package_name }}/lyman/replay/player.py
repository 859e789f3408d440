"""A splice that stands in for the server and the tools, in a turn and in those nested in it."""

from collections.abc import Collection
from contextlib import suppress
from contextvars import ContextVar, copy_context
from copy import copy
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from ..conversation import Conversation
from ..host import SetupError
from ..model import Exchange, Send, Unsent
from ..parts.subagent import AgentTool
from ..pipeline import Gang, Role, relay_worker, side_worker
from ..pipeline.stages import Wrapper
from ..roles import EXECUTE, MODEL_CALL, REPLY, RETRY, SEND, SPLIT, TOOL_CALLS
from ..scope import Circuit, Scope, current_turn, inherited
from ..tools import Call, ToolError
from ..tools.call import running_call
from ..trace.stages import (
    TRACING,
    AnyStage,
    conversation_in,
    intercepted,
    is_recorded,
    with_each_stage,
)
from .playback import Playback, Stop

_NO_SEND = (
    "A model call in the circuit has no stage with the role RETRY or SEND, so replay cannot stand "
    "in for the model. Give the worker that calls the server role=SEND, from lyman/roles.py."
)
_NO_EXECUTE = (
    "the reply calls a tool, and replay cannot keep it from running, as today's circuit has no "
    "stages with the roles SPLIT and EXECUTE. Give yours those roles, from lyman/roles.py"
)

# The turn whose request is being followed as far as `send`.
_probing: ContextVar[Scope | None] = ContextVar("probing", default=None)
# The turn whose sub-agent is being replayed, and the id of the call to it.
_delegating: ContextVar[tuple[Scope, str] | None] = ContextVar("delegating", default=None)


class Player:
    """Plays `playback` in the next turn. From round `live_from` on, server and tools are real."""

    playback: Playback
    forks: Collection[int] = ()  # the rounds at which that turn goes live, or once did

    def __init__(self, live_from: int | None = None) -> None:
        self._live_from = live_from
        self._playbacks: WeakKeyDictionary[Scope, Playback | None] = WeakKeyDictionary()
        inherited(self)

    def __call__(self, circuit: Circuit) -> Circuit:
        can_answer = _each_has(circuit, MODEL_CALL, RETRY, SEND)
        if not can_answer or not (circuit.has(RETRY) or circuit.has(SEND)):
            raise SetupError(_NO_SEND)
        begin = side_worker(self.replay_begin, on_failure=self.replay_failure)
        if self._live_from is None:
            begin.role = TRACING  # a replay is not recorded
            circuit = circuit.without("live")  # workers with effects can ask to be left out
        circuit = with_each_stage(circuit, self._for_fetching)
        circuit = circuit.splice(self._for_the_model, self._for_tools)
        return circuit.starting_with(begin) | side_worker(self.replay_end)

    def _for_the_model(self, circuit: Circuit) -> Circuit:
        if circuit.has(RETRY):
            # Unless each `retry` leads to a `send`, to run what is inside it may call a server.
            can_probe = _each_has(circuit, RETRY, SEND)
            circuit = _stand_in(circuit, RETRY, partial(self.replay_request, can_probe))
        if circuit.has(SEND):
            circuit = _stand_in(circuit, SEND, self.replay_send)
        if circuit.has(MODEL_CALL):
            circuit = circuit.before(MODEL_CALL, relay_worker(self.forget_model_at_a_fork))
        return circuit

    def _for_tools(self, circuit: Circuit) -> Circuit:
        roles = (SPLIT, EXECUTE)
        if not all(circuit.has(role) and _each_has(circuit, TOOL_CALLS, role) for role in roles):
            place = MODEL_CALL if circuit.has(MODEL_CALL) else REPLY
            circuit = circuit.after(place, side_worker(self.refuse_calls))
        if not (circuit.has(SPLIT) and circuit.has(EXECUTE)):
            return circuit
        circuit = circuit.after(SPLIT, relay_worker(self.ask_nobody))
        if self._live_from is None:  # whatever `execute` may be today, offline it gets no call
            return circuit.replace(EXECUTE, relay_worker(self.replay_result))
        return circuit.before(EXECUTE, relay_worker(self.replay_result))

    def _for_fetching(self, stage: AnyStage) -> AnyStage:
        return intercepted(stage, self.replay_fetch) if is_recorded(stage) else stage

    def replay_begin(self, conversation: Conversation) -> None:
        """Finds the recording of this turn, in its first round."""
        scope = current_turn()
        if scope in self._playbacks:
            return
        parent, playback = scope.parent, None
        if parent is None or parent not in self._playbacks:
            playback = self.playback
        elif around := self._playing(_round_of(parent.latest), parent):
            caller, call_id = _delegating.get() or (None, None)
            playback = around.nested_turn(conversation, call_id if caller is parent else None)
        self._playbacks[scope] = playback

    def replay_end(self, turn: Conversation) -> None:
        """Compares the outcome and the answer."""
        if turn.outcome and (playback := self._playbacks.get(current_turn())):
            playback.check_ending(turn)

    def replay_failure(self, error: BaseException) -> None:
        if isinstance(error, Exception):
            self.replay_end(current_turn().failed(error))

    def forget_model_at_a_fork(self, conversation: Conversation) -> Conversation:
        """Forgets which model gave the last reply, or a fallback would stay with that one."""
        is_outermost = self._playbacks[current_turn()] is self.playback
        if is_outermost and conversation.rounds + 1 in self.forks:
            return conversation.replace(model=None, model_asked=None)
        return conversation

    def replay_request(self, can_probe: bool, exchange: Exchange, run: Send) -> Exchange:
        """Gives the recorded result, after running any workers that stand just before `send`."""
        playback = self._playing(exchange.conversation.rounds + 1)
        if playback is None:
            return run(exchange)
        if can_probe:
            outer = _probing.set(current_turn())
            try:
                exchange = run(exchange)  # which returns only if a cache answers
            except Unsent as unsent:
                exchange = unsent.exchange
            finally:
                _probing.reset(outer)
        return playback.reply_to(exchange)

    def replay_send(self, exchange: Exchange, run: Send) -> Exchange:
        """Keeps a replayed request from the server."""
        if _probing.get() is current_turn():
            raise Unsent(exchange)
        playback = self._playing(exchange.conversation.rounds + 1)
        return playback.reply_to(exchange) if playback else run(exchange)

    def refuse_calls(self, conversation: Conversation) -> None:
        """Stops at a recorded call, as this circuit would really run it."""
        playback = self._playing(conversation.rounds)
        if playback and conversation.pending_tool_calls:
            playback.differs(conversation.rounds, _NO_EXECUTE, [])

    def ask_nobody(self, call: Call) -> Call:
        """Nobody is asked again. If the call was denied, its recorded result says so."""
        return call.replace(approved=True) if self._playing(call.conversation.rounds) else call

    def replay_result(self, call: Call) -> Call:
        """Gives the call its recorded result, so that it does not run. A sub-agent is replayed."""
        playback = self._playing(call.conversation.rounds)
        if playback is None:
            return call
        answered = playback.result_for(call)
        is_offline = self._live_from is None
        if is_offline and playback.left_in(call.id) and isinstance(call.tool, AgentTool):
            copy_context().run(_delegate, call)
        playback.pass_over(call.id)
        return answered

    def replay_fetch(self, name: str, fn: Any, item: Conversation | Exchange) -> Any:
        conversation = conversation_in(item)
        playback = self._playing(_round_of(conversation))
        data = playback.fetched_by(name) if playback else None
        if data is None:
            return fn(item)
        changed = conversation.with_data(**data)
        return changed if item is conversation else item.replace(conversation=changed)

    def _playing(self, number: int, scope: Scope | None = None) -> Playback | None:
        """What plays this round of the turn, or None if the round is live."""
        playback = self._playbacks[scope or current_turn()]
        if playback is self.playback and self._live_from and number >= self._live_from:
            return None
        return playback


def _stand_in(circuit: Circuit, role: Role, wrapper: Wrapper) -> Circuit:
    """Wraps the stages with `role` and takes the role over, so that a fork is traced whole."""

    def take_role(stage: AnyStage) -> AnyStage:
        if stage.fn is wrapper:
            inner = copy(stage.stages[0])
            stage.role, inner.role = role, None
            stage.stages = (inner, *stage.stages[1:])
        return stage

    return with_each_stage(circuit.wrap(role, wrapper), take_role)


def _each_has(circuit: Circuit, whole: Role, *parts: Role) -> bool:
    """Whether each stage with the role `whole` holds a stage with one of the roles `parts`."""
    stages = [Gang(stage) for _, stage in circuit.walk() if stage.role is whole]
    return all(any(map(stage.has, parts)) for stage in stages)


def _round_of(conversation: Conversation) -> int:
    """Calls that have no result yet belong to the round that made them."""
    return conversation.rounds if conversation.pending_tool_calls else conversation.rounds + 1


def _delegate(call: Call) -> None:
    """Runs a sub-agent's tool, which does nothing but take a turn, and that turn is replayed."""
    running_call.set(call)
    _delegating.set((current_turn(), call.id))
    try:
        with suppress(ToolError):
            call.tool.fn(**call.checked_arguments())
    except Stop as stop:
        if stop.difference:  # or else it was cut short, as by its timeout
            raise
