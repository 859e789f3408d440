"""Every shell runs the circuit of agent.py. It adds only watchers, approval and sessions."""

import json

import pytest
from support.daemons import Daemon, Webhook
from support.server import call, reply

# The user's own workers, named like stock stages. Each turn writes down the circuit that ran it.
AGENT = """
import json, pathlib
from .lyman import runner

def own(name):
    def note(turn):
        return turn.with_data(passed=[*turn.data.get("passed", []), name])
    return relay_worker(note, name=name)

def with_own_workers(rounds, model):
    names = ["request", "send", "reply", "split", "approve", "execute", "gather"]
    wired = circuit(rounds, model)
    for name in names:
        wired = wired.before("finish_if_done", own(name))
    return wired

def run(self, *given, run=runner.Runner.run, **options):
    turn = run(self, *given, **options)
    ran = {"stages": self.circuit.topology(), "passed": turn.data["passed"]}
    pathlib.Path("ran.json").write_text(json.dumps(ran))
    return turn

runner.Runner.run = run
AGENT = AGENT.replace(circuit=with_own_workers)
"""
BARE = "from my_agent.agent import AGENT; print(AGENT.ask('hi').answer)"
# What a shell may add that changes a turn.
DECIDING = {"ask_the_user", "pause_for_approval", "save_turn"}


def acting(stages):
    """Without the stages that only watch. The back-edge is a side worker, but it acts."""
    return [
        {**stage, "stages": acting(stage["stages"])}
        for stage in stages
        if stage["name"] not in DECIDING
        and (stage["kind"] not in ("side", "listener") or "back-edge" in stage["tags"])
    ]


def bare(project):
    return project.python("-c", BARE).stdout


def repl(project):
    return project.run("repl", stdin="hi\n").stdout


def script(project):
    return project.run("script", "--verbose", "--session", "work", "hi").stdout


def daemon(project):
    with Daemon(project) as running:
        return running.ask(b"hi\n")


def webhook(project):
    with Webhook(project) as running:
        return running.post("hi").text


@pytest.mark.parametrize("shell", [repl, script, daemon, webhook])
def test_a_shell_runs_the_same_stages_and_sends_the_same_requests_as_none(project, server, shell):
    project.append("agent.py", AGENT)
    project.append("tools.py", "@tool\ndef ping() -> str:\n    return 'pong'\nTOOLS.append(ping)")

    def observe(run):
        server.requests.clear()
        server.play(reply("", {**call("ping"), "id": "call1"}), "It said pong.")
        assert "It said pong." in run(project)
        ran = json.loads((file := project.root / "ran.json").read_text())
        file.unlink()
        streaming = {"stream": None, "stream_options": None}
        return acting(ran["stages"]), ran["passed"], [body | streaming for body in server.requests]

    assert observe(shell) == observe(bare)
