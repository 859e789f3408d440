"""The banner and the slash commands. A command's docstring is its line in /help."""

import re
from collections.abc import Callable
from contextlib import suppress

from ...codec import JSON
from ...host import SetupError
from ...model import text_in
from ...roles import SPLIT
from ...text import counted, one_line
from ..command import Terminated
from .chat import Chat
from .keyboard import exact_json
from .owned import located, read_afresh

HOW_TO_LEAVE = "A blank line, Ctrl-D or Ctrl-C leaves."


def greet(chat: Chat) -> None:
    """Says which model, endpoint, tools and session these are, and how to leave."""
    chat.screen.line(_describe_agent(chat), "cyan")
    if name := chat.session.name:
        count = len(chat.session.turns)
        state = f"resumed after {counted(count, 'turn')}" if count else "new"
        waits = "; a call waits for a decision" if chat.session.waiting else ""
        chat.screen.line(f"session  {name} ({state}{waits})", "cyan")
    chat.screen.line(f"/help lists the commands. {HOW_TO_LEAVE}", "dim")
    chat.screen.line("")


def _describe_agent(chat: Chat) -> str:
    model = chat.runner.agent.model
    stages = [stage for _, stage in chat.runner.circuit.walk()]
    own = [stage for stage in stages if stage.role is SPLIT]
    added = [stage for stage in stages if stage.role is not SPLIT]
    names: list[str] = []
    for stage in own + added:
        # An MCP server that fails here fails again in the first turn, which reports it.
        with suppress(Exception):
            names += stage.offers() if stage.offers else ()
    tools = one_line(", ".join(dict.fromkeys(names)), 500) or "none"
    return f"model    {model.name} at {model.base_url}\ntools    {tools}"


def handle(chat: Chat, line: str) -> None:
    """Runs a command, or takes a turn. A line such as "/tmp is full" is a turn."""
    try:
        with chat.keyboard.interruptible():
            _obey(chat, line)
    except SetupError as error:
        chat.screen.line(str(error), "red", error=True)
    except KeyboardInterrupt as interrupt:
        if isinstance(interrupt, Terminated) or not chat.keyboard.attended:
            raise
        chat.screen.interrupted()
        chat.screen.line("Cancelled.", "red", error=True)
    chat.screen.line("")


def _obey(chat: Chat, line: str) -> None:
    first, *rest = line.lower().split(maxsplit=1)
    if first in COMMANDS and not rest:
        COMMANDS[first](chat)
    elif first in COMMANDS:
        raise SetupError(f"{first} takes nothing after it. To send this, start it otherwise.")
    elif re.fullmatch(r"/[a-z?]*", first) and not rest:
        raise SetupError(f"There is no command {first}. See /help. {HOW_TO_LEAVE}")
    else:
        chat.ask(line)


def undo(chat: Chat) -> None:
    """Take back the last turn."""
    if failed := chat.unanswered:  # it is this one that is meant, not the good one before it
        chat.unanswered = None
        chat.screen.line(f"Already rolled back: {_quoted(failed)}", "dim")
        chat.screen.line("Another /undo takes back the last answered turn.", "dim")
        return
    if not chat.session.turns:
        raise SetupError("There is nothing to undo.")
    messages = chat.undo().messages
    chat.screen.line(f"Undid: {_quoted(messages[0])}", "dim")
    if any(message["role"] == "tool" for message in messages):
        chat.screen.line("What its tools did is not undone.", "dim")


def retry(chat: Chat) -> None:
    """Send your last message again. A new answer replaces the old one."""
    if chat.unanswered:
        message, replacing = chat.unanswered, chat.replacing
    elif chat.session.turns:
        message, replacing = next(reversed(chat.session.turns.values())).messages[0], True
    else:
        raise SetupError("There is nothing to retry.")
    chat.screen.line(f"Retrying: {_quoted(message)}", "dim")
    chat.take_turn(message, replacing=replacing)


def wire(chat: Chat) -> None:
    """Show the last request exactly as it was sent."""
    if not (sent := chat.watch.last_request):
        raise SetupError("No request has been sent yet.")
    chat.screen.line(f"The last request to {sent.model.base_url}:", "dim")
    chat.screen.line(exact_json(sent.body, indent=2 if chat.screen.out.isatty() else None))


def reload(chat: Chat) -> None:
    """Pick up edits to your files, and keep the conversation."""
    try:
        with read_afresh():
            chat.rewire()
    except (Exception, SystemExit) as error:
        raise SetupError(f"The reload failed, so the old code stays.\n{located(error)}") from error
    chat.screen.line("Reloaded.", "dim")
    chat.screen.line(_describe_agent(chat), "dim")


def show_help(chat: Chat) -> None:
    """Show this list."""
    for name, command in COMMANDS.items():
        chat.screen.line(f"{name:8} {one_line(command.__doc__ or '')}")
    chat.screen.line("Ctrl-C cancels a turn. Alt-Enter starts a new line. Up recalls.", "dim")
    chat.screen.line(HOW_TO_LEAVE, "dim")


def _quoted(message: JSON) -> str:
    return one_line(text_in(message), 60)


COMMANDS: dict[str, Callable[[Chat], None]] = {
    "/undo": undo,
    "/retry": retry,
    "/wire": wire,
    "/reload": reload,
    "/help": show_help,
}
