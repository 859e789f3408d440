"""A splice that stands in for the server and the tools, with what one turn recorded."""

from collections import deque
from collections.abc import Callable
from typing import NoReturn

from ..codec import JSON
from ..conversation import Conversation
from ..host import SetupError
from ..model import Exchange, Failure, Reply, Send, without_streaming
from ..pipeline import Gang, relay_worker
from ..runner import Circuit
from ..text import one_line
from ..tools import Call
from ..trace.reader import Trace, Turn
from ..trace.recorder import is_call
from .difference import Difference, differences


class Stop(BaseException):
    """Ends a replayed turn. Not an Exception, so that no worker takes it for a failure."""

    def __init__(self, difference: Difference | None) -> None:
        self.difference = difference  # None where the recording itself was cut short


class _Reached(BaseException):
    """Carries a request back out from the point where it would have been sent."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange


class Player:
    """Rounds from `live_from` on go to the real server and tools, and nothing is compared."""

    def __init__(self, trace: Trace, live_from: int | None = None) -> None:
        self._trace, self._live_from = trace, live_from
        self._probing = False

    def load(self, turn: Turn) -> None:
        self._turn = turn
        self.requests = deque(turn.steps_of("request"))  # those that are yet to be made
        self._calls = deque(turn.steps_of("call"))

    def __call__(self, circuit: Circuit) -> Circuit:
        stages = [stage for _, stage in circuit.walk()]
        names = {stage.name for stage in stages}
        if not names & {"retry", "send"}:
            raise SetupError(
                "The circuit has no stage called 'retry' or 'send', so replay cannot stand in for "
                'the model. Give the worker that calls the server name="send".'
            )
        self._has_execute = {"split", "execute"} <= names
        # Unless each `retry` leads to a `send`, to run what is inside it may call a server.
        self._can_probe = all(
            isinstance(stage, Gang) and any(inner.name == "send" for _, inner in stage.walk())
            for stage in stages
            if stage.name == "retry"
        )
        if self._live_from is None:  # workers with effects of their own can ask to be left out
            circuit = circuit.without("live")
        circuit = (
            circuit.wrap("retry", self.retry, every=True)
            .wrap("send", self.send, every=True)
            .after("split", relay_worker(self.approved, when=is_call), every=True)
            .before("execute", relay_worker(self.recorded_result, when=is_call), every=True)
        )
        # Whatever else `execute` may be today, offline it gets no call.
        if self._live_from is None:
            return circuit.wrap("execute", _unless_call, every=True)
        return circuit.before("chat_completion", relay_worker(self.going_live), every=True)

    def going_live(self, conversation: Conversation) -> Conversation:
        """Forgets which model gave the last reply, or a fallback would stay with that one."""
        first = conversation.rounds + 1 == self._live_from
        return conversation.replace(model=None, model_asked=None) if first else conversation

    def retry(self, exchange: Exchange, run: Send) -> Exchange:
        """Gives the recorded result, after running any workers that stand just before `send`."""
        if self._probing or not self._replays(exchange):
            return run(exchange)
        if self._can_probe:
            self._probing = True
            try:
                exchange = run(exchange)  # which returns only if a cache answers
            except _Reached as reached:
                exchange = reached.exchange
            finally:
                self._probing = False
        return self._recorded_reply(exchange)

    def send(self, exchange: Exchange, run: Send) -> Exchange:
        """Keeps a replayed request from the server."""
        if self._probing:
            raise _Reached(exchange)
        return self._recorded_reply(exchange) if self._replays(exchange) else run(exchange)

    def approved(self, call: Call) -> Call:
        """Nobody is asked again. If the call was denied, its recorded result says so."""
        return call if self._is_live(call.conversation.rounds) else call.replace(approved=True)

    def recorded_result(self, call: Call) -> Call:
        """Gives the call its recorded result, so that it does not run."""
        number = call.conversation.rounds
        if self._is_live(number):
            return call
        step = next((s for s in self._calls if (s["round"], s["id"]) == (number, call.id)), None)
        if step is None or "ended" not in step:
            self._ran_out(number, f"the trace has no result for a call to {one_line(call.name)}")
        self._calls.remove(step)
        today = {"name": call.name, "arguments": call.arguments}
        self._compare(number, "a tool call differs", {name: step[name] for name in today}, today)
        if call.result is not None:  # a worker of today's has already answered it
            return call
        return call.replace(result=step["result"], status="failed" if step["failed"] else "ran")

    def _replays(self, item: object) -> bool:
        return isinstance(item, Exchange) and not self._is_live(item.conversation.rounds + 1)

    def _is_live(self, number: int) -> bool:
        return self._live_from is not None and number >= self._live_from

    def _recorded_reply(self, exchange: Exchange) -> Exchange:
        number = exchange.conversation.rounds + 1
        if not self.requests or (self._live_from and self.requests[0]["round"] != number):
            self._ran_out(number, "today's circuit makes a request that the trace does not have")
        step = self.requests.popleft()
        bodies = map(without_streaming, (self._trace.body(step), exchange.body))
        self._compare(number, "the request differs", *bodies)
        if "ended" not in step:
            self._ran_out(number, "the trace has no reply to this request")
        reply = failure = None
        if step["failure"]:
            failure = Failure.from_plain(step["failure"])
        elif step["reply"]:
            message = self._trace.values[step["reply"]["message"]]
            reply = Reply.from_plain({**step["reply"], "message": message})
            if "tool_calls" in message and not self._has_execute:
                raise Stop(Difference(self._turn.number, number, _NO_EXECUTE))
        result = {"response": step["response"], "shown": step["shown"]}
        return exchange.replace(reply=reply, failure=failure, **result)

    def _compare(self, number: int, what: str, recorded: JSON, today: JSON) -> None:
        if self._live_from is None and (lines := differences(recorded, today)):
            raise Stop(Difference(self._turn.number, number, what, lines))

    def _ran_out(self, number: int, what: str) -> NoReturn:
        expected = self._turn.was_cut_short and self._live_from is None
        raise Stop(None if expected else Difference(self._turn.number, number, what))


_NO_EXECUTE = (
    "the reply calls a tool, and replay cannot keep it from running, as today's circuit has no "
    'tool_execution with an `execute`. If you replaced that stage, give yours name="execute"'
)


def _unless_call(item: object, run: Callable[[object], object]) -> object:
    return item if is_call(item) else run(item)
