"""Pipelines of agents: `consult` and `hand_off`."""

import json
from typing import Literal

import pytest
from my_agent.lyman.model import Model
from my_agent.lyman.parts.approval import pause_for_approval
from my_agent.lyman.parts.structured import structured_output
from my_agent.lyman.parts.subagent import consult, hand_off
from my_agent.lyman.runner import Agent, Runner
from my_agent.lyman.tools import tool
from support.agents import agent_with
from support.server import call, error, reply


def is_billing(turn):
    return turn.data["team"] == "billing"


@pytest.fixture
def ran():
    return []


@pytest.fixture
def desk(server, ran):
    refund = tool(lambda: ran.append("refund") or "paid", name="refund", confirm=True)
    look = tool(lambda: "seen", name="look")
    plain = agent_with(server.url, (), "Pick a team.")
    teams = structured_output(Literal["billing", "other"])
    router = plain.splice(teams)
    billing = agent_with(server.url, [refund, look], "You do billing.")
    billing = billing.replace(model=billing.model.replace(name="large"))

    def circuit(rounds, model):
        routing = consult(router, into="team") | hand_off(billing, when=is_billing)
        return plain.circuit(rounds, model).before("chat_completion", routing)

    return Agent(circuit, Model(server.url, "m"), "You are the front desk.")


def test_the_specialist_has_the_history_and_its_own_prompt_model_and_tools(server, desk):
    runner = Runner(desk)
    server.play('"other"', "Hello.")
    first = runner.ask("Hi.")
    assert (first.answer, first.data) == ("Hello.", {"team": "other"})

    server.play(reply('"billing"', usage=(5, 1)), reply("", call("look"), usage=(7, 2)), "Seen.")
    turn = runner.run(first.with_user_message("My bill?"))

    routed, handed, _ = server.requests[2:]
    assert [m["content"] for m in routed["messages"][1:]] == ["Hi.", "Hello.", "My bill?"]
    sent = [m["content"] for m in handed["messages"]]
    assert sent == ["You do billing.", "Hi.", "Hello.", "My bill?"]
    assert (handed["model"], len(handed["tools"])) == ("large", 2)
    assert (turn.answer, turn.usage.prompt_tokens) == ("Seen.", 12)
    assert turn.messages[0]["content"] == "You are the front desk."


def test_a_router_that_fails_fails_the_turn(server, desk):
    server.play(error(400, "no such model"), error(400, "no such model"))
    turn = Runner(desk).ask("Hi.")
    assert turn.outcome == "error"
    assert "'team'" in turn.error and "no such model" in turn.error


def test_a_shells_splices_reach_the_specialist_and_a_pause_does_not_route_again(server, desk, ran):
    runner = Runner(desk, pause_for_approval)
    server.play('"billing"', reply("", call("refund")), "Refunded.")
    paused = runner.ask("Refund me.")
    assert (paused.outcome, ran) == ("paused", [])

    events = list(runner.stream(paused.with_decisions({paused.tool_calls[0]["id"]: True})))

    assert "".join(event.text for event in events if event.kind == "text") == "Refunded."
    assert (events[-1].turn.answer, ran, len(server.requests)) == ("Refunded.", ["refund"], 3)


def test_the_routers_own_parts_leave_the_specialist_alone(server, desk):
    typed = desk.splice(structured_output(int))
    server.play('"billing"', "In words.")
    assert Runner(typed).ask("My bill?").answer == "In words."


def test_a_consulted_agent_can_judge_the_answer(server):
    judge = agent_with(server.url, (), "Grade it.")
    grade = consult(judge, into="grade", question=lambda turn: turn.messages[-1]["content"])
    server.play("Paris.", "good")
    turn = Runner(agent_with(server.url), lambda c: c.after("chat_completion", grade)).ask("go")
    assert (turn.answer, turn.data) == ("Paris.", {"grade": "good"})
    assert server.requests[1]["messages"][-1]["content"] == "Paris."


def test_all_of_it_is_in_the_topology(desk):
    nodes = {node["name"]: node for node in Runner(desk).circuit.topology()}
    assert nodes["hand_off"]["when"] == "is_billing"
    assert '"execute"' in json.dumps(nodes["hand_off"])
    assert '"send"' in json.dumps(nodes["consult_team"])


def test_a_paused_turn_goes_back_to_its_specialist_whatever_the_test_says_by_then(server, ran):
    refund = tool(lambda: ran.append("refund"), name="refund", confirm=True)
    stage = hand_off(agent_with(server.url, [refund]), when=lambda turn: turn.rounds == 0)
    desk = agent_with(server.url).splice(lambda circuit: circuit.starting_with(stage))
    runner = Runner(desk, pause_for_approval)
    server.play(reply("", call("refund")))

    paused = runner.ask("Refund me.")
    runner.run(paused.with_decisions({paused.tool_calls[0]["id"]: True}))

    assert ran == ["refund"]
