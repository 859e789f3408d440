"""`lyman tune`: tries examples and confidence on labelled cases, and says what to put in agent.py.

It chooses on one part of the cases, and reports on another. Both go through `lyman eval`'s code.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

from ...bulk.rows import Reading, read_rows
from ...codec import JSON
from ...host import SetupError
from ...host.state import private_file
from ...parts.examples import copy_key, labels_and_free_fields
from ...parts.structured import structure_of
from ...runner import Agent
from ...text import say
from ..eval import exit_if_short
from ..eval.cases import Case, cases_of, sample
from ..eval.fields import Fields
from ..eval.options import FILE, Output, cases_and_json, running_turns, share, shared_options
from ..eval.report import build_report
from ..eval.trials import Bench
from ..eval.variants import load_scorer
from ..project import for_shell, load_agent
from .advice import advice_on, threshold_report, tune_lines
from .search import Search, cheapest_of_the_best, threshold_for, warm_up
from .settings import AS_IT_IS, VOTE, Labelled, Setting, commonest_answer

TO_CHOOSE_ON = 200  # cases, unless --limit says otherwise
TO_HOLD_OUT = 400  # at most, of a file that has to serve for both
FEWEST = 6  # to choose on


class Parts(NamedTuple):
    choosing: list[Case]
    reported: list[Case]


@click.command("tune")
@click.argument("labelled", metavar="LABELLED", type=FILE, required=False)
@click.option("--test", type=FILE, help="Report on these cases, and not on a third of LABELLED.")
@click.option("--accuracy", type=share, default="95%", metavar="SHARE", help="For the threshold.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="At most N cases in each part.")
@shared_options
def command(
    labelled: Path | None,
    test: Path | None,
    accuracy: float,
    limit: int | None,
    jobs: int,
    cache: Path | None,
    scorer: str | None,
    run_tools: bool,
    html: Path | None,
    json: Path | None,
    **how_to_read: str,
) -> None:
    """Find the techniques that work best on your labelled cases.

    LABELLED is a file of cases as `lyman eval` reads them, each with its right answer.
    """
    labelled, json = cases_and_json(labelled, json)
    if not labelled.is_file():
        raise SetupError(f"There is no file called {labelled}. The agent needs one for examples.")
    output, reading = Output(html, json), Reading(**how_to_read)
    output.check([labelled, test or labelled])
    with running_turns():
        agent = load_agent()
        structure = structure_of(agent)
        schema = structure.schema if structure else None
        fields = Fields([schema] if schema else [])
        score = load_scorer(scorer) if scorer else None
        cases = cases_of(list(read_rows(labelled, reading)), fields, score)
        tests = cases_of(list(read_rows(test, reading)), fields, score) if test else None
        parts = _split(cases, tests, limit)

        check = ["lyman", "eval", (test or labelled).as_posix()]
        if len(parts.reported) < len(tests or cases):
            check += ["--limit", str(len(parts.reported))]
        check += _given_again(scorer, reading, run_tools)
        bench = Bench(1, jobs, cache or private_file("tune.sqlite"), run_tools)
        tuning = Tuning(agent, bench, Labelled.at(labelled, reading), parts)
        labels, free = labels_and_free_fields([case.row for case in parts.choosing], schema)
        if labels and free:
            say(f"The neighbours cannot vote, as these have no fixed values: {', '.join(free)}.")
        report = tuning.report(limit or TO_CHOOSE_ON, bool(labels), not free, accuracy, check)
    output.publish(f"Tuning on {labelled.name}", report, tune_lines)
    exit_if_short(report)


def _split(cases: list[Case], tests: list[Case] | None, limit: int | None) -> Parts:
    """The reported cases are the sample that `lyman eval --limit` takes, so it can check them."""
    if tests:
        reported = sample(tests, limit)
    else:
        reported = sample(cases, min(len(cases) // 3, limit or TO_HOLD_OUT))
    held_out = {copy_key(case.row.input) for case in tests or reported}
    choosing = [case for case in cases if copy_key(case.row.input) not in held_out]
    if len(choosing) < FEWEST:
        advice = "Label more cases, or leave out --test." if tests else "Label more cases."
        raise SetupError(
            f"Without the cases to report on and their copies, {len(choosing)} are left to choose "
            f"on, and it takes {FEWEST}. {advice}"
        )
    return Parts(choosing, reported)


def _given_again(scorer: str | None, reading: Reading, run_tools: bool) -> list[str]:
    """The options that `lyman eval` would need too."""
    options = [f"--scorer={scorer}"] if scorer else []
    options += reading.as_options()
    return [*options, "--run-tools"] if run_tools else options


class Tuning(NamedTuple):
    agent: Agent
    bench: Bench
    labelled: Labelled
    parts: Parts

    def report(
        self, size: int, narrows: bool, votes: bool, wanted: float, check: list[str]
    ) -> JSON:
        say(f"Choosing on {min(size, len(self.parts.choosing))} cases.")
        search = Search(self.agent, self.bench, self.parts.choosing)
        ranking = search.ranking(size, narrows, votes)
        tried = [each.figures for each in search.tried.values()]
        winner = cheapest_of_the_best(ranking)
        best = winner.setting
        chosen = AS_IT_IS if best.options is None else best
        at_least = threshold_for(wanted, search.widened(winner).figures)
        cautious = best._replace(at_least=at_least) if at_least else chosen
        with_model = next(each.setting for each in ranking if _always_shows_examples(each.setting))

        say(f"Reporting on {len(self.parts.reported)} other cases.")
        report = self._held_out([with_model, chosen, cautious], votes)
        figures = {variant["name"]: variant for variant in report["variants"]}
        if any(trial["fallback"] for case in report["cases"] for [trial] in case["trials"]):
            check = [*check, "--agent=AGENT"]
        lines, cautious_lines = chosen.lines(self.labelled), cautious.lines(self.labelled)
        return {
            **report,
            "chosen": chosen.name,
            "lines": lines,
            "advice": advice_on(figures[chosen.name], lines, for_shell(*check)),
            "threshold": threshold_report(wanted, at_least, figures[cautious.name], cautious_lines),
            "tried": tried,
        }

    def _held_out(self, settings: Sequence[Setting], votes: bool) -> JSON:
        """Eval's report on the agent as it is, the baseline and `settings`."""
        cases = self.parts.reported
        baseline = commonest_answer(self.agent, self.parts.choosing)
        if votes:
            baseline = VOTE.variant(self.agent, self.labelled)
        as_it_is, *others = [
            each.variant(self.agent, self.labelled) for each in (AS_IT_IS, *settings)
        ]
        warm_up(self.bench, others[0], cases)
        variants = list({each.name: each for each in (as_it_is, baseline, *others)}.values())
        return build_report(cases, variants, self.bench.run(variants, cases))


def _always_shows_examples(setting: Setting) -> bool:
    return setting.options is not None and "vote" not in setting.options
