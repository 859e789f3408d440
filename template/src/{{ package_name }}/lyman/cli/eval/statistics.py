"""The statistics. Their unit is always the case, as the repeats of a case are not independent."""

from collections.abc import Sequence
from math import ceil, sqrt

Z_95 = 1.959963984540054


def wilson_interval(rate: float, cases: int) -> tuple[float, float]:
    """The 95% Wilson score interval.

    Each case counts as one trial. With repeats that errs on the wide side, as a case's share
    of passes can vary no more than one pass or fail does.
    """
    spread = Z_95**2 / cases
    middle = (rate + spread / 2) / (1 + spread)
    half = sqrt(spread * rate * (1 - rate) + spread**2 / 4) / (1 + spread)
    return max(0.0, min(rate, middle - half)), min(1.0, max(rate, middle + half))


def sign_test(better: int, worse: int) -> float:
    """The exact two-sided p-value for such a split. With no repeats, this is McNemar's test."""
    flips, ways, tail = better + worse, 1, 0
    for count in range(min(better, worse) + 1):
        tail += ways
        ways = ways * (flips - count) // (count + 1)
    return min(1.0, 2 * tail / (1 << flips))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted for their number, since among many comparisons one looks good by chance."""
    adjusted, floor = list(p_values), 0.0
    for rank, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[at] = floor = max(floor, min(1.0, p_values[at] * (len(p_values) - rank)))
    return adjusted


def percentile(values: Sequence[float], share: float) -> float | None:
    """By nearest rank."""
    return sorted(values)[ceil(share * len(values)) - 1] if values else None
