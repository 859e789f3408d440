import json
import signal

import pytest
from my_agent.lyman.trace.reader import Trace
from support.planting import wait_until
from support.server import call, error, reply


def write(project, *cases):
    lines = [json.dumps({"id": f"c{at}", **case}) + "\n" for at, case in enumerate(cases)]
    (project.root / "cases.jsonl").write_text("".join(lines))


def yes_cases(count):
    return [{"input": str(n), "equals": "yes"} for n in range(count)]


def prompts(project, **texts):
    for name, text in texts.items():
        (project.root / name).write_text(text)
    return [f"--prompt={name}" for name in texts]


def yes_below_the_prompt(request):
    limit, number = (int(message["content"]) for message in request["messages"])
    return reply("yes" if number < limit else "no", usage=(7, 1))


def evaluate(project, *arguments, code=0):
    done = project.lyman("eval", *arguments, "--json", "cases.jsonl")
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


def pick(record, *names):
    return tuple(record[name] for name in names)


def test_two_prompts_are_scored_and_compared(project, server):
    server.default = yes_below_the_prompt
    write(project, *yes_cases(10))
    options = [*prompts(project, a="2", b="\ufeff9\r\n"), "--jobs=4", "--json=out/r.json"]
    table = project.lyman("eval", "cases.jsonl", *options).stdout
    report = json.loads((project.root / "out/r.json").read_text())
    first, second = report["variants"]
    assert pick(first, "model", "prompt", "passed", "total") == ("m", "a", 2, 10)
    assert pick(second, "passed", "prompt_tokens", "completion_tokens") == (9, 70, 10)
    assert second["interval"] == pytest.approx([0.5958, 0.9821], abs=1e-4)
    [comparison] = report["comparisons"]
    assert comparison["better"] == [f"c{n}" for n in range(2, 9)]
    assert pick(comparison, "worse", "p_value", "beyond_chance") == ([], 2 / 128, True)
    assert "90.0%  59.6% to 98.2%    9/10" in table
    assert "b against a: +70.0 points on 10 cases, beyond chance (p = 0.016)" in table
    assert '✗ c9: "no": does not equal "yes"' in table


def test_a_sample_compares_the_agents_own_prompt_with_a_file(project, server):
    project.edit("agent.py", "You are a helpful assistant.", "0")
    server.default = yes_below_the_prompt
    write(project, *yes_cases(10))
    report = evaluate(project, *prompts(project, b="10"), "--baseline", "--limit=4")
    figures = [pick(each, "name", "prompt", "passed", "total") for each in report["variants"]]
    assert figures == [("own prompt", None, 0, 4), ("b", "b", 4, 4)]
    assert [case["id"] for case in report["cases"]] != ["c0", "c1", "c2", "c3"]


def test_a_json_check_names_the_keys_that_differ(project, server):
    server.default = '{"label": "bug", "tags": [{"urgent": true}]}'
    write(project, {"input": "x", "json": {"label": "bug", "tags": [{"urgent": False}], "n": 1}})
    [[trial]] = evaluate(project)["cases"][0]["trials"]
    assert trial["why"] == "tags[0].urgent is true, not false; lacks n"


def test_repeats_of_a_case_add_no_evidence(project, server):
    server.default = yes_below_the_prompt
    write(project, *yes_cases(2))
    report = evaluate(project, *prompts(project, a="0", b="2"), "--repeat=20")
    assert pick(report["variants"][1], "passed", "total") == (40, 40)
    assert report["variants"][1]["interval"] == pytest.approx([0.3424, 1], abs=1e-4)
    assert pick(report["comparisons"][0], "p_value", "beyond_chance") == (0.5, False)


def test_after_one_prompt_is_edited_only_it_calls_the_model(project, server):
    server.default = yes_below_the_prompt
    write(project, *yes_cases(3))
    options = ["--model=x", "--model=y", "--repeat=2", "--cache=c.sqlite", "--jobs=3"]
    before = evaluate(project, *prompts(project, a="1", b="2"), *options)["variants"]
    assert [pick(v, "model", "prompt", "cached") for v in before] == [
        (model, prompt, 0) for model in "xy" for prompt in "ab"
    ]
    assert [request["model"] for request in server.requests] == ["x"] * 12 + ["y"] * 12
    server.requests.clear()
    after = evaluate(project, *prompts(project, a="1", b="3"), *options)["variants"]
    assert [request["messages"][0]["content"] for request in server.requests] == ["3"] * 12
    assert [pick(v, "passed", "cached") for v in after] == [(2, 6), (6, 0)] * 2


def test_errors_are_apart_from_wrong_answers_but_cannot_pass_a_build(project, server):
    server.play("yes", error(400, "broken"), reply("yes", finish="length"), "yes")
    write(project, *yes_cases(4))
    [variant] = evaluate(project, "--fail-under=0.6", code=1)["variants"]
    assert pick(variant, "passed", "failed", "errors", "total") == (2, 1, 1, 4)
    assert variant["pass_rate"] == pytest.approx(2 / 4)
    assert variant["outcomes"] == {"answered": 2, "error": 1, "truncated": 1}


@pytest.mark.parametrize(("share", "code"), [("0.7", 0), ("70%", 0), ("71", 1), ("nan", 2)])
def test_fail_under_takes_a_share_or_a_percentage(project, server, share, code):
    server.default = yes_below_the_prompt
    write(project, *yes_cases(10))
    done = project.lyman("eval", "cases.jsonl", *prompts(project, a="7"), "--fail-under", share)
    assert done.returncode == code


def test_a_model_that_is_down_is_given_up_on_and_the_others_are_scored(project, server):
    server.default = lambda request: error(404, "no") if request["model"] == "gone" else "yes"
    write(project, *yes_cases(50))
    report = evaluate(project, "--model=gone", "--model=m", code=1)
    gone, fine = report["variants"]
    assert pick(gone, "pass_rate", "errors", "failed") == (None, 50, 0)
    assert gone["outcomes"] == {"not_run": 45, "error": 5}
    assert fine["passed"] == 50
    assert pick(report["comparisons"][0], "cases", "better") == (0, [])


def test_a_scorer_sees_the_case_and_the_turn_and_its_prints_stay_out_of_the_json(project, server):
    (project.root / "scoring.py").write_text(
        "def near(case, turn):\n"
        "    print('noise')\n"
        "    return abs(float(turn.answer) - case['target']) < 1\n"
        "def vague(case, turn):\n"
        "    return 0.2\n"
    )
    server.play(reply("", call("current_time")), "3.1", "9", "three")
    case = {"input": "pi?", "target": 3.14}
    write(project, {**case, "tools": ["current_time"]}, case, case)
    cases = evaluate(project, "--scorer=scoring.py:near")["cases"]
    trials = [each["trials"][0][0] for each in cases]
    assert [trial["verdict"] for trial in trials] == ["passed", "failed", "failed"]
    assert "the scorer raised ValueError" in trials[2]["why"]
    done = project.lyman("eval", "cases.jsonl", "--scorer=scoring:vague")
    assert done.returncode == 2
    assert "The scorer returned 0.2 for case 'c0'" in done.stderr


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--prompt=gone.txt", "Cannot read gone.txt"),
        ("--cache=cases.jsonl", "is not a lyman cache file"),
        ("--json=cases.jsonl", "A report cannot go in cases.jsonl"),
        ("--html=cases.jsonl/r.html", "Cannot write"),
        ("--agent=TYPO", "no Agent called 'TYPO'. Its agents are: AGENT."),
        ("--scorer=gone.py", "Cannot load the scorer"),
    ],
)
def test_a_wrong_option_costs_no_model_call(project, server, option, message):
    write(project, *yes_cases(1))
    before = (project.root / "cases.jsonl").read_text()
    done = project.lyman("eval", "cases.jsonl", option)
    assert (done.returncode, server.requests) == (2, [])
    assert message in done.stderr
    assert (project.root / "cases.jsonl").read_text() == before


def test_stock_parts_work_from_the_cache_and_a_fallback_is_owned_up_to(project, server):
    project.append(
        "agent.py",
        "from .lyman.parts.fallback import fallback\n"
        "from .lyman.parts.structured import structured_output\n"
        "parts = lambda c: fallback('spare')(structured_output(dict[str, int])(c))\n"
        "AGENT = AGENT.replace(circuit=lambda *given: parts(circuit(*given)))",
    )
    server.default = lambda request: error(400, "no") if request["model"] == "m" else '{"n": 1}'
    write(project, {"input": "count", "json": {"n": 1}})
    [variant] = evaluate(project, "--cache=c.sqlite", code=1)["variants"]
    assert pick(variant, "passed", "errors", "other_model") == (0, 1, 1)
    server.requests.clear()
    [variant] = evaluate(project, "--cache=c.sqlite", "--agent=AGENT")["variants"]
    assert pick(variant, "passed", "other_model") == (1, 1)
    assert variant["cached"] >= 1
    assert {request["model"] for request in server.requests} == {"m"}


def test_a_key_that_the_model_quotes_reaches_no_report_and_no_cache(project, server):
    server.default = "It is sk-0123456789."
    write(project, *yes_cases(1))
    options = ["cases.jsonl", "--cache=out/c.sqlite", "--html=out/r.html", "--json=out/r.json"]
    done = project.lyman("eval", *options, LYMAN_API_KEY="sk-0123456789")
    written = [file.read_bytes() for file in (project.root / "out").iterdir()]
    assert len(written) == 3 and "It is [API key]." in done.stdout
    assert not any(b"sk-0123456789" in data for data in written)


def test_agents_are_compared_and_no_variable_wipes_out_their_difference(project, server):
    project.append(
        "agent.py", 'HOT = AGENT.replace(model=MODEL.replace(params={"temperature": 1}))'
    )
    (project.package / "trials.py").write_text(
        "from .agent import AGENT\nBIG = AGENT.replace(model=AGENT.model.replace(name='big'))"
    )
    server.default = lambda body: "yes" if body["temperature"] else "no"
    write(project, *yes_cases(1))
    agents = ["--agent=trials:BIG", "--agent=HOT", "--baseline"]
    done = project.lyman("eval", "cases.jsonl", *agents, "--json", LYMAN_TEMPERATURE=0)
    assert [pick(v, "name", "model", "passed") for v in json.loads(done.stdout)["variants"]] == [
        ("AGENT", "m", 0),
        ("trials:BIG", "big", 0),
        ("HOT", "m", 1),
    ]
    assert [body["model"] for body in server.requests] == ["m", "m", "big"]


def test_the_trace_leads_from_a_case_to_its_turn(project, server):
    server.play("yes", "no")
    write(project, *yes_cases(2))
    project.lyman("eval", "cases.jsonl", LYMAN_TRACE="run.jsonl")
    notes = [turn.notes for turn in Trace(project.root / "run.jsonl").turns]
    assert [pick(each, "case", "variant", "verdict", "why") for each in notes] == [
        ("c0", "m", "passed", ""),
        ("c1", "m", "failed", 'does not equal "yes"'),
    ]


def test_on_sigterm_a_tool_finishes_its_write_and_no_other_starts(project, server):
    project.append(
        "tools.py",
        "import pathlib, time\n"
        "@tool(alone=True)\n"
        "def save() -> str:\n"
        "    'Saves.'\n"
        "    pathlib.Path('begun').touch()\n"
        "    while not pathlib.Path('go').exists():\n"
        "        time.sleep(0.02)\n"
        "    with open('saved', 'a') as file:\n"
        "        file.write('x')\n"
        "    return 'saved'\n"
        "TOOLS = [save]",
    )
    server.default = reply("", call("save"))
    write(project, *yes_cases(3))
    with project.start("lyman.cli", "eval", "cases.jsonl", "--run-tools") as process:
        wait_until((project.root / "begun").exists)
        process.send_signal(signal.SIGTERM)
        assert any("save" in line for line in process.stderr)
        (project.root / "go").touch()
        assert process.wait(60) == 143
    assert (project.root / "saved").read_text() == "x"
