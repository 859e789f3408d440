"""Chooses a setting and a threshold. It is given only the cases that are not reported on."""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

from ...bulk.rows import Id
from ...codec import JSON
from ...runner import Agent
from ..eval import exit_if_short
from ..eval.cases import Case, sample
from ..eval.report import build_report
from ..eval.trials import Bench
from ..eval.variants import Variant
from .settings import VOTE, Labelled, Setting

WITH_THE_MODEL = [Setting(), Setting({}), Setting({"narrow": False}), Setting({"k": 10})]
VOTES = (0.3, 0.5, 0.7, 0.9)  # how sure the neighbours must be to answer in the model's place
FIRST_ROUND = 40  # cases that every setting gets
FINALISTS = 2
WITH_NO_MODEL = 2000  # cases, at most, for a threshold of the vote


class Tried(NamedTuple):
    setting: Setting
    figures: JSON  # a variant of eval's report
    passed: set[Id]


class Search:
    def __init__(self, agent: Agent, bench: Bench, cases: Sequence[Case]) -> None:
        self._agent, self._bench, self._cases = agent, bench, cases
        self._labelled = Labelled([case.row for case in cases])
        self.tried: dict[str, Tried] = {}  # by name, each on the most cases that it got

    def ranking(self, size: int, can_narrow: bool, can_vote: bool) -> list[Tried]:
        """The settings that got all `size` cases, the best first.

        Only the finalists get them all from the model. Letting the neighbours answer some of
        them then costs nothing, as the model's replies to the rest are in the cache.
        """
        warm_up(self._bench, Setting({}).variant(self._agent, self._labelled), self._cases)
        finals = self._run([VOTE], size) if can_vote else []
        settings = [
            each for each in WITH_THE_MODEL if can_narrow or each.options != {"narrow": False}
        ]
        leaders = _best_first(self._run(settings, min(size, FIRST_ROUND)))
        finalists = self._run([each.setting for each in leaders[:FINALISTS]], size)
        finals += finalists
        shown = [each.setting.options for each in _best_first(finalists)]
        options = next(each for each in shown if each is not None)
        if can_vote:
            finals += self._run([Setting({**options, "vote": vote}) for vote in VOTES], size)
        return _best_first(finals)

    def widened(self, tried: Tried) -> Tried:
        """On more cases, if they cost no model call."""
        return self._run([VOTE], WITH_NO_MODEL)[0] if tried.setting == VOTE else tried

    def _run(self, settings: list[Setting], size: int) -> list[Tried]:
        cases = sample(self._cases, size)
        for setting in settings:
            known = self.tried.get(setting.name)
            if not known or known.figures["total"] < len(cases):
                variants = [setting.variant(self._agent, self._labelled)]
                report = build_report(cases, variants, self._bench.run(variants, cases))
                exit_if_short(report)  # a server that is down must not decide the choice
                passed = {case["id"] for case in report["cases"] if case["scores"] == [1]}
                self.tried[setting.name] = Tried(setting, report["variants"][0], passed)
        return [self.tried[setting.name] for setting in settings]


def warm_up(bench: Bench, variant: Variant, cases: Sequence[Case]) -> None:
    """The first turn indexes the examples, which is no part of what an item costs."""
    unchecked = [case._replace(checks={}, labels={}) for case in sample(cases, 1)]
    bench.run([variant._replace(name="indexing the examples")], unchecked)


def _best_first(tried: list[Tried]) -> list[Tried]:
    return sorted(tried, key=_rank)


def _rank(tried: Tried) -> tuple[int, int]:
    """Of two that are as good, the one that takes fewer tokens."""
    return -len(tried.passed), _tokens(tried)


def _tokens(tried: Tried) -> int:
    return int(tried.figures["prompt_tokens"] + tried.figures["completion_tokens"])


def cheapest_of_the_best(ranking: list[Tried]) -> Tried:
    """The cheapest within one standard error of the best, as one of many often leads by luck.

    No change is worth making if it passes fewer cases than the agent does as it is.
    """
    as_it_is = [len(each.passed) for each in ranking if each.setting.options is None]
    best = ranking[0].passed
    close = []
    for tried in ranking:
        lost, won = len(best - tried.passed), len(tried.passed - best)
        if lost - won <= sqrt(lost + won) and len(tried.passed) >= max(as_it_is, default=0):
            close.append(tried)
    return min(close, key=_tokens)


def threshold_for(wanted: float, figures: JSON) -> float | None:
    """The lowest confidence from which the answers are right often enough, if there is one.

    One more mistake is allowed for, as the best point of a sample does less well on new cases.
    """
    for point in reversed(figures["coverage"]):
        kept = point["coverage"] * figures["total"]
        if round(point["accuracy"] * kept / (kept + 1), 9) >= wanted:
            return 0.0 if point["coverage"] == 1 else float(point["at_least"])
    return None
