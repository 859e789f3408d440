"""The REPL's state: one growing conversation, in which only answered turns stay."""

from collections.abc import Callable
from functools import partial
from signal import SIG_IGN, SIGINT, signal

from ...codec import JSON
from ...conversation import Conversation
from ...parts.approval import approval
from ...parts.sessions import Session
from ...pipeline import side_worker
from ...runner import Circuit, Runner, Splice
from ..command import exit_code
from .inspection import confirm
from .keyboard import open_keyboard
from .screen import Screen
from .watch import Watch


class Chat:
    circuit: Circuit  # as agent.py made it

    def __init__(
        self, screen: Screen, wire_up: Callable[["Chat"], Runner], session: str | None = None
    ) -> None:
        self.screen = screen
        self.keyboard = open_keyboard(screen)
        self.session = Session(session)
        self.watch = Watch()
        self.splices: list[Splice] = [self._splice]
        self.exit_code = 0  # with piped input, that of the last turn
        self.unanswered: JSON | None = None  # the user's last message, if its turn failed
        self.replacing = False  # that turn is to take the place of the last answered one
        self._wire_up = wire_up
        self.rewire()

    def rewire(self) -> None:
        runner = self._wire_up(self)
        self.runner, self.conversation = runner, self.session.resume(runner.agent)

    def ask(self, text: str) -> None:
        self.take_turn(Conversation().with_user_message(text).messages[0])

    def take_turn(self, message: JSON, *, replacing: bool = False) -> None:
        before = self.conversation
        if replacing:
            before = self.session.resume(self.runner.agent, without_last=True)
        self.unanswered, self.replacing = message, replacing
        self.watch.reset()
        start = len(before.messages)
        begun = Conversation(before.messages, before.max_rounds, before.data, start)
        try:
            turn = self.runner.run(begun.with_messages(message))
        except KeyboardInterrupt:
            self.screen.interrupted()
            if self.unanswered:
                self._roll_back("Cancelled.")
            if not self.keyboard.attended:
                raise
            return
        if turn.outcome != "answered":
            self._roll_back(f"{turn.outcome}: {turn.error}")
        elif turn.answer and not self.screen.has_shown(turn.answer):
            self.screen.line(turn.answer)  # there is no display, or a worker wrote the answer
        self.exit_code = 0 if self.keyboard.attended else exit_code(turn)

    def undo(self) -> Conversation:
        turn = self.session.undo()
        self.conversation = self.session.resume(self.runner.agent)
        return turn

    def _roll_back(self, why: str) -> None:
        self.screen.line(why, "red", error=True)
        for sentence in self.watch.effects():
            self.screen.line(sentence, "yellow", error=True)
        self.screen.line("The turn was rolled back. /retry sends it again.", "dim", error=True)

    def _splice(self, circuit: Circuit) -> Circuit:
        def keep_turn(turn: Conversation) -> None:
            """Keeps an answered turn: in the chat, and on disk if the session has a name."""
            if turn.outcome != "answered":
                return
            # It is too late to cancel, and the chat and the file must not come to differ.
            handler = signal(SIGINT, SIG_IGN)
            try:
                self.session.save(turn, instead_of_last=self.replacing)
                self.conversation, self.unanswered = turn, None
            finally:
                signal(SIGINT, handler)

        self.circuit = circuit
        if self.keyboard.attended:
            ask = approval(partial(confirm, self.screen, self.keyboard), name="ask_the_user")
            circuit = circuit.before("approve", ask, every=True)
        return self.watch.splice(circuit) | side_worker(keep_turn)
