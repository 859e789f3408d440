"""A circuit as plain data, with its loops marked: what diagrams draw and traces keep."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NotRequired, cast

from ..pipeline import Node, Pipeline, Stage, filter_worker
from ..turn import is_finished

_SOURCES = f"{Path(__file__).parents[3]}{os.sep}"  # the folder that holds the package


class Outline(Node):
    # Of a node that holds a whole circuit, such as a sub-agent's: "until is_finished", say.
    loop: NotRequired[str | None]


def outline(build: Callable[..., Any], circuit: Pipeline[Any]) -> Outline:
    """One node that holds all of `circuit`, which the function `build` made."""
    root = Stage[Any, Any]("circuit", build).topology()
    root["stages"] = circuit.topology()
    for node in walk(root):
        if is_circuit(node):
            cast("Outline", node)["loop"] = _mark_loop(node)
    for node in walk(root):
        if node["source"]:
            node["source"] = node["source"].removeprefix(_SOURCES).replace(os.sep, "/")
    return cast("Outline", root)


def is_circuit(node: Node) -> bool:
    return bool(node["stages"]) and node["stages"][0]["kind"] == "source"


def walk(node: Node) -> Iterator[Node]:
    yield node
    for stage in node["stages"]:
        yield from walk(stage)


def _own_stages(circuit: Node) -> Iterator[Node]:
    """At every depth, but for those of the circuits inside it."""
    for stage in circuit["stages"]:
        yield stage
        if not is_circuit(stage):
            yield from _own_stages(stage)


def _mark_loop(circuit: Node) -> str | None:
    """Tags the circuit's exit, and says how long it loops."""
    stages = list(_own_stages(circuit))
    back = next((at for at, stage in enumerate(stages) if "back-edge" in stage["tags"]), None)
    if back is None:
        return None
    filters = [stage for stage in stages[back:] if stage["kind"] == "filter"]
    if not filters:
        edge = stages[back]
        return f"while {edge['when']}" if edge["when"] else f"through {edge['name']}"
    stock = filter_worker(is_finished).topology()["source"]
    way_out = next((each for each in filters if each["source"] == stock), filters[0])
    way_out["tags"].append("exit")
    return f"until {way_out['name']}"
