"""Helpers for the tests of the stock parts."""

import json

from my_agent.lyman.model import on_delta

END_OF_CIRCUIT = "whole turn\n    )"


def splice_into(project, parts, *lines):
    """Edit agent.py as the manual says: imports and definitions, and one line in circuit()."""
    project.edit("agent.py", "SYSTEM_PROMPT =", "\n".join([*lines, "SYSTEM_PROMPT ="]))
    project.edit("agent.py", END_OF_CIRCUIT, f"{END_OF_CIRCUIT}.splice({parts})")


def turn_of(project, task, **environment):
    done = project.run("script", "--json", task, timeout=400, **environment)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


class Display:
    """A splice that collects what a streaming display would show."""

    def __init__(self):
        self.text, self.thinking, self.notices = "", "", []

    def __call__(self, circuit):
        return circuit.after("request", on_delta(self.show))

    def show(self, delta):
        if delta.kind == "retract":
            self.text = ""
        elif delta.kind == "notice":
            self.notices.append(delta.text)
        else:
            setattr(self, delta.kind, getattr(self, delta.kind) + delta.text)
