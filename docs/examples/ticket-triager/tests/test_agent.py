"""Tests of the triager. The model is scripted, so they need no server."""

from my_agent.agent import AGENT, Triage
from my_agent.lyman.parts.structured import value_of
from my_agent.lyman.runner import Runner
from my_agent.lyman.testing import Scripted

BILLING = '{"label": "billing", "urgent": true}'
UNKNOWN = '{"label": "money", "urgent": true}'


def test_a_ticket_gets_a_checked_label() -> None:
    model = Scripted(BILLING)

    turn = Runner(AGENT, model).ask("You charged me twice.")

    assert value_of(turn, Triage) == Triage("billing", urgent=True)
    assert model.requests[0]["response_format"]["type"] == "json_schema"


def test_an_unknown_label_goes_back_for_repair() -> None:
    model = Scripted(UNKNOWN, BILLING)

    turn = Runner(AGENT, model).ask("You charged me twice.")

    assert "money" in model.requests[1]["messages"][-1]["content"]
    assert value_of(turn, Triage).label == "billing"


def test_a_label_that_stays_unknown_is_never_handed_on() -> None:
    turn = Runner(AGENT, Scripted(UNKNOWN, UNKNOWN, UNKNOWN)).ask("You charged me twice.")

    assert (turn.outcome, turn.value) == ("invalid", None)
