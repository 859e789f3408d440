"""`lyman train`, with the real training script on a tiny model that is made here."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.parts import splice_into
from support.planting import Project, commit_all, git
from support.server import Server, call, reply

HERE = Path(__file__).parent
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # with uv on it
LABELS = "input,label\n" + "".join(f"ticket {n},{['billing', 'tech'][n % 2]}\n" for n in range(20))
LONG_PROMPT = "Pick a team. " + "Here is a great deal about the teams. " * 9
TRAIN = ["train", "cases.csv", "--base", "tiny", "--out", "models/triage", "--epochs", "3"]


def run(*command):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def triager(project):
    imports = [
        "from typing import Literal",
        "from .lyman.parts.structured import structured_output",
    ]
    splice_into(project, "structured_output(Literal['billing', 'tech'])", *imports)
    project.edit("agent.py", "You are a helpful assistant.", LONG_PROMPT)
    (project.root / "cases.csv").write_text(LABELS)


class Trained:
    """A project in which `lyman train` has run, and the printed lines have been pasted in."""

    def __init__(self, project, server):
        self.project, self.server = project, server
        self.script = project.root / "training/train.py"
        run(sys.executable, "-m", "uv", "sync", "-q", "--script", self.script)
        self.python = run(sys.executable, "-m", "uv", "python", "find", "--script", self.script)
        run(self.python.strip(), HERE / "tiny_model.py", project.root / "tiny")
        triager(project)
        commit_all(project.root)
        self.done = self.train()
        assert self.done.returncode == 0, self.done.stderr
        lines = re.search(r"(?s)\nfrom \.lyman.*?\n\)\.splice.*?\n", self.done.stdout)[0]
        project.append("agent.py", re.sub(r"http://[^\"]*", server.url, lines))

    def train(self, *more):
        return self.project.lyman(*TRAIN, *more, timeout=600, PATH=PATH)


@pytest.fixture(scope="module")
def trained(planted, tmp_path_factory):
    root = shutil.copytree(planted, tmp_path_factory.mktemp("trained") / "my-agent")
    with Server(default=lambda body: {**reply('"tech"'), "model": body["model"]}) as server:
        yield Trained(Project(root, server.url), server)


def test_from_a_labelled_file_to_a_model_that_is_served_what_it_learned(trained, tmp_path):
    """One test, as each process that imports torch takes many seconds."""
    project, requests = trained.project, trained.server.requests
    folder = project.root / "models/triage"

    assert "No case calls a tool" in trained.done.stderr

    # The weights stay out of git, and what the model was trained to see goes in.
    assert (folder / "model.safetensors").exists() and "{{ .System }}" in modelfile(folder)
    changed = git(project.root, "status", "--porcelain", "--untracked-files=all").split()[1::2]
    assert sorted(changed) == ["src/my_agent/agent.py", "src/my_agent/trained/triage.json"]

    # The printed eval runs, on cases that were not trained on, with the short prompt.
    printed = re.search(r"lyman (eval .*)", trained.done.stdout)[1]
    done = project.lyman(*shlex.split(printed))
    assert done.returncode == 0, done.stderr
    rows = [json.loads(line) for line in (folder / "data/train.jsonl").read_text().splitlines()]
    served = [body for body in requests if body["model"] == "triage"]
    assert (len(rows), len(served)) == (18, 2)
    assert {body["messages"][0]["content"] for body in served} == {"Pick a team."}
    assert [body["messages"][1] in r["messages"] for body in served for r in rows] == [False] * 36
    project.append("agent.py", "AGENT = TUNED")
    assert project.run("script", rows[0]["messages"][1]["content"]).returncode == 0
    assert requests[-1]["messages"] == rows[0]["messages"][:-1]
    assert requests[-1]["tools"] == rows[0]["tools"]
    assert project.lyman("doctor").returncode == 0

    check_the_script(trained, folder, tmp_path)
    check_that_a_rerun_resumes(trained, folder)
    check_that_a_run_that_diverges_fails(trained)
    check_that_another_prompt_is_refused(project, requests)


def modelfile(folder):
    return (folder / "Modelfile").read_text()


def check_the_script(trained, folder, scratch):
    made = {"role": "assistant", "content": "", "tool_calls": [call("current_time")]}
    chats = [
        [{"role": "user", "content": "Time?"}, made, {"role": "tool", "content": "noon"}],
        [{"role": "user", "content": "ticket 0"}],
    ]
    answer = {"role": "assistant", "content": '"billing"'}
    lines = [json.dumps({"messages": [*chat, answer]}) for chat in chats]
    (scratch / "chats.jsonl").write_text("\n".join(lines))
    exported = scratch / "exported.jsonl"
    assert trained.project.lyman("export", scratch / "chats.jsonl", "-o", exported).returncode == 0

    inspect = [trained.python.strip(), HERE / "inspect_script.py", trained.script]
    printed = run(*inspect, trained.project.root / "tiny", folder, exported)
    facts = json.loads(printed.splitlines()[-1])

    the_call = '{"name": "current_time", "arguments": {}}<end>'
    assert facts["learned"] == [f'{the_call}"billing"<end>', '"billing"<end>']
    assert facts["packed"] == pytest.approx(facts["apart"], rel=1e-5)
    assert facts["tuned"] < facts["packed"] and facts["per_pack"] == 8
    assert all(text.startswith("[current_time]system:Pick a team.") for text in facts["by_trl"])


def check_that_a_rerun_resumes(trained, folder):
    [last] = folder.glob("checkpoints/*/checkpoint-9")
    (last / "trainer_state.json").unlink()  # as if it had been killed while it saved
    done = trained.train("--prompt", "Pick a team.")
    assert done.returncode == 0 and "Resuming after step 8." in done.stderr, done.stderr

    (trained.project.root / "cases.csv").write_text(f"{LABELS}{'long ' * 100},tech\n")
    done = trained.train("--held-out", "0")
    assert done.returncode == 1 and "takes 400 tokens" in done.stderr, done.stderr
    assert "line 21 has" in done.stderr and "Traceback" not in done.stderr


def check_that_a_run_that_diverges_fails(trained):
    (trained.project.root / "cases.csv").write_text(LABELS)
    script = trained.script.read_text()
    trained.script.write_text(script.replace("LEARNING_RATE = 5e-4", "LEARNING_RATE = 1e30"))
    done = trained.train("--out", "models/wild")
    assert done.returncode == 1 and "Halve LEARNING_RATE" in done.stderr, done.stderr
    assert not (trained.project.root / "models/wild/model.safetensors").exists()


def check_that_another_prompt_is_refused(project, requests):
    sent, source = len(requests), (project.package / "agent.py").read_text()
    changes = [
        ('system_prompt="Pick a team."', 'system_prompt="Pick the team."', "a prompt"),
        ("chat_completion(model, TOOLS)", "chat_completion(model)", "tools"),
        ('.splice(as_trained("triage"))', "", "a prompt"),  # which brings the schema's text back
    ]
    for old, new, what in changes:
        project.edit("agent.py", old, new)
        commands = [
            project.lyman("doctor", LYMAN_MODEL=""),
            project.lyman("eval", "cases.csv", LYMAN_MODEL=""),
        ]
        if new:
            commands.append(project.run("script", "ticket 1"))
        for done in commands:
            assert done.returncode and f"was trained on {what}" in done.stdout + done.stderr
        (project.package / "agent.py").write_text(source)
    assert len(requests) == sent


@pytest.mark.parametrize(
    ("cases", "more", "said"),
    [
        ("input,label\na,tech\nb,billing\n", [], "too few"),
        (LABELS.replace("billing", "tech"), [], "the same answer"),
        (LABELS.replace("label", "note"), [], "no answer"),
        (LABELS + "x,sales\n", [], "not one of billing, tech"),
        (LABELS, ["--test", "cases.csv"], "also in cases.csv"),
        (LABELS, ["--base", "granite4:350m"], "cannot be trained"),
        (LABELS, ["--out", "src/my_agent/model"], "into the wheel"),
        (LABELS, ["--out", "tests"], "holds other files"),
    ],
)
def test_what_is_unfit_is_refused_before_the_script_runs(project, cases, more, said):
    triager(project)
    (project.root / "cases.csv").write_text(cases)
    done = project.lyman(*TRAIN, "--base", "made/up", "--python", sys.executable, *more)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr
    assert not (project.root / "models").exists()
