"""Takes what tools, workers and their subprocesses print, and shows it as text on stderr."""

import os
import sys
from codecs import getincrementaldecoder
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from threading import Semaphore, Thread
from typing import TextIO

from .screen import Screen

_MARK = b"\xff"  # no UTF-8 holds this byte


class _ScreenWithStrays(Screen):
    def __init__(self, out: TextIO, errors: TextIO) -> None:
        super().__init__(out, errors)
        self._pipe, self.inlet = os.pipe()
        self._marks_read = Semaphore(0)
        Thread(target=self._show_strays, daemon=True).start()

    def catch_up(self) -> None:
        while self._marks_read.acquire(blocking=False):  # binary output may have held some
            pass
        os.write(self.inlet, _MARK)
        self._marks_read.acquire(timeout=1)

    def _show_strays(self) -> None:
        decoder = getincrementaldecoder("utf-8")("replace")
        while data := os.read(self._pipe, 2**16):
            with suppress(OSError):  # with stderr gone, tools must still not block
                self.write(decoder.decode(data.replace(_MARK, b"")), error=True)
            if _MARK in data:
                self._marks_read.release()


@contextmanager
def open_screen() -> Iterator[Screen]:
    """Meanwhile the screen alone has the real stdout and stderr."""
    sys.stdout.flush()
    out, errors = _text_file(os.dup(1)), _text_file(os.dup(2))
    screen = _ScreenWithStrays(out, errors)
    os.dup2(screen.inlet, 1)
    os.dup2(screen.inlet, 2)
    strays = _text_file(2)  # on Windows, sys.stdout can write to nothing but its console
    try:
        with redirect_stdout(strays), redirect_stderr(strays):
            yield screen
    finally:
        strays.flush()
        os.dup2(out.fileno(), 1)
        os.dup2(errors.fileno(), 2)
        screen.catch_up()
        screen.end_line()


def _text_file(descriptor: int) -> TextIO:
    return open(descriptor, "w", buffering=1, encoding="utf-8", errors="replace", closefd=False)
