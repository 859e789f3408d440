import json

import pytest
from my_agent.lyman.host import SetupError
from my_agent.lyman.parts.check import check_answer
from my_agent.lyman.runner import Runner
from my_agent.lyman.testing import Scripted, call, given_deps
from my_agent.lyman.tools import current_call, tool
from support.agents import agent_with
from support.server import call as wire_call
from support.server import reply


@tool
def whose() -> str:
    """Whose account this is."""
    return current_call().deps["customer"]


AGENT = agent_with("demo", [whose])


def test_deps_are_made_for_each_turn_that_was_given_none():
    names = iter(["first", "second"])
    agent = AGENT.replace(make_deps=lambda: {"customer": next(names)})
    runner = Runner(agent, Scripted(*[call("whose"), "Done."] * 3))

    turns = [runner.ask("go"), runner.ask("go", deps={"customer": "ada"}), runner.run("go")]

    assert [turn.messages[-2]["content"] for turn in turns] == ["first", "ada", "second"]


def test_a_turn_whose_deps_cannot_be_made_is_an_error_and_asks_no_model():
    model = Scripted("Done.")
    turn = Runner(AGENT.replace(make_deps=lambda: {}["database"]), model).ask("go")
    assert (turn.outcome, model.requests) == ("error", [])
    assert "database" in turn.error


def test_the_script_and_eval_use_the_deps_that_the_agent_makes(project, server):
    project.edit("tools.py", "    return ", '    return current_call().deps["now"] or ')
    project.append("tools.py", "from .lyman.tools import current_call")
    project.append("agent.py", 'AGENT = AGENT.replace(make_deps=lambda: {"now": "teatime"})')
    (project.root / "cases.csv").write_text("input,tools\ngo,current_time\n")
    server.play(*[reply("", wire_call("current_time")), "Done."] * 2)

    project.run("script", "go")
    report = json.loads(project.lyman("eval", "cases.csv", "--json").stdout)

    assert [each["messages"][-1]["content"] for each in server.requests[1::2]] == ["teatime"] * 2
    assert report["variants"][0]["passed"] == 1


def test_a_tool_that_reads_deps_can_be_called_in_a_test():
    with given_deps({"customer": "ada"}):
        assert whose() == "ada"
    with pytest.raises(LookupError, match="given_deps"):
        whose()


@pytest.mark.parametrize("outcome", ["invalid", "runaway"])
def test_a_turn_that_fails_after_a_tool_crashed_names_the_crash(outcome):
    last = "No idea." if outcome == "invalid" else call("whose")
    never = check_answer(lambda turn: "Look it up.", repairs=0)

    turn = Runner(AGENT.replace(max_rounds=2), Scripted(call("whose"), last), never).ask("go")

    assert turn.outcome == outcome
    assert "whose failed with TypeError" in turn.error


def test_an_async_check_is_refused_at_once():
    async def later(turn):
        return None

    with pytest.raises(SetupError, match="plain function"):
        check_answer(later)
