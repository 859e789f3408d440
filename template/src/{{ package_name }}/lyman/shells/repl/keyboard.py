"""Where the REPL's lines and decisions come from: a person at a terminal, or a pipe."""

import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import count
from typing import Protocol

from ...codec import JSON, decode, to_text
from ...host import SetupError
from ..command import take_stdin, text_of, visible
from .screen import Screen

MAX_LINE_BYTES = 16 * 2**20


class Keyboard(Protocol):
    attended: bool  # whether there is somebody to ask

    def lines(self) -> Iterator[str]: ...

    def ask(self, question: str) -> str: ...

    def interruptible(self) -> AbstractContextManager[None]:
        """In this block, Ctrl-C raises KeyboardInterrupt."""


def open_keyboard(screen: Screen, session: str | None) -> Keyboard:
    if not os.isatty(0):
        return Pipe(screen)
    from .prompt import Terminal  # only a terminal pays for prompt_toolkit

    return Terminal(screen, session)


class Pipe:
    attended = False

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._input = take_stdin()

    def lines(self) -> Iterator[str]:
        for number in count(1):
            with self._screen.prompting():
                data = self._input.readline(MAX_LINE_BYTES + 1)
            if not data:
                return
            if len(data) > MAX_LINE_BYTES:
                raise SetupError(f"A line on stdin is over {MAX_LINE_BYTES >> 20} MiB. Shorten it.")
            if (line := text_of(data, f"line {number} of stdin").rstrip("\r\n")).strip():
                yield line

    def ask(self, question: str) -> str:
        raise EOFError  # the next line is a turn, and never an answer

    def interruptible(self) -> AbstractContextManager[None]:
        return nullcontext()


def confirm(screen: Screen, keyboard: Keyboard, tool: str, arguments: JSON) -> bool | str:
    """Shows a call whole, with nothing invisible in it, and asks whether it may run."""
    screen.line(f"{tool} needs your approval:", "yellow")
    for name, value in arguments.items():
        screen.line(f"  {visible(name)}: {_argument(value)}")
    try:
        answer = keyboard.ask(f"Run {tool}? [y/N, or say why not] ").strip()
    except EOFError:
        answer = ""
    if answer.lower() in ("y", "yes"):
        return True
    return "The user said no." if answer.lower() in ("", "n", "no") else f"The user said: {answer}"


def _argument(value: object) -> str:
    if isinstance(value, str) and "\n" in value:
        # Behind a bar, no line of it can pose as another argument or as the question.
        return "".join(f"\n    │ {visible(line)}" for line in value.split("\n"))
    return exact_json(value)


def exact_json(value: object, indent: int | None = None) -> str:
    text = to_text(value)
    if indent:
        text = json.dumps(decode(text), indent=indent, ensure_ascii=False)
    return "\n".join(map(visible, text.split("\n")))
