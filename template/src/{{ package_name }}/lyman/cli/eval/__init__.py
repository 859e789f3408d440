"""`lyman eval`: scores and compares agents, prompts and models on the user's cases."""

import sys
from pathlib import Path

import click

from ...bulk.rows import Reading, read_rows
from ...codec import JSON
from ...host.secrets import hide
from ...text import say
from .cases import cases_of, sample
from .options import FILE, ROWS, Output, cases_and_json, running_turns, share, shared_options
from .report import build_report
from .terminal import report_lines
from .trials import Bench
from .variants import fields_of_all, load_scorer, variants_of


@click.command("eval")
@click.argument("cases_file", metavar="CASES", type=ROWS, required=False)
@click.option(
    "--model", "models", multiple=True, metavar="NAME", help="A model; repeat to compare."
)
@click.option("--prompt", "prompts", multiple=True, type=FILE, help="A system prompt; likewise.")
@click.option("--agent", "agents", multiple=True, metavar="NAME", help="An Agent; likewise.")
@click.option("--baseline", is_flag=True, help="Run your own prompt, or AGENT, too, and first.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Only a fixed sample of N.")
@click.option("--repeat", type=click.IntRange(1, 1000), default=1, help="Runs of each case.")
@click.option("--fail-under", type=share, metavar="SHARE", help="Exit 1 if fewer pass, as in 0.9.")
@shared_options
def command(
    cases_file: Path | None,
    models: tuple[str, ...],
    prompts: tuple[Path, ...],
    agents: tuple[str, ...],
    baseline: bool,
    limit: int | None,
    repeat: int,
    fail_under: float | None,
    jobs: int,
    cache: Path | None,
    scorer: str | None,
    run_tools: bool,
    html: Path | None,
    json: Path | None,
    **reading: str,
) -> None:
    """Score and compare agents, prompts and models on your cases.

    CASES is CSV, JSON Lines, JSON or .xlsx. Each row has an input or a file, and a column named
    like a field of the structured answer, or any of equals, contains, regex, json and tools.
    """
    cases_file, json = cases_and_json(cases_file, json)
    output = Output(html, json)
    output.check([cases_file, *prompts])
    with running_turns():
        variants = variants_of(agents, models, prompts, baseline)
        rows = list(read_rows(cases_file, Reading(**reading)))
        cases = cases_of(rows, fields_of_all(variants), load_scorer(scorer) if scorer else None)
        cases = sample(cases, limit)
        runs = Bench(repeat, jobs, cache, run_tools).run(variants, cases)
    report = build_report(cases, variants, runs)
    output.publish(f"Eval of {cases_file.name}", report, report_lines)
    exit_if_short(report, fail_under)


def exit_if_short(report: JSON, fail_under: float | None = None) -> None:
    shortfalls = [_shortfall(report, at, fail_under) for at in range(len(report["variants"]))]
    if any(shortfalls):
        say(hide("\n".join(filter(None, shortfalls))))
        sys.exit(1)


def _shortfall(report: JSON, at: int, fail_under: float | None) -> str:
    variant = report["variants"][at]
    name, passed, total = variant["name"], variant["passed"], variant["total"]
    if variant["pass_rate"] is None or "not_run" in variant["outcomes"]:
        trials = [trial for case in report["cases"] for trial in case["trials"][at]]
        why = next(trial["why"] for trial in reversed(trials) if trial["verdict"] == "error")
        return f"{name} could not be scored: {variant['errors']} of {total} runs were errors. {why}"
    if fail_under is not None and passed / total < fail_under:
        errors = " Errors count as not passed." if variant["errors"] else ""
        return f"{name} passed {passed} of {total}, which is under {fail_under * 100:g}%.{errors}"
    return ""
