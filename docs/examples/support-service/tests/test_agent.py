"""Tests of the service. The model is scripted."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import pytest
from fastapi.testclient import TestClient

# isort: split
from my_agent import service
from my_agent.agent import AGENT
from my_agent.lyman.parts.sessions import keep_sessions
from my_agent.lyman.runner import Runner
from my_agent.lyman.testing import Scripted, call

client = TestClient(service.app)


@pytest.fixture(autouse=True)
def empty_shop(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("LYMAN_STATE_DIR", str(tmp_path))
    monkeypatch.setenv("SHOP_DB", str(tmp_path / "shop.db"))
    monkeypatch.setenv("STAFF_TOKEN", "staff-demo")


def restart(*replies: Any) -> Scripted:
    """Gives the service a new runner, which knows only what is on disk."""
    model = Scripted(*replies)
    service.runner = Runner(AGENT, keep_sessions, model)
    return model


def post(path: str, who: str, body: Any) -> Any:
    return client.post(path, json=body, headers={"Authorization": f"Bearer {who}-demo"})


def chat(customer: str, text: str) -> dict[str, Any]:
    """The data of the last event of each kind."""
    lines = post("/chat", customer, {"text": text}).text.splitlines()
    kinds = [line.removeprefix("event: ") for line in lines if line.startswith("event: ")]
    data = [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]
    return dict(zip(kinds, data, strict=True))


def refunds(folder: Path) -> list[tuple[int, int]]:
    with closing(sqlite3.connect(folder / "shop.db")) as db:
        return db.execute("SELECT * FROM refunds").fetchall()


def test_each_customer_has_their_own_orders_and_conversation() -> None:
    model = restart(call("list_orders"), "A kettle.", call("list_orders"), "A lamp.", "40 euros.")

    ada, bob = chat("ada", "What did I buy?"), chat("bob", "And I?")
    chat("ada", "What did it cost?")

    assert list(ada) == ["call", "result", "text", "end"]
    assert "kettle" in ada["result"] and "kettle" not in bob["result"]
    history = json.dumps(model.requests[-1]["messages"])
    assert "A kettle." in history and "lamp" not in history


def test_a_refund_is_approved_after_a_restart_and_paid_once(tmp_path: Path) -> None:
    restart(call("refund", order_number=17))
    (waiting,) = chat("ada", "Refund order 17.")["end"]["waiting"]
    approval = {waiting["id"]: True}
    assert post("/chat", "ada", {"text": "Hello?"}).status_code == 409
    assert post("/customers/ada/decisions", "ada", approval).status_code == 403
    assert refunds(tmp_path) == []

    restart("It is on its way.")
    decided = post("/customers/ada/decisions", "staff", approval).json()

    assert decided["tools"] == [{"name": "refund", "status": "ran"}]
    assert decided["answer"] == "It is on its way."
    assert post("/customers/ada/decisions", "staff", approval).status_code == 409
    assert refunds(tmp_path) == [(17, 40)]


def test_not_even_an_approval_refunds_another_customers_order(tmp_path: Path) -> None:
    restart(call("refund", order_number=17), "That is not your order.")
    (waiting,) = chat("bob", "Refund order 17.")["end"]["waiting"]

    decided = post("/customers/bob/decisions", "staff", {waiting["id"]: True}).json()

    assert decided["tools"] == [{"name": "refund", "status": "failed"}]
    assert refunds(tmp_path) == []
