"""The script's ends: its arguments and stdin in, the answer and an exit code out."""

import errno
import os
import sys
from argparse import ArgumentParser, Namespace
from threading import Timer

from ..codec import to_text
from ..conversation import Conversation
from ..host import SetupError
from ..model import Delta, Exchange, on_delta, thinking_of
from ..pipeline import side_worker
from ..runner import Circuit, Runner
from ..text import one_line, printable, say
from ..tools import Call
from ..turn import result_of
from .command import exit_code, log_to_stderr

MAX_STDIN_BYTES = 16 * 2**20
PATIENCE = 3.0  # seconds of silence on stdin before we say that we are waiting for it


def parse_arguments(description: str | None) -> Namespace:
    parser = ArgumentParser(
        description=description,
        epilog="Exit codes: 0 answered, 1 error, 2 wrong usage, 3 no answer that can be trusted.",
    )
    parser.add_argument("task", nargs="*", help="what to do; anything on stdin is added to it")
    parser.add_argument("--image", action="append", default=[], metavar="FILE", help="attach one")
    parser.add_argument("--session", metavar="NAME", help="go on with this saved conversation")
    parser.add_argument("--json", action="store_true", help="print the whole turn as one object")
    parser.add_argument("-v", "--verbose", action="store_true", help="show each round on stderr")
    # Python 3.11 reads options even after "--", if they may be intermixed.
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    options = parser.parse_intermixed_args(words[:end])
    options.task = [*options.task, *words[end + 1 :]]
    return options


def read_task(words: list[str]) -> str:
    """The arguments, then stdin unless that is a terminal."""
    given = b" ".join(map(os.fsencode, words))
    piped = b"" if sys.stdin is None or sys.stdin.isatty() else _read_stdin()
    texts = [part.decode("utf-8-sig", errors="replace") for part in (given, piped)]
    if not (task := "\n\n".join(text.rstrip("\r\n") for text in texts if text.strip())):
        raise SetupError("There is no task. Give one as arguments, on stdin, or both. See --help.")
    return task


def _read_stdin() -> bytes:
    notice = Timer(PATIENCE, say, ["Waiting for stdin. If none is coming, add </dev/null."])
    notice.start()
    try:
        os.set_blocking(0, True)  # or a slow producer would seem to have finished
        first = sys.stdin.buffer.read(1)
    except OSError as error:
        if error.errno != errno.EBADF:  # which is how nohup leaves it
            raise SetupError(f"Cannot read stdin: {error.strerror}.") from None
        first = b""
    finally:
        notice.cancel()
    data = first and first + sys.stdin.buffer.read(MAX_STDIN_BYTES)
    if len(data) > MAX_STDIN_BYTES:
        raise SetupError(f"stdin holds more than {MAX_STDIN_BYTES >> 20} MiB. Send less of it.")
    return data


def ask(runner: Runner, task: str, images: list[str], session_name: str | None) -> Conversation:
    """One turn: in a fresh conversation, or in a session, which keeps it."""
    if session_name is None:
        return runner.ask(task, images)
    from ..parts.sessions import Session

    session = Session(session_name)
    turn = runner.run(session.resume(runner.agent).with_user_message(task, images))
    try:
        session.save(turn)
    except SetupError as error:
        return turn.finish("error", str(error))
    return turn


def report(turn: Conversation, as_json: bool) -> int:
    """Prints the turn, and returns its exit code."""
    text = to_text({**result_of(turn), "messages": turn.messages}) if as_json else turn.answer
    if text is not None:
        print(printable(text) if sys.stdout.isatty() else text)
    if turn.outcome != "answered":
        say(f"{turn.outcome}: {turn.error}")
    return exit_code(turn)


def narrate(circuit: Circuit) -> Circuit:
    """The splice behind --verbose: each round on stderr as it happens, with any tracebacks."""

    def show_notice(delta: Delta) -> None:
        if delta.kind == "notice":
            say(delta.text)

    def show_reply(exchange: Exchange) -> None:
        if exchange.reply:
            label, message = f"round {exchange.conversation.rounds + 1}", exchange.reply.message
            if thinking := thinking_of(message):
                say(f"{label} thinking: {thinking}")
            say(f"{label}: {message['content'] or '(no text)'}")

    def show_call(call: Call) -> None:
        say(f"⚙ {one_line(call.name)} {one_line(call.arguments)}")

    def show_result(call: Call) -> None:
        say(f"{'✗' if call.failed else '✓'} {one_line(call.result or '')}")

    log_to_stderr("%(message)s")
    return (
        circuit.after("request", on_delta(show_notice), every=True)
        .before("reply", side_worker(show_reply), every=True)
        .after("split", side_worker(show_call), every=True)
        .before("gather", side_worker(show_result), every=True)
    )
