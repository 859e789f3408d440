"""Tests of the receipt reader. The model is scripted, so they need no server."""

import datetime

from my_agent.agent import AGENT, Receipt
from my_agent.lyman.parts.structured import value_of
from my_agent.lyman.runner import Runner
from my_agent.lyman.testing import Scripted

READ = '{"shop": "Fern", "date": "2024-03-04", "total": 2.5, "currency": "EUR", "paid_by": "cash"}'


def test_a_receipt_becomes_typed_values() -> None:
    turn = Runner(AGENT, Scripted(READ)).ask("Fern, 4 March 2024. Tea 2,50 €. Cash.")

    assert value_of(turn, Receipt) == Receipt("Fern", datetime.date(2024, 3, 4), 2.5, "EUR", "cash")


def test_a_day_that_does_not_exist_goes_back_for_repair() -> None:
    model = Scripted(READ.replace("03-04", "02-30"), READ)

    turn = Runner(AGENT, model).ask("Fern, 4 March 2024. Tea 2,50 €. Cash.")

    assert (turn.outcome, len(model.requests)) == ("answered", 2)
