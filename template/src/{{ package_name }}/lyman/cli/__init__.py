"""The `lyman` development command. Each subcommand is the `command` of a module here.

A module is imported only when its command runs, so `doctor` works while the runtime is broken.
"""

import sys
from importlib import import_module
from typing import Any

import click

from .project import Refusal, hand_over, is_setup_error

COMMANDS = {
    "list": "Show each artifact's role and state.",
    "add": "Plant an extra, or restore a deleted file.",
    "eject": "Take over a managed file.",
    "diff": "Show your changes to a file, and upstream's.",
    "update": "Upgrade the managed files, then run doctor.",
    "doctor": "Check that the project is whole and its circuit works.",
    "diagram": "Draw the circuit.",
    "view": "Turn a trace into a web page.",
    "replay": "Run today's circuit on a recorded trace.",
    "eval": "Score and compare prompts and models on your cases.",
    "tune": "Search for a better prompt on your cases.",
    "export": "Write your cases and traces as training data.",
    "train": "Fine-tune a model on your cases.",
    "sessions": "List, show and delete saved sessions.",
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([*COMMANDS.items()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            ctx.fail(f"No such command {cmd_name!r}. The commands are: {', '.join(COMMANDS)}.")
        try:
            command: click.Command = import_module(f".{cmd_name}", __name__).command
        except (ImportError, SyntaxError) as error:
            raise Refusal.broken(f"`lyman {cmd_name}` cannot start", error) from error
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if is_setup_error(error):
                raise Refusal(str(error)) from error
            raise


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
def group() -> None:
    """Inspect, test and upgrade this agent."""


def main() -> None:
    try:
        hand_over()
    except Refusal as refusal:
        refusal.show()
        sys.exit(refusal.exit_code)
    group(prog_name="lyman")
