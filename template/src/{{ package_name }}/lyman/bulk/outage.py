"""Tells a server that is down from a run of bad items."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import TypeVar
from uuid import uuid4

from ..conversation import Conversation
from ..model import chat_completion
from ..pipeline import source_worker
from ..runner import Agent
from ..scope import describe

T = TypeVar("T")

STREAK = 5


class Outage:
    """After several errors in a row it asks a trivial question. If that fails, it is down.

    Errors alone prove nothing: a resumed batch meets all of its bad items one after another.
    With no agent to ask, they have to do.
    """

    def __init__(self, agent: Agent | None) -> None:
        self.reason = ""  # set once the server is down
        self._agent, self._errors = agent, 0

    def note(self, outcome: str | None, error: str | None) -> None:
        self._errors = self._errors + 1 if outcome == "error" else 0
        if self._errors == STREAK and not self.reason:
            self._errors = 0
            if not self._agent:
                self.reason = f"Stopped early, after {STREAK} errors in a row. {error}"
            elif why := _probe(self._agent):
                self.reason = f"Stopped early, as the server is down. {why}"

    def until_down(self, items: Iterable[T]) -> Iterator[T]:
        return takewhile(lambda _: not self.reason, items)


def _probe(agent: Agent) -> str | None:
    """Through the agent's own model gang, which may fall back. The id gets it past a cache."""
    stages = {stage.name: stage for _, stage in agent.circuit(deque(), agent.model).walk()}
    gang = stages.get("chat_completion") or chat_completion(agent.model)
    question = Conversation().with_data(event_id=(name := str(uuid4())))
    question = question.with_user_message(f"Reply with the word OK. ({name})")
    try:
        turn: Conversation = (source_worker([question]) | gang).without("live").shift()
    except Exception as error:
        return describe(error)
    return turn.error if turn.outcome == "error" else None
