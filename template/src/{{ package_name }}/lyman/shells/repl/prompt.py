"""Line editing, history and pasting. This is the only importer of prompt_toolkit."""

import termios
from collections.abc import Iterator
from contextlib import suppress
from select import select

from prompt_toolkit import PromptSession
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.input import create_input
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import DummyOutput, Output
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.utils import get_cwidth

from ...host import SetupError, setting
from ...host.state import private_file
from ...text import printable
from .screen import Screen

PROMPT = "you> "


class Terminal:
    attended = True

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._input = create_input()
        self._output: Output = DummyOutput()
        if screen.fancy:
            # Only menus need the cursor's position, and not every terminal answers when asked.
            self._output = Vt100_Output.from_pty(screen.out, setting("TERM"))
            self._output.enable_cpr = False

    def lines(self) -> Iterator[str]:
        """Each message, until a blank line, Ctrl-D or Ctrl-C."""
        editor = self._editor(self._history())
        with suppress(EOFError, KeyboardInterrupt):
            while (line := self._read(editor, PROMPT)).strip():
                yield line

    def ask(self, question: str) -> str:
        """What was typed before the question appeared is no answer to it, and is dropped."""
        termios.tcflush(self._input.fileno(), termios.TCIFLUSH)
        clear_typeahead(self._input)
        return self._read(self._editor(InMemoryHistory()), question)

    def _history(self) -> History:
        try:
            return FileHistory(private_file("history"))
        except SetupError as error:
            self._screen.line(f"What you type will not be remembered. {error}", "dim", error=True)
            return InMemoryHistory()

    def _editor(self, history: History) -> PromptSession[str]:
        return PromptSession(
            history=history,
            key_bindings=_keys(self._screen.fancy),
            input=self._input,
            output=self._output,
            prompt_continuation=lambda width, *_: " " * width,
            reserve_space_for_menu=0,
            enable_suspend=True,
        )

    def _read(self, editor: PromptSession[str], prompt: str) -> str:
        with self._screen.prompting():
            if self._screen.fancy:
                return editor.prompt([("bold", prompt)])
            line = _PlainLine(self._screen, prompt)
            editor.app.after_render += (draw := lambda _: line.draw(editor.default_buffer))
            try:
                return editor.prompt()
            finally:
                editor.app.after_render -= draw
                line.finish(editor.default_buffer)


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
        pasted = event.app.key_processor.input_queue or select([0], [], [], 0.01)[0]
        (new_line if pasted else send)(event)

    return keys


class _PlainLine:
    """Draws the editor with no escape code: on one row, which scrolls sideways."""

    def __init__(self, screen: Screen, prompt: str) -> None:
        self._screen, self._prompt = screen, prompt
        self._drawn = ""

    def draw(self, buffer: Buffer) -> None:
        room = max(1, self._screen.size.columns - len(self._prompt) - 1)
        left = _fitted(buffer.document.text_before_cursor[::-1], room)[::-1]
        right = _fitted(buffer.document.text_after_cursor, room - get_cwidth(left))
        self._replace(self._prompt + left + right, "\b" * get_cwidth(right))

    def finish(self, buffer: Buffer) -> None:
        self._replace(self._prompt + printable(buffer.text), "\n")

    def _replace(self, row: str, ending: str) -> None:
        if not (row + ending).startswith(self._drawn):
            self._screen.out.write("\r" + " " * get_cwidth(self._drawn.rstrip("\b")) + "\r")
            self._drawn = ""
        self._screen.out.write((row + ending).removeprefix(self._drawn))
        self._screen.out.flush()
        self._drawn = row + ending


def _fitted(text: str, room: int) -> str:
    shown = "".join(c if c.isprintable() else "↵" if c == "\n" else " " for c in text[:room])
    while get_cwidth(shown) > room:
        shown = shown[:-1]
    return shown


def rows_of(text: str, columns: int) -> int:
    """How many rows `text` takes on a terminal, with the one that the cursor ends on."""
    return sum(max(1, -(-get_cwidth(line.expandtabs()) // columns)) for line in text.split("\n"))
