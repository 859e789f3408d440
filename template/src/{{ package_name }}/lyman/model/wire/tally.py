"""Each request repeats most of the last one, so work on its messages need not be repeated."""

from collections.abc import Callable, Sequence

from ...codec import JSON


class Tally:
    """Measures each of a request's messages, and keeps the figures for the next request."""

    def __init__(self, measure: Callable[[JSON], int]) -> None:
        self._measure = measure
        self._last: tuple[list[JSON], list[int]] = ([], [])  # one value, as threads may share it

    def __call__(self, messages: list[JSON]) -> list[int]:
        earlier, figures = self._last
        same = same_start(earlier, messages)
        figures = [*figures[:same], *map(self._measure, messages[same:])]
        self._last = messages, figures
        return figures


def same_start(first: Sequence[object], second: Sequence[object]) -> int:
    """How many items the two have in common before they part."""
    most = min(len(first), len(second))
    if first[:most] == second[:most]:
        return most
    return next(at for at in range(most) if first[at] != second[at])
