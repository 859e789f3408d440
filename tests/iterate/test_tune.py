import json
import random
import re
import shlex
import shutil

import pytest
from my_agent.lyman.cli.tune.search import Tried, cheapest_of_the_best, threshold_for
from my_agent.lyman.cli.tune.settings import VOTE, Setting
from support.browser import chromium, fits_the_window, visit  # noqa: F401
from support.parts import splice_into
from support.planting import Project
from support.server import Server, error, reply

TOPICS = {
    "billing": ["invoice", "refund", "charge", "price", "receipt"],
    "bug": ["crash", "error", "freeze", "broken", "blank"],
    "login": ["password", "locked", "username", "code", "reset"],
}


def tickets(count, seed):
    """One in five has a word of each topic, so that its neighbours cannot tell its label."""
    rng, rows = random.Random(seed), []
    for number in range(count):
        label = rng.choice([*TOPICS])
        words = rng.sample(TOPICS[label], 3)
        if number % 5 == 0:
            words = [rng.choice(each) for each in TOPICS.values()]
        rows.append((f"{' '.join(words)} n{seed}x{number}", label))
    return rows


def write(path, rows, header="input,label"):
    path.write_text("\n".join([header, *map(",".join, rows)]))


def needs_examples(*rows):
    """A model that knows the answers once it has seen examples, but for some that it doubts."""
    known = dict(rows)

    def answer(body):
        text = body["messages"][-1]["content"]
        label, logprob = "bug", -0.5
        if "Examples of" in body["messages"][0]["content"]:
            label, logprob = ("other", -3) if text.endswith("5") else (known[text], -0.01)
        response = reply(label, usage=(len(body["messages"][0]["content"]), 1))
        response["choices"][0]["logprobs"] = {"content": [{"token": label, "logprob": logprob}]}
        return response

    return answer


@pytest.fixture(scope="module")
def tuned(planted, tmp_path_factory):
    """A project after one run of tune: with its server, what was printed, and the report."""
    rows = tickets(120, seed=1)
    with Server(default=needs_examples(*rows)) as server:
        root = shutil.copytree(planted, tmp_path_factory.mktemp("tuned") / "my-agent")
        write(root / "labelled.csv", rows)
        project = Project(root, server.url)
        done = project.lyman("tune", "labelled.csv", "--json=r.json", "--html=r.html")
        assert done.returncode == 0, done.stderr
        yield project, server, done.stdout, json.loads((root / "r.json").read_text())


def named(report, name):
    return next(variant for variant in report["variants"] if variant["name"] == name)


def test_it_reports_the_agent_the_baseline_and_something_better(tuned):
    _, _, printed, report = tuned
    as_it_is, baseline, *_ = report["variants"]
    chosen = named(report, report["chosen"])
    assert (as_it_is["name"], baseline["prompt_tokens"]) == ("as it is", 0)
    assert chosen["passed"] >= baseline["passed"] > as_it_is["passed"]
    assert {variant["total"] for variant in report["variants"]} == {40}
    assert f"Chosen: {report['chosen']}" in printed
    assert re.search(r"no model.* \d+\.\d% to \d+\.\d% +\d+/40 +0\.\d+ +0 in, 0 out", printed)


def test_a_rerun_asks_the_model_nothing(tuned):
    project, server, _, report = tuned
    server.requests.clear()
    again = json.loads(project.lyman("tune", "--json", "labelled.csv").stdout)
    assert (server.requests, again["lines"]) == ([], report["lines"])


def test_the_printed_lines_give_the_reported_figures(tuned, tmp_path):
    project, _, printed, report = tuned
    command = shlex.split(re.search(r"`lyman (.*?)`", printed.replace("\n", " "))[1])
    blocks = re.findall(r"^from .*?^AGENT = [^\n]*", printed, re.MULTILINE | re.DOTALL)
    names = [report["chosen"], report["threshold"]["variant"]]
    pasted = Project(shutil.copytree(project.root, tmp_path / "pasted"), project.base_url)
    for lines, name in zip(blocks, names, strict=True):  # the second goes on top of the first
        pasted.append("agent.py", lines)
        done = pasted.lyman(*command, "--json")
        assert done.returncode == 0, done.stderr
        [variant] = json.loads(done.stdout)["variants"]
        reported = named(report, name)
        assert (variant["passed"], variant["outcomes"]) == (
            reported["passed"],
            reported["outcomes"],
        )
    assert report["threshold"]["accuracy"] > named(report, report["chosen"])["pass_rate"]


def test_the_page_plots_accuracy_against_time_and_coverage(tuned, visit):  # noqa: F811
    project, _, _, report = tuned
    page = visit(project.root / "r.html")
    speed, coverage = page.locator(".plots svg").all()
    heights = [circle.bounding_box()["y"] for circle in speed.locator("circle").all()]
    assert len(heights) == len(report["variants"])
    assert heights[1] < heights[0]  # the vote is more accurate than the agent as it is
    assert coverage.locator("polyline").count() >= 2
    assert (
        f"at_least={report['threshold']['at_least']}" in coverage.locator(".picked").text_content()
    )
    assert page.locator(".advice pre").first.inner_text() == report["lines"]
    page.set_viewport_size({"width": 400, "height": 800})
    page.wait_for_selector(".cases.stacked")
    assert fits_the_window(page)


def test_no_reported_case_nor_a_copy_is_seen_while_it_chooses(project, server):
    rows = tickets(18, seed=2)
    rows += [(f"{text.upper()}!", label) for text, label in rows[:9]]
    write(project.root / "labelled.csv", rows)
    server.default = needs_examples(*rows)
    report = json.loads(project.lyman("tune", "labelled.csv", "--json").stdout)
    # The report begins with one turn that indexes the file, and then the agent as it is, which
    # alone asks for no log-probabilities.
    end = next(at for at, body in enumerate(server.requests) if "logprobs" not in body)
    seen = json.dumps(server.requests[: end - 1]).lower()
    reported = [case["input"].lower().rstrip("!") for case in report["cases"]]
    assert (len(reported), end > 20) == (9, True)
    assert not [text for text in reported if re.search(rf"{text}\b", seen)]


def test_an_agent_that_nothing_improves_is_left_as_it_is(project, server):
    splice_into(
        project,
        'structured_output({"type": "object", "properties": {"total": {"type": "integer"}}})',
        "from .lyman.parts.structured import structured_output",
    )
    write(project.root / "a.csv", [(f"pay {n}", str(n % 9)) for n in range(12)], "text,total")
    write(project.root / "b.csv", [(f"pay {n}", str(n % 9)) for n in (20, 21, 27)], "text,total")

    def answer(body):
        total = int(body["messages"][-1]["content"].split()[1]) % 9
        return reply(json.dumps({"total": total}), usage=(len(str(body["messages"])), 1))

    server.default = answer
    done = project.lyman("tune", "a.csv", "--test=b.csv", "--input-column=text", "--json")
    report = json.loads(done.stdout)
    assert (report["chosen"], report["lines"]) == ("as it is", "")
    assert [(each["name"], each["passed"]) for each in report["variants"][:2]] == [
        ("as it is", 3),
        ("no model: the commonest answer", 1),
    ]


def test_a_server_that_is_down_does_not_make_the_vote_win(project, server):
    write(project.root / "labelled.csv", tickets(30, seed=3))
    server.default = error(404, "no such model")
    done = project.lyman("tune", "labelled.csv")
    assert (done.returncode, done.stdout) == (1, "")
    assert "no such model" in done.stderr


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("input,label", ["--test=labelled.csv"], "0 are left to choose on"),
        ("input,contains", [], "answer"),
    ],
)
def test_cases_that_cannot_serve_cost_no_model_call(project, server, header, options, message):
    write(project.root / "labelled.csv", tickets(30, seed=3), header)
    done = project.lyman("tune", "labelled.csv", *options)
    assert (done.returncode, server.requests) == (2, [])
    assert message in done.stderr


@pytest.mark.parametrize(
    ("options", "lost", "is_chosen"),
    [({}, 0, False), ({}, 3, False), ({}, 12, True), (None, 1, True)],
)
def test_a_dearer_change_must_lead_by_more_than_luck(options, lost, is_chosen):
    dear = Tried(Setting(options), {"prompt_tokens": 90, "completion_tokens": 9}, set(range(80)))
    free = Tried(VOTE, {"prompt_tokens": 0, "completion_tokens": 0}, set(range(5 + lost, 85)))
    assert cheapest_of_the_best([dear, free]) is (dear if is_chosen else free)


def test_a_threshold_needs_enough_right_answers_above_it():
    points = [(0.99, 0.1, 1.0), (0.9, 0.6, 59 / 60), (0.8, 0.8, 76 / 80), (0.1, 1.0, 0.8)]
    keys = ("at_least", "coverage", "accuracy")
    figures = {"total": 100, "coverage": [dict(zip(keys, each, strict=True)) for each in points]}
    assert [threshold_for(wanted, figures) for wanted in (0.99, 0.95, 0.9, 0.5)] == [
        None,
        0.9,
        0.8,
        0,
    ]
