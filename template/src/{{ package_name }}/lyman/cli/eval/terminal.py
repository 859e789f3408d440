"""The report as text."""

from collections.abc import Iterator
from itertools import islice

from ...codec import JSON
from ...text import one_line

SHOWN = 5  # failures of each variant
IDS_SHOWN = 12
_HEADINGS = [
    *("variant", "pass rate", "95% interval", "passed", "failed", "errors"),
    *("median", "p95", "tokens in/out"),
]


def report_lines(report: JSON) -> Iterator[str]:
    rows = [_HEADINGS, *map(_row, report["variants"])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *figures in rows:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
    for at in range(len(report["variants"])):
        yield ""
        yield from _details(report, at)
    for comparison in report["comparisons"]:
        yield ""
        yield from _comparison(comparison, report["variants"])


def _row(variant: JSON) -> list[str]:
    scored = variant["pass_rate"] is not None
    return [
        one_line(variant["name"]),
        f"{variant['pass_rate']:.1%}" if scored else "-",
        "{:.1%} to {:.1%}".format(*variant["interval"]) if scored else "-",
        f"{variant['passed']}/{variant['total']}",
        str(variant["failed"]),
        str(variant["errors"]),
        *(f"{seconds:.2f}s" if scored else "-" for seconds in variant["seconds"].values()),
        f"{variant['prompt_tokens']}/{variant['completion_tokens']}",
    ]


def _details(report: JSON, at: int) -> Iterator[str]:
    variant = report["variants"][at]
    outcomes = ", ".join(f"{count} {name}" for name, count in variant["outcomes"].items())
    cached = f"; replies from the cache: {variant['cached']}" * bool(variant["cached"])
    others = f"; runs on another model: {variant['other_model']}" * bool(variant["other_model"])
    yield f"{one_line(variant['name'])}: {outcomes}{cached}{others}"
    failures, errors = {}, {}
    for case in report["cases"]:
        for trial in case["trials"][at]:
            if trial["verdict"] == "failed":
                failures[case["id"]] = trial
            elif trial["verdict"] == "error":
                errors[trial["why"]] = trial
    for case, trial in islice(failures.items(), SHOWN):
        what = trial["outcome"] if trial["answer"] is None else f'"{one_line(trial["answer"], 60)}"'
        yield f"  ✗ {one_line(str(case), 40)}: {what}: {one_line(trial['why'])}"
    if len(failures) > SHOWN:
        yield f"  … and {len(failures) - SHOWN} more; --html shows them all"
    for why in islice(errors, SHOWN):
        yield f"  ! {one_line(why, 400)}"


def _comparison(comparison: JSON, variants: list[JSON]) -> Iterator[str]:
    first, second = (one_line(variants[comparison[k]]["name"]) for k in ("first", "second"))
    if not comparison["cases"]:
        yield f"{second} against {first}: no case was scored in both"
        return
    verdict = "beyond chance" if comparison["beyond_chance"] else "could be chance"
    figures = f"{comparison['difference'] * 100:+.1f} points on {comparison['cases']} cases"
    p = comparison["adjusted_p_value"]
    yield f"{second} against {first}: {figures}, {verdict} (p = {p:.2g})"
    for way in ("better", "worse"):
        if ids := comparison[way]:
            shown = ", ".join(one_line(str(each), 40) for each in ids[:IDS_SHOWN])
            yield f"  {way} on {len(ids)}: {shown}{', …' * (len(ids) > IDS_SHOWN)}"
