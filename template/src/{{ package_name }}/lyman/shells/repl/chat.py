"""The REPL's state: one growing conversation, in which failed turns do not stay."""

from collections.abc import Callable
from signal import SIG_IGN, SIGINT, signal
from threading import Lock

from ...codec import JSON, decode
from ...conversation import Conversation
from ...host import SetupError
from ...parts.approval import approval
from ...parts.sessions import Session
from ...pipeline import side_worker
from ...roles import APPROVE
from ...runner import Circuit, Runner, Splice
from ...scope import current_cancellation, inherited
from ...tools import Call
from ..command import NO_ANSWER, Terminated, exit_code
from .keyboard import confirm, open_keyboard
from .screen import Screen
from .watch import Watch


class Chat:
    def __init__(
        self, screen: Screen, wire_up: Callable[[Chat], Runner], session: str | None = None
    ) -> None:
        self.screen = screen
        self.session = Session(session, caller_saves=True)
        self.keyboard = open_keyboard(screen, session)
        self.watch = Watch()
        self.splices: list[Splice] = [self._approver(), self.watch.splice, self._keep_turns]
        self.exit_code = 0  # with piped input, that of the last turn
        self.unanswered: JSON | None = None  # the user's last message, if its turn failed
        self.replacing = False  # that turn is to take the place of the last answered one
        self._wire_up = wire_up
        self.rewire()

    def rewire(self) -> None:
        runner = self._wire_up(self)
        self.runner, self.conversation = runner, self.session.resume(runner.agent)

    def ask(self, text: str) -> None:
        self._decide_paused_turn()
        if self.session.waiting:
            self.exit_code = 0 if self.keyboard.attended else NO_ANSWER
            advice = "Resume it at a terminal to decide, or take it back with /undo."
            raise SetupError(f"This was not sent, as a turn waits for a decision. {advice}")
        self.take_turn(Conversation().with_user_message(text).messages[0])

    def take_turn(self, message: JSON, *, replacing: bool = False) -> None:
        before = self.conversation
        if replacing:
            before = self.session.resume(self.runner.agent, without_last=True)
        self.unanswered, self.replacing = message, replacing
        self._run(before.with_next_turn(message))
        self._decide_paused_turn()

    def undo(self) -> Conversation:
        turn = self.session.undo()
        self.conversation = self.session.resume(self.runner.agent)
        return turn

    def _decide_paused_turn(self) -> None:
        """The script or the webhook may have left one in the session, or agent.py may pause."""
        while self.keyboard.attended and self.session.waiting:
            decisions = {}
            for call in self.session.waiting:
                arguments = decode(call["arguments"])
                decisions[call["id"]] = confirm(self.screen, self.keyboard, call["name"], arguments)
            try:
                self._run(self.session.decide(self.runner, decisions))
            finally:
                if self.session.name:  # another process may have decided first
                    self.session = Session(self.session.name, caller_saves=True)
                self.conversation = self.session.resume(self.runner.agent)

    def _run(self, begun: Conversation) -> None:
        self.watch.reset()
        try:
            with self.keyboard.interruptible():
                turn = self.runner.run(begun)
        except KeyboardInterrupt as interrupt:
            self.screen.interrupted()
            if self.unanswered or begun.decisions:
                self._report_failure("Cancelled.")
            if isinstance(interrupt, Terminated) or not self.keyboard.attended:
                raise
            return
        if turn.answer and not self.screen.has_shown(turn.answer):
            self.screen.line(turn.answer)  # there is no display, or a worker wrote the answer
        elif not (turn.outcome == "answered" or (self.keyboard.attended and self.session.waiting)):
            self._report_failure(f"{turn.outcome}: {turn.error}")
        self.exit_code = 0 if self.keyboard.attended else exit_code(turn)

    def _report_failure(self, why: str) -> None:
        self.screen.line(why, "red", error=True)
        for sentence in self.watch.effects():
            self.screen.line(sentence, "yellow", error=True)
        if self.unanswered:
            self.screen.line("The turn was rolled back. /retry sends it again.", "dim", error=True)

    def _approver(self) -> Splice:
        one_at_a_time = Lock()  # sub-agents run side by side

        def somebody_is_there(call: Call) -> bool:
            return self.keyboard.attended

        def ask_the_user(call: Call) -> bool | str:
            with one_at_a_time:
                current_cancellation().check()
                return confirm(self.screen, self.keyboard, call.name, call.checked_arguments())

        @inherited
        def ask_for_approval(circuit: Circuit) -> Circuit:
            asking = approval(ask_the_user, name="ask_the_user", when=somebody_is_there)
            return circuit.before(APPROVE, asking) if circuit.has(APPROVE) else circuit

        return ask_for_approval

    def _keep_turns(self, circuit: Circuit) -> Circuit:
        return circuit | side_worker(self.keep_turn)

    def keep_turn(self, turn: Conversation) -> None:
        """Keeps the turn in the chat, and on disk if the session has a name."""
        if turn.outcome == "paused" and not (self.keyboard.attended or self.session.name):
            return  # nobody could ever decide
        # It is too late to cancel, and the chat and the file must not come to differ.
        handler = signal(SIGINT, SIG_IGN)
        try:
            self.session.save(turn, instead_of_last=self.replacing)
            if turn.outcome in ("answered", "paused"):
                self.unanswered = None
            if turn.outcome == "answered":
                self.conversation = turn
        finally:
            signal(SIGINT, handler)
