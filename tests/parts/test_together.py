"""All the parts in one circuit, in any order, and with traces, replay, the cache and eval."""

import itertools
import json

import pytest
from my_agent.lyman.conversation import Conversation
from my_agent.lyman.host import SetupError
from my_agent.lyman.parts.context import fit_context
from my_agent.lyman.parts.fallback import fallback
from my_agent.lyman.parts.structured import structured_output
from my_agent.lyman.parts.subagent import subagent
from my_agent.lyman.parts.text_tools import text_tools
from my_agent.lyman.replay import assert_replays
from my_agent.lyman.runner import Runner
from support.agents import agent_with, runner_with
from support.parts import Display, splice_into
from support.server import error


def awkward_server(body):
    """Model "m" is down. The others have no native calls, and refuse response_format."""
    last = body["messages"][-1]["content"]
    if body["model"] == "m" or "tools" in body or "response_format" in body:
        return error(400, "not here")
    if "Summarise the conversation" in last:
        return "They chatted."
    if last == "Count.":
        return "Three."
    if "<tool_response>" in last:
        return "It said three."
    if "cannot be used" in last:
        return "```json\n[3]\n```"
    return '<tool_call>{"name": "expert", "arguments": {"task": "Count."}}</tool_call>'


def all_parts(url):
    expert = agent_with(url)
    return [
        structured_output(list[int]),
        text_tools(),
        fit_context(1500, summarise=True),
        fallback("spare"),
        subagent(expert.replace(model=expert.model.replace(name="small")), name="expert"),
    ]


def long_chat():
    chat = Conversation.start("Be brief.")
    for n in range(60):
        chat = chat.with_user_message(f"Here is line {n} of a chat.").with_assistant_message("[0]")
    return chat.with_user_message("How many?")


def test_the_order_of_splicing_makes_no_difference(server):
    server.default, sent = awkward_server, set()
    for parts in list(itertools.permutations(all_parts(server.url)))[::7]:
        server.requests.clear()
        display = Display()

        turn = runner_with(server.url, (), *parts, display, stream=True).run(long_chat())

        assert (turn.value, turn.rounds, turn.model) == ([3], 3, "spare")
        assert display.text == "It said three.```json\n[3]\n```"
        assert "They chatted." in server.requests[-1]["messages"][1]["content"]
        sent.add(json.dumps(server.requests, sort_keys=True))
    assert len(sent) == 1


def test_a_traced_conversation_replays_with_no_server(server, tmp_path):
    server.default, plain, parts = awkward_server, agent_with(server.url), all_parts(server.url)
    agent = plain.replace(circuit=lambda *a: plain.circuit(*a).splice(*parts))
    runner = Runner(agent.replace(trace=str(tmp_path / "run.jsonl")))
    turn = runner.run(long_chat())
    for _ in range(3):
        turn = runner.run(turn.with_user_message("Again?"))
        assert turn.value == [3]
    server.requests.clear()

    assert_replays(agent, tmp_path / "run.jsonl")

    assert server.requests == []


def test_a_part_cannot_be_spliced_twice():
    with pytest.raises(SetupError, match="fallback is spliced in twice"):
        runner_with("demo", (), fallback("a"), fallback("b"))


def test_a_planted_agent_is_drawn_checked_and_evaluated_from_the_cache(project, server):
    splice_into(
        project,
        'text_tools(), fallback("spare"), fit_context(2000), structured_output(list[int]), '
        'subagent(Agent(plain, model.replace(name="small")), name="expert")',
        "from .lyman.parts.context import fit_context",
        "from .lyman.parts.fallback import fallback",
        "from .lyman.parts.structured import structured_output",
        "from .lyman.parts.subagent import subagent",
        "from .lyman.parts.text_tools import text_tools",
        "def plain(rounds, model):",
        "    return source_worker(rounds) | chat_completion(model) | relay_worker(finish_if_done)",
    )
    server.default = awkward_server
    (project.root / "cases.jsonl").write_text('{"id": "a", "input": "How many?", "equals": "[3]"}')
    diagram = project.lyman("diagram").stdout
    for name in ("text_tools", "fallback", "fit_context", "structured_output", "subagent_expert"):
        assert name in diagram
    assert "ok    circuit() completes" in project.lyman("doctor").stdout

    for _ in range(2):
        server.requests.clear()
        done = project.lyman(
            "eval", "cases.jsonl", "--agent=AGENT", "--cache=c.sqlite", "--fail-under=1"
        )
        assert done.returncode == 0, done.stdout + done.stderr

    answered = [b for b in server.requests if b["model"] == "spare" and "response_format" not in b]
    assert answered == []
