"""What `lyman tune` adds to eval's report, and how it prints."""

from collections.abc import Iterator

from ...codec import JSON
from ...text import printable
from ..eval.statistics import wilson_interval
from ..eval.terminal import compared, field_table, rate_cells, summary, table, tokens_cell

_HEADINGS = ["accuracy", "95% interval", "passed", "seconds an item", "tokens an item"]


def advice_on(chosen: JSON, lines: str, check: str) -> str:
    """`check` is the command that gives the figure again."""
    if not lines:
        return "Nothing that was tried did better than your agent as it is."
    return (
        f"It passed {chosen['passed']} of {chosen['total']} cases that played no part in the "
        f"choice. With these lines at the end of agent.py, `{check}` gives that figure:"
    )


def threshold_report(wanted: float, at_least: float | None, variant: JSON, lines: str) -> JSON:
    """`variant` ran with the threshold, if there is one."""
    goal = f"{wanted * 100:g}%"
    threshold = {"wanted": wanted, "at_least": at_least, "variant": None, "lines": ""}
    threshold |= dict.fromkeys(("coverage", "accuracy", "interval"))
    if at_least is None:
        why = f"No threshold could be shown to give {goal} on the cases that it chose on."
        remedy = "Choose on more (label some, or raise --limit), or ask for less with --accuracy."
        return {**threshold, "advice": f"{why} {remedy}"}
    if not at_least:
        advice = f"It reached {goal} on the cases that it chose on, so it needs no threshold."
        return {**threshold, "advice": advice}
    sure = variant["total"] - variant["outcomes"].get("unsure", 0)
    if not sure:
        advice = f"The threshold for {goal}, {at_least}, left all of the reported cases unsure."
        return {**threshold, "variant": variant["name"], "advice": advice}
    coverage, accuracy = sure / variant["total"], variant["passed"] / sure
    low, high = wilson_interval(accuracy, sure)
    warning = f"That falls short of {goal}: choose on more cases. " if high < wanted else ""
    advice = (
        f"For {goal}, let the agent end as `unsure` when it is in doubt. It then answered {sure} "
        f"of the {variant['total']} cases ({coverage:.1%}), and {accuracy:.1%} of those were right "
        f"({low:.1%} to {high:.1%}). {warning}For that, use these lines instead:"
    )
    figures = {"coverage": coverage, "accuracy": accuracy, "interval": (low, high)}
    return {**threshold, **figures, "variant": variant["name"], "lines": lines, "advice": advice}


def tune_lines(report: JSON) -> Iterator[str]:
    variants, threshold = report["variants"], report["threshold"]
    shown = [variant for variant in variants if variant["name"] != threshold["variant"]]
    yield from table([["tried, to choose", *_HEADINGS], *map(_row, report["tried"])])
    yield ""
    yield from table([["on held-out cases", *_HEADINGS], *map(_row, shown)])
    if len(shown[0]["fields"]) > 1:
        yield from field_table(shown)
    for variant in shown:
        if variant["errors"] or variant["stand_ins"] or variant["name"] == report["chosen"]:
            yield ""
            yield from summary(variant)
    for comparison in report["comparisons"]:
        names = [variants[comparison[which]]["name"] for which in ("first", "second")]
        if report["chosen"] in names and threshold["variant"] not in names:
            yield from compared(comparison, variants)
    yield f"\nChosen: {report['chosen']}"
    for part in (report, threshold):
        yield printable(part["advice"])
        yield f"\n{printable(part['lines'])}\n" if part["lines"] else ""


def _row(variant: JSON) -> list[str]:
    cost = variant["per_item"]
    return [*rate_cells(variant), f"{cost['seconds']:.3f}" if cost else "-", tokens_cell(variant)]
