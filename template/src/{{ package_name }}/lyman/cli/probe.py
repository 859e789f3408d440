"""Doctor's checks that run the user's circuit, with a stand-in for the model and for each tool."""

import os
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from uuid import uuid4

import click

from ..codec import JSON
from ..conversation import Conversation
from ..host import SetupError
from ..model import Exchange, Model, completion
from ..pipeline import relay_worker
from ..roles import EXECUTE, REQUEST, SEND
from ..runner import Agent, Circuit, Runner
from ..scope import Strays, current_turn, inherited
from ..tools import Call, toolbox
from .project import PACKAGE, check_trained, load_agent

# Nobody has a tool of this name, so none can run, however the circuit has been rewired.
PROBE_CALL: JSON = {"name": "lyman_doctor_probe", "arguments": {}}
ROUNDS = 20
MAX_REQUESTS = 200  # with those of nested turns
# The user's schema, checks or threshold may well reject a made-up answer.
COMPLETE = ("answered", "invalid", "unsure")


def schemas_build() -> Iterator[str]:
    # Tools that are kept elsewhere are built with the circuit, in the next check.
    if find_spec(f"{PACKAGE}.tools"):
        try:
            toolbox(getattr(import_module(f"{PACKAGE}.tools"), "TOOLS", []))
        except SetupError as error:
            yield str(error)


def tool_round() -> Iterator[str]:
    # Parts and inner agents read these for themselves, and would write a trace or call a server.
    for name in ("LYMAN_TRACE", "LYMAN_EMBED_BASE_URL", "LYMAN_EMBED_MODEL"):
        os.environ.pop(name, None)
    agent = load_agent()
    try:
        check_trained(agent)
    except SetupError as error:
        yield str(error)
        return
    agent = agent.replace(model=_offline(agent.model), max_rounds=ROUNDS, trace="")
    # A new question each time, or a cache would answer in place of the stand-in.
    question = f"What time is it? ({uuid4()})"
    model = StandIn(calls_a_tool=True)
    turn = _probe(agent, model, question)
    complete = turn.rounds > 1 and any(message["role"] == "tool" for message in turn.messages)
    if not complete and model.was_offered_tools is False:
        # An agent that offers no tools has only to answer.
        model, complete = StandIn(calls_a_tool=False), True
        turn = _probe(agent, model, f"Hello. ({uuid4()})")

    if complete and turn.outcome in COMPLETE:
        return
    if model.was_offered_tools is None and turn.outcome == "answered":
        click.echo("note  A stage answered the probe before it reached the model.")
    elif model.last_answered_a_nested_turn and turn.outcome != "answered":
        click.echo(
            f"note  The probe got no further than a sub-agent's made-up answer: {turn.error}"
        )
    elif turn.outcome not in COMPLETE:
        yield f"The turn ended as {turn.outcome}: {turn.error}\nCheck circuit() in agent.py."
    else:
        yield "No tool result went back to the model. Check tool_execution in agent.py's circuit()."


def _probe(agent: Agent, model: StandIn, question: str) -> Conversation:
    with Strays.adopted():
        return Runner(agent, model).ask(question)


class StandIn:
    """A splice that keeps a turn, and each turn nested in it, from every server and every tool."""

    def __init__(self, calls_a_tool: bool) -> None:
        self._owes_a_call = calls_a_tool
        self._requests = 0
        self.was_offered_tools: bool | None = None  # in the first request of the turn itself
        self.last_answered_a_nested_turn = False
        inherited(self)

    def __call__(self, circuit: Circuit) -> Circuit:
        circuit = circuit.without("live").without("connects")
        if circuit.has(EXECUTE):
            circuit = circuit.replace(EXECUTE, relay_worker(execute))
        if circuit.has(SEND):
            circuit = circuit.after(REQUEST, relay_worker(go_offline))
            circuit = circuit.replace(SEND, relay_worker(self.send))
        return circuit

    def send(self, exchange: Exchange) -> Exchange:
        self._requests += 1
        if self._requests > MAX_REQUESTS:
            self.last_answered_a_nested_turn = False
            raise SetupError("It never ends. Is finish_if_done in the circuit?")
        self.last_answered_a_nested_turn = current_turn().parent is not None
        if self.last_answered_a_nested_turn or exchange.purpose:
            return exchange.with_response(completion("Done."))
        if self.was_offered_tools is None:
            self.was_offered_tools = bool(exchange.tool_names)
        calls = [PROBE_CALL] if self._owes_a_call else []
        self._owes_a_call = False
        return exchange.with_response(completion("" if calls else "Done.", *calls))


def execute(call: Call) -> Call:
    return call.with_result("The probe ran.")


def go_offline(exchange: Exchange) -> Exchange:
    """A sub-agent has a model of its own, which the probe must not reach either."""
    model = _offline(exchange.model)
    return exchange.replace(model=model).with_body(model=model.name)


def _offline(model: Model) -> Model:
    # On the demo model, even a worker that makes requests of its own reaches no server.
    # Under a name of its own, no cache can serve its replies to a real request.
    return model.replace(base_url="demo", name="lyman-doctor")
