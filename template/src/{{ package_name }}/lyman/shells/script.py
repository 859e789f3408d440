"""The script's ends: its arguments and stdin in, the answer and an exit code out."""

import os
import sys
from argparse import ArgumentParser, Namespace
from threading import Timer

from ..codec import JSON, to_text
from ..conversation import Conversation
from ..events import Event, on_event
from ..host import SetupError
from ..host.secrets import hide
from ..model import Exchange, thinking_of
from ..parts.sessions import Session, save_turn
from ..pipeline import side_worker
from ..roles import REPLY
from ..runner import Circuit, Runner
from ..text import one_line, printable, say
from ..turn import result_of
from .command import exit_code, log_to_stderr, take_stdin, text_of, visible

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
    decision: JSON = {"action": "append", "default": []}
    parser.add_argument("--approve", metavar="ID", help="run a call that waits", **decision)
    parser.add_argument("--deny", metavar="ID[=REASON]", help="do not run it", **decision)
    parser.add_argument("--json", action="store_true", help="print the whole turn as one object")
    parser.add_argument("-v", "--verbose", action="store_true", help="show each round on stderr")
    options = parser.parse_intermixed_args()
    options.decisions = _decisions(options.approve, options.deny)
    if options.decisions and (options.task or options.image or options.session is None):
        parser.error("--approve and --deny need --session, and take no task.")
    return options


def _decisions(approved: list[str], denied: list[str]) -> dict[str, bool | str]:
    decisions: dict[str, bool | str] = dict.fromkeys(approved, True)
    for denial in denied:
        call_id, _, reason = denial.partition("=")
        if call_id in approved:
            raise SetupError(f"The call {call_id} is both approved and denied. Choose one.")
        decisions[call_id] = reason or False
    return decisions


def read_task(words: list[str]) -> str:
    """The arguments, then stdin unless that is a terminal."""
    texts = [text_of(" ".join(words).encode(errors="surrogateescape"), "the arguments")]
    if not sys.stdin.isatty():
        texts.append(text_of(_read_stdin(), "stdin"))
    if not (task := "\n\n".join(text.rstrip("\r\n") for text in texts if text.strip())):
        raise SetupError("There is no task. Give one as arguments, on stdin, or both. See --help.")
    return task


def _read_stdin() -> bytes:
    advice = f"If none is coming, add <{os.devnull}."
    notice = Timer(PATIENCE, say, [f"Waiting for stdin. {advice}"])
    notice.start()
    with take_stdin() as piped:
        try:
            first = piped.read(1)
        finally:
            notice.cancel()
        data = first + piped.read(MAX_STDIN_BYTES)
    if len(data) > MAX_STDIN_BYTES:
        raise SetupError(f"stdin holds more than {MAX_STDIN_BYTES >> 20} MiB. Send less of it.")
    return data


def ask(runner: Runner, task: str, images: list[str], session_name: str | None) -> Conversation:
    """One turn: in a fresh conversation, or in a session, which keeps it."""
    if session_name is None:
        return runner.ask(task, images)
    session = Session(session_name, caller_saves=True)
    return save_turn(runner.run(session.begin(runner, task, images)))


def decide(runner: Runner, decisions: dict[str, bool | str], session_name: str) -> Conversation:
    """The rest of the session's paused turn."""
    return save_turn(runner.run(Session(session_name).decide(runner, decisions)))


def report(turn: Conversation, as_json: bool) -> int:
    """Prints the turn, and returns its exit code."""
    result = result_of(turn)
    text = to_text({**result, "messages": turn.messages}) if as_json else turn.answer
    if text is not None:
        print(printable(text) if sys.stdout.isatty() else text)
    if turn.outcome != "answered":
        say(f"{turn.outcome}: {turn.error}")
    for call in result.get("waiting", ()):
        say(f"  {one_line(call['id'])}: {call['name']} {visible(call['arguments'])}")
    if turn.outcome == "paused":
        say("Go on with --session NAME and, for each call, --approve ID or --deny ID[=REASON].")
    return exit_code(turn)


def narrate(circuit: Circuit) -> Circuit:
    """The splice behind --verbose: each round on stderr as it happens, with any tracebacks."""
    log_to_stderr("%(message)s")
    return circuit.before(REPLY, side_worker(show_round)).splice(on_event(_show_event))


def show_round(exchange: Exchange) -> None:
    """Shows what the model said."""
    if exchange.reply:
        label, message = f"round {exchange.conversation.rounds + 1}", exchange.reply.message
        if thinking := thinking_of(message):
            say(hide(f"{label} thinking: {thinking}"))
        say(hide(f"{label}: {message['content'] or '(no text)'}"))


def _show_event(event: Event) -> None:
    call = event.call
    if event.kind == "notice":
        say(event.text)
    elif call and event.kind == "call":
        say(f"⚙ {one_line(call.name)} {one_line(call.arguments)}")
    elif call:
        say(f"{'✗' if call.failed else '✓'} {one_line(event.text)}")
