import json
import queue
import subprocess
import sys
from collections import deque
from itertools import count

import pytest
from my_agent.lyman.pipeline import (
    Gang,
    SourceEmpty,
    SpliceError,
    batch_worker,
    filter_worker,
    gather_worker,
    group_worker,
    relay_worker,
    side_worker,
    source_worker,
    splitter_worker,
    trailing_worker,
)
from my_agent.lyman.pipeline.testing import run_worker


def double(n):
    """Twice as much."""
    return n * 2


def increment(n):
    return n + 1


def is_odd(n):
    return n % 2 == 1


def test_nothing_runs_until_shift_and_then_only_enough_for_one_item():
    seen = []
    pipeline = source_worker(count()) | splitter_worker(count) | side_worker(seen.append)
    assert seen == []
    assert [pipeline.shift(), pipeline.shift()] == seen == [0, 1]


@pytest.mark.parametrize(
    ("worker", "expected"),
    [
        (relay_worker(double), [2, 4, 6, 8, 10]),
        (side_worker(double), [1, 2, 3, 4, 5]),
        (filter_worker(is_odd), [1, 3, 5]),
        (splitter_worker(lambda n: [n] * (n % 3)), [1, 2, 2, 4, 5, 5]),
        (batch_worker(2), [[1, 2], [3, 4], [5]]),
        (batch_worker(until=is_odd), [[1], [2, 3], [4, 5]]),
        (trailing_worker(4), [[1, 2, 3, 4], [2, 3, 4, 5]]),
        (relay_worker(double, when=is_odd), [2, 2, 6, 4, 10]),
        (Gang(batch_worker(2) | relay_worker(sum), when=is_odd), [2, 4, 4, 5]),
        (Gang(Gang(relay_worker(double)) | relay_worker(increment)), [3, 5, 7, 9, 11]),
    ],
    ids=repr,
)
def test_each_kind_of_worker(worker, expected):
    assert run_worker(worker, [1, 2, 3, 4, 5]) == expected


def test_a_fan_out_gang_gathers_each_item_even_with_no_parts_left():
    stages = (
        splitter_worker(range)
        | filter_worker(is_odd)
        | group_worker(reversed)
        | gather_worker(lambda whole, parts: (whole, list(parts)))
    )
    assert run_worker(Gang(stages, fan_out=True), [4, 1]) == [(4, [3, 1]), (1, [])]


def test_none_is_an_ordinary_item_from_any_source():
    waiting = queue.Queue()
    waiting.put(None)
    waiting.put(1)
    for source in ([None, 1], deque([None, 1]), waiting, iter([None, 1]).__next__):
        assert list(source_worker(source)) == [None, 1]


def test_an_empty_queue_is_an_error_that_loses_nothing():
    items = deque([1])
    pipeline = source_worker(items) | batch_worker(2)
    with pytest.raises(SourceEmpty, match="Enqueue one before each shift"):
        pipeline.shift()
    items.append(2)
    assert pipeline.shift() == [1, 2]


def nested():
    inner = Gang(relay_worker(double, tags=["maths"]) | relay_worker(increment), name="inner")
    return source_worker([1]) | Gang(inner, name="outer") | relay_worker(increment)


def test_splices_reach_inside_gangs_and_leave_the_original_alone():
    original, tenfold = nested(), relay_worker(lambda n: n * 10)
    assert original.before("double", tenfold).shift() == 22
    assert original.after("inner/increment", tenfold).shift() == 31
    assert original.after("/increment", tenfold).shift() == 40
    assert original.replace("inner", tenfold | tenfold).shift() == 101
    assert original.remove("increment", every=True).shift() == 2
    assert original.remove("absent", every=True).shift() == 4
    assert original.wrap("inner", lambda n, run: run(run(n))).shift() == 8
    assert original.replace("source", source_worker([5]).stages[0]).shift() == 12
    assert original.shift() == 4


@pytest.mark.parametrize(("name", "problem"), [("dubble", "No stage"), ("increment", "2 stages")])
def test_an_unknown_or_ambiguous_name_lists_the_names(name, problem):
    with pytest.raises(SpliceError, match=f"{problem}.*outer/inner/double, outer/inner/increment"):
        nested().remove(name)


def test_twins_in_one_row_are_ambiguous():
    with pytest.raises(SpliceError, match="2 stages"):
        (relay_worker(double) | relay_worker(double)).remove("double")


def test_a_bare_function_is_not_a_stage():
    with pytest.raises(TypeError, match="relay_worker"):
        source_worker([1]) | double


def test_the_topology_is_plain_data_and_runs_nothing():
    pipeline = nested().before("outer", side_worker(pytest.fail, name="boom", when=is_odd))
    _, boom, outer, _ = json.loads(json.dumps(pipeline.topology()))
    leaf = outer["stages"][0]["stages"][0]
    assert (boom["kind"], boom["when"]) == ("side", "is_odd")
    assert (leaf["name"], leaf["doc"], leaf["tags"]) == ("double", "Twice as much.", ["maths"])
    assert leaf["source"] == f"{__file__}:{double.__code__.co_firstlineno}"
    assert [stage.name for stage in pipeline.tagged("maths")] == ["double"]
    left = [stage.name for _, stage in pipeline.without("maths").walk()]
    assert left == [stage.name for _, stage in pipeline.walk() if stage.name != "double"]


STAGES = [
    "relay",
    "splitter",
    "midway",
    "when",
    "side",
    "filter",
    "until",
    "wrap",
    "group",
    "gather",
]


@pytest.mark.parametrize("exception", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("failing", STAGES)
def test_nothing_of_a_failed_turn_reaches_the_next(failing, exception):
    armed, closed = [failing], []

    def trip(name, value):
        if name in armed:
            raise exception(name)
        return value

    def parts(word):
        try:
            yield trip("splitter", word)
            yield trip("midway", word)
            yield word
        finally:
            closed.append(word)

    inner = group_worker(lambda items: trip("group", items), name="group") | gather_worker(
        lambda whole, items: trip("gather", "".join(whole)), name="gather"
    )
    words = deque("a")
    pipeline = (
        source_worker(words)
        | relay_worker(lambda w: trip("relay", w), name="relay")
        | splitter_worker(parts, name="midway" if failing == "midway" else "splitter")
        | Gang(
            side_worker(lambda w: trip("side", w), name="side"),
            name="when",
            when=lambda w: trip("when", w),
        )
        | filter_worker(lambda w: trip("filter", w), name="filter")
        | batch_worker(3, until=lambda w: trip("until", False), name="until")
        | Gang(relay_worker(list), name="wrap", around=lambda w, run: trip("wrap", run(w)))
        | Gang(inner, fan_out=True)
    )

    with pytest.raises(exception) as raised:
        pipeline.shift()

    assert closed == ([] if failing == "relay" else ["a"])
    if exception is ValueError:
        assert raised.value.__notes__ == [f"Raised in worker {failing!r}."]
    armed.clear()
    words.append("b")
    assert pipeline.shift() == "bbb"
    assert list(pipeline) == []


def test_an_iterable_source_keeps_its_place_after_a_failure():
    pipeline = source_worker([1, 0, 2]) | relay_worker(lambda n: 2 // n)
    assert pipeline.shift() == 2
    with pytest.raises(ZeroDivisionError):
        pipeline.shift()
    assert list(pipeline) == [1]


def test_a_stray_stop_iteration_does_not_pass_for_the_end():
    with pytest.raises(RuntimeError, match="StopIteration"):
        run_worker(relay_worker(lambda _: next(iter(()))), [1])


def test_mypy_catches_a_miswired_stage(project):
    (project.root / "wiring.py").write_text(
        "from my_agent.lyman.pipeline import Gang, relay_worker, source_worker\n"
        "def length(text: str) -> int: return len(text)\n"
        "good: int = (source_worker(['a']) | Gang(relay_worker(length))).shift()\n"
        "source_worker([1]) | relay_worker(length)\n"
        "relay_worker(length) | relay_worker(length)\n"
    )
    command = [sys.executable, "-m", "mypy", "--strict", "wiring.py"]
    done = subprocess.run(
        command, cwd=project.root, env=project.env(MYPYPATH="src"), capture_output=True, text=True
    )
    assert {line.split(":")[1] for line in done.stdout.splitlines() if ": error" in line} == {
        "4",
        "5",
    }


def test_a_queue_can_refill_after_its_last_batch_was_taken():
    pipeline = source_worker(queue := deque([1])) | batch_worker(2)
    assert next(iter(pipeline)) == [1]
    queue.extend([2, 3])
    assert pipeline.shift() == [2, 3]
