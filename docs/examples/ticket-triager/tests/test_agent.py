"""Tests of the triager. The model is scripted, so they need no server."""

import pytest

# isort: split
from my_agent.agent import AGENT, Triage
from my_agent.lyman.parts.examples import examples
from my_agent.lyman.parts.structured import value_of
from my_agent.lyman.runner import Runner
from my_agent.lyman.testing import Scripted

BILLING = '{"label": "billing", "urgent": true}'
UNKNOWN = '{"label": "money", "urgent": true}'
WITHOUT_VOTE = AGENT.splice(examples("labelled.csv"))


@pytest.fixture(autouse=True)
def rank_by_words(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("LYMAN_EMBED_MODEL", raising=False)
    monkeypatch.delenv("LYMAN_EMBED_BASE_URL", raising=False)


def test_a_familiar_ticket_needs_no_model() -> None:
    model = Scripted()

    turn = Runner(AGENT, model).ask("Where can I download last year's receipts?")

    assert value_of(turn, Triage) == Triage("billing", urgent=False)
    assert not model.requests


def test_the_model_is_shown_tickets_like_this_one() -> None:
    model = Scripted(BILLING)

    turn = Runner(WITHOUT_VOTE, model).ask("Two identical payments!")

    assert "left our account on Monday" in model.requests[0]["messages"][0]["content"]
    assert model.requests[0]["response_format"]["type"] == "json_schema"
    assert value_of(turn, Triage) == Triage("billing", urgent=True)


def test_an_unknown_label_goes_back_for_repair() -> None:
    model = Scripted(UNKNOWN, BILLING)

    turn = Runner(WITHOUT_VOTE, model).ask("You charged me twice.")

    assert "money" in model.requests[1]["messages"][-1]["content"]
    assert value_of(turn, Triage).label == "billing"


def test_a_label_that_stays_unknown_is_never_handed_on() -> None:
    turn = Runner(WITHOUT_VOTE, Scripted(UNKNOWN, UNKNOWN, UNKNOWN)).ask("You charged me twice.")

    assert (turn.outcome, turn.value) == ("invalid", None)
