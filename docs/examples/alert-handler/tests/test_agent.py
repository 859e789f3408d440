"""Tests of the handler. The model is scripted or recorded, so they need no server."""

from pathlib import Path

from my_agent.agent import AGENT
from my_agent.lyman.replay import assert_replays
from my_agent.lyman.runner import Runner
from my_agent.lyman.testing import Scripted, call

PAGE = '{"team": "discovery", "first_step": "Pause the indexer."}'


def test_the_runbook_goes_to_the_model() -> None:
    model = Scripted(call("look_up_service", name="Search"), PAGE)

    turn = Runner(AGENT, model).ask("[FIRING] SlowQueries\nservice: search")

    assert "Pause the indexer." in model.requests[1]["messages"][-1]["content"]
    assert turn.value == {"team": "discovery", "first_step": "Pause the indexer."}


def test_an_unknown_service_is_explained_to_the_model() -> None:
    model = Scripted(call("look_up_service", name="vpn"), PAGE)

    Runner(AGENT, model).ask("[FIRING] CertificateExpiring\nservice: vpn")

    assert "no service 'vpn'" in model.requests[1]["messages"][-1]["content"]


def test_a_failed_look_up_does_not_start_a_runaway() -> None:
    """Round 1 is from a turn in which SmolLM2 went on to repeat both calls until it was stopped."""
    agent = AGENT.replace(model=AGENT.model.replace(name="tools"))  # its name in the recording

    [turn] = assert_replays(agent, Path(__file__).parent / "traces" / "disk.jsonl")

    assert (turn["outcome"], turn["value"]["team"]) == ("answered", "storage")
