"""What every shell does as a command: UTF-8 text, plain messages and exit codes."""

import errno
import gc
import io
import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import wraps
from typing import NoReturn

from ..conversation import Conversation
from ..host import SetupError, setting
from ..host.secrets import hide
from ..text import printable, say

USAGE = 2
INTERRUPTED = 130


def exit_code(turn: Conversation) -> int:
    return 0 if turn.outcome == "answered" else 1 if turn.outcome == "error" else 3


class PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        text = hide(super().format(record), also=setting("LYMAN_API_KEY"))
        # Later lines are indented, so that quoted text cannot pose as a record of its own.
        return printable(text).replace("\n", "\n  ")


def log_to_stderr(layout: str) -> None:
    """Show lyman's log, which holds the tracebacks of workers and tools."""
    handler = logging.StreamHandler()
    handler.setFormatter(PrintableFormatter(layout))
    logging.basicConfig(handlers=[handler])  # does nothing if you have set up logging yourself
    logging.getLogger("lyman").setLevel(logging.INFO)


@contextmanager
def stdout_kept_clean() -> Iterator[None]:
    """Sends what tools and their subprocesses print to stderr, so stdout is the answer alone."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def command(main: Callable[[], int | None]) -> Callable[[], NoReturn]:
    """Makes `main` an entry point, which exits with the code that `main` returns."""

    @wraps(main)
    def run() -> NoReturn:
        gc.freeze()  # all that was imported is here to stay, so no collection need look at it
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # cron's locale may not be UTF-8
                stream.reconfigure(encoding="utf-8", errors="replace")
        try:
            code = main()
            sys.stdout.flush()
        except SetupError as error:
            say(f"error: {error}")
            code = USAGE
        except KeyboardInterrupt:
            code = INTERRUPTED
        except BrokenPipeError:  # as in `my-agent … | head -1`
            _drop_stdout()
            code = 141
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            _drop_stdout()
            say(f"error: {error.strerror}.")
            code = 1
        sys.exit(code)

    return run


def _drop_stdout() -> None:
    """Or Python would try it once more as it exits, and print a traceback."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
