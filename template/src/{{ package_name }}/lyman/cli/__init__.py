"""The `lyman` development command.

A subcommand's module is imported only when it runs, so `doctor` works while the runtime is broken,
and a subcommand that belongs to an extra can be planted on first use.
"""

import sys
from importlib import import_module
from importlib.util import find_spec
from io import TextIOWrapper
from typing import Any, NamedTuple

try:
    import click
except ModuleNotFoundError:
    sys.exit(
        "`lyman` needs click, a development dependency. Run `uv sync`, or `uv add --dev click`."
    )

from .project import Refusal, hand_over, is_a, is_setup_error

TERMINATED = 143


class Subcommand(NamedTuple):
    about: str
    module: str
    function: str = "command"
    extra: str | None = None


# These look after the project's files, and need nothing of the runtime in order to start.
UPKEEP = {
    "list": Subcommand("Show what differs from the template.", "artifacts", "list_command"),
    "add": Subcommand("Plant an extra, or restore a deleted file.", "add"),
    "eject": Subcommand("Take over a managed file.", "artifacts", "eject_command"),
    "diff": Subcommand("Show your changes to a file, and upstream's.", "artifacts", "diff_command"),
    "update": Subcommand("Upgrade the managed files, then run doctor.", "update"),
    "doctor": Subcommand("Check that the project is whole and its circuit works.", "doctor"),
}
COMMANDS = UPKEEP | {
    "diagram": Subcommand("Draw the circuit.", "diagram"),
    "view": Subcommand("Turn a trace into a web page.", "view", extra="lab"),
    "replay": Subcommand("Run today's circuit on a recorded trace.", "replay"),
    "eval": Subcommand(
        "Score and compare agents, prompts and models on your cases.", "eval", extra="lab"
    ),
    "tune": Subcommand(
        "Find the techniques that work best on your labelled cases.", "tune", extra="learn"
    ),
    "export": Subcommand("Write your cases and traces as training data.", "export", extra="learn"),
    "train": Subcommand("Fine-tune a model on your cases.", "train", extra="learn"),
    "sessions": Subcommand("List, show and delete saved sessions.", "sessions"),
}


def load(name: str, module: str, extra: str | None = None) -> Any:
    """Imports a module for `lyman NAME`, after planting its extra if the project lacks it."""
    try:
        if extra and not _is_planted(extra, module):
            import_module(".add", __name__).plant_on_first_use(extra, f"lyman {name}")
        return import_module(f".{module}", __name__)
    except (ImportError, SyntaxError) as error:
        raise Refusal.broken(f"`lyman {name}` cannot start", error) from error


def _is_planted(extra: str, module: str) -> bool:
    from .ledger import load_ledger

    try:
        # The ledger is written last, so it never shows an extra that is still being planted.
        return extra in load_ledger().planted
    except Refusal:
        return find_spec(f".{module}", __name__) is not None


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, each.about) for name, each in COMMANDS.items()])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            ctx.fail(f"No such command {cmd_name!r}. The commands are: {', '.join(COMMANDS)}.")
        wanted = COMMANDS[cmd_name]
        module = load(cmd_name, wanted.module, wanted.extra)
        if cmd_name not in UPKEEP:
            ctx.with_resource(load(cmd_name, ".shells.command").orderly_exit())
        command: click.Command = getattr(module, wanted.function)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as interrupt:
            if is_a(interrupt, "Terminated"):
                ctx.exit(TERMINATED)
            raise
        except Exception as error:
            if is_setup_error(error):
                raise Refusal(str(error)) from error
            raise


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
def group() -> None:
    """Inspect, test and upgrade this agent."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):  # on Windows, a pipe is not UTF-8 by default
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        hand_over()
    except Refusal as refusal:
        refusal.show()
        sys.exit(refusal.exit_code)
    group(prog_name="lyman")
