"""A check on the answer: its complaint goes back to the model, or the turn is `invalid`."""

from collections.abc import Callable
from inspect import iscoroutinefunction
from typing import NamedTuple

from ..conversation import Conversation
from ..host import SetupError
from ..model import Delta, Exchange, Send
from ..pipeline import relay_worker
from ..pipeline.traits import name_of
from ..roles import MODEL_CALL
from ..runner import Circuit, Splice
from ..text import clip
from ..turn import last_failure
from .layers import layer

# A message that sends an answer back starts with one of these, and is counted by it.
UNUSABLE = "That reply cannot be used: "
REFUSED = "That answer is not accepted: "
_NOTICES = {
    UNUSABLE: "That does not fit the schema. Asking again.",
    REFUSED: "That answer did not pass a check. Asking again.",
}


class Repairs(NamedTuple):
    """How often a wrong answer goes back, and in what words."""

    limit: int
    opening: str
    request: str  # to the model, after the complaint
    verdict: str  # to you, before the complaint
    advice: str  # to you, after it

    def send_back(self, turn: Conversation, complaint: str) -> Conversation:
        """The turn with the complaint as its next message, or else ended as `invalid`."""
        problem = clip(complaint, 1000)
        if self._used(turn) < self.limit and turn.rounds < turn.max_rounds:
            message = {"role": "user", "content": f"{self.opening}{problem}. {self.request}"}
            return turn.replace(outcome=None, answer=None, value=None).with_messages(message)
        why = f"The reply in round {turn.rounds} {self.verdict}: {problem}. "
        return turn.finish("invalid", why + last_failure(turn) + self.advice)

    def _used(self, turn: Conversation) -> int:
        openings = sent_back(turn)
        if self.opening == UNUSABLE and REFUSED in openings:  # a new answer, with its own repairs
            return openings[::-1].index(REFUSED)
        return openings.count(self.opening)


def check_answer(check: Callable[[Conversation], str | None], *, repairs: int = 2) -> Splice:
    """A splice that holds answers to a rule. `check` takes the turn, and gives a complaint or None.

    Up to `repairs` complaints go back to the model. The next one ends the turn as `invalid`.
    """
    name = name_of(check)
    if iscoroutinefunction(check):
        raise SetupError(f"The check {name} must be a plain function, and not `async def`.")
    policy = Repairs(
        checked_limit(repairs),
        REFUSED,
        request="Put that right, and answer again.",
        verdict=f"fails the check {name}",
        advice="Say in the prompt what an answer needs, or allow more repairs and rounds.",
    )

    def run_check(conversation: Conversation) -> Conversation:
        complaint = check(conversation if conversation.outcome else conversation.finish())
        if not isinstance(complaint, str | None):
            raise TypeError(f"{name} must return a complaint as text, or None if all is well.")
        return policy.send_back(conversation, complaint.rstrip(". ")) if complaint else conversation

    stage = relay_worker(run_check, name=name, when=has_answer, attached=True, tags=["check"])
    stage.doc = check.__doc__ or "Sends an answer back to the model if it has a complaint."

    def add_check(circuit: Circuit) -> Circuit:
        # Behind the whole gang, so that structured output has set `value`, whichever came first.
        return announcing_repairs(circuit.after(MODEL_CALL, stage))

    return add_check


def checked_limit(repairs: int) -> int:
    if type(repairs) is not int or repairs < 0:
        raise SetupError(f"repairs must be a whole number, 0 or more, and not {repairs!r}.")
    return repairs


def has_answer(conversation: Conversation) -> bool:
    if conversation.outcome is not None:
        return conversation.outcome == "answered"
    last = conversation.messages[-1]
    is_reply = last["role"] == "assistant" and not conversation.pending_tool_calls
    return is_reply and bool(last["content"].strip())


def sent_back(turn: Conversation) -> list[str]:
    """The opening of each message that has sent an answer of this turn back."""
    later = turn.messages[turn.turn_start + 1 :]
    texts = [str(message["content"]) for message in later if message["role"] == "user"]
    return [opening for text in texts for opening in _NOTICES if text.startswith(opening)]


def announcing_repairs(circuit: Circuit) -> Circuit:
    if any(stage.fn is announce_repair for _, stage in circuit.walk()):
        return circuit
    return circuit.splice(layer(announce_repair, order=5))


def announce_repair(exchange: Exchange, send: Send) -> Exchange:
    """Tells a display why a second answer follows the first."""
    turn = exchange.conversation
    if turn.messages[-1]["role"] == "user" and (openings := sent_back(turn)):
        exchange.tell([Delta("notice", _NOTICES[openings[-1]])])
    return send(exchange)
