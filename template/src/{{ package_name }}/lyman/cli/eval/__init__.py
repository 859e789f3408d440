"""`lyman eval`: scores the user's circuit on their cases, and compares prompts and models."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import click

from ...bulk.parallel import MAX_JOBS
from ...codec import JSON, decode, encode
from ...host.secrets import encode_hidden
from ...shells.command import INTERRUPTED, stdout_kept_clean
from ...text import say
from ..pages import write_page
from ..project import Refusal, load_agent
from .cases import load_cases, load_scorer
from .report import build_report
from .terminal import report_lines
from .trials import run_variant, variants_of

FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
STDOUT = Path("-")


def _share(text: str) -> float:
    """0.9, 90 and 90% are the same."""
    with suppress(ValueError):
        if 0 <= (number := float(text.removesuffix("%"))) <= 100:
            return round(number / 100, 12) if number > 1 or text.endswith("%") else number
    raise ValueError("give a share such as 0.9 or 90%")


@click.command("eval")
@click.argument("cases_file", metavar="CASES", type=FILE, required=False)
@click.option(
    "--model", "models", multiple=True, metavar="NAME", help="A model; repeat to compare."
)
@click.option("--prompt", "prompts", multiple=True, type=FILE, help="A system prompt; likewise.")
@click.option("--baseline", is_flag=True, help="Run the agent's own prompt too, first.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only the first N cases.")
@click.option("--repeat", type=click.IntRange(1, 1000), default=1, help="Runs of each case.")
@click.option("--jobs", "-j", type=click.IntRange(1, MAX_JOBS), default=1, help="Runs at once.")
@click.option("--cache", type=FILE, help="Keep replies here, and send only what changed.")
@click.option("--scorer", metavar="FILE.py:NAME", help="Your own check: NAME(case, turn) -> bool.")
@click.option("--html", type=FILE, help="Write a page with every answer.")
@click.option(
    "--json", type=FILE, is_flag=False, flag_value="-", metavar="[FILE]", help="Print or save JSON."
)
@click.option("--fail-under", type=_share, metavar="SHARE", help="Exit 1 if fewer pass, as in 0.9.")
@click.option("--input-column", default="input", metavar="NAME", help="Holds the text.")
@click.option("--id-column", default="id", metavar="NAME", help="Holds the id.")
def command(
    cases_file: Path | None,
    models: tuple[str, ...],
    prompts: tuple[Path, ...],
    baseline: bool,
    limit: int | None,
    repeat: int,
    jobs: int,
    cache: Path | None,
    scorer: str | None,
    html: Path | None,
    json: Path | None,
    fail_under: float | None,
    input_column: str,
    id_column: str,
) -> None:
    """Score and compare prompts and models on your cases.

    CASES is JSON Lines or CSV with id, input and any of equals, contains, regex, json and tools.
    """
    if not cases_file:  # `--json CASES` reads as `--json FILE`
        if not json or json == STDOUT:
            raise click.UsageError("Name a file of CASES.")
        cases_file, json = json, STDOUT
    inputs = [cases_file, *prompts]
    if html:
        _check_output(html, (".html", ".htm"), inputs)
    if json and json != STDOUT:
        _check_output(json, (".json",), inputs)
    with stdout_kept_clean():
        cases = load_cases(
            cases_file, input_column, id_column, load_scorer(scorer) if scorer else None
        )[:limit]
        variants = variants_of(load_agent(), models, prompts, baseline, cache)
        try:
            runs = [run_variant(variant, cases, repeat, jobs) for variant in variants]
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
    report = decode(encode_hidden(build_report(cases, variants, runs)))
    click.echo(encode(report) if json == STDOUT else "\n".join(report_lines(report)).encode())
    if json and json != STDOUT:
        _save_json(json, report)
    if html:
        write_page(html, f"Eval of {cases_file.name}", report, "eval.css", "eval.js")
    if shortfalls := [why for each in report["variants"] if (why := _shortfall(each, fail_under))]:
        say("\n".join(shortfalls))
        sys.exit(1)


def _check_output(path: Path, suffixes: tuple[str, ...], inputs: list[Path]) -> None:
    """Now, and not after an hour's run."""
    if path.suffix.lower() not in suffixes or path.resolve() in map(Path.resolve, inputs):
        raise Refusal(f"A report cannot go in {path}. Give it a {suffixes[0]} file of its own.")
    nearest = next(place for place in (path, *path.absolute().parents) if os.path.exists(place))
    if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
        raise Refusal(f"Cannot write {path}. Choose another place.")


def _save_json(path: Path, report: JSON) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)
        path.write_bytes(encode(report) + b"\n")
    except OSError as error:
        raise Refusal(f"Cannot write {path}: {error.strerror}. Choose another place.") from error


def _shortfall(variant: JSON, fail_under: float | None) -> str:
    name, passed, total = variant["name"], variant["passed"], variant["total"]
    if variant["pass_rate"] is None or "not_run" in variant["outcomes"]:
        return f"{name} could not be scored: {variant['errors']} of {total} runs were errors."
    # Errors count against it here, or a build could pass on the few runs that got through.
    if fail_under is not None and passed / total < fail_under:
        errors = " Errors count as not passed." * bool(variant["errors"])
        return f"{name} passed {passed} of {total}, which is under {fail_under * 100:g}%.{errors}"
    return ""
