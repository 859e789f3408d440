import math
import threading

import pytest
from my_agent.lyman.conversation import Conversation
from my_agent.lyman.parts.subagent import as_tool, subagent
from my_agent.lyman.pipeline import side_worker
from my_agent.lyman.tools import current_call, tool
from support.agents import agent_with, runner_with
from support.parts import splice_into, turn_of
from support.server import Server, call, error, reply
from support.wire_tools import recording_tools

DELEGATE = reply("", call("expert", task="Add them."))


@pytest.fixture
def inner():
    with Server(default="It is 3.") as inner:
        yield inner
    assert not inner.refused


def test_it_has_its_own_model_prompt_and_tools_and_sees_the_events_data(server, inner):
    @tool
    def whose() -> str:
        return current_call().conversation.data["event_id"]

    server.play(DELEGATE)
    inner.play(reply("", call("whose")))
    expert = subagent(
        agent_with(inner.url, [whose], "Be exact."), name="expert", description="Sums"
    )
    asked = Conversation().with_data(event_id="e1").with_user_message("Private words.")

    turn = runner_with(server.url, (), expert).run(asked)

    assert [m["content"] for m in turn.messages] == ["Private words.", "", "It is 3.", "done"]
    sent = [m["content"] for m in inner.requests[1]["messages"]]
    assert sent == ["Be exact.", "Add them.", "", "e1"]
    assert [t["function"]["description"] for t in server.requests[0]["tools"]] == ["Sums"]


@pytest.mark.parametrize(
    ("failure", "outcome"),
    [(error(400, "no"), "error"), (reply("Half", finish="length"), "truncated"), ("", "empty")],
)
def test_no_answer_is_a_tool_error(failure, outcome, server, inner):
    server.play(DELEGATE)
    inner.play(failure)
    turn = runner_with(server.url, [as_tool(agent_with(inner.url), name="expert")]).ask("go")
    assert turn.messages[2]["content"].startswith(
        f"Error: The sub-agent gave no answer ({outcome})"
    )


def test_calls_run_side_by_side_with_no_timeout_of_their_own(server, inner):
    both = threading.Barrier(2)

    def echo(body):
        both.wait(60)
        return body["messages"][0]["content"]

    server.play(reply("", call("expert", task="a"), call("expert", task="b")))
    inner.default, expert = echo, as_tool(agent_with(inner.url), name="expert")

    turn = runner_with(server.url, [expert]).ask("go")

    assert [m["content"] for m in turn.messages[2:4]] == ["a", "b"]
    assert expert.timeout == math.inf


def test_an_abandoned_subagent_starts_no_more_tools(server, inner):
    given_up, ended, (tools, ran) = threading.Event(), threading.Event(), recording_tools()
    server.play(DELEGATE)
    inner.play(lambda body: given_up.wait(60) and reply("", call("ping")))
    agent = agent_with(inner.url, tools)
    watched = agent.replace(
        circuit=lambda *a: agent.circuit(*a) | side_worker(print, on_failure=lambda _: ended.set())
    )

    turn = runner_with(server.url, [as_tool(watched, name="expert", timeout=0.5)]).ask("go")
    given_up.set()

    assert "timed out" in turn.messages[2]["content"]
    assert ended.wait(60) and ran == []


def test_a_name_that_is_taken_is_reported(server):
    part = subagent(agent_with(server.url), name="ping")
    turn = runner_with(server.url, recording_tools()[0], part).ask("go")
    assert "Two tools are called 'ping'" in turn.error


def test_a_planted_agent_delegates(project, server):
    splice_into(
        project,
        'subagent(Agent(plain, model.replace(name="small"), "Be exact."), name="expert")',
        "from .lyman.parts.subagent import subagent",
        "def plain(rounds, model):",
        "    return source_worker(rounds) | chat_completion(model) | relay_worker(finish_if_done)",
    )
    server.play(DELEGATE, "It is 3.")

    turn = turn_of(project, "go")

    assert [m["content"] for m in turn["messages"][-2:]] == ["It is 3.", "done"]
    assert [body["model"] for body in server.requests] == ["m", "small", "m"]
