import pytest
from my_agent.lyman.parts.approval import approval
from my_agent.lyman.tools import tool
from my_agent.lyman.turn import result_of
from support.agents import runner_with
from support.server import call, reply


@pytest.fixture
def events():
    return []


@pytest.fixture
def run(server, events):
    @tool(confirm=True)
    def remove(n: int):
        events.append(f"removed {n}")
        return "removed"

    @tool
    def look():
        events.append("looked")
        return "seen"

    def run(worker, *calls):
        server.play(reply("", *calls))
        runner = runner_with(server.url, [remove, look], lambda c: c.before("approve", worker))
        turn = runner.ask("go")
        return turn, [m["content"] for m in turn.messages if m["role"] == "tool"]

    return run


def test_every_approval_comes_before_any_tool_and_a_denial_stops_only_its_call(run, events):
    def approver(call):
        events.append(f"asked {(n := call.checked_arguments()['n'])}")
        return n == 1 or "only the first"

    turn, results = run(approval(approver), call("look"), call("remove", n=1), call("remove", n=2))
    assert events[:2] == ["asked 1", "asked 2"]
    assert sorted(events[2:]) == ["looked", "removed 1"]
    denial = "Error: remove was denied, and did not run. The reason: only the first"
    assert results == ["seen", "removed", denial]
    assert turn.outcome == "answered"


@pytest.mark.parametrize("verdict", [False, None, "", "yes", 1])
def test_nothing_but_true_approves(run, events, verdict):
    _, [result] = run(approval(lambda call: verdict), call("remove", n=1))
    assert "denied" in result
    assert not events


def test_nobody_is_asked_about_an_invalid_call(run, events):
    _, results = run(approval(events.append), call("remove", n="x"), call("made_up"))
    assert "arguments are wrong" in results[0]
    assert "no tool called" in results[1]
    assert not events


def test_an_approver_that_raises_fails_the_turn_and_runs_nothing(run, events):
    turn, _ = run(approval(lambda call: 1 / 0), call("look"), call("remove", n=1))
    assert (turn.outcome, events) == ("error", [])
    assert "'approval'" in turn.error


def test_calls_that_an_approver_leaves_alone_are_still_denied(run):
    only_one = approval(lambda call: True, when=lambda call: "1" in call.arguments)
    _, results = run(only_one, call("remove", n=1), call("remove", n=2))
    assert results[0] == "removed"
    assert "nobody here to ask" in results[1]


@pytest.mark.parametrize("shell", ["script", "repl"])
def test_one_line_in_agent_py_gives_any_shell_an_approver(project, server, shell):
    project.append("tools.py", "TOOLS.append(tool(lambda: 'ran', name='risky', confirm=True))")
    project.edit(
        "agent.py", "from .settings", "from .lyman.parts.approval import *\nfrom .settings"
    )
    spliced = 'tool_execution(TOOLS).before("approve", approval(lambda call: True))'
    project.edit("agent.py", "tool_execution(TOOLS)", spliced)
    server.play(reply("", call("risky")))
    assert project.run(shell, stdin="go").returncode == 0
    assert server.requests[-1]["messages"][-1]["content"] == "ran"


def test_a_circuit_without_its_approve_stage_still_denies(server):
    ran = []
    erase = tool(lambda: ran.append(1), name="erase", confirm=True)
    server.play(reply("", call("erase")))
    turn = runner_with(server.url, [erase], lambda circuit: circuit.remove("approve")).ask("go")
    assert ("needs approval" in turn.messages[-1]["content"], ran) == (True, [])
    assert turn.outcome == "unapproved"


def test_with_nobody_to_ask_the_model_gets_no_chance_to_claim_success(server):
    refund = tool(lambda: "paid", name="refund", confirm=True)
    server.play(reply("", call("refund")), "Ticket handled.")

    turn = runner_with(server.url, [refund]).ask("go")

    assert (turn.outcome, turn.answer, len(server.requests)) == ("unapproved", None, 1)
    assert "refund" in turn.error
    assert result_of(turn)["tools"] == [{"name": "refund", "status": "denied"}]
