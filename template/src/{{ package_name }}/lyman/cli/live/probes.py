"""What `doctor --live` asks of a server. The user's prompt, circuit and tools play no part."""

from time import monotonic
from typing import NamedTuple

from ...conversation import Conversation
from ...model import (
    Delta,
    Exchange,
    Model,
    Reply,
    chat_completion,
    on_delta,
)
from ...pipeline import side_worker, source_worker
from ...roles import REPLY, REQUEST
from ...runner import Splice
from ...tools import Tool, tool


@tool
def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


class Probe(NamedTuple):
    turn: Conversation
    reply: Reply | None
    arrivals: list[float]  # the seconds from the request to each piece of the reply
    seconds: float

    @property
    def called(self) -> bool:
        return any(call["function"]["name"] == add.name for call in self.turn.pending_tool_calls)


def ask(model: Model, prompt: str, *splices: Splice, tools: tuple[Tool, ...] = ()) -> Probe:
    """One round with the model. No tool runs."""
    arrivals: list[float] = []
    sent: list[Exchange] = []

    def arrived(delta: Delta) -> None:
        if delta.text and delta.kind != "notice":
            arrivals.append(monotonic() - start)

    question = Conversation().with_user_message(prompt)
    circuit = (source_worker([question]) | chat_completion(model, tools)).splice(*splices)
    circuit = circuit.after(REQUEST, on_delta(arrived)).before(REPLY, side_worker(sent.append))
    start = monotonic()
    turn = circuit.shift()
    return Probe(turn, sent[0].reply, arrivals if sent[0].shown else [], monotonic() - start)


def with_params(model: Model, **params: object) -> Model:
    return model.replace(params={**model.params, **params})
