"""An agent is a circuit, a model and a prompt. A runner takes turns through it for a shell."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from logging import getLogger
from typing import Self

from .codec import Record
from .conversation import Conversation
from .host import SetupError, number, setting
from .model import Model
from .pipeline import Pipeline, PolicyViolation, SpliceError, culprit

Circuit = Pipeline[Conversation]
Splice = Callable[[Circuit], Circuit]

log = getLogger("lyman")


class Agent(Record, frozen=True):
    circuit: Callable[[deque[Conversation], Model], Circuit]
    model: Model
    system_prompt: str = ""
    max_rounds: int = 10
    trace: str = ""  # the file that runners record its turns in

    def from_env(self) -> Self:
        """This agent with the LYMAN_* environment variables applied."""
        rounds = number("LYMAN_MAX_ROUNDS", self.max_rounds, least=1)
        trace = setting("LYMAN_TRACE", self.trace)
        return self.replace(model=self.model.from_env(), max_rounds=rounds, trace=trace)

    def new_conversation(self) -> Conversation:
        return Conversation.start(self.system_prompt, self.max_rounds)


class _Rounds(deque[Conversation]):
    """Remembers the latest round, so that a turn that raises can still show its history."""

    latest: Conversation

    def popleft(self) -> Conversation:
        self.latest = super().popleft()
        return self.latest


class Runner:
    """Threads may share a runner: each turn under way has a circuit to itself.

    Each of `splices` takes the circuit and returns it with something added, such as a display.
    """

    def __init__(self, agent: Agent, *splices: Splice) -> None:
        self.agent = agent
        self._splices = splices
        self._trace = None
        if agent.trace:
            from .trace.recorder import Tracer

            self._trace = Tracer(agent)
        self._idle = [self._build()]  # so that a miswired circuit fails at start

    def _build(self) -> Callable[[Conversation], Conversation]:
        rounds = _Rounds()
        try:
            circuit = self.agent.circuit(rounds, self.agent.model).splice(*self._splices)
        except SpliceError as error:
            raise SetupError(f"The circuit cannot be built. {error}") from error
        take_turn = partial(_take_turn, rounds)
        return self._trace(circuit, take_turn) if self._trace else partial(take_turn, circuit)

    def ask(self, text: str, images: Iterable[str] = ()) -> Conversation:
        """One turn in a fresh conversation."""
        return self.run(self.agent.new_conversation().with_user_message(text, images))

    def run(self, conversation: Conversation) -> Conversation:
        """Finish the turn that `conversation` has begun. An exception is the outcome `error`."""
        try:
            take_turn = self._idle.pop()
        except IndexError:
            take_turn = self._build()
        try:
            return take_turn(conversation)
        finally:
            self._idle.append(take_turn)


def _take_turn(rounds: _Rounds, circuit: Circuit, conversation: Conversation) -> Conversation:
    rounds.latest = conversation
    try:
        rounds.append(conversation)
        turn = circuit.shift()
        if not isinstance(turn, Conversation) or turn.outcome is None:
            raise TypeError("The circuit must end with filter_worker(is_finished).")
        return turn
    except Exception as error:
        log.info("The turn raised an exception.", exc_info=error)
        return rounds.latest.finish("error", describe(error))
    finally:
        rounds.clear()


def describe(error: Exception) -> str:
    """An exception as one message."""
    if isinstance(error, PolicyViolation | SetupError):
        return str(error)
    where = f" in worker {name!r}" if (name := culprit(error)) else ""
    return f"{type(error).__name__}{where}: {error}"
