"""`lyman view`: a trace as one web page."""

from pathlib import Path

import click

from ..text import counted
from ..trace.reader import Trace
from .pages import write_page
from .project import Refusal

ASSETS = ("diagram.css", "view.css", "diagram.js", "view_steps.js", "view_turn.js", "view.js")


@click.command("view")
@click.argument("path", metavar="TRACE", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The page to write. By default, TRACE with .html for its ending.",
)
def command(path: Path, out: Path | None) -> None:
    """Turn a trace into a web page that works offline."""
    trace = Trace(path)
    out = out or path.with_suffix(".html")
    if out.exists() and out.samefile(path):
        raise Refusal(f"{out} is the trace itself. Choose another name with --out.")
    if trace.damaged:
        first, count = trace.damaged[0], len(trace.damaged)
        click.echo(f"Left out {count} damaged line(s) of {path}, from line {first} on.", err=True)
    # Messages stay stored once, as in the trace, so the page is no larger than the trace.
    data = {name: getattr(trace, name) for name in ("turns", "values", "links", "damaged")}
    write_page(out, path.name, data, *ASSETS)
    click.echo(f"Wrote {out}: {counted(len(trace.turns), 'turn')}.")
