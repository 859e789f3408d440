"""The only way to the terminal. Whatever it is given stays text, from any thread."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock
from time import monotonic
from typing import Literal, TextIO

from ...host import setting
from ...text import printable

Style = Literal["plain", "bold", "dim", "red", "green", "yellow", "cyan"]
_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
_ERASE_LINE = "\r\x1b[K"


class Screen:
    def __init__(self, out: TextIO, errors: TextIO) -> None:
        self.out, self._errors = out, errors
        # Whether escape codes are welcome.
        self.fancy = os.isatty(0) and out.isatty() and not setting("NO_COLOR")
        self.fancy &= setting("TERM") != "dumb"
        self.lock = RLock()
        self.last_write = monotonic()
        self._open: tuple[TextIO, Style] | None = None  # of the line that is not yet ended
        self._status = False
        self._paused = False
        self._block: list[str] = []  # all since the last end_line()
        self._plain: list[str] = []  # all unstyled text since the last prompt

    @property
    def size(self) -> os.terminal_size:
        columns, lines = os.get_terminal_size(self.out.fileno()) if self.out.isatty() else (0, 0)
        return os.terminal_size((columns or 120, lines or 24))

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
            elif style != "plain" and self.fancy and stream.isatty():
                text = f"\x1b[{_CODES[style]}m{text}\x1b[0m"
            _send(stream, text)
            self.last_write = monotonic()
            if error:
                self._block.clear()  # it may not be on this screen, so it cannot be erased

    def line(self, text: str, style: Style = "plain", *, error: bool = False) -> None:
        with self.lock:
            self.end_line()
            self.write(text.removesuffix("\n") + "\n", style, error=error)

    def end_line(self) -> None:
        with self.lock:
            self.status("")
            if self._open:
                _send(self._open[0], "\n")
            self._open, self._block = None, []

    def status(self, text: str) -> None:
        """Shows `text` until the next write, if the cursor is on an empty line. "" clears it."""
        with self.lock:
            if self.fancy and not (self._open or self._paused) and (text or self._status):
                self._status = bool(text)
                shown = printable(text)[: self.size.columns - 1]
                _send(self.out, _ERASE_LINE + (shown and f"\x1b[2m{shown}\x1b[0m"))

    def take_back(self) -> bool:
        """Erases all since the last `end_line()`, or returns False if that cannot be done."""
        with self.lock:
            if not (self.fancy and self._block):
                return False
            from .prompt import rows_of

            rows = rows_of("".join(self._block), self.size.columns)
            if rows > self.size.lines:
                return False
            _send(self.out, _ERASE_LINE + f"\x1b[A{_ERASE_LINE}" * (rows - 1))
            self._open, self._status, self._block, self._plain = None, False, [], []
            return True

    def has_shown(self, text: str) -> bool:
        """Whether `text`, white space aside, has been written unstyled since the last prompt."""
        return "".join(printable(text).split()) in "".join("".join(self._plain).split())

    @contextmanager
    def prompting(self) -> Iterator[None]:
        """Leaves the cursor to whatever reads the keyboard."""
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
            if self.fancy and not self._open:
                _send(self.out, _ERASE_LINE)
            elif self.out.isatty():
                self._open = (self.out, "plain")
            self.end_line()


def _send(stream: TextIO, text: str) -> None:
    stream.write(text)
    stream.flush()
