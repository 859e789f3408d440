"""Turns for async callers, and turns as streams of events."""

import asyncio
import threading

import pytest
from my_agent.lyman.parts.subagent import as_tool
from my_agent.lyman.runner import Runner
from my_agent.lyman.scope import Cancellation, Cancelled
from my_agent.lyman.tools import current_call, tool, wait_for_tools
from support.agents import agent_with, runner_with
from support.server import Raw, call, error, event, reply

PING = tool(lambda: "pong", name="ping")


def endless(server):
    def words():
        while not server.abandoned.wait(0.01):
            yield event({"content": "and on "})

    return Raw(words(), type="text/event-stream")


def test_async_tools_run_on_the_callers_loop_also_in_a_subagent(server):
    @tool
    async def query() -> str:
        return await current_call().deps.get()

    async def main():
        connection = asyncio.Queue()
        asyncio.get_running_loop().call_later(0.05, connection.put_nowait, "one")
        asyncio.get_running_loop().call_later(0.2, connection.put_nowait, "two")
        return await runner.ask_async("go", deps=connection)

    runner = runner_with(server.url, [query, as_tool(agent_with(server.url, [query]), name="sub")])
    server.play(
        reply("", call("query")), reply("", call("sub", task="t")), reply("", call("query"))
    )

    assert asyncio.run(main()).outcome == "answered"
    results = [body["messages"][-1]["content"] for body in server.requests]
    assert (results[1], results[3]) == ("one", "two")


@pytest.mark.parametrize("awaited", [True, False])
def test_an_async_tool_may_take_a_turn_of_its_own_either_way(server, awaited):
    @tool(timeout=30)
    async def leaf() -> str:
        return "leaf"

    inner = runner_with(server.url, [leaf])

    @tool(timeout=30)
    async def both() -> list:
        return [(await inner.ask_async("a")).answer, inner.ask("b").answer]

    server.play(reply("", call("both")), reply("", call("leaf")), "A", reply("", call("leaf")), "B")
    runner = runner_with(server.url, [both])
    turn = asyncio.run(runner.ask_async("go")) if awaited else runner.ask("go")
    assert turn.messages[2]["content"] == '["A","B"]'


def test_many_turns_are_under_way_at_once_and_the_loop_stays_free(server):
    everyone = threading.Barrier(100)

    def echo(body):
        everyone.wait(120)
        return body["messages"][-1]["content"]

    async def main():
        return await asyncio.gather(*(runner.ask_async(str(n)) for n in range(100)))

    server.default, runner = echo, runner_with(server.url)
    assert [turn.answer for turn in asyncio.run(main())] == [str(n) for n in range(100)]


def test_cancelling_the_task_cancels_its_async_tool_and_starts_nothing_more(server):
    fate = []

    @tool
    async def hang() -> None:
        current_call().deps.set()
        try:
            await asyncio.sleep(600)
        except asyncio.CancelledError:
            fate.append("cancelled")
            raise

    async def main():
        started = asyncio.Event()
        task = asyncio.create_task(runner_with(server.url, [hang]).ask_async("go", deps=started))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert await asyncio.to_thread(lambda: fate or wait_for_tools(5)) and fate

    server.play(reply("", call("hang")))
    asyncio.run(main())
    assert len(server.requests) == 1


def test_a_cancelled_turn_does_not_wait_out_a_retry(server):
    cancellation = Cancellation()
    server.play(lambda body: cancellation.cancel() or error(503, "later", Retry_After="30"))
    with pytest.raises(Cancelled):
        runner_with(server.url).run(
            agent_with("demo").new_conversation().with_user_message("go"), cancellation=cancellation
        )
    assert len(server.requests) == 1


def collect(runner, text):
    return list(runner.stream(text))


def collect_async(runner, text):
    async def main():
        return [each async for each in runner.stream_async(text)]

    return asyncio.run(main())


@pytest.mark.parametrize("events_of", [collect, collect_async])
def test_events_come_in_order_and_end_with_the_turn(server, events_of):
    server.play(reply("", call("ping"), reasoning="Hm"), "It says pong.")

    events = events_of(runner_with(server.url, [PING]), "go")

    assert [*dict.fromkeys(e.kind for e in events)] == ["thinking", "call", "result", "text", "end"]
    pieces = [each.text for each in events if each.kind == "text"]
    assert len(pieces) > 1 and "".join(pieces) == events[-1].turn.answer == "It says pong."
    assert [(e.call.name, e.text) for e in events if e.kind == "result"] == [("ping", "pong")]


@pytest.mark.parametrize("events_of", [collect, collect_async])
def test_a_failure_is_the_outcome_of_the_last_event(server, events_of):
    server.play(error(400, "no"))
    [end] = events_of(runner_with(server.url), "go")
    assert (end.kind, end.turn.outcome) == ("end", "error")


def test_leaving_a_stream_hangs_up(server):
    server.play(endless(server))
    runner = runner_with(server.url)
    for _ in runner.stream("go"):
        break
    assert server.abandoned.wait(30)
    assert runner.ask("again").answer == "done"


def test_leaving_an_async_stream_hangs_up(server):
    async def main():
        async for _ in runner_with(server.url).stream_async("go"):
            break
        return await asyncio.to_thread(server.abandoned.wait, 30)

    server.play(endless(server))
    assert asyncio.run(main())


def test_an_agent_can_be_asked_directly_under_the_environment(server, monkeypatch):
    monkeypatch.setenv("LYMAN_BASE_URL", server.url)
    assert agent_with("demo").ask("go").answer == "done"


def test_a_conversation_that_ends_in_a_call_runs_it_first(server):
    agent = agent_with(server.url, [PING])
    made = {"tool_calls": [{**call("ping"), "id": "c1"}]}
    begun = agent.new_conversation().with_user_message("go").with_assistant_message(made)

    assert Runner(agent).run(begun).outcome == "answered"
    assert [body["messages"][-1]["content"] for body in server.requests] == ["pong"]

    stuck = Runner(agent, lambda circuit: circuit.remove("tool_execution")).run(begun)
    assert stuck.outcome == "error" and "no tool_execution" in stuck.error


def test_a_task_that_a_tool_leaves_behind_starts_a_turn_of_its_own(server):
    async def later(go_on):
        await go_on.wait()
        return await runner_with(server.url, [whose]).ask_async("later")

    @tool
    async def whose() -> str:
        return str(current_call().deps)

    @tool
    async def spawn() -> None:
        tasks.append(asyncio.create_task(later(current_call().deps)))

    async def main():
        go_on = asyncio.Event()
        await runner_with(server.url, [spawn]).ask_async("go", deps=go_on)
        go_on.set()
        return await tasks[0]

    tasks = []
    server.play(reply("", call("spawn")), "Spawned.", reply("", call("whose")))
    assert asyncio.run(main()).messages[2]["content"] == "None"
