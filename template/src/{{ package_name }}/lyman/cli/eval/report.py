"""Sums the trials up as plain data, from which the table, the page and the JSON are all made.

Every share is of all the runs, errors included, so that no variant can gain by failing.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, groupby
from operator import itemgetter
from statistics import fmean

from ...bulk.chat import text_and_images
from ...bulk.rows import Id
from ...codec import JSON, to_text
from .cases import ANSWER, Case
from .checks import json_in
from .statistics import holm, percentile, permutation_test, wilson_interval
from .trials import Run, Trial
from .variants import Variant

FORMAT = 2
SIGNIFICANCE = 0.05
CONFUSIONS = 10  # of each field


def build_report(cases: Sequence[Case], variants: Sequence[Variant], runs: list[Run]) -> JSON:
    summaries = [sum_up(variant, cases, run) for variant, run in zip(variants, runs, strict=True)]
    comparisons = []
    for first, second in combinations(range(len(variants)), 2):
        comparison = _compare(cases, runs[first], runs[second])
        comparison["against_the_whole"] = _against_the_whole(summaries[first], summaries[second])
        comparisons.append({"first": first, "second": second, **comparison})
    for each, p in zip(comparisons, holm([c["p_value"] for c in comparisons]), strict=True):
        each.update(adjusted_p_value=p, beyond_chance=p < SIGNIFICANCE)
    label_columns = cases[0].fields.columns({name for case in cases for name in case.row.fields})
    by_case = zip(cases, *runs, strict=True)
    return {
        "lyman_eval": FORMAT,
        "repeat": len(runs[0][0]),
        "variants": summaries,
        "comparisons": comparisons,
        "cases": [_case(case, by_variant, label_columns) for case, *by_variant in by_case],
    }


def sum_up(variant: Variant, cases: Sequence[Case], run: Run) -> JSON:
    trials = list(chain.from_iterable(run))
    verdicts = Counter(trial.verdict for trial in trials)
    # An error is often quick and costs no tokens, which would make a variant look cheap.
    judged = [trial for trial in trials if trial.verdict != "error"]
    seconds = [trial.seconds for trial in judged]
    rate = verdicts["passed"] / len(trials)
    asked = variant.agent.model.name
    served = Counter(t.model for t in trials if t.model_asked == asked and not t.fallback)
    model = next((name for name, _ in served.most_common() if name), asked)
    return {
        "name": variant.name,
        "agent": variant.agent_name,
        "model": model,
        "model_asked": asked,
        "prompt": variant.prompt,
        "passed": verdicts["passed"],
        "failed": verdicts["failed"],
        "errors": verdicts["error"],
        "total": len(trials),
        "pass_rate": rate if judged else None,
        "interval": wilson_interval(rate, len(cases)) if judged else None,
        "fields": _fields(cases, run),
        "confusions": _confusions(cases, run),
        "coverage": list(_coverage(trials)),
        "outcomes": dict(Counter(trial.outcome for trial in trials).most_common()),
        "seconds": {"median": percentile(seconds, 0.5), "p95": percentile(seconds, 0.95)},
        "per_item": _mean_cost(judged) if judged else None,
        "prompt_tokens": sum(trial.usage.prompt_tokens for trial in trials),
        "completion_tokens": sum(trial.usage.completion_tokens for trial in trials),
        "other_model": sum(_is_on_another(model, trial) for trial in trials),
        "no_model": sum(bool(trial.model and not trial.model_asked) for trial in trials),
        "cached": sum(trial.cached for trial in trials),
        "stand_ins": dict(Counter(name for trial in trials for name in trial.stand_ins)),
    }


def _is_on_another(model: str, trial: Trial) -> bool:
    return bool(trial.fallback or (trial.model_asked and trial.model != model))


def _mean_cost(trials: list[Trial]) -> JSON:
    return {
        "seconds": fmean(trial.seconds for trial in trials),
        "prompt_tokens": fmean(trial.usage.prompt_tokens for trial in trials),
        "completion_tokens": fmean(trial.usage.completion_tokens for trial in trials),
    }


def _fields(cases: Sequence[Case], run: Run) -> JSON:
    fields: JSON = {}
    for case, trials in zip(cases, run, strict=True):
        for name in case.labels:
            tally = fields.setdefault(name, {"passed": 0, "total": 0})
            tally["passed"] += sum(name in trial.right_fields for trial in trials)
            tally["total"] += len(trials)
    return fields


def _confusions(cases: Sequence[Case], run: Run) -> JSON:
    """For each field that takes one of a few values, which were most often taken for which."""
    mistakes = defaultdict(list)
    for case, trials in zip(cases, run, strict=True):
        expected = case.expected()
        for trial in trials:
            for name, got in _wrong_values(case, trial).items():
                if name in case.choices:
                    mistakes[name, _spelt(expected[name]), _spelt(got)].append(case.row.id)
    confusions = defaultdict(list)
    for (name, wanted, got), ids in sorted(mistakes.items(), key=_commonest_first):
        pair = {"expected": wanted, "got": got, "count": len(ids), "cases": [*dict.fromkeys(ids)]}
        confusions[name].append(pair)
    return {name: pairs[:CONFUSIONS] for name, pairs in confusions.items()}


def _spelt(value: object) -> str:
    return value if isinstance(value, str) else to_text(value)


def _commonest_first(mistake: tuple[object, list[Id]]) -> int:
    return -len(mistake[1])


def _wrong_values(case: Case, trial: Trial) -> JSON:
    if not case.labels and "equals" in trial.failed_checks:
        answer = str(trial.answer).strip()
        unquoted = json_in(answer)  # structured output gives a label as a JSON string
        return {ANSWER: unquoted if isinstance(unquoted, str) else answer}
    value = trial.value or {}
    wrong = [name for name in case.labels if name not in trial.right_fields]
    return {name: value[name] for name in wrong if name in value}


def _coverage(trials: list[Trial]) -> Iterator[JSON]:
    """For each threshold, the share of runs whose confidence reaches it, and their pass rate."""
    measured = [
        (round(trial.confidence, 4), trial.verdict == "passed")
        for trial in trials
        if trial.confidence is not None and trial.outcome == "answered"
    ]
    kept = passed = 0
    for at_least, group in groupby(sorted(measured, reverse=True), key=itemgetter(0)):
        for _, is_right in group:
            kept, passed = kept + 1, passed + is_right
        yield {"at_least": at_least, "coverage": kept / len(trials), "accuracy": passed / kept}


def _passes(trials: list[Trial]) -> int:
    return sum(trial.verdict == "passed" for trial in trials)


def _is_scored(run: Run) -> bool:
    return any(trial.verdict != "error" for trials in run for trial in trials)


def _compare(cases: Sequence[Case], first: Run, second: Run) -> JSON:
    """The difference is that of the two pass rates, and the p-value is of that very difference."""
    changes = {}
    if _is_scored(first) and _is_scored(second):
        for case, before, after in zip(cases, first, second, strict=True):
            changes[case.row.id] = _passes(after) - _passes(before)
    return {
        "cases": len(changes),
        "difference": fmean(changes.values()) / len(first[0]) if changes else None,
        "better": [case for case, change in changes.items() if change > 0],
        "worse": [case for case, change in changes.items() if change < 0],
        "p_value": permutation_test(list(changes.values())),
    }


def _against_the_whole(first: JSON, second: JSON) -> list[str]:
    """The fields in which the variant that passed more often did worse."""
    gain = second["passed"] - first["passed"]
    return [
        name
        for name, before in first["fields"].items()
        if gain * (second["fields"][name]["passed"] - before["passed"]) < 0
    ]


def _case(case: Case, by_variant: list[list[Trial]], label_columns: set[str]) -> JSON:
    row = case.row
    shown = {*row.used, *case.cells, *label_columns, "json"}
    if row.fields.get("file") != row.id:  # or nothing would say which image it was
        shown.discard("file")
    return {
        "id": row.id,
        "input": row.input,
        "history": [{"role": m["role"], "content": text_and_images(m)[0]} for m in row.history],
        "checks": case.cells,
        "labels": case.labels,
        "columns": {name: cell for name, cell in row.fields.items() if name not in shown},
        "scores": [_passes(trials) / len(trials) for trials in by_variant],
        "trials": [[trial._asdict() for trial in trials] for trials in by_variant],
    }
