"""Replay runs no tool, and still notices whatever changes whether one would run."""

import pytest
from my_agent.lyman.conversation import Conversation
from my_agent.lyman.parts.approval import approval, pause_for_approval
from my_agent.lyman.parts.subagent import hand_off
from my_agent.lyman.pipeline import relay_worker, side_worker
from my_agent.lyman.replay import assert_replays
from my_agent.lyman.roles import APPROVE, EXECUTE
from my_agent.lyman.testing import Scripted, call
from my_agent.lyman.tools import tool
from my_agent.lyman.trace.reader import Trace
from pydantic import BaseModel, field_validator
from support.agents import agent_with
from support.traces import RELEASED, echo, first, recording, spliced

ran = []


@pytest.fixture
def path(tmp_path):
    ran.clear()
    return tmp_path / "run.jsonl"


def refund(order: int) -> str:
    """Pay an order back."""
    ran.append(order)
    return "Paid."


def clerk(*stages, **marks):
    gates = [lambda c, stage=stage: c.before(APPROVE, stage) for stage in stages]
    return spliced(agent_with("demo", [echo, tool(refund, **marks)]), *gates)


def up_to(limit):
    def within_limit(made):
        return made.with_error("Too much.") if made.checked_arguments()["order"] > limit else made

    return relay_worker(within_limit)


def by_the_shell(stage, place=APPROVE):
    return [lambda circuit: circuit.before(place, stage)]


YES, NO = approval(lambda made: True), approval(lambda made: "No.")
WAVE = relay_worker(lambda made: made.replace(approved=True), name="wave_through")
STAND_IN = relay_worker(lambda made: made.with_result("Pretend."), name="stand_in")

# The agent and the shell's splices at the time, the agent today, and what the diff says.
CHANGES = {
    "confirm deleted, nobody asked": (clerk(confirm=True), [], clerk(), "-confirm: true"),
    "confirm deleted, approved": (clerk(YES, confirm=True), [], clerk(YES), "-confirm: true"),
    "confirm deleted, denied": (clerk(NO, confirm=True), [], clerk(NO), r"\+runs: true"),
    "confirm deleted, a person asked": (
        clerk(confirm=True),
        by_the_shell(YES),
        clerk(),
        "-confirm",
    ),
    "confirm deleted, paused": (clerk(confirm=True), [pause_for_approval], clerk(), "-confirm"),
    "confirm added": (clerk(), [], clerk(confirm=True), r"\+confirm: true"),
    "alone deleted": (clerk(alone=True), [], clerk(), "-alone: true"),
    "approver removed": (clerk(YES, confirm=True), [], clerk(confirm=True), '-.*"approval"'),
    "approver added": (clerk(confirm=True), [], clerk(YES, confirm=True), r'\+.*"approval"'),
    "all waved through": (clerk(NO, confirm=True), [], clerk(WAVE, NO, confirm=True), "wave"),
    "rule removed": (clerk(up_to(5)), [], clerk(), '-.*"within_limit"'),
    "rule loosened": (clerk(up_to(5)), [], clerk(up_to(9)), r"\+runs: true"),
    "rule tightened": (clerk(up_to(9)), [], clerk(up_to(5)), "-runs: true"),
    "a stand-in answered": (clerk(alone=True), by_the_shell(STAND_IN, EXECUTE), clerk(), "-alone"),
    "offered and not executed": (
        clerk(),
        [],
        clerk(relay_worker(lambda made: made.replace(tools={}))),
        "-runs: true",
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_in_whether_a_tool_runs_is_noticed(path, change):
    then, shell, today, expected = CHANGES[change]
    recording(then, path, Scripted(call("refund", order=7), "Handled."), *shell).ask("q")
    ran.clear()
    assert_replays(then, path)
    with pytest.raises(AssertionError, match=f"(?s)round 1: a tool call differs.*{expected}"):
        assert_replays(today, path)
    assert not ran


def test_a_validator_that_no_schema_shows_is_noticed(path):
    def checking(limit):
        class Order(BaseModel):
            number: int

            @field_validator("number")
            def known(cls, number):
                assert number <= limit
                return number

        def pay(order: Order) -> str:
            return "Paid."

        return agent_with("demo", [tool(pay)])

    recording(checking(5), path, Scripted(call("pay", order={"number": 7}), "No.")).ask("q")
    assert_replays(checking(6), path)
    with pytest.raises(AssertionError, match=r"\+runs: true"):
        assert_replays(checking(9), path)


def test_a_worker_that_only_watches_calls_is_no_difference(path):
    model = Scripted(call("refund", order=7), "Handled.")
    recording(clerk(YES, confirm=True), path, model).ask("q")
    assert_replays(clerk(side_worker(repr), YES, confirm=True), path)


@pytest.mark.parametrize("decision", [True, "Not this one."])
@pytest.mark.parametrize("in_the_agent", [False, True])
def test_both_halves_of_a_paused_turn_replay(path, decision, in_the_agent):
    agent, shell = clerk(confirm=True), [pause_for_approval]
    if in_the_agent:
        agent, shell = spliced(agent, *shell), []
    model = Scripted([call("echo", text="a"), call("refund", order=7)], "Handled.")
    paused = Conversation.from_json(recording(agent, path, model, *shell).ask("q").to_json())
    decided = paused.with_decisions({paused.pending_tool_calls[1]["id"]: decision})
    recording(agent, path, model, *shell).run(decided)

    assert [turn.resumes for turn in Trace(path).turns] == [None, 1]
    endings = [(turn["outcome"], turn["rounds"]) for turn in assert_replays(agent, path)]
    assert endings == [("paused", 1), ("answered", 2)]
    assert ran == [7] * (decision is True)


def as_released(count_marks=(), refund_marks=("confirm",)):
    @tool(**dict.fromkeys(count_marks, True))
    def count(text: str, times: int = 1) -> int:
        """Count the letters."""
        raise AssertionError

    tools = [count, tool(refund, **dict.fromkeys(refund_marks, True))]
    return agent_with("demo", tools, "You are a helpful assistant.")


def test_a_released_trace_replays_and_a_new_need_for_approval_is_noticed():
    assert assert_replays(as_released(), RELEASED, turn=1)[0]["answer"] == "Seven."
    with pytest.raises(AssertionError, match=r"\+confirm: true"):
        assert_replays(as_released(count_marks=["confirm"]), RELEASED, turn=1)


def test_a_released_turn_that_went_on_with_nobody_to_ask_gets_a_truthful_verdict():
    with pytest.raises(AssertionError, match=r'-outcome: "answered"(?s:.*)\+outcome: "unapproved"'):
        assert_replays(as_released(), RELEASED, turn=2)
    with pytest.raises(AssertionError, match=r"-confirm: true(?s:.*)\+runs: true"):
        assert_replays(as_released(refund_marks=[]), RELEASED, turn=2)


def test_a_turn_that_paused_with_a_specialist_replays_with_that_specialist(path):
    specialist = clerk(confirm=True).replace(system_prompt="You handle refunds.")
    desk = spliced(agent_with("demo"), first(hand_off(specialist)))
    runner = recording(desk, path, Scripted(call("refund", order=7), "Paid."), pause_for_approval)
    paused = runner.ask("q")
    runner.run(paused.with_decisions({paused.pending_tool_calls[0]["id"]: True}))

    assert [turn["outcome"] for turn in assert_replays(desk, path)] == ["paused", "answered"]
    assert ran == [7]
