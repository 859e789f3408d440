"""Who answers the items: this process, or Celery workers."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

from ...bulk.rows import begin_turn
from ...codec import JSON
from ...conversation import Conversation
from ...host import SetupError, setting
from ...parts.structured import structure_of
from ...runner import Agent, Runner
from ...turn import result_of
from .maker import maker_of, served_by


class Answerer(NamedTuple):
    answer: Callable[[list[JSON], str], JSON]  # from an item's messages and event id to its result
    maker: JSON  # the record of the agent
    schema: JSON | None  # of its structured output
    agent: Agent | None  # None where each worker has a server of its own


def this_process(runner: Runner) -> Answerer:
    def answer(messages: list[JSON], event_id: str) -> JSON:
        conversation = begin_turn(runner.agent, messages).with_data(event_id=event_id)
        return result_of(runner.run(conversation))

    return Answerer(answer, *_about(runner), runner.agent)


@cache
def _about(runner: Runner) -> tuple[JSON, JSON | None]:
    structure = structure_of(runner.circuit)
    return maker_of(runner), structure.schema if structure else None


def celery_workers() -> Answerer | None:
    """None unless LYMAN_BROKER_URL is set."""
    if not setting("LYMAN_BROKER_URL"):
        return None
    # Imported by name, as a project without the extra must still pass type checks.
    worker, shell = "....worker", "..celery"
    if not (find_spec(worker, __package__) and find_spec("celery")):
        raise SetupError(
            "LYMAN_BROKER_URL is set, but the celery extra is not planted and installed. Run "
            "`lyman add celery` and install the project again, or unset it to answer items here."
        )
    handle = import_module(worker, __package__).handle
    send = import_module(shell, __package__).remote(handle)

    def answer(messages: list[JSON], event_id: str) -> JSON:
        result: JSON = send({"lyman_batch": messages}, event_id)
        return result

    about = answer([], "")
    if "schema" not in about:
        advice = "Restart the workers, so that they run the same code as this batch."
        raise SetupError(f"A worker cannot take a batch's items: {about['error']} {advice}")
    return Answerer(answer, about["agent"], about["schema"], None)


def serve_item(runner: Runner, messages: list[JSON], run: Callable[[Conversation], JSON]) -> JSON:
    """A Celery worker's side of that. With no messages, it says which agent it runs."""
    maker, schema = _about(runner)
    # A worker outlives its server's model, and each machine has its own copy of the weights.
    maker = {**maker, **served_by(runner.agent.model), "weights": None}
    if not messages:
        return {"agent": maker, "schema": schema}
    return {**run(begin_turn(runner.agent, messages)), "agent": maker}
