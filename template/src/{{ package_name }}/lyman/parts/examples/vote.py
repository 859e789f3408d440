"""What the neighbours of one input say about each of its labels."""

from collections.abc import Sequence
from math import exp
from typing import Any

from ...codec import JSON
from .labelled import Case, Labelled, is_scalar

# The key of each case and the weight of its vote, the nearest first.
Neighbours = Sequence[Sequence[Any]]

LIKELY = 0.1  # a value stays in the running with this part of the best value's share


class Vote:
    def __init__(self, labelled: Labelled, neighbours: Neighbours) -> None:
        self._labelled = labelled
        # A trace that is replayed may name a row that has since been removed.
        weights = {key: weight for key, weight in neighbours if key in labelled.cases}
        self.cases = [labelled.cases[key] for key in weights]
        self._shares: dict[str, dict[Any, float]] = {}
        for field, values in labelled.choices.items():
            scores = dict.fromkeys(values, 0.0)
            for case in self.cases:
                value = case.answer.get(field, ...)
                if is_scalar(value) and value in scores:
                    scores[value] += weights[case.key]
            self._shares[field] = _as_shares(scores)

    def winner(self) -> JSON:
        """The best value of each field, unless the rows show that those do not go together."""
        best = {field: max(each, key=each.__getitem__) for field, each in self._shares.items()}
        if self._labelled.plausibility(best) == 1:
            return best
        whole = [case.answer for case in self.cases if case.answer.keys() == best.keys()]
        return max([best, *whole], key=self._merit)

    def _merit(self, answer: JSON) -> float:
        return self.share_of(answer) * self._labelled.plausibility(answer)

    def share_of(self, answer: JSON | None) -> float:
        """The chance, by the neighbours' account, that every label of `answer` is right."""
        if answer is None:
            return 0.0
        chance = 1.0
        for field, shares in self._shares.items():
            if field in answer:
                chance *= shares.get(answer[field], 0.0) if is_scalar(answer[field]) else 0.0
        return chance

    def likely_cases(self) -> list[Case]:
        """The nearest case for each likely value, and then the nearest others with such values.

        A stray neighbour is left out, as a small model often picks the label that it brings.
        """
        likely = self._likely_values()
        chosen: dict[str, Case] = {}
        for field, value in likely:
            cases = [case for case in self.cases if case.answer.get(field, ...) == value]
            if cases and not any(case.key in chosen for case in cases):
                chosen[cases[0].key] = cases[0]
        for case in self.cases:
            labels = [label for label in case.answer.items() if label[0] in self._shares]
            if all(label in likely for label in labels):
                chosen.setdefault(case.key, case)
        return [*chosen.values()]

    def _likely_values(self) -> list[tuple[str, Any]]:
        """Those that a neighbour has, as pairs of a field and a value, the likeliest first."""
        likely = {}
        for field, shares in self._shares.items():
            least = LIKELY * max(shares.values())
            for case in self.cases:
                value = case.answer.get(field, ...)
                if is_scalar(value) and shares.get(value, 0.0) >= least:
                    likely[field, value] = shares[value]
        return sorted(likely, key=likely.__getitem__, reverse=True)


def _as_shares(scores: dict[Any, float]) -> dict[Any, float]:
    """The softmax: a value with no votes keeps a share, which is large when no case is near."""
    best = max(scores.values())
    powers = {value: exp(score - best) for value, score in scores.items()}
    total = sum(powers.values())
    return {value: power / total for value, power in powers.items()}
