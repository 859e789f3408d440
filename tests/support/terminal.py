"""The REPL on a pty, seen through a terminal emulator."""

import sys
from contextlib import suppress

import pexpect
import pyte

from .planting import wait_until


class Terminal:
    def __init__(self, project, *arguments, rows=200, columns=100, **variables):
        self.raw = ""  # all that the REPL wrote
        self._screen = pyte.Screen(columns, rows)
        self._stream = pyte.Stream(self._screen)
        self.child = pexpect.spawn(
            sys.executable,
            ["-m", "my_agent.repl", *arguments],
            cwd=project.root,
            env=project.env(**{"TERM": "xterm", "NO_COLOR": "", **variables}),
            dimensions=(rows, columns),
            encoding="utf-8",
        )
        self.child.delaybeforesend = None
        self.wait_for_prompt()

    @property
    def lines(self):
        """The rows on the screen now, without the empty ones."""
        with suppress(pexpect.TIMEOUT, pexpect.EOF):
            while True:
                data = self.child.read_nonblocking(2**16, timeout=0)
                self.raw += data
                self._stream.feed(data)
        rows = [self._screen.buffer[y] for y in sorted(self._screen.buffer)]
        texts = ("".join(row[x].data for x in range(max(row, default=-1) + 1)) for row in rows)
        return [text.rstrip() for text in texts if text.strip()]

    @property
    def text(self):
        return "\n".join(self.lines)

    def wait(self, condition):
        try:
            wait_until(condition, 30)
        except AssertionError:
            raise AssertionError(f"Gave up waiting. The screen:\n{self.text}") from None

    def wait_for(self, text):
        self.wait(lambda: text in self.text)

    def wait_for_prompt(self):
        self.wait(lambda: self.lines[-1:] == ["you>"])

    def type(self, keys):
        self.child.send(keys)

    def submit(self, keys):
        """Types and presses Enter, and waits until the prompt has taken that."""
        before = self.lines
        self.type(f"{keys}\r")
        self.wait(lambda: self.lines != before)

    def say(self, keys):
        """Submits, and returns the rows that have been added when the prompt is back."""
        before = self.lines
        self.type(f"{keys}\r")
        self.wait(lambda: (now := self.lines)[-1] == "you>" and len(now) > len(before))
        return self.lines[len(before) : -1]

    def exit_code(self):
        self.wait(lambda: self.lines is not None and not self.child.isalive())
        return self.child.exitstatus

    def close(self):
        self.child.close(force=True)
