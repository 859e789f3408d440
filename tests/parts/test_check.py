import pytest
from my_agent.lyman.host import SetupError
from my_agent.lyman.parts.check import check_answer
from my_agent.lyman.parts.structured import structured_output
from support.agents import runner_with
from support.parts import Display
from support.server import call, reply
from support.wire_tools import recording_tools


def pinged(turn):
    if not any(each["name"] == "ping" and each["status"] == "ran" for each in turn.tool_calls):
        return "Call ping first."
    return None


def is_short(turn):
    return "Use fewer words." if len(turn.answer) > 10 else None


def test_a_complaint_goes_back_and_the_model_can_still_call_tools(server):
    server.play("It is up.", reply("", call("ping")), "It is up!")
    display, tools = Display(), recording_tools()[0]

    turn = runner_with(
        server.url, tools, check_answer(pinged), check_answer(is_short), display
    ).ask("go")

    assert (turn.outcome, turn.answer, turn.rounds) == ("answered", "It is up!", 3)
    assert "Call ping first." in server.requests[1]["messages"][-1]["content"]
    assert len(display.notices) == 1


@pytest.mark.parametrize(("repairs", "limit", "rounds"), [(2, 10, 3), (0, 10, 1), (9, 2, 2)])
def test_complaints_are_bounded_in_each_turn(repairs, limit, rounds, server):
    runner = runner_with(server.url, (), check_answer(pinged, repairs=repairs), max_rounds=limit)
    first = runner.ask("go")
    for turn in (first, runner.run(first.with_user_message("again"))):
        assert (turn.outcome, turn.answer, turn.rounds) == ("invalid", None, rounds)
        assert "pinged: Call ping first." in turn.error


@pytest.mark.parametrize("order", [1, -1])
def test_a_check_sees_the_value_whichever_is_spliced_first(order, server):
    def model(body):
        if "response_format" in body:
            return "[7]" if any(each["role"] == "tool" for each in body["messages"]) else "[-1]"
        return reply("", call("ping")) if "Negative" in body["messages"][-1]["content"] else "Hm."

    def is_positive(turn):
        return "Negative" if turn.value[0] < 0 else None

    server.default = model
    parts = [structured_output(list[int], repairs=1), check_answer(is_positive)][::order]
    turn = runner_with(server.url, recording_tools()[0], *parts).ask("go")
    assert (turn.value, turn.rounds) == ([7], 5)


def test_a_refused_value_is_not_kept(server):
    server.default = "[1]"
    turn = runner_with(server.url, (), structured_output(list[int]), check_answer(pinged)).ask("go")
    assert (turn.outcome, turn.answer, turn.value) == ("invalid", None, None)


@pytest.mark.parametrize(
    ("given", "outcome"), [("", "empty"), (reply("a", finish="length"), "truncated")]
)
def test_only_an_answer_is_checked(given, outcome, server):
    server.default = given
    assert runner_with(server.url, (), check_answer(pinged)).ask("go").outcome == outcome


def test_a_check_that_returns_a_truth_value_passes_nothing(server):
    turn = runner_with(server.url, (), check_answer(lambda turn: False)).ask("go")
    assert (turn.outcome, "must return a complaint" in turn.error) == ("error", True)


def test_a_senseless_limit_is_refused():
    with pytest.raises(SetupError, match="repairs"):
        check_answer(pinged, repairs=-1)
