"""A person at a terminal: line editing, history, pasting and Ctrl-C."""

import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from threading import current_thread, main_thread
from time import sleep

from prompt_toolkit import PromptSession
from prompt_toolkit.application import Application
from prompt_toolkit.history import History, InMemoryHistory
from prompt_toolkit.input import create_input
from prompt_toolkit.input.typeahead import clear_typeahead, get_typeahead, store_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import DummyOutput
from prompt_toolkit.utils import get_cwidth

from ...host import SetupError
from ...host.state import private_file
from ...parts.sessions import history
from ...scope import Cancelled, current_cancellation
from ...text import printable
from ..command import Terminated
from .screen import Screen

PROMPT = "you> "


class Terminal:
    attended = True

    def __init__(self, screen: Screen, session: str | None) -> None:
        self._screen, self._session = screen, session
        self._input = create_input()
        self._editing: Application[str] | None = None
        self._is_interruptible = False
        self._ctrl_c_is_due = False

    def lines(self) -> Iterator[str]:
        """Each message, until a blank line, Ctrl-D or Ctrl-C."""
        editor = self._editor(_SavedHistory(self._screen, self._session))
        handler = signal.signal(signal.SIGINT, self._hear_ctrl_c)
        try:
            while (line := self._read(editor, PROMPT)).strip():
                yield line
        except Terminated:
            raise
        except EOFError, KeyboardInterrupt:
            return
        finally:
            signal.signal(signal.SIGINT, handler)

    def ask(self, question: str) -> str:
        """What was typed before the question appeared is no answer to it, and is dropped."""
        with self._input.raw_mode():
            while self._input.read_keys() or self._input.flush_keys():
                pass
        clear_typeahead(self._input)
        try:
            with current_cancellation().calling(self._close_editor):
                answer = self._read(self._editor(InMemoryHistory()), question)
            self._raise_if_due()
            return answer
        except KeyboardInterrupt:
            if current_thread() is main_thread():
                raise
            current_cancellation().check()
            signal.raise_signal(signal.SIGINT)  # a sub-agent asked, and the whole turn is to stop
            raise Cancelled from None

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Elsewhere Ctrl-C is put off, as it would break the editor or end the chat."""
        before = self._is_interruptible
        try:
            self._is_interruptible = True
            self._raise_if_due()
            yield
        finally:
            self._is_interruptible = before

    def _hear_ctrl_c(self, *_: object) -> None:
        self._ctrl_c_is_due = True
        if self._editing:
            self._close_editor()
        elif self._is_interruptible:
            self._raise_if_due()

    def _raise_if_due(self) -> None:
        if self._ctrl_c_is_due:
            self._ctrl_c_is_due = False
            raise KeyboardInterrupt

    def _close_editor(self) -> None:
        def close_unless_done(application: Application[str]) -> None:
            if application.is_running and not application.is_done:
                application.exit(exception=KeyboardInterrupt())

        application = self._editing
        if application and (loop := application.loop):
            with suppress(RuntimeError):  # the loop has just closed
                loop.call_soon_threadsafe(close_unless_done, application)

    def _editor(self, remembered: History) -> PromptSession[str]:
        console = self._screen.console
        return PromptSession(
            history=remembered,
            key_bindings=_keys(self._screen.fancy),
            input=self._input,
            output=console.output if console and self._screen.fancy else DummyOutput(),
            prompt_continuation=_indent,
            reserve_space_for_menu=0,
            enable_suspend=True,
        )

    def _read(self, editor: PromptSession[str], prompt: str) -> str:
        self._ctrl_c_is_due = False
        self._editing = editor.app
        try:
            with self._screen.prompting():
                if self._screen.fancy:
                    return editor.prompt([("bold", prompt)], handle_sigint=False)
                return _PlainLine(self._screen, prompt, editor).read()
        finally:
            self._editing = None
            # Ctrl-C straight after Enter is still a key. At the next prompt it would end the chat.
            typed_ahead = get_typeahead(self._input) + self._input.read_keys()
            if any(press.key == Keys.ControlC for press in typed_ahead):
                self._ctrl_c_is_due = True
            else:
                store_typeahead(self._input, typed_ahead)


class _SavedHistory(History):
    def __init__(self, screen: Screen, session: str | None) -> None:
        super().__init__()
        self._session = session
        self._earlier: list[str] = []
        try:
            private_file(history.FILE)
            self._earlier = [entry.text for entry in history.entries()]
        except (SetupError, OSError) as error:
            screen.line(f"What you type will not be remembered. {error}", "dim", error=True)

    def load_history_strings(self) -> Iterable[str]:
        return reversed(self._earlier)

    def store_string(self, string: str) -> None:
        with suppress(SetupError, OSError):  # a full disk is no reason not to send it
            history.append(string, self._session)


def _indent(width: int, line_number: int, wrap_count: int) -> str:
    return " " * width


def _keys(fancy: bool) -> KeyBindings:
    keys = KeyBindings()

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    @keys.add("c-j")  # how Enter arrives if it was pressed during a turn
    def send(event: KeyPressEvent) -> None:
        event.current_buffer.validate_and_handle()

    @keys.add("enter", filter=not fancy)
    def send_unless_pasted(event: KeyPressEvent) -> None:
        # Asking the terminal to mark a paste takes an escape code, so go by what follows at once.
        processor = event.app.key_processor
        if not processor.input_queue:
            sleep(0.01)
            processor.feed_multiple(event.app.input.read_keys())
        if any(press.key != Keys.ControlC for press in processor.input_queue):
            new_line(event)
        else:
            send(event)

    return keys


class _PlainLine:
    """Draws the editor with no escape code: on one row, which scrolls sideways."""

    def __init__(self, screen: Screen, prompt: str, editor: PromptSession[str]) -> None:
        self._screen, self._prompt, self._editor = screen, prompt, editor
        self._drawn = ""

    def read(self) -> str:
        self._editor.app.after_render += self._draw
        try:
            return self._editor.prompt(handle_sigint=False)
        finally:
            self._editor.app.after_render -= self._draw
            self._replace(self._prompt + printable(self._editor.default_buffer.text), "\n")

    def _draw(self, _: object) -> None:
        document = self._editor.default_buffer.document
        room = max(1, self._screen.size.columns - len(self._prompt) - 1)
        left = _fitted(document.text_before_cursor[::-1], room)[::-1]
        right = _fitted(document.text_after_cursor, room - get_cwidth(left))
        self._replace(self._prompt + left + right, "\b" * get_cwidth(right))

    def _replace(self, row: str, ending: str) -> None:
        if not (row + ending).startswith(self._drawn):
            self._screen.out.write("\r" + " " * get_cwidth(self._drawn.rstrip("\b")) + "\r")
            self._drawn = ""
        self._screen.out.write((row + ending).removeprefix(self._drawn))
        self._screen.out.flush()
        self._drawn = row + ending


def _fitted(text: str, room: int) -> str:
    on_one_row = text[:room].replace("\n", "↵")
    shown = "".join(each if each.isprintable() else " " for each in on_one_row)
    while get_cwidth(shown) > room:
        shown = shown[:-1]
    return shown
