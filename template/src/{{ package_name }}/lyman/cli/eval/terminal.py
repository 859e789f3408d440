"""The report as text."""

from collections.abc import Iterable, Iterator
from itertools import islice

from ...codec import JSON
from ...text import one_line

SHOWN = 5  # failures of each variant
CONFUSIONS_SHOWN = 3
IDS_SHOWN = 12
_HEADINGS = [
    *("variant", "pass rate", "95% interval", "passed", "failed", "errors"),
    *("median", "p95", "tokens a run"),
]


def report_lines(report: JSON) -> Iterator[str]:
    variants = report["variants"]
    yield from table([_HEADINGS, *map(_row, variants)])
    yield from field_table(variants)
    for at, variant in enumerate(variants):
        yield ""
        yield from summary(variant)
        yield from _failures(report["cases"], at)
    for comparison in report["comparisons"]:
        yield ""
        yield from compared(comparison, variants)
        yield from _flips(comparison)


def table(rows: list[list[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *figures in rows:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:], strict=False)])


def rate_cells(variant: JSON) -> list[str]:
    """Its name, pass rate, interval and count of passes."""
    scored = variant["pass_rate"] is not None
    return [
        one_line(variant["name"]),
        f"{variant['pass_rate']:.1%}" if scored else "-",
        "{:.1%} to {:.1%}".format(*variant["interval"]) if scored else "-",
        _tally(variant),
    ]


def tokens_cell(variant: JSON) -> str:
    cost = variant["per_item"]
    return f"{cost['prompt_tokens']:.0f} in, {cost['completion_tokens']:.0f} out" if cost else "-"


def _row(variant: JSON) -> list[str]:
    times = ["-" if each is None else f"{each:.2f}s" for each in variant["seconds"].values()]
    counts = [str(variant["failed"]), str(variant["errors"])]
    return [*rate_cells(variant), *counts, *times, tokens_cell(variant)]


def _tally(counts: JSON) -> str:
    return f"{counts['passed']}/{counts['total']}"


def field_table(variants: list[JSON]) -> Iterator[str]:
    rows = [["field", *(one_line(variant["name"], 40) for variant in variants)]]
    for name in variants[0]["fields"]:
        tallies = [variant["fields"][name] for variant in variants]
        cells = [f"{_tally(each)} {each['passed'] / each['total']:4.0%}" for each in tallies]
        rows.append([one_line(name, 40), *cells])
    if len(rows) > 1:
        yield ""
        yield from table(rows)


def summary(variant: JSON) -> Iterator[str]:
    """How its runs ended, and all that one should know before trusting its pass rate."""
    outcomes = ", ".join(f"{count} {name}" for name, count in variant["outcomes"].items())
    if variant["cached"]:
        outcomes += f"; replies from the cache: {variant['cached']}"
    if variant["no_model"]:
        outcomes += f"; runs that asked no model: {variant['no_model']}"
    if variant["other_model"]:
        outcomes += f"; runs on another model: {variant['other_model']}"
    yield f"{one_line(variant['name'])}: {outcomes}"
    if variant["model"] != variant["model_asked"]:
        asked, served = one_line(variant["model_asked"]), one_line(variant["model"])
        yield f"  Asked for {asked}, the server answered as {served}."
    unsure = variant["outcomes"].get("unsure", 0)
    if unsure and (sure := variant["total"] - unsure):
        share, right = sure / variant["total"], variant["passed"] / sure
        yield f"  Of the {sure} runs that were not unsure ({share:.1%}), {right:.1%} passed."
    if variant["stand_ins"]:
        calls = _listed(f"{name} ({count})" for name, count in variant["stand_ins"].items())
        yield f"  These calls did not run, and got stand-in results: {calls}. See --run-tools."
    for name, confusions in variant["confusions"].items():
        pairs = [_confusion(each) for each in confusions[:CONFUSIONS_SHOWN]]
        yield f"  Confused in {one_line(name, 40)}: {', '.join(pairs)}"


def _confusion(pair: JSON) -> str:
    expected, got = one_line(pair["expected"], 40), one_line(pair["got"], 40)
    return f"{expected} taken for {got} ({pair['count']})"


def _failures(cases: list[JSON], at: int) -> Iterator[str]:
    failures, errors = {}, {}
    for case in cases:
        for trial in case["trials"][at]:
            if trial["verdict"] == "failed":
                failures[case["id"]] = trial
            elif trial["verdict"] == "error":
                errors[trial["why"]] = trial
    for name, trial in islice(failures.items(), SHOWN):
        what = f"{trial['outcome']}: " if trial["answer"] is None else ""
        if trial["answer"] is not None and (trial["failed_checks"] or not trial["value"]):
            text = trial["value"] if isinstance(trial["value"], str) else trial["answer"]
            what = f'"{one_line(text, 60)}": '
        yield f"  ✗ {one_line(str(name), 40)}: {what}{one_line(trial['why'])}"
    if len(failures) > SHOWN:
        yield f"  … and {len(failures) - SHOWN} more; --html shows them all"
    for why in islice(errors, SHOWN):
        yield f"  ! {one_line(why, 400)}"


def compared(comparison: JSON, variants: list[JSON]) -> Iterator[str]:
    first, second = variants[comparison["first"]], variants[comparison["second"]]
    pair = f"{one_line(second['name'])} against {one_line(first['name'])}"
    if not comparison["cases"]:
        yield f"{pair}: no case was scored in both"
        return
    verdict = "beyond chance" if comparison["beyond_chance"] else "could be chance"
    figures = f"{comparison['difference'] * 100:+.1f} points on {comparison['cases']} cases"
    yield f"{pair}: {figures}, {verdict} (p = {comparison['adjusted_p_value']:.2g})"
    if first["errors"] or second["errors"]:
        yield f"  Errors count as not passed: {second['errors']} against {first['errors']}."
    loser, winner = (first, second) if comparison["difference"] > 0 else (second, first)
    for name in comparison["against_the_whole"]:
        fall = f"from {_tally(loser['fields'][name])} to {_tally(winner['fields'][name])}"
        better = f"{one_line(winner['name'])} is better as a whole"
        yield f"  ! {better}, but {one_line(name, 40)} got worse, {fall}"


def _flips(comparison: JSON) -> Iterator[str]:
    for way in ("better", "worse"):
        if ids := comparison[way]:
            shown = _listed(map(str, ids[:IDS_SHOWN]))
            more = ", …" if len(ids) > IDS_SHOWN else ""
            yield f"  {way} on {len(ids)}: {shown}{more}"


def _listed(texts: Iterable[str]) -> str:
    return ", ".join(one_line(text, 40) for text in texts)
