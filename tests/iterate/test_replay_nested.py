"""Turns inside a turn are traced and replayed with it, and reach no server in a replay."""

import asyncio

import pytest
from my_agent.lyman.parts.subagent import as_tool, consult, hand_off, subagent
from my_agent.lyman.pipeline import relay_worker
from my_agent.lyman.replay import assert_replays, fork, replay
from my_agent.lyman.roles import REQUEST
from my_agent.lyman.runner import Runner
from my_agent.lyman.scope import sleep
from my_agent.lyman.tools import tool
from my_agent.lyman.trace.reader import Trace
from support.agents import agent_with
from support.server import call, reply
from support.traces import first, recording, spliced

ran = []


@tool
def note(text: str) -> str:
    ran.append(text)
    return "Kept."


@pytest.fixture
def path(tmp_path):
    ran.clear()
    return tmp_path / "run.jsonl"


@pytest.fixture
def url(server):
    def respond(body):
        """The outer agent delegates if it can, and the inner one takes a note."""
        prompt, *_, last = body["messages"]
        if last["role"] == "tool" or "tools" not in body:
            return f"{prompt['content']} says {last['content']}"
        is_inner = "Inner" in prompt["content"]
        return reply("", call("note", text="a") if is_inner else call("helper", task="t"))

    server.default = respond
    return server.url


def asking(ask):
    def second_opinion(conversation):
        return conversation if conversation.rounds else conversation.with_data(opinion=ask())

    return first(relay_worker(second_opinion))


def side_by_side(inner):
    async def ask_both():
        turns = await asyncio.gather(*map(Runner(inner).ask_async, "xyz"))
        return [turn.answer for turn in turns]

    return asking(lambda: asyncio.run(ask_both()))


WAYS = {
    "a Runner in a worker": lambda inner: ([], [asking(lambda: Runner(inner).ask("q").answer)]),
    "AGENT.ask in a worker": lambda inner: ([], [asking(lambda: inner.ask("q").answer)]),
    "side by side": lambda inner: ([], [side_by_side(inner)]),
    "consult": lambda inner: ([], [first(consult(inner, "opinion"))]),
    "subagent": lambda inner: ([], [subagent(inner, name="helper")]),
    "as_tool": lambda inner: ([as_tool(inner, name="helper")], []),
    "hand_off": lambda inner: ([], [first(hand_off(inner))]),
    "two deep": lambda inner: (
        [
            as_tool(
                spliced(inner.replace(system_prompt="Inner too."), first(consult(inner, "v"))),
                name="helper",
            )
        ],
        [],
    ),
}


def outer(url, way, prompt="Inner."):
    tools, splices = WAYS[way](agent_with(url, [note], prompt))
    return spliced(agent_with(url, tools, "Outer."), *splices)


@pytest.mark.parametrize("way", WAYS)
def test_a_nested_turn_replays_offline_and_its_prompt_is_compared(
    url, server, path, way, monkeypatch
):
    with monkeypatch.context() as then:
        then.setenv("LYMAN_TRACE", str(path))
        then.setenv("LYMAN_MODEL", "big")
        assert outer(url, way).ask("q").outcome == "answered"
    trace = Trace(path)
    [turn] = trace.turns
    requests = [body for each in turn.with_nested() for body in trace.requests(each)]
    assert sorted(map(str, requests)) == sorted(map(str, server.requests)) and ran
    before = len(server.requests), len(ran), path.read_bytes()

    assert replay(outer(url, way), trace, trace.turns).tally["requests"] == len(requests)
    with pytest.raises(
        AssertionError, match=r'round 1: the request differs(?s:.*)"Inner, changed."'
    ):
        assert_replays(outer(url, way, "Inner, changed."), path)
    assert (len(server.requests), len(ran), path.read_bytes()) == before


def test_a_nested_turn_that_is_new_or_gone_is_a_difference(url, server, path):
    plain, consulting = agent_with(url, [], "Outer."), outer(url, "consult")
    recording(plain, path).ask("q")
    recording(consulting, path).ask("q")
    server.requests.clear()
    with pytest.raises(AssertionError, match="takes a nested turn that the trace does not have"):
        assert_replays(consulting, path, turn=1)
    with pytest.raises(AssertionError, match="leaves out nested turn 1"):
        assert_replays(plain, path, turn=2)
    assert not server.requests


def test_a_turn_inside_a_plain_tool_is_recorded_and_said_to_be_unchecked(url, path):
    @tool
    def helper(task: str) -> str:
        ran.append("helper")
        return agent_with(url, [tool(note.fn, confirm=True)], "Inner.").ask(task).outcome

    agent = agent_with(url, [helper], "Outer.")
    assert recording(agent, path).ask("q").outcome == "unapproved"
    trace = Trace(path)
    difference, tally = replay(agent, trace, trace.turns)
    assert (difference, tally["passed over"], ran) == (None, 1, ["helper"])


def test_a_sub_agent_that_timed_out_replays_as_far_as_it_went(url, path):
    stuck = agent_with(url, [tool(lambda text: sleep(60), name="note", parameters={})], "Inner.")
    agent = agent_with(url, [as_tool(stuck, name="helper", timeout=0.5)], "Outer.")
    assert "timed out" in recording(agent, path).ask("q").answer
    assert_replays(agent, path)


@pytest.mark.parametrize(("way", "live"), [("consult", [3, None]), ("subagent", [4, 1])])
def test_a_fork_takes_a_nested_turn_live_only_from_its_round_on(url, server, path, way, live):
    agent = outer(url, way)
    recording(agent, path).ask("q")
    trace = Trace(path)
    for number, requests in enumerate(filter(None, live), 1):
        server.requests.clear()
        forked = path.with_name(f"{number}.jsonl")
        assert fork(agent.replace(trace=str(forked)), trace, trace.turns[0], number).answer
        assert len(server.requests) == requests
        assert_replays(agent, forked)


@pytest.mark.parametrize("on_the_exchange", [False, True])
def test_what_a_recorded_worker_fetched_is_taken_from_the_trace(server, path, on_the_exchange):
    def fetch(item):
        ran.append("fetched")
        if on_the_exchange:
            return item.replace(conversation=item.conversation.with_data(near=[len(ran)]))
        return item.with_data(near=[len(ran)])

    def use(exchange):
        return exchange.with_body(seed=exchange.conversation.data["near"][0])

    fetching = relay_worker(fetch, tags=["recorded"])
    place = (lambda c: c.after(REQUEST, fetching)) if on_the_exchange else first(fetching)
    agent = spliced(agent_with(server.url), lambda c: c.after(REQUEST, relay_worker(use)), place)
    recording(agent, path).ask("q")
    assert_replays(agent, path)
    assert ran == ["fetched"] and server.requests[0]["seed"] == 1


A_SUB_AGENT_MADE_ON_IMPORT = """
from .lyman.parts.subagent import subagent
from .lyman.parts.approval import approval
from .lyman.tools import tool

TOOLS.append(tool(lambda: "Paid.", name="refund", confirm=True))
AGENT = AGENT.splice(lambda circuit: circuit.before("approve", approval(lambda call: True)))
AGENT = AGENT.splice(subagent(AGENT.from_env().replace(system_prompt="Inner."), name="helper"))
"""


def test_the_command_replays_a_sub_agent_and_says_what_it_took_on_trust(project, server, path):
    project.append("agent.py", A_SUB_AGENT_MADE_ON_IMPORT)
    server.play(reply("", call("helper", task="t")), reply("", call("refund")), "Paid.", "Done.")
    assert project.run("script", "q", LYMAN_TRACE=path, LYMAN_MODEL="big").stdout == "Done.\n"
    assert project.lyman("replay", path, LYMAN_MODEL="").stdout.splitlines() == [
        "Nothing differs in 1 turn, 4 requests.",
        "The decision on 1 call was taken from the trace, and no approver asked.",
    ]
    project.edit("agent.py", '"Inner."', '"Other."')
    done = project.lyman("replay", path, LYMAN_MODEL="")
    assert done.returncode == 1 and len(server.requests) == 4
    assert done.stdout.startswith("Turn 1, nested turn 1, round 1: the request differs.")
