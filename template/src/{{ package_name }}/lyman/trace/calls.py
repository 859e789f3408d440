"""What decides whether a call's tool runs. A trace keeps it, as a replay runs no tool to see."""

from collections import deque
from typing import Any

from ..codec import JSON
from ..pipeline import Node
from ..roles import APPROVE, EXECUTE, SPLIT
from ..tools import Call
from .outline import walk


def terms_of(call: Call) -> JSON:
    """A call as it reaches `execute`, with the marks of its tool and whether that is to run."""
    tool = call.tools.get(call.name)
    return {
        "name": call.name,
        "arguments": call.arguments,
        "confirm": bool(tool and tool.confirm),
        "alone": bool(tool and tool.alone),
        "runs": call.result is None and not call.needs_approval and call.checked().result is None,
    }


def gatekeepers(agent: Any) -> list[str]:
    """The workers in the agent's own circuit that can let a call through or stop it.

    Those that a shell adds are left out, as no replay has them.
    """
    circuit = agent.circuit(deque(), agent.model).unsealed().without("live")
    names, on_the_way = [], False
    for _, stage in circuit.walk():
        if stage.role in (SPLIT, EXECUTE):
            on_the_way = stage.role is SPLIT
        elif on_the_way and stage.fn and stage.kind != "side" and stage.role is not APPROVE:
            names.append(stage.name)
    return names


def inferred_terms(step: JSON, circuit: Node) -> JSON:
    """What can be told of a finished call in a trace of version 1, which kept only its result."""
    name, result = step["name"], step["result"] or ""
    stages = " ".join(node["name"] for node in walk(circuit) if node["kind"] != "side")
    had_no_approver = " split approve execute " in stages
    denied: JSON = {"status": "denied", "confirm": True, "runs": False, "held_by": ""}
    if result.startswith(f"Error: {name} was denied, and did not run."):
        return denied
    if result == f"Error: {name} needs approval, and there is nobody here to ask.":
        denied["unapproved"] = True
        return denied | {"gatekeepers": []} if had_no_approver else denied
    terms: JSON = {"status": "failed" if step["failed"] else "ran"}
    if step["failed"] and result.startswith(f"Error: {name} timed out after "):
        terms["status"] = "timed_out"
    if step["seconds"] is not None:
        terms["runs"] = True
        if had_no_approver:
            terms["confirm"] = False
    return terms
