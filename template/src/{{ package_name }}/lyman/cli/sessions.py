"""`lyman sessions`: list, show and delete what `--session NAME` has saved."""

import click

from ..codec import JSON, to_text
from ..host import SetupError
from ..host.secrets import hide
from ..host.state import state_folder
from ..model import text_in
from ..parts.sessions import Session, history, store
from ..text import one_line, printable
from .project import Refusal

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.group("sessions", invoke_without_command=True)
@click.pass_context
def command(context: click.Context) -> None:
    """List, show and delete saved sessions. With no command, list them."""
    if context.invoked_subcommand is None:
        context.invoke(list_sessions)


@command.command("list")
@as_json
def list_sessions(as_json: bool) -> None:
    """List the sessions, newest first."""
    found = _summaries()
    if as_json:
        click.echo(to_text([{"name": n, "turns": t, "saved": s} for n, t, s in found]))
    elif not found:
        click.echo(f"There are no sessions in {state_folder()}. Start one with --session NAME.")
    else:
        width = max(len("NAME"), *(len(name) for name, _, _ in found))
        for name, turns, saved in [("NAME", "TURNS", "LAST SAVED"), *found]:
            click.echo(printable(f"{name:{width}}  {turns:>5}  {saved}"))


@command.command()
@click.argument("name")
@click.option("--undone", is_flag=True, help="Show the turns that /undo and /retry took back.")
@as_json
def show(name: str, undone: bool, as_json: bool) -> None:
    """Print a session's messages, and any calls that wait for a decision."""
    _check_names(name)
    rows = store.rows(name)
    messages = [message for row in rows if row.undone == undone for message in row.turn.messages]
    waiting = Session(name).waiting
    if as_json:
        click.echo(to_text({"name": name, "messages": messages, "waiting": waiting}))
        return
    click.echo("\n".join(map(_describe, messages)))
    for call in waiting:
        click.echo(one_line(f"Waiting for a decision: {call['name']} ({call['id']})"))


@command.command()
@click.argument("names", nargs=-1, required=True)
def delete(names: tuple[str, ...]) -> None:
    """Delete sessions for good, with what the REPL remembers of their typing."""
    _check_names(*names)
    for name in names:
        history.forget(name, _typed_in(name))
        store.delete(name)
        click.echo(f"Deleted the session {name!r}.")


def _summaries() -> list[tuple[str, int, str]]:
    return store.summaries() if (state_folder() / store.FILE).exists() else []


def _check_names(*names: str) -> None:
    known = {name for name, _, _ in _summaries()}
    known |= {entry.session for entry in history.entries() if entry.session}  # if no turn was kept
    for name in names:
        if name not in known:
            raise Refusal(f"There is no session {name!r}. `lyman sessions` lists them.")


def _typed_in(name: str) -> set[str]:
    try:
        rows = store.rows(name)
    except SetupError:  # a session that cannot be read can still be deleted
        return set()
    return {hide(text_in(row.turn.messages[0])) for row in rows}


def _describe(message: JSON) -> str:
    calls = [call["function"] for call in message.get("tool_calls", ())]
    lines = [text_in(message), *(f"⚙ {call['name']} {call['arguments']}" for call in calls)]
    text = printable(f"{message['role']}: " + "\n".join(filter(None, lines)))
    return text.replace("\n", "\n  ")  # indented, so that no text can pose as another message
