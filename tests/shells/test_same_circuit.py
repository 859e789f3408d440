"""Every archetype runs the circuit of agent.py, and adds only side workers to it."""

import json

from support.daemons import Daemon
from support.server import call, reply

# A last splice that writes down the circuit as the shell's own splices left it.
SPY = """
import json, pathlib
from .lyman import runner

def note(circuit):
    pathlib.Path("circuit.json").write_text(json.dumps(circuit.topology()))
    return circuit

def init(self, agent, *splices, init=runner.Runner.__init__):
    init(self, agent, *splices, note)

runner.Runner.__init__ = init
"""
BARE = "from my_agent.agent import AGENT, runner; runner.Runner(AGENT)"


def without_side_workers(stages):
    """The back-edge is a side worker too, but it is part of the circuit."""
    return [
        {**stage, "stages": without_side_workers(stage["stages"])}
        for stage in stages
        if stage["kind"] != "side" or "back-edge" in stage["tags"]
    ]


def test_the_three_archetypes_run_the_same_circuit_and_send_the_same_requests(project, server):
    project.append("agent.py", SPY)
    project.append("tools.py", "@tool\ndef ping() -> str:\n    return 'pong'\nTOOLS.append(ping)")

    def take_circuit():
        stages = json.loads((file := project.root / "circuit.json").read_text())
        file.unlink()
        return stages

    def daemon():
        with Daemon(project) as running:
            return running.ask(b"hi\n")

    shells = {
        "repl": lambda: project.run("repl", stdin="hi\n").stdout,
        "daemon": daemon,
        "script": lambda: project.run("script", "--verbose", "hi").stdout,
    }
    project.python("-c", BARE)
    bare, sent = take_circuit(), {}
    for name, run in shells.items():
        server.play(reply("", {**call("ping"), "id": "call1"}), "It said pong.")
        assert "It said pong." in run()
        circuit = take_circuit()
        assert circuit != bare and without_side_workers(circuit) == bare, name
        sent[name] = [(body["messages"], body["tools"]) for body in server.requests]
        server.requests.clear()
    assert sent["repl"] == sent["daemon"] == sent["script"]
