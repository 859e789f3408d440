"""Approval that comes later."""

import pytest
from my_agent.lyman.conversation import Conversation
from my_agent.lyman.parts.approval import approval, pause_for_approval
from my_agent.lyman.tools import tool
from my_agent.lyman.turn import result_of
from support.agents import runner_with
from support.server import call, reply


@pytest.fixture
def ran():
    return []


@pytest.fixture
def new_runner(server, ran):
    @tool(confirm=True)
    def refund(amount: int):
        ran.append(amount)
        return "paid"

    @tool
    def look():
        ran.append("look")
        return "seen"

    return lambda *splices: runner_with(server.url, [refund, look], *splices, pause_for_approval)


def waiting(turn):
    return [each["id"] for each in result_of(turn)["waiting"]]


def statuses(turn):
    return [each["status"] for each in result_of(turn)["tools"]]


def test_a_turn_pauses_before_any_tool_and_goes_on_from_json(server, new_runner, ran):
    server.play(reply("", call("look"), call("refund", amount=5)), "Refunded.")

    paused = new_runner().ask("go")
    assert (paused.outcome, paused.answer, ran) == ("paused", None, [])
    assert len(paused.pending_tool_calls) == 2
    assert statuses(paused) == ["not_run", "waiting"]

    stored = Conversation.from_json(paused.to_json())
    assert stored == paused
    turn = new_runner().run(stored.with_decisions({waiting(stored)[0]: True}))

    assert (turn.answer, turn.rounds, len(server.requests)) == ("Refunded.", 2, 2)
    assert sorted(ran, key=str) == [5, "look"]
    assert statuses(turn) == ["ran", "ran"]


@pytest.mark.parametrize(("decision", "told"), [(False, "not run."), ("Too much.", "Too much.")])
def test_a_denial_goes_to_the_model(server, new_runner, ran, decision, told):
    server.play(reply("", call("refund", amount=5)))
    paused = new_runner().ask("go")
    turn = new_runner().run(paused.with_decisions({waiting(paused)[0]: decision}))
    assert (turn.outcome, statuses(turn), ran) == ("answered", ["denied"], [])
    assert server.requests[1]["messages"][-1]["content"].endswith(told)


def test_decisions_may_come_one_at_a_time(server, new_runner, ran):
    server.play(reply("", call("refund", amount=1), call("refund", amount=2)))
    runner = new_runner()
    paused = runner.ask("go")
    first, second = waiting(paused)

    paused = runner.run(paused.with_decisions({first: True}))
    assert (waiting(paused), ran) == ([second], [])

    assert runner.run(paused.with_decisions({second: True})).outcome == "answered"
    assert sorted(ran) == [1, 2]


def test_an_approval_is_for_one_call_alone(server, new_runner, ran):
    again = {**call("refund", amount=1), "id": "same"}
    server.play(reply("", again), reply("", again))
    runner = new_runner()
    turn = runner.run(runner.ask("go").with_decisions({"same": True}))
    assert (turn.outcome, ran) == ("paused", [1])


def test_a_wrong_decision_is_an_error(server, new_runner):
    server.play(reply("", call("refund", amount=5)))
    paused = new_runner().ask("go")
    [call_id] = waiting(paused)
    with pytest.raises(ValueError, match="No call 'other'"):
        paused.with_decisions({"other": True})
    with pytest.raises(ValueError, match="true, false or a reason"):
        paused.with_decisions({call_id: 1})
    done = new_runner().run(paused.with_decisions({call_id: True}))
    with pytest.raises(ValueError, match="answered"):
        done.with_decisions({call_id: True})


def test_without_a_decision_nothing_runs(server, new_runner, ran):
    server.play(reply("", call("refund", amount=5), call("look")))
    paused = new_runner().ask("go")
    assert new_runner().run(paused).outcome == "paused"

    moved_on = new_runner().run(paused.with_user_message("Never mind."))
    assert (moved_on.outcome, ran) == ("answered", [])


def test_nobody_waits_on_an_invalid_call_or_one_that_an_approver_decided(server, new_runner, ran):
    small = approval(lambda call: True, when=lambda call: '"amount": 1' in call.arguments)
    server.play(reply("", call("refund", amount=1), call("refund", amount="lots")))
    turn = new_runner(lambda circuit: circuit.before("approve", small)).ask("go")
    assert (turn.outcome, statuses(turn), ran) == ("answered", ["ran", "failed"], [1])
