"""Each example, laid over a planted project and used as its README says, on a scripted server."""

import csv
import json
import re
import shutil
import threading
from contextlib import closing, contextmanager

import httpx
import pytest
from support.daemons import Daemon, Process, text_in
from support.planting import ROOT, wait_until
from support.server import call, error, reply
from support.terminal import Terminal

EXAMPLES = ROOT / "docs" / "examples"
NAMES = sorted(path.name for path in EXAMPLES.iterdir() if path.is_dir())


def overlay(name, project):
    shutil.copytree(EXAMPLES / name, project.root, dirs_exist_ok=True)


def succeeded(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("name", NAMES)
def test_the_planted_checks_pass(name, project):
    overlay(name, project)
    succeeded(project.python("-m", "ruff", "check"))
    succeeded(project.python("-m", "ruff", "format", "--check"))
    succeeded(project.python("-m", "pytest", "-q", "tests/test_agent.py"))
    succeeded(project.lyman("doctor"))


def test_types_check(project):
    """One run of mypy for all: each example is a set of modules beside the one runtime."""
    files = []
    for name in NAMES:
        prefix = name.replace("-", "_")
        modules = [path.stem for path in (EXAMPLES / name / "src").rglob("*.py")]
        for path in (EXAMPLES / name).rglob("*.py"):
            text = path.read_text()
            for module in modules:
                text = text.replace(
                    f"from my_agent import {module}", f"from . import {prefix}_{module} as {module}"
                )
                text = text.replace(f"from .{module} ", f"from .{prefix}_{module} ")
                text = text.replace(f"from my_agent.{module} ", f"from .{prefix}_{module} ")
            files.append(project.package / f"{prefix}_{path.name}")
            files[-1].write_text(text)
    succeeded(project.python("-m", "mypy", "--strict", *files))


@pytest.fixture
def tickets(project):
    """The tickets, for an agent that leaves each of them to the model."""
    overlay("ticket-triager", project)
    project.append("agent.py", 'AGENT = AGENT.splice(examples("labelled.csv"))')
    with (project.root / "tickets.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        row["json"] = json.dumps({"label": row["label"], "urgent": row["urgent"] == "true"})
    return rows


def test_500_tickets_outlast_a_restart_of_the_server(project, server, tickets):
    many = [(f"N-{number}", tickets[number % len(tickets)]) for number in range(500)]
    labels = {f"{name}: {ticket['input']}": ticket["json"] for name, ticket in many}
    with (project.root / "500.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "input"), *zip(dict(many), labels, strict=True)])
    restarted, repaired = threading.Event(), set()

    def model(body):
        if len(server.requests) > 250:
            restarted.wait(60)
        text = text_in(body)
        if "refund" in text.lower() and text not in repaired:
            repaired.add(text)
            return '{"label": "refund", "urgent": true}'
        return labels[text]

    server.default = model
    command = ["my_agent.batch", "500.csv", "--out", "labels.jsonl"]
    with Process(project, *command) as batch:
        wait_until(lambda: len(server.requests) > 250)
        server.stop()
        batch.logged("has gone away")
        restarted.set()
        server.start()
        assert batch.process.wait(120) == 0, batch.log

    rows = map(json.loads, (project.root / "labels.jsonl").read_text().splitlines())
    assert [(row["id"], row["value"]) for row in rows] == [
        (name, json.loads(ticket["json"])) for name, ticket in many
    ]
    assert repaired
    server.requests.clear()
    succeeded(project.python("-m", *command))
    assert not server.requests


def test_eval_tells_the_two_prompts_apart(project, server, tickets):
    labels = {ticket["input"]: json.loads(ticket["json"]) for ticket in tickets}

    def model(body):
        """Finds everything urgent, unless the prompt says what is."""
        told = "urgent only if" in body["messages"][0]["content"]
        return json.dumps(labels[text_in(body)] | ({} if told else {"urgent": True}))

    server.default = model
    prompts = ["--baseline", "--prompt", "prompts/bare.txt"]
    report = json.loads(succeeded(project.lyman("eval", "tickets.csv", *prompts, "--json")))

    calm = [ticket["id"] for ticket in tickets if not labels[ticket["input"]]["urgent"]]
    assert [variant["failed"] for variant in report["variants"]] == [0, len(calm)]
    (comparison,) = report["comparisons"]
    assert (comparison["worse"], comparison["beyond_chance"]) == (calm, True)


def test_an_alert_is_looked_up_and_the_spare_model_stands_in(project, server):
    overlay("alert-handler", project)
    alert = json.loads((project.root / "alerts" / "disk.json").read_text())
    page = {
        "team": "storage",
        "first_step": "Delete archived WAL files. Never restart the primary.",
    }
    turn = [
        reply("", call("look_up_service", name="orders-db")),
        lambda body: body["messages"][-1]["content"],
    ]
    server.play(*turn, error(404, "model 'm' not found"), *turn)

    with Daemon(project, "webhook", SPARE_MODEL="spare") as webhook:
        url = f"http://127.0.0.1:{webhook.port}/events"
        results = [httpx.post(url, json=alert, timeout=60, trust_env=False) for _ in range(2)]

    assert [(r.status_code, r.json()["model"], r.json()["value"]) for r in results] == [
        (200, "m", page),
        (200, "spare", page),
    ]
    assert [body["model"] for body in server.requests] == ["m", "m", "m", "spare", "spare"]
    assert text_in(server.requests[0]).splitlines()[1] == "service: orders-db"


def test_the_recorded_turn_catches_the_loss_of_its_fix(project, server):
    overlay("alert-handler", project)
    project.edit("agent.py", '.after("request", relay_worker(answer_after_one_look_up))', "")

    done = project.python("-m", "pytest", "-q", "tests/test_agent.py", "-k", "runaway")

    assert done.returncode == 1
    assert "round 2: the request differs" in done.stdout
    assert "+tools[look_up_service]" in done.stdout
    assert not server.requests


def test_the_assistant_asks_first_outgrows_its_window_and_resumes(project, server, tmp_path):
    overlay("repo-assistant", project)
    (repo := tmp_path / "repo").mkdir()
    (repo / "long.txt").write_text("Some words to fill the window with.\n" * 500)
    (tmp_path / "private.txt").write_text("not for the model")
    start = {"REPO_ROOT": repo, "LYMAN_STATE_DIR": tmp_path}

    with closing(Terminal(project, "--session", "work", **start)) as terminal:
        server.play(reply("", call("read_file", path="../private.txt")), "I may not.")
        terminal.say("The first message.")
        assert "outside the repository" in server.requests[-1]["messages"][-1]["content"]

        for answer in ("n", "y"):
            server.play(reply("", call("write_file", path="notes.md", text="Hello")), "Done.")
            terminal.submit("Write a note.")
            terminal.wait(lambda: terminal.lines[-1].endswith("[y/N, or say why not]"))
            assert not (repo / "notes.md").exists()
            terminal.say(answer)
        assert (repo / "notes.md").read_text() == "Hello"

        for page in range(1, 9):
            server.play(reply("", call("read_file", path="long.txt", page=page)), "Read.")
            terminal.say(f"Read page {page}.")
        terminal.type("\r")
        assert terminal.exit_code() == 0

    with closing(Terminal(project, "--session", "work", **start)) as terminal:
        server.play("At page 8.")
        assert "At page 8." in terminal.say("Where were we?")

    sent = json.dumps(server.requests[-1]["messages"])
    assert "[page 8 of 9]" in sent and "The first message." not in sent
    assert "The first message." in succeeded(project.lyman("sessions", "show", "work", **start))


@contextmanager
def support_service(project, **variables):
    command = ["uvicorn", "my_agent.service:app", "--host", "127.0.0.1", "--port", "0"]
    with Process(project, *command, STAFF_TOKEN="staff-demo", **variables) as service:
        url = service.logged(r"running on (\S+)")[1]
        with httpx.Client(base_url=url, timeout=600, trust_env=False) as client:
            yield client


def refund_across_a_restart(project, **variables):
    overlay("support-service", project)
    ada, staff = ({"Authorization": f"Bearer {who}-demo"} for who in ("ada", "staff"))
    with support_service(project, **variables) as client:
        events = client.post("/chat", json={"text": "Please refund order 17."}, headers=ada).text
    (waiting,) = json.loads(re.search(r"event: end\ndata: (.*)", events)[1])["waiting"]
    with support_service(project, **variables) as client:
        first, second = (
            client.post("/customers/ada/decisions", json={waiting["id"]: True}, headers=staff)
            for _ in range(2)
        )
    assert first.json()["tools"][-1] == {"name": "refund", "status": "ran"}
    assert (first.json()["outcome"], second.status_code) == ("answered", 409)
    return first.json()["answer"]


def test_the_service_approves_a_refund_in_another_process(project, server):
    server.play(reply("", call("refund", order_number=17)), "Refunded.")
    assert refund_across_a_restart(project) == "Refunded."


@pytest.mark.live
def test_the_service_refunds_on_a_real_model(project, live):
    print(refund_across_a_restart(project, **live))


def test_the_services_glue_is_as_short_as_its_readme_says():
    source = (EXAMPLES / "support-service/src/my_agent/service.py").read_text()
    glue = [line for line in source.partition("app = FastAPI()")[2].splitlines() if line]
    assert len(glue) <= 15
