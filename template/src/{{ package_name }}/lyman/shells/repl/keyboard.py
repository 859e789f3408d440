"""Where the REPL's lines come from: a person at a terminal, or a pipe."""

import os
from collections.abc import Iterator
from typing import Protocol

from ...host import SetupError
from .screen import Screen

MAX_LINE_BYTES = 16 * 2**20


class Keyboard(Protocol):
    attended: bool  # whether there is somebody to ask

    def lines(self) -> Iterator[str]: ...

    def ask(self, question: str) -> str: ...


def open_keyboard(screen: Screen) -> Keyboard:
    if not os.isatty(0):
        return Pipe(screen)
    from .prompt import Terminal  # only a terminal pays for prompt_toolkit

    return Terminal(screen)


class Pipe:
    attended = False

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        # Moved away from stdin, where a tool's subprocess could eat the lines that are to come.
        self._input = os.fdopen(os.dup(0), "rb")
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)

    def lines(self) -> Iterator[str]:
        while True:
            with self._screen.prompting():
                data = self._input.readline(MAX_LINE_BYTES + 1)
            if not data:
                return
            if len(data) > MAX_LINE_BYTES:
                raise SetupError(f"A line on stdin is over {MAX_LINE_BYTES >> 20} MiB. Shorten it.")
            if (line := data.decode("utf-8-sig", errors="replace").rstrip("\r\n")).strip():
                yield line

    def ask(self, question: str) -> str:
        raise EOFError  # the next line is a turn, and never an answer
