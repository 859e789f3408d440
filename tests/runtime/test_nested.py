"""A turn that is started inside another belongs to it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from my_agent.lyman.parts.approval import pause_for_approval
from my_agent.lyman.parts.cache import cached
from my_agent.lyman.parts.subagent import as_tool, consult
from my_agent.lyman.pipeline import relay_worker
from my_agent.lyman.replay import assert_replays
from my_agent.lyman.runner import Runner, current_turn
from my_agent.lyman.testing import Scripted, call
from my_agent.lyman.tools import current_call, tool
from support import server as wire
from support.agents import agent_with, runner_with


@pytest.fixture
def rewriting(server):
    """A splice with a worker that asks a runner of its own."""
    inner = Runner(agent_with(server.url))

    def rewrite(conversation):
        return conversation.with_data(rewritten=inner.ask("Rewrite.").answer)

    return lambda circuit: circuit.before("chat_completion", relay_worker(rewrite))


def test_it_is_scripted_with_its_parent_and_only_then(server, rewriting):
    turn = runner_with(server.url, (), rewriting, Scripted("Inner.", "Outer.")).ask("go")
    assert (turn.data["rewritten"], turn.answer, server.requests) == ("Inner.", "Outer.", [])

    assert runner_with(server.url, (), rewriting).ask("go").data["rewritten"] == "done"


def test_it_is_cached_with_its_parent(server, rewriting, tmp_path):
    runner = runner_with(
        server.url, (), rewriting, lambda c: c.wrap("send", cached(tmp_path / "c"))
    )
    server.play("Inner.", "Outer.")
    turns = [runner.ask("go") for _ in range(2)]
    assert [(t.data["rewritten"], t.answer) for t in turns] == [("Inner.", "Outer.")] * 2
    assert len(server.requests) == 2


def test_its_tokens_count_at_any_depth_even_if_the_parent_raises(server, rewriting):
    middle = agent_with(server.url)
    helper = as_tool(middle.replace(circuit=lambda *a: rewriting(middle.circuit(*a))), name="help")
    replies = [wire.reply("", wire.call("help", task="t"), usage=(1, 0))]
    replies += [wire.reply("ok", usage=(count, 0)) for count in (10, 100, 1000)]

    server.play(*replies)
    assert runner_with(server.url, [helper]).ask("go").usage.prompt_tokens == 1111

    server.play(*replies[:3])
    broken = relay_worker(lambda _: 1 / 0, when=lambda turn: turn.rounds)
    turn = runner_with(server.url, [helper], lambda c: c.before("chat_completion", broken)).ask(
        "go"
    )
    assert (turn.outcome, turn.usage.prompt_tokens) == ("error", 111)


def test_a_call_that_nobody_could_approve_is_no_answer_further_out():
    erase = tool(lambda: "erased", name="erase", confirm=True)
    helper = as_tool(agent_with("demo", [erase]), name="help")
    model = Scripted(call("help", task="Erase."), call("erase"), "All erased.")
    turn = runner_with("demo", [helper], model).ask("go")
    assert (turn.outcome, turn.answer) == ("unapproved", None)
    assert "erase" in turn.error


def test_deps_reach_tools_workers_and_nested_turns_and_go_nowhere_else():
    deps, seen = {"user": object()}, []
    whose = tool(lambda: seen.append(current_call().deps), name="whose")
    helper = as_tool(agent_with("demo", [whose]), name="help")
    model = Scripted(call("whose"), call("help", task="t"), call("whose"), "Inner.", "Outer.")

    def watching(circuit):
        return circuit | relay_worker(lambda turn: seen.append(current_turn().deps) or turn)

    turn = runner_with("demo", [whose, helper], model, watching).ask("go", deps=deps)

    assert [each is deps for each in seen] == [True] * 3
    assert "object" not in turn.to_json().replace('\\"object\\"', "")
    assert current_turn().deps is None


def test_a_nested_turn_cannot_pause_and_does_not_pass_for_an_answer():
    erase = tool(lambda: "erased", name="erase", confirm=True)
    pausing = agent_with("demo", [erase]).splice(pause_for_approval)
    model = Scripted(call("help", task="Erase."), call("erase"), "All erased.", call("erase"))

    as_a_tool = runner_with("demo", [as_tool(pausing, name="help")], model).ask("go")
    asking = runner_with("demo", (), lambda c: c.starting_with(consult(pausing, "x")), model)

    assert (as_a_tool.outcome, asking.ask("go").outcome) == ("unapproved", "unapproved")


def test_a_replay_sends_nothing_even_from_a_thread_that_lost_its_turn(server, tmp_path):
    inner = Runner(agent_with(server.url))

    def fan_out(conversation):
        with ThreadPoolExecutor() as pool:
            return conversation.with_data(drafts=[t.answer for t in pool.map(inner.ask, "ab")])

    agent = agent_with(server.url).splice(lambda c: c.starting_with(relay_worker(fan_out)))
    Runner(agent.replace(trace=str(tmp_path / "run.jsonl"))).ask("go")

    with pytest.raises(AssertionError, match="no longer replays"):
        assert_replays(agent, tmp_path / "run.jsonl")
    assert len(server.requests) == 3


def test_an_agent_in_the_list_of_tools_is_drawn():
    runner = runner_with("demo", [as_tool(agent_with("demo"), name="help")])
    [tools] = [node for node in runner.circuit.topology() if node["role"] == "tool_execution"]
    [execute] = [node for node in tools["stages"] if node["role"] == "execute"]
    assert [(node["name"], node["kind"]) for node in execute["stages"]] == [("help", "loop")]
