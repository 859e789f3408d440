"""What the REPL is made of. Your `display/` folder says how a turn looks."""

from argparse import ArgumentParser, Namespace

from ..command import log_to_stderr
from .chat import Chat
from .commands import COMMANDS, greet, handle
from .owned import display
from .screen import Screen
from .strays import open_screen

__all__ = [
    "COMMANDS",
    "Chat",
    "Screen",
    "display",
    "greet",
    "handle",
    "open_screen",
    "parse_arguments",
]


def parse_arguments(description: str | None) -> Namespace:
    parser = ArgumentParser(description=description, epilog="In the chat, /help lists commands.")
    parser.add_argument("--session", metavar="NAME", help="save each turn, and resume next time")
    parser.add_argument("-v", "--verbose", action="store_true", help="show tracebacks on stderr")
    options = parser.parse_args()
    if options.verbose:
        log_to_stderr("%(message)s")
    return options
