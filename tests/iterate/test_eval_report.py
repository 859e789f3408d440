"""What eval runs, and what it reports of that, with the agent in this process."""

import json
from dataclasses import dataclass
from typing import Literal

import pytest
from my_agent.lyman.bulk.rows import read_rows
from my_agent.lyman.cli.eval.cases import cases_of
from my_agent.lyman.cli.eval.report import build_report
from my_agent.lyman.cli.eval.terminal import report_lines
from my_agent.lyman.cli.eval.trials import Bench
from my_agent.lyman.cli.eval.variants import Variant, fields_of_all
from my_agent.lyman.codec import decode, encode
from my_agent.lyman.model import Model
from my_agent.lyman.parts.approval import approval, pause_for_approval
from my_agent.lyman.parts.examples import examples
from my_agent.lyman.parts.fallback import fallback
from my_agent.lyman.parts.structured import structured_output
from my_agent.lyman.parts.subagent import as_tool, hand_off
from my_agent.lyman.roles import APPROVE, RETRY
from my_agent.lyman.runner import Runner
from my_agent.lyman.tools import ToolError, tool
from support.agents import agent_with
from support.server import Server, call, error, reply


@pytest.fixture
def evaluate(tmp_path):
    def evaluate(rows, *variants, **settings):
        """Returns the report as --json gives it, with the terminal's text under "text"."""
        (path := tmp_path / "cases.jsonl").write_text("\n".join(map(json.dumps, rows)))
        cases = cases_of(list(read_rows(path)), fields_of_all(variants))
        runs = Bench(**settings).run(variants, cases)
        report = decode(encode(build_report(cases, variants, runs)))
        return {**report, "text": "\n".join(report_lines(report))}

    return evaluate


def on(agent, *models):
    return [Variant(name, agent.replace(model=agent.model.replace(name=name))) for name in models]


def yes_rows(count):
    return [{"input": str(n), "equals": "yes"} for n in range(count)]


def asked(body):
    return body["messages"][-1]["content"]


def trial_of(report):
    return report["cases"][0]["trials"][0][0]


def test_no_variant_looks_better_for_its_errors(server, evaluate):
    def answer(body):
        if not asked(body).isdigit():  # eval asks whether the server is down
            return "OK"
        if body["model"] == "broken" and int(asked(body)) < 18:
            return error(400, "no")
        return reply("no" if int(asked(body)) < 2 else "yes", usage=(50, 1))

    server.default = answer
    report = evaluate(yes_rows(20), *on(agent_with(server.url), "sound", "broken"))
    sound, broken = report["variants"]
    assert (sound["pass_rate"], broken["pass_rate"]) == (0.9, 0.1)
    assert broken["interval"][1] < sound["interval"][0]
    assert broken["per_item"]["prompt_tokens"] == sound["per_item"]["prompt_tokens"]
    assert "broken against sound: -80.0 points on 20 cases, beyond chance" in report["text"]
    assert "Errors count as not passed: 18 against 0." in report["text"]


def test_with_repeats_the_test_is_of_the_difference_that_is_shown(server, evaluate):
    def answer(body):
        nth, is_rare = server.requests.count(body), int(asked(body)) >= 15
        passes = (is_rare or nth > 1) if body["model"] == "a" else not is_rare
        return "yes" if passes else "no"

    server.default = answer
    report = evaluate(yes_rows(19), *on(agent_with(server.url), "a", "b"), repeats=5)
    [comparison] = report["comparisons"]
    assert (len(comparison["better"]), len(comparison["worse"])) == (15, 4)
    assert comparison["difference"] == pytest.approx(-1 / 19)
    assert comparison["p_value"] > 0.5


def own_fallback(circuit):
    def try_the_spare(exchange, send):
        sent = send(exchange)
        return send(exchange.with_body(model="spare")) if sent.failure else sent

    return circuit.wrap(RETRY, try_the_spare)


@pytest.mark.parametrize("kind", ["another name", "another server", "the user's own"])
def test_a_fallbacks_answers_count_for_the_agent_and_not_for_its_model(server, evaluate, kind):
    server.default = lambda body: (
        error(400, "no") if (body["model"], asked(body)) == ("m", "0") else "yes"
    )
    with Server(default="yes") as other:
        splices = {
            "another name": fallback("spare"),
            "another server": fallback(Model(other.url, "m")),
        }
        agent = agent_with(server.url).splice(splices.get(kind, own_fallback))
        report = evaluate(yes_rows(2), Variant("m", agent), Variant("all", agent, as_a_whole=True))
    figures = [(each["passed"], each["errors"], each["other_model"]) for each in report["variants"]]
    assert figures == [(1, 1, 1), (2, 0, 1)]
    assert "--agent AGENT" in report["text"]


@pytest.mark.parametrize(
    ("models", "served"), [(["a", "typo"], "a"), (["typo", "a"], "a"), (["a", "typo"], "file.gguf")]
)
def test_a_model_is_not_compared_with_itself(server, evaluate, models, served):
    server.default = {**reply("yes"), "model": served}
    report = evaluate(yes_rows(10), *on(agent_with(server.url), *models))
    by_name = {each["name"]: each for each in report["variants"]}
    assert (by_name["a"]["passed"], by_name["a"]["model"]) == (10, served)
    assert (by_name["typo"]["pass_rate"], len(server.requests)) == (None, 11)
    assert f"Asked for 'typo', the server answered as '{served}'" in report["text"]


def test_models_that_the_server_spells_its_own_way_are_compared(server, evaluate):
    server.default = lambda body: {**reply("yes"), "model": f"{body['model']}:latest"}
    report = evaluate(yes_rows(2), *on(agent_with(server.url), "a", "b"))
    assert [(v["model"], v["passed"], v["other_model"]) for v in report["variants"]] == [
        ("a:latest", 2, 0),
        ("b:latest", 2, 0),
    ]


def test_the_neighbours_vote_is_not_taken_for_the_servers_model(server, evaluate, tmp_path):
    (labelled := tmp_path / "labelled.csv").write_text("input,label\n0 a,yes\n0 b,yes\nc,no\nd,no")
    agent = agent_with(server.url).splice(examples(labelled, vote=0))
    report = evaluate(yes_rows(1), *on(agent, "a", "b"))
    assert [(each["model"], each["passed"]) for each in report["variants"]] == [("a", 1), ("b", 1)]
    assert [each["no_model"] for each in report["variants"]] == [1, 1]


@pytest.fixture
def refunds():
    return []


@pytest.fixture(params=["alone", "confirm"])
def refund(request, refunds):
    @tool(**{request.param: True})
    def refund(amount: int) -> str:
        """Pays money back."""
        refunds.append(amount)
        return "paid"

    return refund


def calls_once(**arguments):
    """A model that calls the first tool that it is offered, and then repeats its result."""

    def answer(body):
        if body["messages"][-1]["role"] == "tool":
            return asked(body)
        name = body["tools"][0]["function"]["name"]
        return reply("", call(name, **({"task": "pay"} if name == "clerk" else arguments)))

    return answer


REFUND = [{"input": "pay", "tools": ["refund"]}]


@pytest.mark.parametrize("splices", [[], [pause_for_approval]])
def test_a_tool_that_writes_runs_only_when_asked(server, evaluate, refund, refunds, splices):
    server.default = calls_once(amount=5)
    variant = Variant("m", agent_with(server.url, [refund]).splice(*splices))
    report = evaluate(REFUND, variant, repeats=3)
    assert (report["variants"][0]["passed"], refunds) == (3, [])
    assert "did not run, and got stand-in results: refund (3)" in report["text"]
    report = evaluate(REFUND, variant, run_tools=True)
    assert (trial_of(report)["answer"], refunds) == ("paid", [5])
    assert "stand-in" not in report["text"]


@pytest.mark.parametrize("how", ["sub-agent", "runner in a tool", "hand-off"])
def test_nor_does_it_run_in_a_nested_turn(server, evaluate, refund, refunds, how):
    inner = agent_with(server.url, [refund])

    @tool
    def clerk(task: str) -> str:
        """Asks the clerk."""
        return Runner(inner).ask(task).answer

    outer = agent_with(server.url, [as_tool(inner, name="clerk") if how == "sub-agent" else clerk])
    if how == "hand-off":
        outer = outer.splice(lambda circuit: circuit.starting_with(hand_off(inner)))
    server.default = calls_once(amount=5)
    [variant] = evaluate([{"input": "pay", "contains": "refund"}], Variant("m", outer))["variants"]
    assert (variant["passed"], variant["stand_ins"], refunds) == (1, {"refund": 1}, [])


def test_a_call_with_wrong_arguments_gets_no_stand_in(server, evaluate, refund):
    server.default = calls_once(amount="lots")
    trial = trial_of(evaluate(REFUND, Variant("m", agent_with(server.url, [refund]))))
    assert (trial["why"], trial["stand_ins"]) == ("the call to refund ended as failed", [])
    assert "its arguments are wrong" in trial["answer"]


@pytest.mark.parametrize("refund", ["confirm"], indirect=True)
def test_the_users_approver_can_still_deny_a_call(server, evaluate, refund):
    def small_only(call):
        return call.checked_arguments()["amount"] < 100

    agent = agent_with(server.url, [refund])
    variant = Variant("m", agent.splice(lambda c: c.before(APPROVE, approval(small_only))))
    whys = []
    for amount in (5, 500):
        server.default = calls_once(amount=amount)
        whys.append(trial_of(evaluate(REFUND, variant))["why"])
    assert whys == ["", "the call to refund ended as denied"]


@pytest.mark.parametrize(("raised", "verdict"), [(ToolError, "passed"), (KeyError, "failed")])
def test_a_tool_that_says_no_has_run_and_one_that_crashes_has_not(
    server, evaluate, raised, verdict
):
    @tool
    def look_up() -> str:
        """Finds an order."""
        raise raised("There is no such order.")

    server.default = calls_once()
    variant = Variant("m", agent_with(server.url, [look_up]))
    assert trial_of(evaluate([{"input": "?", "tools": "look_up"}], variant))["verdict"] == verdict


@dataclass
class Receipt:
    kind: Literal["food", "fuel", "other"]
    total: float


def test_a_field_that_got_worse_shows_though_the_whole_got_better(server, evaluate):
    def answer(body):
        number = int(asked(body))
        if body["model"] == "old":
            kind = "food" if number < 3 else "other" if number < 5 else "fuel"
            return json.dumps({"kind": kind, "total": number})
        return json.dumps({"kind": "food", "total": number + (number < 2)})

    server.default = answer
    rows = [{"input": str(n), "kind": "food", "total": n} for n in range(12)]
    agent = agent_with(server.url).splice(structured_output(Receipt))
    for order in (["old", "new"], ["new", "old"]):
        report = evaluate(rows, *on(agent, *order))
        assert (
            "new is better as a whole, but total got worse, from 12/12 to 10/12" in report["text"]
        )
    old = report["variants"][1]
    assert old["fields"] == {
        "kind": {"passed": 3, "total": 12},
        "total": {"passed": 12, "total": 12},
    }
    assert "Confused in kind: food taken for fuel (7), food taken for other (2)" in report["text"]
    assert report["variants"][0]["confusions"] == {}


def test_a_run_with_no_answer_has_every_field_wrong(server, evaluate):
    server.play(error(400, "no"), reply('{"kind": "fo', finish="length"), '{"a": 1, "b": 3}')
    report = evaluate(
        [{"input": "x", "json": {"a": 1, "b": 2}}] * 3, *on(agent_with(server.url), "m")
    )
    fields = report["variants"][0]["fields"]
    assert fields == {"a": {"passed": 1, "total": 3}, "b": {"passed": 0, "total": 3}}


def test_plain_labels_have_confusions_too(server, evaluate):
    server.default = "no"
    report = evaluate(yes_rows(2), *on(agent_with(server.url), "m"))
    assert "Confused in answer: yes taken for no (2)" in report["text"]


def test_cases_that_begin_alike_run_together_and_are_reported_in_order(server, evaluate):
    inputs = [f"{topic * 300} {question}" for question in "12" for topic in "ba"]
    rows = [{"input": text, "contains": "done"} for text in inputs]
    report = evaluate(rows, *on(agent_with(server.url), "m"), repeats=2)
    assert "".join(asked(body)[0] for body in server.requests) == "bbbbaaaa"
    assert [case["input"] for case in report["cases"]] == inputs
