"""Sums the trials up as plain data, from which the table, the page and the JSON are all made."""

from collections import Counter
from itertools import chain, combinations

from ...codec import JSON
from .cases import Case
from .statistics import holm, percentile, sign_test, wilson_interval
from .trials import Trial, Variant

FORMAT = 1
SIGNIFICANCE = 0.05


def build_report(cases: list[Case], variants: list[Variant], runs: list[list[list[Trial]]]) -> JSON:
    """`runs` holds the trials by variant, then by case."""
    scores = [[_score(trials) for trials in run] for run in runs]
    comparisons = [
        {"first": first, "second": second, **_compare(cases, scores[first], scores[second])}
        for first, second in combinations(range(len(variants)), 2)
    ]
    for each, p in zip(comparisons, holm([c["p_value"] for c in comparisons]), strict=True):
        each.update(adjusted_p_value=p, beyond_chance=p < SIGNIFICANCE)
    return {
        "lyman_eval": FORMAT,
        "repeat": len(runs[0][0]),
        "variants": list(map(_sum_up, variants, runs, scores)),
        "comparisons": comparisons,
        "cases": [
            {
                "id": case.id,
                "input": case.input,
                "scores": [each[at] for each in scores],
                "trials": [[trial._asdict() for trial in run[at]] for run in runs],
            }
            for at, case in enumerate(cases)
        ],
    }


def _score(trials: list[Trial]) -> float | None:
    """The share of a case's runs that passed, errors apart."""
    verdicts = [trial.verdict for trial in trials if trial.verdict != "error"]
    return verdicts.count("passed") / len(verdicts) if verdicts else None


def _sum_up(variant: Variant, run: list[list[Trial]], scores: list[float | None]) -> JSON:
    trials = list(chain.from_iterable(run))
    verdicts = Counter(trial.verdict for trial in trials)
    seconds = [trial.seconds for trial in trials if trial.verdict != "error"]
    known = [score for score in scores if score is not None]
    rate = sum(known) / len(known) if known else None
    model = variant.runner.agent.model.name
    return {
        "name": variant.name,
        "model": model,
        "prompt": variant.prompt,
        "passed": verdicts["passed"],
        "failed": verdicts["failed"],
        "errors": verdicts["error"],
        "total": len(trials),
        "pass_rate": rate,
        "interval": None if rate is None else wilson_interval(rate, len(known)),
        "outcomes": dict(Counter(trial.outcome for trial in trials).most_common()),
        "seconds": {"median": percentile(seconds, 0.5), "p95": percentile(seconds, 0.95)},
        "prompt_tokens": sum(trial.usage.prompt_tokens for trial in trials),
        "completion_tokens": sum(trial.usage.completion_tokens for trial in trials),
        "other_model": sum(trial.model not in (None, model) for trial in trials),
        "cached": sum(trial.cached for trial in trials),
    }


def _compare(cases: list[Case], first: list[float | None], second: list[float | None]) -> JSON:
    changes = [
        (case.id, after - before)
        for case, before, after in zip(cases, first, second, strict=True)
        if before is not None and after is not None
    ]
    better = [case for case, change in changes if change > 0]
    worse = [case for case, change in changes if change < 0]
    return {
        "cases": len(changes),
        "difference": sum(change for _, change in changes) / len(changes) if changes else None,
        "better": better,
        "worse": worse,
        "p_value": sign_test(len(better), len(worse)),
    }
