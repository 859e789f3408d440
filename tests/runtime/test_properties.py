"""Seeded property tests of reply assembly and of the history."""

import json
from collections import deque
from contextlib import suppress
from itertools import pairwise
from random import Random

import pytest
from my_agent.lyman.model import wire_messages
from my_agent.lyman.model.wire.response import read_response
from my_agent.lyman.model.wire.stream import events, join_stream, sniff
from my_agent.lyman.pipeline import side_worker
from my_agent.lyman.runner import Runner
from support.agents import agent_with
from support.server import HANG_UP, Raw, call, error, event, refusal, reply
from support.wire_tools import recording_tools

WORDS = ["<think>", "</think>", "<", "</th", "[THINK]", "[/THINK]", "`", "```", " ", "\n", "\r\n"]
WORDS += ["a", "é", "你好", "🙂", "\u2028", '"', "{", "}", "{}", "\\", "data: [DONE]"]


def text(random):
    return "".join(random.choices(WORDS, k=random.randrange(8)))


def cut(random, whole):
    places = sorted(random.choices(range(len(whole) + 1), k=random.randrange(len(whole) + 1)))
    return [whole[start:end] for start, end in pairwise([0, *places, len(whole)])]


def call_deltas(random, calls):
    style = random.choice(["numbered", "all zero", "unnumbered", "interleaved", "named again"])
    rows = []
    for at, each in enumerate(calls):
        index = {"all zero": {"index": 0}, "unnumbered": {}}.get(style, {"index": at})
        name = {"name": each["function"]["name"]}
        rows.append([{**index, "id": each["id"], "function": name}])
        for piece in cut(random, each["function"]["arguments"]):
            again = name if style == "named again" else {}
            rows[-1].append({**index, "function": {"arguments": piece, **again}})
    while any(rows):
        waiting = [row for row in rows if row]
        row = random.choice(waiting) if style == "interleaved" else waiting[0]
        yield {"tool_calls": [row.pop(0)]}


@pytest.mark.parametrize("seed", range(10))
def test_any_split_of_a_stream_gives_the_blocking_reply(seed):
    random = Random(seed)
    for _ in range(150):
        calls = [
            {"id": f"id{n}", **call(random.choice(["note", "add"]), text={"in": text(random)})}
            for n in range(random.randrange(3))
        ]
        content, thinking = text(random), random.choice(["", text(random)])
        blocking = read_response(reply(content, *calls, finish="stop", reasoning=thinking))
        deltas = [{"reasoning": piece} for piece in cut(random, thinking)]
        deltas += [{"content": piece} for piece in cut(random, content)]
        body = "".join(map(event, [*deltas, *call_deltas(random, calls)])) + event(finish="stop")
        body = (body + "data: [DONE]\n\n").replace("\n", random.choice(["\n", "\r\n", "\r"]))
        shown = []

        streamed, chunks = sniff(iter(cut(random, body.encode())))
        joined = join_stream(events(chunks), ["note", "add"], shown.extend)

        assert streamed
        assert read_response(joined) == blocking
        kinds = [delta.kind for delta in shown]
        kept = shown[kinds.index("retract") + 1 :] if "retract" in kinds else shown
        answer = "".join(delta.text for delta in kept if delta.kind == "text")
        assert answer.strip() == blocking.message["content"].strip()


def any_reply(random):
    def any_call():
        arguments = random.choice(['{"a":1,"b":2}', "", '{"a', "[1]", "null", text(random)])
        function = {"name": random.choice(["add", "ping", "nope", ""]), "arguments": arguments}
        return {"id": random.choice(["", "same", f"id{random.random()}"]), "function": function}

    calls = [any_call() for _ in range(random.randrange(4))]
    finish = random.choice([None, None, None, "stop", "length", "content_filter"])
    usual = reply(
        random.choice([None, text(random)]), *calls, finish=finish, reasoning=text(random)
    )
    faults = [
        HANG_UP,
        error(500, "no"),
        error(400, "no"),
        Raw(event({"tool_calls": calls})),
        Raw("{}"),
    ]
    return usual if random.random() < 0.8 else random.choice(faults)


@pytest.mark.parametrize("seed", range(10))
def test_no_replies_or_faults_leave_a_history_that_a_strict_server_refuses(seed, server, waits):
    random = Random(seed)
    server.default = lambda _: any_reply(random)

    def saboteur(_):
        if random.random() < 0.02:
            raise random.choice([KeyboardInterrupt, ValueError])

    def sabotaged(circuit):
        for name in ("request", "send", "reply", "split", "execute", "gather", "requeue"):
            circuit = circuit.after(name, side_worker(saboteur))
        return circuit

    agent = agent_with(server.url, recording_tools()[0], "Be brief.", 3, stream=seed % 2 == 0)
    runner, conversation, outcomes = Runner(agent, sabotaged), agent.new_conversation(), set()
    for number in range(30):
        conversation = conversation.with_user_message(f"turn {number}")
        server.requests.clear()
        with suppress(KeyboardInterrupt):
            conversation = runner.run(conversation)
        outcomes.add(conversation.outcome)
        assert conversation.messages[conversation.turn_start]["content"] == f"turn {number}"
        assert not refusal({"messages": wire_messages(conversation.with_user_message("next"))})
        for earlier, later in pairwise(json.dumps(body["messages"]) for body in server.requests):
            assert later.startswith(earlier[:-1])
    assert len(outcomes) >= 4


STAGES = [path for path, _ in agent_with("demo").circuit(deque(), agent_with("demo").model).walk()]


@pytest.mark.parametrize("exception", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("stage", STAGES)
def test_the_circuit_outlives_a_failure_after_any_stage(server, stage, exception):
    def fail_once(_):
        if not failed:
            failed.append(stage)
            raise exception

    def echo(body):
        first, *rest = body["messages"]
        return first["content"] if rest else reply("", call("ping"))

    failed, rounds, server.default = [], deque(), echo
    agent = agent_with(server.url, recording_tools()[0])
    circuit = agent.circuit(rounds, agent.model).after(f"/{stage}", side_worker(fail_once))
    rounds.extend(agent.new_conversation().with_user_message(name) for name in "ABC")

    with pytest.raises(exception):
        circuit.shift()

    assert [(turn.answer, turn.rounds) for turn in circuit] == [("B", 2), ("C", 2)]
