"""A circuit as plain data, with its loop marked: what diagrams draw and traces keep."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..pipeline import Node, Pipeline, Stage

_SOURCES = f"{Path(__file__).parents[3]}/"  # the folder that holds the package


class Outline(Node):
    loop: str | None  # such as "until is_finished"


def outline(build: Callable[..., Any], circuit: Pipeline[Any]) -> Outline:
    """One node that holds all of `circuit`, which the function `build` made."""
    root = Stage[Any, Any]("circuit", build).topology()
    root["stages"] = circuit.topology()
    loop = way_out = None
    for node in walk(root):
        node["source"] = node["source"] and node["source"].removeprefix(_SOURCES)
        if "back-edge" in node["tags"]:
            loop = f"while {node['when']}" if node["when"] else f"through {node['name']}"
        elif loop and not way_out and node["kind"] == "filter":
            way_out = node
    if way_out:
        way_out["tags"].append("exit")
        loop = f"until {way_out['name']}"
    return {**root, "loop": loop}


def walk(node: Node) -> Iterator[Node]:
    yield node
    for stage in node["stages"]:
        yield from walk(stage)
