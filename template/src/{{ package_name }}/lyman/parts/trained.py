"""Serves a model from `lyman train` what it was trained to see, and refuses to send anything else.

A small tuned model that gets another prompt still answers, and is wrong far more often.
"""

from pathlib import Path
from typing import Any

from ..codec import JSON, Record, decode, to_text
from ..host import SetupError
from ..host.state import PACKAGE_DIR
from ..model import Exchange, Send, same_start
from ..runner import Circuit, Splice
from .layers import layer

FORMAT = 1
RECORDS = PACKAGE_DIR / "trained"  # in the package, so that they reach git and the wheel
TAG = "trained:"  # the stage's tag is this and the model's name


class Training(Record, frozen=True):
    """What a model was trained to see."""

    format: int
    name: str
    base: str
    system_prompt: Any  # as on the wire; None if it differs from one input to the next
    tools: list[JSON]
    schema: JSON | None
    probe: list[JSON]  # the messages that the agent sent for one fixed input

    def check(self, what: str, trained: object, today: object) -> None:
        """Raises SetupError, with the place where they part, unless the two are the same."""
        if trained == today:
            return
        old, new = to_text(trained), to_text(today)
        start = max(0, same_start(old, new) - 30)
        raise SetupError(
            f"The model {self.name!r} was trained on {what} other than this agent sends.\n"
            f"  trained on: {'…' * bool(start)}{old[start : start + 160]}\n"
            f"  sent today: {'…' * bool(start)}{new[start : start + 160]}\n"
            f"Undo that change, or run `lyman train` again. {record_of(self.name)} has all of it."
        )


def as_trained(name: str) -> Splice:
    """A splice for the agent that uses the model that `lyman train` called `name`."""
    training = read_training(name)

    def check_training(exchange: Exchange, send: Send) -> Exchange:
        """Fails a turn whose prompt, tools or schema are not those that the model learned."""
        if exchange.conversation.rounds == 0 and not exchange.purpose:
            if training.system_prompt is not None:
                training.check("a prompt", training.system_prompt, system_prompt_in(exchange.body))
            training.check("tools", training.tools, exchange.body.get("tools", []))
            training.check("a schema", training.schema, exchange.schema)
        return send(exchange)

    def serve_as_trained(circuit: Circuit) -> Circuit:
        # Innermost, so that it sees the request as the server will.
        return without_aids(circuit).splice(layer(check_training, 95, TAG + name))

    return serve_as_trained


def without_aids(circuit: Circuit) -> Circuit:
    """A tuned model needs no examples and no schema text, and they make training far slower."""
    return circuit.without("examples").without("schema-text")


def system_prompt_in(request: JSON) -> Any:
    first = request["messages"][0]
    return first["content"] if first["role"] == "system" else ""


def record_of(name: str) -> Path:
    return RECORDS / f"{name}.json"


def read_training(name: str) -> Training:
    path = record_of(name)
    try:
        stored = decode(path.read_bytes())
        if isinstance(stored, dict) and stored.get("format", FORMAT) != FORMAT:
            raise ValueError(f"it is in format {stored['format']}, so run `lyman update`")
        return Training.from_plain(stored)
    except (OSError, ValueError) as error:
        raise SetupError(
            f"Cannot read what the model {name!r} was trained on, in {path}: "
            f"{getattr(error, 'strerror', error)}. Copy the model's training.json there."
        ) from None
