"""`lyman replay`: today's circuit on a recorded trace, offline or forked from a round."""

import os
import sys
from pathlib import Path

import click

from ..host import setting
from ..replay import fork, read_whole, replay
from ..runner import Agent
from ..shells.command import exit_code, stdout_kept_clean
from ..text import one_line, printable, say
from ..trace.format import OVERRIDES
from ..trace.reader import Trace, Turn
from .project import Refusal, load_agent

_COLOURS = {"-": "red", "+": "green"}


@click.command("replay")
@click.argument("path", metavar="TRACE", type=click.Path(path_type=Path))
@click.option(
    "--turn",
    "number",
    type=click.IntRange(1),
    metavar="N",
    help="Only this turn. A fork takes the last one by default.",
)
@click.option(
    "--from-round",
    type=click.IntRange(1),
    metavar="N",
    help="Fork: replay the rounds before N, then use the real model and run real tools.",
)
@click.option("--model", metavar="NAME", help="The model that a fork goes live with.")
def command(path: Path, number: int | None, from_round: int | None, model: str | None) -> None:
    """Run today's circuit on the replies and tool results that TRACE recorded.

    No server is called and no tool runs. The exit code is 0 if nothing differs, and 1 with a diff
    of the first request or answer that does. A fork prints its answer, and exits as a script does.
    """
    if model and not from_round:
        raise Refusal("--model needs a round to go live from. Add --from-round 1.")
    trace = read_whole(path)
    turns = trace.only(number)
    if model:
        os.environ["LYMAN_MODEL"] = model  # which a trace of the fork notes, so that it replays
    with stdout_kept_clean():
        agent = load_agent()
    if from_round:
        sys.exit(_fork(agent, trace, turns[-1], from_round))
    sys.exit(_compare(agent, trace, turns))


def _compare(agent: Agent, trace: Trace, turns: list[Turn]) -> int:
    with stdout_kept_clean():
        difference = replay(agent, trace, turns, [name for name in OVERRIDES if setting(name)])
    if difference:
        for line in str(difference).split("\n"):
            click.secho(line, fg=_COLOURS.get(line[:1]))
        return 1
    requests = sum(len(turn.steps_of("request")) for turn in turns)
    click.echo(
        f"Nothing differs in {_counted(len(turns), 'turn')}, {_counted(requests, 'request')}."
    )
    if cut := sum(turn.was_cut_short for turn in turns):
        click.echo(f"The recording breaks off in {_counted(cut, 'turn')}, checked up to there.")
    return 0


def _fork(agent: Agent, trace: Trace, turn: Turn, from_round: int) -> int:
    say(f"Turn {turn.number} goes live from round {from_round}, on {agent.model.name}.")
    if unset := [n for n in trace.values[turn.start["agent"]]["overrides"] if not setting(n)]:
        say(f"Set in the recording, and not now: {', '.join(unset)}.")
    with stdout_kept_clean():
        today = fork(agent, trace, turn, from_round)
    was = turn.end.get("answer") or turn.end.get("error") or ""
    say(f"recorded: {turn.end['outcome']}: {one_line(was)}")
    say(f"today:    {today.outcome} in round {today.rounds}: {today.error or ''}".rstrip(": "))
    if today.answer is not None:
        print(printable(today.answer) if sys.stdout.isatty() else today.answer)
    return exit_code(today)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
