"""What `lyman eval` and `lyman tune` share: their options, and where their report goes."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import click

from ...bulk.parallel import MAX_JOBS
from ...codec import JSON, decode, to_text
from ...host.private import save_private
from ...host.secrets import encode_hidden
from ...shells.command import INTERRUPTED, TERMINATED, Terminated, stdout_kept_clean
from ..pages import write_page
from ..project import Refusal

FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
ROWS = click.Path(allow_dash=True, path_type=Path)
STDOUT = Path("-")

_PAGE = ("eval.css", "eval_cases.js", "eval_plots.js", "eval.js")
_SHARED = [
    click.option("--jobs", "-j", type=click.IntRange(1, MAX_JOBS), default=1, help="Runs at once."),
    click.option("--cache", type=FILE, help="Keep replies here, and send only what changed."),
    click.option("--scorer", metavar="FILE.py:NAME", help="Your check: NAME(case, turn) -> bool."),
    click.option("--run-tools", is_flag=True, help="Really run `alone` and `confirm` tools."),
    click.option("--html", type=FILE, help="Write a page with every answer."),
    click.option(
        "--json", type=FILE, is_flag=False, flag_value="-", metavar="[FILE]", help="Print or save."
    ),
]
_READING = [
    click.option("--input-column", default="input", metavar="NAME", help="Holds the text."),
    click.option("--id-column", default="id", metavar="NAME", help="Holds the id."),
    click.option("--encoding", default="utf-8", metavar="NAME", help="If the cases are not UTF-8."),
]


def shared_options[F: Callable[..., Any]](command: F) -> F:
    return with_options(reading_options(command), _SHARED)


def reading_options[F: Callable[..., Any]](command: F) -> F:
    """The fields of a `Reading`."""
    return with_options(command, _READING)


def with_options[F: Callable[..., Any]](command: F, options: Sequence[Callable[[F], F]]) -> F:
    for option in reversed(options):
        command = option(command)
    return command


def share(text: str) -> float:
    """0.9, 90 and 90% are the same."""
    with suppress(ValueError):
        if 0 <= (number := float(text.removesuffix("%"))) <= 100:
            return round(number / 100, 12) if number > 1 or text.endswith("%") else number
    raise ValueError("give a share such as 0.9 or 90%")


def cases_and_json(cases: Path | None, json: Path | None) -> tuple[Path, Path | None]:
    """Sorts out `--json CASES`, which reads as `--json FILE`."""
    if cases:
        return cases, json
    if not json or json == STDOUT:
        raise click.UsageError("Name a file of cases.")
    return json, STDOUT


@contextmanager
def running_turns() -> Iterator[None]:
    """Keeps stdout for the report, and gives Ctrl-C and SIGTERM their usual exit codes."""
    try:
        with stdout_kept_clean():
            yield
    except KeyboardInterrupt as stop:
        sys.exit(TERMINATED if isinstance(stop, Terminated) else INTERRUPTED)


class Output(NamedTuple):
    html: Path | None
    json: Path | None

    def check(self, inputs: Iterable[Path]) -> None:
        """Now, and not after an hour's run."""
        taken = [path.resolve() for path in inputs]
        if self.html:
            _check_place(self.html, (".html", ".htm"), taken)
        if self.json and self.json != STDOUT:
            _check_place(self.json, (".json",), taken)

    def publish(self, title: str, report: JSON, as_lines: Callable[[JSON], Iterable[str]]) -> None:
        report = decode(encode_hidden(report))
        text = to_text(report) if self.json == STDOUT else "\n".join(as_lines(report))
        try:  # the files first, as stdout may be a pipe that has closed
            if self.json and self.json != STDOUT:
                save_private(self.json, f"{to_text(report)}\n", (".json",))
            if self.html:
                write_page(self.html, title, report, *_PAGE)
        finally:
            click.echo(text.encode())


def _check_place(path: Path, suffixes: tuple[str, ...], taken: list[Path]) -> None:
    if path.suffix.lower() not in suffixes or path.resolve() in taken:
        raise Refusal(f"A report cannot go in {path}. Give it a {suffixes[0]} file of its own.")
    nearest = next(place for place in (path, *path.absolute().parents) if os.path.exists(place))
    if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
        raise Refusal(f"Cannot write {path}. Choose another place.")
