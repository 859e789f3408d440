"""What every shell does as a command: UTF-8 text, plain messages, exit codes, an orderly end."""

import errno
import gc
import io
import json
import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from functools import wraps
from time import sleep
from typing import Any, BinaryIO, NoReturn

from ..conversation import Conversation
from ..host import SetupError, setting
from ..host.secrets import hide
from ..text import printable, say
from ..tools import running_tools, wait_for_tools

_EXIT_CODES = {"answered": 0, "error": 1}
USAGE = 2
NO_ANSWER = 3  # that can be trusted
INTERRUPTED = 130
BROKEN_PIPE = 141
TERMINATED = 143

# Besides Ctrl-C. SIGHUP comes when the terminal is closed, and SIGBREAK is Ctrl-Break on Windows.
STOP_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP", "SIGBREAK")]


class Terminated(KeyboardInterrupt):
    """The process was told to stop. Code that tidies up after Ctrl-C does so after this too."""


def exit_code(turn: Conversation) -> int:
    return _EXIT_CODES.get(turn.outcome or "", NO_ANSWER)


class PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        text = hide(super().format(record), also=setting("LYMAN_API_KEY"))
        # Later lines are indented, so that quoted text cannot pose as a record of its own.
        return printable(text).replace("\n", "\n  ")


class _StderrHandler(logging.Handler):
    """Follows `sys.stderr`, which the REPL replaces."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(f"{self.format(record)}\n")
        except Exception:
            self.handleError(record)


def log_to_stderr(layout: str) -> None:
    """Show lyman's log, which holds the tracebacks of workers and tools."""
    handler = _StderrHandler()
    handler.setFormatter(PrintableFormatter(layout))
    logging.basicConfig(handlers=[handler])  # does nothing if you have set up logging yourself
    logging.getLogger("lyman").setLevel(logging.INFO)


def text_of(data: bytes | bytearray, what: str) -> str:
    """Raises SetupError unless `data` is UTF-8. Any guess at its encoding could garble it."""
    try:
        text = data.decode("utf-8")
    except UnicodeDecodeError as error:
        problem = f"Byte {error.start + 1} is not UTF-8"
    else:
        if "\0" not in text:
            return text.removeprefix("\ufeff")
        problem = f"Byte {data.index(0) + 1} is zero, as in UTF-16 or a binary file"
    raise SetupError(f"Cannot read {what}. {problem}. Convert it to UTF-8 text.")


def visible(line: str) -> str:
    """For a person who has to rely on it: whole, with all that is invisible escaped as in JSON."""
    if line.isprintable():
        return line
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in line)


class _PatientInput(io.RawIOBase):
    """A parent may leave stdin non-blocking, and a slow producer must not seem to have finished."""

    def __init__(self, descriptor: int) -> None:
        self._file = io.FileIO(descriptor, closefd=False)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            while (count := self._file.readinto(buffer)) is None:
                sleep(0.02)
        except OSError as error:
            if error.errno == errno.EBADF:  # which is how nohup leaves it
                return 0
            raise SetupError(f"Cannot read stdin: {error.strerror}.") from None
        return count


def take_stdin() -> BinaryIO:
    """The piped input. It is moved away from stdin, where a tool's subprocess could eat it."""
    piped = io.BufferedReader(_PatientInput(os.dup(0)))
    empty_stdin()
    return piped


def empty_stdin() -> None:
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)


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


def on_stop_signals(handler: Callable[..., object]) -> None:
    """Sets the handler of SIGTERM and its kin, unless one is ignored, as SIGHUP is by nohup."""
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)


def _terminate(*_: object) -> NoReturn:
    on_stop_signals(_already_stopping)
    raise Terminated


def _already_stopping(*_: object) -> None:
    """A wrapper such as `uv run` may repeat the signal, which must not cut the tidying short."""


def finish_tools(tell: Callable[[str], object] = say) -> None:
    """Waits for the tools that are still at work, as exiting could cut a write in half."""
    if wait_for_tools(0.2):  # time enough for a cancelled async tool to end
        return
    names = ", ".join(dict.fromkeys(running_tools()))
    with suppress(OSError):  # the terminal may be gone
        tell(f"Waiting for {names or 'a tool'} to finish. Ctrl-C gives up.")
    with stdout_kept_clean():
        wait_for_tools()


@contextmanager
def orderly_exit() -> Iterator[None]:
    """Goes around a whole program. SIGTERM raises Terminated in it, and it waits for its tools."""
    _prepare_streams()
    before = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    on_stop_signals(_terminate)
    try:
        yield
    finally:
        on_stop_signals(_already_stopping)
        finish_tools()
        for number, handler in before.items():
            signal.signal(number, handler)


def _prepare_streams() -> None:
    for name, mode in {"stdin": "r", "stdout": "w", "stderr": "w"}.items():
        if getattr(sys, name) is None:  # it was closed, so the null device gets its number
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # not UTF-8 by default under cron or on Windows
            stream.reconfigure(encoding="utf-8", errors="replace")


def command(main: Callable[[], int | None]) -> Callable[[], NoReturn]:
    """Makes `main` an entry point, which exits with the code that `main` returns."""

    @wraps(main)
    def run() -> NoReturn:
        gc.freeze()  # all that was imported is here to stay, so no collection need look at it
        try:
            with orderly_exit():
                code = _exit_code_of(main)
        except Terminated:
            code = TERMINATED
        except KeyboardInterrupt:
            code = INTERRUPTED
        sys.exit(code)

    return run


def _exit_code_of(main: Callable[[], int | None]) -> int | None:
    try:
        code = main()
        sys.stdout.flush()
        return code
    except SetupError as error:
        say(f"error: {hide(str(error))}")
        return USAGE
    except OSError as error:
        if _reader_has_left(error):  # as in `my-agent … | head -1`
            _drop_stdout()
            return BROKEN_PIPE
        if error.errno != errno.ENOSPC:
            raise
        _drop_stdout()
        say(f"error: {error.strerror}.")
        return 1


def _reader_has_left(error: OSError) -> bool:
    as_windows_says_it = error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (os.name == "nt" and as_windows_says_it)


def _drop_stdout() -> None:
    """Or Python would try it once more as it exits, and print a traceback."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
