"""Stock parts find their places by role, whatever the stages are called."""

import copy

import pytest
from my_agent.lyman.conversation import Conversation
from my_agent.lyman.events import on_event
from my_agent.lyman.host import SetupError
from my_agent.lyman.parts.cache import cached
from my_agent.lyman.parts.layers import layer
from my_agent.lyman.pipeline import (
    PolicyViolation,
    handoff,
    relay_worker,
    side_worker,
    splitter_worker,
)
from my_agent.lyman.roles import SEND
from my_agent.lyman.testing import Scripted, call
from my_agent.lyman.tools import tool
from support.agents import runner_with
from support.server import reply

PING = tool(lambda: "pong", name="ping")
LONG = "word " * 3000


@pytest.mark.parametrize("name", ["request", "retry", "send", "reply", "split", "gather"])
def test_a_worker_with_a_stock_name_is_left_alone(name):
    seen, events = [], []

    def mine(circuit):
        return circuit | side_worker(seen.append, name=name)

    model = Scripted(call("ping"), "Done.")
    turn = runner_with("demo", [PING], mine, model, on_event(events.append)).ask("go")

    assert seen == [turn]
    assert [event.kind for event in events] == ["call", "result", "text"]


def own_transport(exchange):
    return exchange.with_response(reply("Mine.", usage=(100, 1)))


@pytest.mark.parametrize(
    "stage", [relay_worker(own_transport), side_worker(id) | relay_worker(own_transport)]
)
def test_a_replacement_inherits_the_role_and_keeps_the_guard(stage):
    def mine(circuit):
        return circuit.replace("send", stage)

    assert runner_with("demo", (), mine).ask("go").answer == "Mine."
    assert runner_with("demo", (), mine).ask(LONG).outcome == "overflow"
    assert runner_with("demo", (), mine, Scripted("Scripted.")).ask("go").answer == "Scripted."


def test_the_cache_goes_around_the_guard(server, tmp_path):
    runner = runner_with(server.url, (), lambda c: c.wrap("send", cached(tmp_path / "c.sqlite")))
    server.play(reply("Cut.", usage=(100, 1)), reply("Whole.", usage=(3100, 1)))
    assert [runner.ask(LONG).answer for _ in range(3)] == [None, "Whole.", "Whole."]


def test_a_missing_role_is_an_error_at_start():
    with pytest.raises(SetupError, match="No stage has the role 'send'"):
        runner_with("demo", (), lambda circuit: circuit.remove(SEND), Scripted())


def test_layers_nest_by_their_own_order():
    entered = []

    def part(order):
        def wrapper(exchange, send):
            entered.append(order)
            return send(exchange)

        return layer(wrapper, order)

    runner_with("demo", (), part(50), part(10), part(90), part(30)).ask("go")
    assert entered == [10, 30, 50, 90]


def test_a_copy_changes_no_global_and_an_isolated_workers_copy_is_frozen_again():
    def edit(conversation):
        conversation.messages[-1]["content"] = "edited"
        return conversation

    def editing(policy):
        return lambda circuit: circuit.before("chat_completion", relay_worker(edit, policy=policy))

    settled = set(handoff.SETTLED)
    copy.deepcopy(Conversation().with_user_message("go"))
    assert runner_with("demo", (), editing("isolated")).ask("go").messages[0]["content"] == "edited"
    turn = runner_with("demo", (), editing("isolated"), editing("frozen")).ask("go")

    assert "tried to change a frozen dict" in turn.error
    assert settled == handoff.SETTLED
    with pytest.raises(PolicyViolation):
        turn.messages.append({})


@pytest.mark.parametrize("place", ["gather", "requeue"])
def test_a_tool_that_ran_is_reported_although_a_later_worker_raises(place):
    def broken(circuit):
        return circuit.before(place, side_worker(lambda _: 1 / 0))

    turn = runner_with("demo", [PING], broken, Scripted(call("ping"))).ask("go")

    assert (turn.outcome, turn.rounds, turn.messages[-1]["content"]) == ("error", 1, "pong")
    assert [each["status"] for each in turn.tool_calls] == ["ran"]


def test_a_circuit_that_gives_a_turn_twice_gives_nobody_elses():
    runner = runner_with("demo", (), lambda c: c | splitter_worker(lambda turn: [turn, turn]))
    assert [runner.ask(text).messages[0]["content"] for text in "ab"] == ["a", "b"]
