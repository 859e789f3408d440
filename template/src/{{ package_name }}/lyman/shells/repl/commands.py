"""The slash commands. Each is a function of the chat, and its docstring is its line in /help."""

import re
from collections.abc import Callable

from ...codec import JSON
from ...host import SetupError
from ...model import split_parts
from ...text import one_line
from .banner import HOW_TO_LEAVE, describe_agent
from .chat import Chat
from .inspection import exact_json
from .owned import located, read_afresh


def handle(chat: Chat, line: str) -> None:
    """Runs a command, or takes a turn. A line such as "/tmp is full" is a turn."""
    first, *rest = line.lower().split(maxsplit=1)
    try:
        if first in COMMANDS and not rest:
            COMMANDS[first](chat)
        elif first in COMMANDS:
            raise SetupError(f"{first} takes nothing after it. To send this, start it otherwise.")
        elif re.fullmatch(r"/[a-z?]*", first) and not rest:
            raise SetupError(f"There is no command {first}. See /help. {HOW_TO_LEAVE}")
        else:
            chat.ask(line)
    except SetupError as error:
        chat.screen.line(str(error), "red", error=True)
    except KeyboardInterrupt:
        if not chat.keyboard.attended:
            raise
        chat.screen.interrupted()
    chat.screen.line("")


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
    chat.screen.line(describe_agent(chat), "dim")


def show_help(chat: Chat) -> None:
    """Show this list."""
    for name, command in COMMANDS.items():
        chat.screen.line(f"{name:8} {one_line(command.__doc__ or '')}")
    chat.screen.line("Ctrl-C cancels a turn. Alt-Enter starts a new line. Up recalls.", "dim")
    chat.screen.line(HOW_TO_LEAVE, "dim")


def _quoted(message: JSON) -> str:
    return one_line(split_parts(message["content"])[1], 60)


COMMANDS: dict[str, Callable[[Chat], None]] = {
    "/undo": undo,
    "/retry": retry,
    "/wire": wire,
    "/reload": reload,
    "/help": show_help,
}
