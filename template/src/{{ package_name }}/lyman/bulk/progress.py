"""Progress on stderr: a bar on a terminal, and a line now and then in a log."""

import os
import sys
from datetime import timedelta
from time import monotonic
from typing import Self

from ..text import one_line, say

_BAR = 20  # characters


class Progress:
    def __init__(self, total: int, label: str = "") -> None:
        self._total, self._label = total, one_line(label, 30)
        self._done = self._failed = 0
        self._live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._started = self._drawn = monotonic()

    def __enter__(self) -> Self:
        if self._total:
            self._draw()
        return self

    def __exit__(self, *_: object) -> None:
        if self._total and (self._live or self._done):
            self._draw(end="\n")

    def advance(self, failed: bool) -> None:
        self._done += 1
        self._failed += failed
        if self._done < self._total and monotonic() - self._drawn >= (0.1 if self._live else 10):
            self._draw()

    def tell(self, message: str) -> None:
        """Print a line above the bar."""
        if self._live:
            self._overwrite("", end="\r")
        say(one_line(message, 400))
        if self._live:
            self._draw()

    def _draw(self, end: str = "") -> None:
        self._drawn, done, total = monotonic(), self._done, self._total
        text = f"{self._label} {done}/{total}, {self._failed} failed".lstrip()
        if 0 < done < total:
            left = (self._drawn - self._started) / done * (total - done)
            text += f", {timedelta(seconds=round(left))} left"
        if not self._live:
            return say(text)
        bar = ("█" * (_BAR * done // max(total, 1))).ljust(_BAR, "░")
        self._overwrite(f"{bar} {text}", end)

    def _overwrite(self, line: str, end: str) -> None:
        """With spaces, which unlike an escape sequence work on every console."""
        width = (_columns() or 80) - 1
        print("\r" + line[:width].ljust(width), end=end, file=sys.stderr, flush=True)


def _columns() -> int:
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns
    except OSError:  # Windows takes NUL for a terminal
        return 0
