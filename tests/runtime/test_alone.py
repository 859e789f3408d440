"""`alone` holds across rounds, across turns and inside sub-agents."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from my_agent.lyman.parts.subagent import as_tool
from my_agent.lyman.testing import Scripted, call
from my_agent.lyman.tools import running_tools, tool, wait_for_tools
from my_agent.lyman.turn import result_of
from support import server as wire
from support.agents import agent_with, runner_with


def statuses(tools, *replies):
    turn = runner_with("demo", tools, Scripted(*replies, "Done.")).ask("go")
    return [each["status"] for each in result_of(turn)["tools"]]


def test_an_overdue_write_holds_back_later_writes_until_it_ends():
    account, go_on = {"balance": 100}, threading.Event()

    @tool(alone=True, timeout=0.3)
    def debit(amount: int):
        balance = account["balance"]
        go_on.wait(60)
        account["balance"] = balance - amount

    tools = [debit, tool(lambda: "read", name="look")]
    first, second = call("debit", amount=10), call("debit", amount=25)

    assert statuses(tools, first, second, call("look")) == ["timed_out", "failed", "failed"]
    assert statuses(tools, second, call("look")) == ["failed", "ran"]  # in another turn
    assert "debit" in running_tools() and not wait_for_tools(0.01)

    go_on.set()
    while "debit" in running_tools():
        time.sleep(0.01)
    assert statuses(tools, second) == ["ran"]
    assert account["balance"] == 65


def test_no_call_of_any_turn_runs_beside_a_write():
    at_work, overlaps = [], []

    def work(kind):
        at_work.append(kind)
        overlaps.append(list(at_work))
        time.sleep(0.002)
        at_work.remove(kind)

    tools = [tool(lambda: work("w"), name="w", alone=True), tool(lambda: work("r"), name="r")]

    def turn(seed):
        pick = random.Random(seed).choices
        return statuses(tools, *([call(name) for name in pick("rrw", k=3)] for _ in range(3)))

    with ThreadPoolExecutor(8) as pool:
        assert {status for each in pool.map(turn, range(16)) for status in each} == {"ran"}
    assert all(each == ["w"] for each in overlaps if "w" in each)
    assert ["r", "r"] in overlaps


def test_subagents_that_write_do_not_wait_for_each_other_or_for_themselves(server):
    def respond(body):
        last = body["messages"][-1]
        if last["content"] == "go":
            calls = [wire.call(name, task="t") for name in ("sub", "sub", "lone_sub")]
            return wire.reply("", *calls)
        return wire.reply("", wire.call("write")) if last["content"] == "t" else last["content"]

    server.default = respond
    writer = agent_with(server.url, [tool(lambda: "written", name="write", alone=True)])
    tools = [
        as_tool(writer, name="sub", timeout=30),
        as_tool(writer, name="lone_sub", timeout=30, alone=True),
    ]
    turn = runner_with(server.url, tools).ask("go")
    assert [m["content"] for m in turn.messages if m["role"] == "tool"] == ["written"] * 3


def test_a_write_that_outlives_its_subagent_still_holds_back_the_next():
    go_on = threading.Event()
    write = tool(lambda: go_on.wait(60), name="write", alone=True, timeout=0.1)
    tools = [as_tool(agent_with("demo", [write]), name="sub", alone=True), write]

    told = statuses(tools, call("sub", task="t"), call("write"), "It timed out.", call("write"))
    go_on.set()

    assert told == ["ran", "failed"]
    assert wait_for_tools(60) and statuses(tools, call("write")) == ["ran"]
