import asyncio
import json
import sys
import threading
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pytest
from my_agent.lyman.pipeline import filter_worker, relay_worker, side_worker
from my_agent.lyman.testing import Scripted, call
from my_agent.lyman.tools import ToolError, current_call, tool
from support.agents import runner_with


def results(tools, calls, *splices):
    turn = runner_with("demo", tools, Scripted(calls, "done"), *splices).ask("go")
    assert turn.answer == "done", turn.error
    return [message["content"] for message in turn.messages if message["role"] == "tool"]


@tool
def echo(n: int):
    return n


def test_sync_and_async_calls_run_at_once_and_return_in_call_order():
    everyone = threading.Barrier(16, timeout=60)

    @tool
    def blocking(n: int):
        everyone.wait()
        return n

    @tool
    async def waiting(n: int):
        if n == 1:
            await asyncio.to_thread(everyone.wait)
        return n

    calls = [call("waiting" if n in (1, 5) else "blocking", n=n) for n in range(17)]
    assert results([blocking, waiting], calls) == [str(n) for n in range(17)]


def test_threads_are_capped():
    alive, full = [], threading.Barrier(32, timeout=60)

    @tool
    def census():
        full.wait()
        alive.append(threading.active_count())

    before = threading.active_count()
    assert len(results([census], [call("census")] * 96)) == 96
    assert max(alive) <= before + 32


def test_a_tool_marked_alone_overlaps_nothing_and_keeps_its_place():
    log = []

    def work(name: str):
        log.append(f"{name}<")
        threading.Event().wait(0.02)
        log.append(f">{name}")

    tools = [tool(work, name="read"), tool(work, name="write", alone=True)]
    results(tools, [call("write" if name in "BC" else "read", name=name) for name in "aaBCd"])
    assert log[4:] == ["B<", ">B", "C<", ">C", "d<", ">d"]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("exception", [KeyError("id"), SystemExit(2), KeyboardInterrupt()])
def test_an_exception_is_a_result_and_the_developer_gets_the_traceback(exception, is_async):
    def broken():
        raise exception

    async def broken_later():
        broken()

    seen = []
    tools = [tool(broken_later if is_async else broken, name="broken"), echo]
    failed, other = results(
        tools,
        [call("broken"), call("echo", n=1)],
        lambda c: c.after("execute", side_worker(seen.append)),
    )
    assert (type(exception).__name__ in failed, "Traceback" in failed, other) == (True, False, "1")
    assert "raise exception" in seen[0].traceback


def test_a_tool_error_reaches_the_model_in_just_its_words():
    @tool
    def picky():
        raise ToolError(f"Ask about {current_call().conversation.messages[0]['content']} later.")

    assert results([picky], [call("picky")]) == ["Error: Ask about go later."]


def test_a_timeout_is_a_result_and_holds_back_later_writes():
    release, wrote = threading.Event(), []
    tools = [
        tool(lambda: release.wait(60), name="stuck", timeout=0.05, alone=True),
        tool(lambda: wrote.append(1), name="write", alone=True),
    ]
    late, held = results(tools, [call("stuck"), call("write")])
    release.set()
    assert "timed out after 0.05 seconds" in late
    assert ("did not run" in held, wrote) == (True, [])


def test_an_async_tool_is_cancelled_at_its_timeout():
    cancelled = threading.Event()

    @tool(timeout=1)
    async def stuck():
        try:
            await asyncio.sleep(600)
        finally:
            cancelled.set()

    assert "timed out" in results([stuck], [call("stuck")])[0]
    assert cancelled.wait(60)


@dataclass
class Row:
    day: date
    path: Path


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("plain", "plain"),
        (None, "null"),
        ({"é": [1, True]}, '{"é":[1,true]}'),
        (Row(date(2027, 1, 2), Path("a")), '{"day":"2027-01-02","path":"a"}'),
        (range(3), "[0,1,2]"),
        (b"caf\xc3\xa9", "café"),
        ("bad \udcff name", "bad ? name"),
        (sys, str(sys)),
    ],
    ids=ascii,
)
def test_results_go_out_as_text_or_json(value, text):
    assert results([tool(lambda: value, name="get")], [call("get")]) == [text]


def test_an_oversized_result_is_cut_where_the_model_can_see():
    (result,) = results([tool(lambda: "x" * 10**7, name="dump")], [call("dump")])
    assert result == "x" * 20_000 + "\n[Cut: these are the first 20000 of 10000000 characters.]"


@pytest.mark.parametrize(("keep", "expected"), [([2], [False, True]), ([], [False, False])])
def test_a_call_that_a_filter_drops_still_gets_a_result(keep, expected):
    guard = filter_worker(lambda each: json.loads(each.arguments)["n"] in keep)
    got = results([echo], [call("echo", n=1), call("echo", n=2)], lambda c: c.after("split", guard))
    assert ["dropped" not in result for result in got] == expected


def test_arguments_that_a_worker_changed_are_still_checked():
    spoil = relay_worker(lambda each: each.replace(arguments='{"n": "many"}'))
    (result,) = results([echo], [call("echo", n=1)], lambda c: c.before("execute", spoil))
    assert "did not run" in result


def test_a_generator_that_fails_is_a_failure():
    @tool
    def lines():
        yield len(7)

    assert results([lines], call("lines"))[0].startswith("Error: lines failed with TypeError")


def test_an_async_call_is_cancelled_on_time_behind_a_slower_one():
    cancelled = threading.Event()

    @tool(timeout=0.05)
    async def stuck():
        try:
            await asyncio.sleep(60)
        finally:
            cancelled.set()

    slow = tool(lambda: cancelled.wait(30), name="slow", timeout=None)
    first, second = results([slow, stuck], [call("slow"), call("stuck")])
    assert (first, "timed out" in second) == ("true", True)
