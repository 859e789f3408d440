"""Tells a server that is down from a run of bad items."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from uuid import uuid4

from ..conversation import Conversation
from ..model import Model, chat_completion
from ..pipeline import relay_worker, source_worker
from ..roles import MODEL_CALL
from ..runner import Agent, Circuit, Runner
from ..turn import is_unfinished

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
            elif why := _why_down(self._agent):
                self.reason = f"Stopped early, as the server is down. {why}"

    def until_down[T](self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            if self.reason:
                return
            yield item


def _why_down(agent: Agent) -> str | None:
    """The id in the question gets it past a cache."""
    name = str(uuid4())
    question = Conversation().with_data(event_id=name)
    question = question.with_user_message(f"Reply with the word OK. ({name})")
    turn = Runner(Agent(partial(_model_call_alone, agent), agent.model)).run(question)
    return turn.error if turn.outcome == "error" else None


def _model_call_alone(agent: Agent, rounds: deque[Conversation], model: Model) -> Circuit:
    """The agent's way of asking the model, which may fall back, without its tools and workers."""
    stages = agent.circuit(deque(), model).walk()
    by_depth = {path.count("/"): stage for path, stage in stages if stage.role is MODEL_CALL}
    call = by_depth[min(by_depth)] if by_depth else chat_completion(model)  # not a specialist's
    end = relay_worker(_finish, when=is_unfinished)
    circuit: Circuit = source_worker(rounds) | call | end
    return circuit.without("live")


def _finish(conversation: Conversation) -> Conversation:
    return conversation.finish()
