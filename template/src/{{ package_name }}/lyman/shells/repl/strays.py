"""Takes what tools, workers and their subprocesses print, and shows it as text on stderr."""

import io
import os
import sys
from codecs import getincrementaldecoder
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from select import select
from threading import Thread
from typing import TextIO

from .screen import Screen


class _ScreenWithStrays(Screen):
    def __init__(self, out: TextIO, errors: TextIO, pipe: int) -> None:
        super().__init__(out, errors)
        self._pipe = pipe
        self._decoder = getincrementaldecoder("utf-8")("replace")
        self._showing = False
        os.set_blocking(pipe, False)
        Thread(target=self._watch, daemon=True).start()

    def end_line(self) -> None:
        with self.lock:
            self._show_strays()  # now, so that a tool's output stands above its result
            super().end_line()

    def _watch(self) -> None:
        while select([self._pipe], [], []) and self._show_strays():
            pass

    def _show_strays(self) -> bool:
        """Returns False once nothing can write to the pipe any more."""
        with self.lock, suppress(BlockingIOError):
            if not self._showing:  # write() may call end_line()
                if not (data := os.read(self._pipe, 2**16)):
                    return False
                self._showing = True
                try:
                    with suppress(OSError):  # with stderr closed, tools must still not block
                        self.write(self._decoder.decode(data), error=True)
                finally:
                    self._showing = False
        return True


@contextmanager
def open_screen() -> Iterator[Screen]:
    """Meanwhile the screen alone has the real stdout and stderr."""
    out, errors = (os.fdopen(os.dup(fd), "w", encoding="utf-8", errors="replace") for fd in (1, 2))
    pipe, inlet = os.pipe()
    screen = _ScreenWithStrays(out, errors, pipe)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    os.dup2(inlet, 1)
    os.dup2(inlet, 2)
    os.close(inlet)
    try:
        yield screen
    finally:
        sys.stdout.flush()
        os.dup2(out.fileno(), 1)
        os.dup2(errors.fileno(), 2)
        screen.end_line()
