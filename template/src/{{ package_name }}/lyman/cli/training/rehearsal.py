"""Takes a lesson through today's circuit, to see what it would send. No model or tool is called."""

from collections import deque
from collections.abc import Sequence

from ...codec import JSON
from ...conversation import Conversation
from ...host import SetupError
from ...model import Exchange, Failure, Send, Unsent
from ...parts.cache import Attempt, attempt
from ...parts.structured import structure_of
from ...parts.trained import TAG, read_training, record_of
from ...pipeline import relay_worker
from ...roles import APPROVE, RETRY, SEND, SPLIT
from ...runner import Agent, Circuit, Runner, current_turn
from ...scope import Strays, inherited
from ...tools import Call, ToolError
from .lessons import Round

PROBE = "What can you do?"


class Unfit(BaseException):
    """Today's agent would not take this turn. Not an Exception, so that no worker catches it."""

    def __init__(self, reason: str, detail: str = "") -> None:
        self.reason, self.detail = reason, detail


class Rehearsal:
    def __init__(self, agent: Agent) -> None:
        self._runner = Runner(agent.replace(trace=""), self._stand_in, inherited(_offline))
        self._requests: list[JSON] = []

    def rounds_of(self, begun: Conversation, script: Sequence[JSON]) -> list[Round]:
        """Each request with its reply from `script`. Raises Unfit if the turn goes otherwise."""
        replies = [_without_thinking(each) for each in script if each["role"] == "assistant"]
        if not replies:
            raise Unfit("it has no reply of the assistant's")
        results = {m["tool_call_id"]: m["content"] for m in script if m["role"] == "tool"}
        turn = self._play(begun, replies, results)
        if not self._requests:
            raise Unfit("the circuit asks no model for it", turn.error or "")
        is_accepted = "tool_calls" in replies[-1] or turn.outcome in ("answered", "unsure")
        if self._replies or not is_accepted:
            raise Unfit("today's agent would not accept its answer", _complaint(turn))
        return list(zip(self._requests, replies, strict=False))

    def probe(self) -> JSON:
        """The request that the agent sends for one fixed input."""
        try:
            turn = self._play(
                self._runner.agent.new_conversation().with_user_message(PROBE), [], {}
            )
        except Unfit as unfit:
            raise SetupError(f"This agent's request cannot be seen: {unfit.reason}.") from None
        if not self._requests:
            raise SetupError(turn.error or "The agent's circuit asks no model.")
        return self._requests[0]

    def _play(self, begun: Conversation, replies: list[JSON], results: JSON) -> Conversation:
        self._replies = deque(replies)
        self._results = results
        self._requests = []
        outside = attempt.set(Attempt())  # as under eval, `examples` hides a case's own row
        try:
            with Strays.adopted():
                return self._runner.run(begun)
        finally:
            attempt.reset(outside)

    def _stand_in(self, circuit: Circuit) -> Circuit:
        circuit = circuit.without("pause").wrap(RETRY, self._scripted_reply)
        if circuit.has(SPLIT):
            circuit = circuit.before(APPROVE, relay_worker(self._scripted_result))
        return circuit

    def _scripted_reply(self, exchange: Exchange, send: Send) -> Exchange:
        try:
            exchange = send(exchange)  # which returns only if a cache answers
        except Unsent as unsent:
            exchange = unsent.exchange
        if exchange.purpose:
            raise Unfit("it is so long that the circuit would ask for a summary")
        self._requests.append(exchange.body)
        if not self._replies:
            return exchange.with_failure(Failure(""))
        reply = self._replies.popleft()
        reason = "tool_calls" if "tool_calls" in reply else "stop"
        return exchange.with_response({"choices": [{"message": reply, "finish_reason": reason}]})

    def _scripted_result(self, call: Call) -> Call:
        try:
            call.checked_arguments()
        except ToolError as error:
            raise Unfit("a call does not fit today's tools", str(error)) from None
        if call.id not in self._results and self._replies:
            raise Unfit("a call has no result", call.name)
        return call.with_result(self._results.get(call.id, ""))


def _offline(circuit: Circuit) -> Circuit:
    return circuit.without("live").replace(SEND, relay_worker(_stop_short))


def _stop_short(exchange: Exchange) -> Exchange:
    if current_turn().parent:
        raise Unfit("the circuit asks another agent on the way; export that agent by itself")
    raise Unsent(exchange)


def _without_thinking(reply: JSON) -> JSON:
    return {key: reply[key] for key in ("role", "content", "tool_calls") if key in reply}


def _complaint(turn: Conversation) -> str:
    later = turn.messages[turn.turn_start + 1 :]
    return next((m["content"] for m in later if m["role"] == "user"), turn.error or "")


def check_trained(agent: Agent) -> None:
    """Raises SetupError if `agent` uses a model from `lyman train`, and sends it something else."""
    circuit = Runner(agent.replace(trace="")).circuit
    tags = [tag for _, stage in circuit.walk() for tag in stage.tags if tag.startswith(TAG)]
    name = tags[0].removeprefix(TAG) if tags else agent.model.name.removesuffix(":latest")
    if not tags and not record_of(name).is_file():
        return
    training, probe, structure = (
        read_training(name),
        Rehearsal(agent).probe(),
        structure_of(circuit),
    )
    training.check("a prompt", training.probe, probe["messages"])
    training.check("tools", training.tools, probe.get("tools", []))
    training.check("a schema", training.schema, structure and structure.schema)
