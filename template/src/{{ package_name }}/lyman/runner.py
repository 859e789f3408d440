"""An agent is a circuit, a model and a prompt. A runner takes turns through it."""

from collections import deque
from collections.abc import AsyncGenerator, Callable, Generator, Iterable
from functools import partial, wraps
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from .codec import Record
from .conversation import Conversation
from .host import SetupError, number, setting
from .host.secrets import log_traceback
from .model import Model
from .pipeline import SpliceError, relay_worker
from .scope import (
    Cancellation,
    Circuit,
    Scope,
    Splice,
    current_cancellation,
    current_turn,
    inherited_from,
    new_scope,
    running_cancellation,
    running_turn,
)

if TYPE_CHECKING:
    from .events import Event

__all__ = ["Agent", "Circuit", "Runner", "Splice", "current_turn"]

Images = Iterable[str | PathLike[str]]

MAX_KINDS_KEPT = 256  # of idle circuit: a sub-agent has one for each runner that it has served


class Agent(Record, frozen=True):
    """A function that builds the circuit, with the model and the prompt to run it on.

    A turn may take `max_rounds` requests to the model. An agent never changes, and
    `agent.replace(system_prompt=…)` gives a changed copy. `make_deps` is called for each turn
    whose caller gives no `deps`, as in the shells, an eval or a replay.
    """

    circuit: Callable[[deque[Conversation], Model], Circuit]
    model: Model
    system_prompt: str = ""
    max_rounds: int = 10
    trace: str = ""  # the file that runners record its turns in
    make_deps: Callable[[], Any] | None = None

    def from_env(self) -> Self:
        """This agent with the LYMAN_* environment variables applied."""
        rounds = number("LYMAN_MAX_ROUNDS", self.max_rounds, least=1)
        trace = setting("LYMAN_TRACE", self.trace)
        return self.replace(model=self.model.from_env(), max_rounds=rounds, trace=trace)

    def splice(self, *splices: Splice) -> Self:
        """This agent, with `splices` applied to its circuit."""

        @wraps(self.circuit)
        def spliced(rounds: deque[Conversation], model: Model) -> Circuit:
            return self.circuit(rounds, model).splice(*splices)

        return self.replace(circuit=spliced)

    def new_conversation(self) -> Conversation:
        """A conversation that holds the system prompt alone."""
        return Conversation.start(self.system_prompt, self.max_rounds)

    def ask(self, text: str, images: Images = (), *, deps: Any = None) -> Conversation:
        """One turn, with the LYMAN_* variables applied. For many turns, make a `Runner`."""
        return Runner(self.from_env()).ask(text, images, deps=deps)


class Rounds(deque[Conversation]):
    """The queue that feeds a circuit. Each round starts here, unless its turn is cancelled."""

    def popleft(self) -> Conversation:
        current_cancellation().check()
        conversation = super().popleft()
        current_turn().begin_round(conversation)  # so that a turn that raises keeps its history
        return conversation


class _Built(NamedTuple):
    rounds: Rounds
    circuit: Circuit
    inherited_splices: tuple[Splice, ...]  # for the turns that are nested in this circuit's


class Runner:
    """Takes turns for an agent. Threads and tasks may share it, as each turn has its own circuit.

    Each of `splices` takes the circuit and returns it with something added, such as a display.
    """

    def __init__(self, agent: Agent, *splices: Splice) -> None:
        self.agent = agent
        self._splices = splices
        self._tracing: tuple[Splice, ...] = ()
        if agent.trace:
            from .trace.recorder import Tracer

            self._tracing = (Tracer(agent),)
        first = self._build(())  # so that a miswired circuit fails at start
        # Circuits that no turn is using, by the splices that they have beyond this runner's own.
        self._idle: dict[tuple[Splice, ...], list[_Built]] = {(): [first]}
        self.circuit = first.circuit  # to look at, with all of its splices

    def ask(self, text: str, images: Images = (), *, deps: Any = None) -> Conversation:
        """One turn in a fresh conversation. Tools and workers can read `deps`."""
        return self.run(self._begin(text, images), deps=deps)

    def run(
        self,
        conversation: Conversation | str,
        *,
        deps: Any = None,
        cancellation: Cancellation | None = None,
    ) -> Conversation:
        """Finish the turn that `conversation` has begun. An exception is the outcome `error`."""
        cancellation = Cancellation(cancellation or running_cancellation.get())
        return self._take_turn(self._begun(conversation), new_scope(self.agent, deps), cancellation)

    async def ask_async(self, text: str, images: Images = (), *, deps: Any = None) -> Conversation:
        """`ask`, for async code."""
        from asyncio import to_thread

        files = list(images)
        begun = await to_thread(self._begin, text, files) if files else self._begin(text)
        return await self.run_async(begun, deps=deps)

    async def run_async(
        self, conversation: Conversation | str, *, deps: Any = None
    ) -> Conversation:
        """`run`, for async code. Async tools run on your loop, and cancelling stops the turn."""
        from .events import awaited

        take_turn = partial(self._take_turn, self._begun(conversation))
        return await awaited(take_turn, new_scope(self.agent, deps))

    def stream(self, conversation: Conversation | str, *, deps: Any = None) -> Generator[Event]:
        """The turn's events as they happen, and last the turn. Leaving the loop cancels it."""
        from .events import streamed

        take_turn = partial(self._take_turn, self._begun(conversation))
        return streamed(take_turn, new_scope(self.agent, deps))

    def stream_async(
        self, conversation: Conversation | str, *, deps: Any = None
    ) -> AsyncGenerator[Event]:
        """`stream`, for `async for`."""
        from .events import streamed_async

        take_turn = partial(self._take_turn, self._begun(conversation))
        return streamed_async(take_turn, new_scope(self.agent, deps))

    def _begin(self, text: str, images: Images = ()) -> Conversation:
        return self.agent.new_conversation().with_user_message(text, images)

    def _begun(self, conversation: Conversation | str) -> Conversation:
        return self._begin(conversation) if isinstance(conversation, str) else conversation

    def _take_turn(
        self, conversation: Conversation, scope: Scope, cancellation: Cancellation, *extra: Splice
    ) -> Conversation:
        if scope.parent:
            extra += scope.parent.inherited_splices
        if len(self._idle) > MAX_KINDS_KEPT:
            self._idle = {}
        idle = self._idle.setdefault(extra, [])
        try:
            built = idle.pop()
        except IndexError:
            built = self._build(extra)
        scope.inherited_splices = built.inherited_splices
        outer_turn = running_turn.set(scope)
        outer_cancellation = running_cancellation.set(cancellation)
        try:
            turn = _shift(built, conversation, scope)
        except BaseException:
            cancellation.cancel()  # as after Ctrl-C: tools on other threads must hear of it
            raise
        finally:
            running_turn.reset(outer_turn)
            running_cancellation.reset(outer_cancellation)
            built.rounds.clear()
            built.circuit.drop_leftovers()
            idle.append(built)
        scope.has_ended = True
        if scope.parent:
            scope.parent.nested.append(turn)
        return turn

    def _build(self, extra: tuple[Splice, ...]) -> _Built:
        rounds = Rounds()
        splices = (*self._splices, *extra, *self._tracing)
        try:
            circuit = self.agent.circuit(rounds, self.agent.model).unsealed()
            circuit |= relay_worker(count_nested_turns, when=has_nested_turns)
            circuit = circuit.splice(*splices)
        except SpliceError as error:
            raise SetupError(f"The circuit cannot be built. {error}") from error
        functions = [stage.fn for _, stage in circuit.walk()]
        return _Built(rounds, circuit, inherited_from([*functions, *splices]))


def _shift(built: _Built, conversation: Conversation, scope: Scope) -> Conversation:
    scope.begin_round(conversation)
    try:
        if scope.deps is None and scope.agent.make_deps:
            scope.deps = scope.agent.make_deps()
        built.rounds.append(conversation)
        turn = built.circuit.shift()
        if not isinstance(turn, Conversation) or turn.outcome is None:
            raise TypeError("The circuit must end with filter_worker(is_finished).")
        return turn
    except Exception as error:
        log_traceback("The turn raised an exception.")
        return scope.failed(error)


def has_nested_turns(turn: Conversation) -> bool:
    return bool(current_turn().nested)


def count_nested_turns(turn: Conversation) -> Conversation:
    """Adds what sub-agents and other turns inside this one have spent."""
    return current_turn().with_nested(turn)
