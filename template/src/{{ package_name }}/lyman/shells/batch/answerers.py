"""Who answers the items: this process, or Celery workers."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

from ...codec import JSON
from ...host import SetupError, setting
from ...runner import Agent, Runner
from ...turn import result_of


class Answerer(NamedTuple):
    answer: Callable[[str, str], JSON]  # from an item's text and event id to its result
    agent: Agent | None  # None where each worker has a server of its own


def this_process(runner: Runner) -> Answerer:
    def answer(text: str, event_id: str) -> JSON:
        conversation = runner.agent.new_conversation().with_data(event_id=event_id)
        return result_of(runner.run(conversation.with_user_message(text)))

    return Answerer(answer, runner.agent)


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
    return Answerer(import_module(shell, __package__).remote(handle), None)
