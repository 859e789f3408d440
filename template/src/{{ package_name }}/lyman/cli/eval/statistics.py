"""The statistics. Their unit is always the case, as the repeats of a case are not independent."""

from collections.abc import Sequence
from math import ceil, erfc, sqrt

Z_95 = 1.959963984540054
_EXACT_STEPS = 2_000_000  # of the exact test; with more, the normal curve is close enough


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


def permutation_test(changes: Sequence[int]) -> float:
    """The two-sided p-value for the sum of `changes`, each a case's gain or loss in passes.

    It is the chance of a sum so far from zero if each change could as well have gone the other way.
    """
    sizes = [abs(change) for change in changes if change]
    if len(set(sizes)) <= 1:
        better = sum(change > 0 for change in changes)
        return sign_test(better, len(sizes) - better)
    distance = abs(sum(changes))
    lesser_side = (sum(sizes) - distance) // 2
    if len(sizes) * lesser_side > _EXACT_STEPS:
        variance = sum(size**2 for size in sizes)
        return erfc(max(0, distance - 1) / sqrt(2 * variance))
    chances = [1.0] + [0.0] * lesser_side  # that the losses so far add up to 0, 1, 2 and so on
    for size in sizes:
        shifted = [0.0] * size + chances
        chances = [(gain + loss) / 2 for gain, loss in zip(chances, shifted, strict=False)]
    return min(1.0, 2 * sum(chances))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted for their number, since among many comparisons one looks good by chance."""
    adjusted, floor = list(p_values), 0.0
    for rank, at in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        scaled = min(1.0, p_values[at] * (len(p_values) - rank))
        floor = max(floor, scaled)
        adjusted[at] = floor
    return adjusted


def percentile(values: Sequence[float], share: float) -> float | None:
    """By nearest rank."""
    return sorted(values)[ceil(share * len(values)) - 1] if values else None
