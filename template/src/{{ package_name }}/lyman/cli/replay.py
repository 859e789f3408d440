"""`lyman replay`: today's circuit on a recorded trace, offline or forked from a round."""

import os
import sys
from pathlib import Path

import click

from ..host import setting
from ..replay import fork, read_whole, replay
from ..replay.turns import environment, variables_of
from ..shells.command import exit_code, stdout_kept_clean
from ..text import counted, one_line, printable, say
from ..trace.format import OVERRIDES
from ..trace.reader import Trace, Turn
from .project import Refusal, load_agent

_COLOURS = {"-": "red", "+": "green"}
_UNCHECKED = {
    "cut short": ("turn", "The recording breaks off in {}, checked up to there."),
    "decisions": ("call", "The decision on {} was taken from the trace, and no approver asked."),
    "passed over": ("nested turn", "Not checked: {} inside tools, as no tool runs."),
    "unmarked calls": ("call", "Not checked: whether {} needed approval. Record the trace again."),
}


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
    sys.exit(_fork(trace, turns[-1], from_round) if from_round else _compare(trace, turns))


def _compare(trace: Trace, turns: list[Turn]) -> int:
    set_today = [name for name in OVERRIDES if setting(name)]
    # A sub-agent may read the variables as agent.py is imported.
    by_turn = [set(variables_of(trace, turn).items()) for turn in turns]
    in_every_turn = set.intersection(*by_turn)
    throughout = {name: value for name, value in in_every_turn if name not in set_today}
    with stdout_kept_clean(), environment(throughout | {"LYMAN_TRACE": ""}):
        difference, tally = replay(load_agent(), trace, turns, set_today)
    if difference:
        for line in str(difference).split("\n"):
            click.secho(line, fg=_COLOURS.get(line[:1]))
        return 1
    checked = f"{counted(len(turns), 'turn')}, {counted(tally['requests'], 'request')}"
    click.echo(f"Nothing differs in {checked}.")
    tally["cut short"] = sum(turn.was_cut_short for turn in turns)
    for name, (noun, remark) in _UNCHECKED.items():
        if tally[name]:
            click.echo(remark.format(counted(tally[name], noun)))
    return 0


def _fork(trace: Trace, turn: Turn, from_round: int) -> int:
    with stdout_kept_clean():
        agent = load_agent()
    say(f"Turn {turn.number} goes live from round {from_round}, on {agent.model.name}.")
    set_then = trace.agent(turn)["overrides"]
    if unset := [name for name in set_then if not setting(name)]:
        say(f"Set in the recording, and not now: {', '.join(unset)}.")
    with stdout_kept_clean():
        today = fork(agent, trace, turn, from_round)
    was = turn.end.get("answer") or turn.end.get("error") or ""
    say(f"recorded: {turn.end['outcome']}: {one_line(was)}")
    say(f"today:    {today.outcome} in round {today.rounds}: {today.error or ''}".rstrip(": "))
    if today.answer is not None:
        print(printable(today.answer) if sys.stdout.isatty() else today.answer)
    return exit_code(today)
