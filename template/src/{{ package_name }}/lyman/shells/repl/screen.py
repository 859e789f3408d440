"""The only way to the terminal. Whatever it is given stays text, from any thread."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from shutil import get_terminal_size
from threading import RLock
from time import monotonic
from typing import TYPE_CHECKING, Literal, TextIO

from ...host import setting
from ...text import printable

if TYPE_CHECKING:
    from .console import Console

Style = Literal["plain", "bold", "dim", "red", "green", "yellow", "cyan"]


class Screen:
    def __init__(self, out: TextIO, errors: TextIO) -> None:
        self.out, self._errors = out, errors
        self.console: Console | None = None  # set if there is a person at a terminal
        if os.isatty(0) and out.isatty():
            from . import console  # only a terminal pays for prompt_toolkit

            self.console = console.Console(out)
        # Whether colours and moves of the cursor are welcome.
        self.fancy = bool(self.console) and not setting("NO_COLOR") and setting("TERM") != "dumb"
        self._first_size = get_terminal_size((120, 24))
        self.lock = RLock()
        self.last_write = monotonic()
        self._open: tuple[TextIO, Style] | None = None  # of the line that is not yet ended
        self._status = False
        self._paused = False
        self._block: list[str] = []  # all since the last end_line()
        self._plain: list[str] = []  # all unstyled text since the last prompt

    @property
    def size(self) -> os.terminal_size:
        return self.console.size if self.console else self._first_size

    def write(self, text: str, style: Style = "plain", *, error: bool = False) -> None:
        """Goes on with the present line, unless that has another style. `error` is for stderr."""
        if not (text := printable(text)):
            return
        stream = self._errors if error else self.out
        with self.lock:
            if self._status or self._open not in (None, (stream, style)):
                self.end_line()
            self._open = None if text[-1] == "\n" else (stream, style)
            self._block.append(text)
            if style == "plain" and not error:
                self._plain.append(text)
            if self.console and self.fancy and style != "plain" and stream.isatty():
                self.console.write(text, style)
            else:
                _send(stream, text)
            self.last_write = monotonic()
            if error:
                self._block.clear()  # it may not be on this screen, so it cannot be erased

    def line(self, text: str, style: Style = "plain", *, error: bool = False) -> None:
        self.catch_up()
        with self.lock:
            self.end_line()
            self.write(text.removesuffix("\n") + "\n", style, error=error)

    def catch_up(self) -> None:
        """Waits until what others have printed is shown, so that it stands above what follows."""

    def end_line(self) -> None:
        with self.lock:
            self.status("")
            if self._open:
                _send(self._open[0], "\n")
            self._open, self._block = None, []

    def status(self, text: str) -> None:
        """Shows `text` until the next write, if the cursor is on an empty line. "" clears it."""
        with self.lock:
            is_free = self.fancy and not (self._open or self._paused)
            if self.console and is_free and (text or self._status):
                self._status = bool(text)
                self.console.erase(rows=1)
                self.console.write(printable(text)[: self.size.columns - 1], "dim")

    def take_back(self) -> bool:
        """Erases all since the last `end_line()`, or returns False if that cannot be done."""
        with self.lock:
            if not (self.console and self.fancy and self._block):
                return False
            rows = self.console.rows_of("".join(self._block))
            if rows > self.size.lines:
                return False
            self.console.erase(rows)
            self._open, self._status, self._block, self._plain = None, False, [], []
            return True

    def has_shown(self, text: str) -> bool:
        """Whether `text`, white space aside, has been written unstyled since the last prompt."""
        return "".join(printable(text).split()) in "".join("".join(self._plain).split())

    @contextmanager
    def prompting(self) -> Iterator[None]:
        """Leaves the cursor to whatever reads the keyboard."""
        self.catch_up()
        with self.lock:
            self.end_line()
            self._paused, self._plain = True, []
        try:
            yield
        finally:
            self._paused = False

    def interrupted(self) -> None:
        """After Ctrl-C: moves past the ^C that the terminal has echoed."""
        with self.lock:
            if self.console and self.fancy and not self._open:
                self.console.erase(rows=1)
            elif self.out.isatty():
                self._open = (self.out, "plain")
            self.end_line()


def _send(stream: TextIO, text: str) -> None:
    stream.write(text)
    stream.flush()
