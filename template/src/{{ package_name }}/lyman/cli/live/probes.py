"""What `doctor --live` asks of a server. The user's prompt, circuit and tools play no part."""

from contextlib import suppress
from time import monotonic
from typing import NamedTuple

from ...codec import JSON
from ...conversation import Conversation
from ...model import (
    Delta,
    Exchange,
    Model,
    Reply,
    chat_completion,
    look_up,
    ollama_window,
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


def context_window(model: Model) -> tuple[int, str] | None:
    """The window that the model is loaded with, and the setting that changes it."""
    if window := ollama_window(model):
        return window, "OLLAMA_CONTEXT_LENGTH=16384 ollama serve"
    with suppress(TypeError, LookupError, ValueError):
        settings = look_up(model, "../props")["default_generation_settings"]
        if window := int(settings["n_ctx"]):
            return window, "llama-server -c 16384"
    for path, field, setting in (
        ("models", "max_model_len", "vllm serve --max-model-len 16384"),
        ("../api/v0/models", "loaded_context_length", "Context Length in LM Studio"),
    ):
        with suppress(TypeError, LookupError, ValueError):
            listed: list[JSON] = look_up(model, path)["data"]
            return int({each["id"]: each for each in listed}[model.name][field]), setting
    return None
