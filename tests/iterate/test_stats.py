import itertools
import random

import pytest
from my_agent.lyman.cli.eval import statistics
from my_agent.lyman.cli.eval.statistics import (
    holm,
    percentile,
    permutation_test,
    sign_test,
    wilson_interval,
)


# The four examples of Newcombe, Statistics in Medicine 17 (1998), and both ends of the scale.
@pytest.mark.parametrize(
    ("passed", "cases", "low", "high"),
    [
        (81, 263, 0.2553, 0.3662),
        (15, 148, 0.0624, 0.1605),
        (0, 20, 0.0, 0.1611),
        (1, 29, 0.0061, 0.1718),
        (10, 10, 0.7225, 1.0),
        (1, 1, 0.2065, 1.0),
    ],
)
def test_the_interval_matches_known_values(passed, cases, low, high):
    assert wilson_interval(passed / cases, cases) == pytest.approx((low, high), abs=5e-5)


@pytest.mark.parametrize(
    ("better", "worse", "p"),
    [
        (0, 0, 1),
        (4, 4, 1),
        (5, 0, 2 / 32),
        (0, 6, 2 / 64),
        (8, 2, 112 / 1024),
        (60, 40, 0.056888),
        (5100, 4900, 0.046586),
        (5000, 0, 0),
    ],
)
def test_the_paired_test_matches_the_exact_binomial_test(better, worse, p):
    assert sign_test(better, worse) == pytest.approx(p, abs=1e-6)


def test_the_permutation_test_matches_a_count_of_every_way_to_flip_the_changes():
    rng = random.Random(2)
    for _ in range(100):
        changes = [rng.randint(-5, 5) for _ in range(rng.randint(0, 8))]
        ways = list(itertools.product(*((change, -change) for change in changes)))
        as_far = sum(abs(sum(way)) >= abs(sum(changes)) for way in ways)
        assert permutation_test(changes) == pytest.approx(as_far / len(ways))


def test_on_many_cases_the_normal_curve_agrees_with_the_exact_test(monkeypatch):
    rng = random.Random(3)
    changes = [rng.randint(-4, 5) for _ in range(150)]
    exact = permutation_test(changes)
    monkeypatch.setattr(statistics, "_EXACT_STEPS", 0)
    assert permutation_test(changes) == pytest.approx(exact, abs=0.002)


def test_holm_adjusts_in_order_and_never_past_one():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]
    assert holm([0.04]) == [0.04]


def test_percentiles_are_by_nearest_rank():
    assert [percentile([50, 15, 40, 20, 35], share) for share in (0.3, 0.5, 0.95)] == [20, 35, 50]
    assert percentile([], 0.5) is None


def test_the_interval_covers_the_true_rate_although_repeats_agree():
    rng, covered = random.Random(1), 0
    for _ in range(400):
        chances = [rng.betavariate(0.35, 0.15) for _ in range(30)]  # their mean is 0.7
        scores = [sum(rng.random() < chance for _ in range(10)) / 10 for chance in chances]
        low, high = wilson_interval(sum(scores) / 30, 30)
        covered += low <= 0.7 <= high
    assert covered >= 0.95 * 400
