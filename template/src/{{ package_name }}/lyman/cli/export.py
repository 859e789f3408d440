"""`lyman export`: a trace or a labelled file as chat-format JSON Lines, for any trainer."""

from pathlib import Path

import click

from ..bulk.rows import Reading
from ..shells.command import stdout_kept_clean
from ..text import say
from .project import Refusal, load_agent
from .training.dataset import (
    data_options,
    rehearsed,
    report,
    rows_of,
    split,
    without_duplicates,
    write_rows,
)
from .training.lessons import Dropped, is_trace, read_lessons


@click.command("export")
@data_options
@click.option(
    "-o",
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="train.jsonl",
    help="By default train.jsonl. The held-out part goes beside it.",
)
def command(data: Path, passed: bool, held_out: float, out: Path, **reading: str) -> None:
    """Write training data, with the messages and tools that go on the wire.

    DATA is a trace, whose answered turns are kept as they were sent, or a labelled file, whose
    rows become the requests that today's circuit would send. No model is called.
    """
    apart = out.with_suffix(".held-out.jsonl")
    if (
        out.suffix != ".jsonl"
        or is_trace(out)
        or data.resolve() in (out.resolve(), apart.resolve())
    ):
        raise Refusal(f"The export cannot go in {out}. Give --out a .jsonl file of its own.")
    dropped = Dropped()
    with stdout_kept_clean():
        agent = load_agent()
        lessons = read_lessons(data, Reading(**reading), agent, passed, dropped)
        if not is_trace(data):
            lessons = list(rehearsed(lessons, agent, dropped))
    parts = split(list(without_duplicates(lessons, dropped)), held_out)
    report(data, parts, dropped)
    write_rows(out, rows_of(parts.training))
    say(f"Wrote {out}.")
    if parts.held_out or apart.exists():  # an older one may hold what is now trained on
        write_rows(apart, rows_of(parts.held_out))
        say(f"Wrote {apart}.")
