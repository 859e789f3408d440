"""Structured output: the turn's answer is a value of your type, or the turn is `invalid`."""

from collections import deque
from typing import Any

from ..codec import JSON, decode, encode, to_text
from ..codec.portable import for_response_format
from ..codec.prose import value_in
from ..codec.schemas import branches
from ..codec.shapes import Shape, of_schema
from ..codec.typed import of_type
from ..conversation import Conversation
from ..host import SetupError
from ..model import Exchange, Send, may_refuse_a_schema
from ..pipeline import Immutable, freeze, relay_worker
from ..roles import REPLY, REQUEST
from ..runner import Agent, Circuit, Splice
from .check import UNUSABLE, Repairs, announcing_repairs, checked_limit, sent_back
from .layers import layer, with_instructions


class Structure(Immutable):
    """What an answer must be. `kind` is a type or a JSON Schema."""

    def __init__(self, kind: Any, repairs: int = 2) -> None:
        try:
            self._shape: Shape = of_schema(kind) if isinstance(kind, dict) else of_type(kind)
        except (TypeError, NameError) as error:
            raise SetupError(f"structured_output cannot use {kind!r}: {error}.") from error
        self.kind = kind
        self.schema: JSON = freeze(self._shape.exact)  # with no references in it
        self._repairs = Repairs(
            checked_limit(repairs),
            UNUSABLE,
            request=f"Answer again, with {_wanted(self.schema)}",
            verdict="does not fit the schema",
            advice="Simplify the type, explain it in the prompt, or allow more repairs and rounds.",
        )

    @property
    def fields(self) -> dict[str, JSON]:
        """The schema of each field, in order. There are none unless the value is an object."""
        options = branches(self.schema)
        return {n: field for each in options for n, field in each.get("properties", {}).items()}

    def read(self, reply: str) -> Any:
        """The instance that a reply gives. Raises ValueError, in words for the model."""
        return self._shape.read(value_in(reply, self.schema))

    def want_structure(self, exchange: Exchange) -> Exchange:
        """Sets the schema for this request. A later stage may narrow it."""
        return exchange.replace(schema=self.schema)

    def structured_output(self, conversation: Conversation) -> Conversation:
        """Ends the turn with the checked value, or sends what is wrong back to the model."""
        try:
            value = decode(encode(self.read(conversation.messages[-1]["content"])))
        except ValueError as error:
            return self._repairs.send_back(conversation, str(error))
        return conversation.finish().replace(value=value, answer=to_text(value))


def structured_output(kind: Any, *, repairs: int = 2) -> Splice:
    """A splice that makes the answer a checked value of `kind`, which is a type or a JSON Schema.

    A wrong reply goes back to the model up to `repairs` times. Then the turn ends as `invalid`.
    """
    structure = Structure(kind, repairs)

    def add_structure(circuit: Circuit) -> Circuit:
        circuit = circuit.after(REQUEST, relay_worker(structure.want_structure, attached=True))
        circuit = circuit.after(REPLY, relay_worker(structure.structured_output, when=is_answering))
        return circuit.splice(
            announcing_repairs,
            layer(describe_structure, 20, "schema-text"),  # outside fit_context, which counts it
            layer(response_format, 60),  # inside fallback, as each model may refuse it
        )

    return add_structure


def structure_of(agent: Agent | Circuit) -> Structure | None:
    """What the answers of an agent or a circuit must be, if it says. No turn is run."""
    circuit = agent.circuit(deque(), agent.model) if isinstance(agent, Agent) else agent
    owners = [getattr(stage.fn, "__self__", None) for _, stage in circuit.unsealed().walk()]
    structures = [owner for owner in owners if isinstance(owner, Structure)]
    return structures[-1] if structures else None  # a specialist's stands before the agent's own


def value_of[T](turn: Conversation, kind: type[T]) -> T:
    """The turn's value as an instance of `kind`, where `turn.value` is plain JSON."""
    if turn.outcome != "answered":
        raise ValueError(f"The turn has no value, as it ended as {turn.outcome}: {turn.error}")
    # From the reply, as a type's validators may not take their own output.
    value: T = Structure(kind).read(turn.messages[-1]["content"])
    return value


def describe_structure(exchange: Exchange, send: Send) -> Exchange:
    """Tells the model the schema."""
    if exchange.schema is None:
        return send(exchange)
    instructions = f"Give your final answer as {_wanted(exchange.schema)}"
    messages = with_instructions(exchange.body["messages"], instructions)
    return send(exchange.with_body(messages=messages))


def response_format(exchange: Exchange, send: Send) -> Exchange:
    """Asks the server to enforce the schema, and asks again without that if it refuses."""
    if exchange.schema is not None and _may_enforce(exchange):
        schema = {"name": "answer", "schema": for_response_format(exchange.schema)}
        wanted = {"type": "json_schema", "json_schema": schema}
        exchange = exchange.with_body(response_format=wanted)
    sent = send(exchange)
    is_refused = sent.failure and not sent.shown and may_refuse_a_schema(sent.failure)
    if is_refused and "response_format" in exchange.body:
        return send(exchange.with_body(response_format=None))
    return sent


def _may_enforce(exchange: Exchange) -> bool:
    """Enforcing suppresses tool calls, so with tools it waits until the model tries to answer."""
    if "response_format" in exchange.model.params:
        return False
    return "tools" not in exchange.body or sent_back(exchange.conversation)[-1:] == [UNUSABLE]


def is_answering(conversation: Conversation) -> bool:
    return conversation.outcome is None and not conversation.pending_tool_calls


def _wanted(schema: JSON) -> str:
    return f"only JSON that fits this schema: {to_text(schema)}"
