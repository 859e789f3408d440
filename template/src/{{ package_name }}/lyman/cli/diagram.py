"""`lyman diagram`: draws the circuit that agent.py builds. No turn runs."""

import json
import re
from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import click

from ..host import SetupError
from ..pipeline import Node
from ..runner import Agent
from ..shells.command import stdout_kept_clean
from ..text import one_line
from ..trace.outline import Outline, outline
from .pages import page, save
from .project import PACKAGE, Refusal, load_agent

FORMAT = 1  # of the JSON
SUFFIXES = {".json": "json", ".mmd": "mermaid", ".html": "html", ".htm": "html"}


@click.command("diagram")
@click.option(
    "--format",
    "kind",
    type=click.Choice(["tree", "json", "mermaid", "html"]),
    help="By default a tree, or what the name of --out suggests.",
)
@click.option("-o", "--out", type=click.Path(dir_okay=False, path_type=Path), help="Write here.")
def command(kind: str | None, out: Path | None) -> None:
    """Draw the circuit. Nothing is sent to the model, and no tool runs."""
    with stdout_kept_clean():
        root = _outline(load_agent())
    kind = kind or SUFFIXES.get(out.suffix.lower() if out else "", "tree")
    if kind == "html":
        text = page(f"{PACKAGE}: the circuit", root, "diagram.css", "diagram.js", "diagram_page.js")
    elif kind == "json":
        text = json.dumps({"format": FORMAT, **root}, indent=2)
    else:
        text = "\n".join(tree(root) if kind == "tree" else mermaid(root))
    if out:
        save(out, click.unstyle(text) + "\n", (*SUFFIXES, ".txt"))
        click.echo(f"Wrote {out}.", err=True)
    else:
        click.echo(text.encode() if kind == "html" else text)


def _outline(agent: Agent) -> Outline:
    try:
        return outline(agent.circuit, agent.circuit(deque(), agent.model))
    except SetupError:
        raise
    except Exception as error:
        raise Refusal.broken("The circuit cannot be built", error) from error


def tree(root: Outline) -> Iterator[str]:
    rows = list(_rows(root, "", ""))
    width = max(len(label) for label, _ in rows)
    for label, node in rows:
        notes = _marks(node) or [one_line(node["doc"].partition("\n")[0])]
        if node is root and root["loop"]:
            notes = [f"↻ loops {one_line(root['loop'])}"]
        marked = node is root or _marks(node)
        note = click.style(", ".join(notes), fg="yellow" if marked else None, dim=not marked)
        yield f"{label:{width}}  {click.style(node['kind'].ljust(8), fg='cyan')}  {note}"


def _rows(node: Node, lead: str, indent: str) -> Iterator[tuple[str, Node]]:
    when = f" (when {one_line(node['when'])})" if node["when"] else ""
    yield f"{lead}{one_line(node['name'])}{when}", node
    for stage in node["stages"]:
        branch, below = ("└─ ", "   ") if stage is node["stages"][-1] else ("├─ ", "│  ")
        yield from _rows(stage, indent + branch, indent + below)


def _marks(node: Node) -> list[str]:
    marks = {"back-edge": "↰ back-edge: to the source", "exit": "⇥ exit"}
    return [mark for tag, mark in marks.items() if tag in node["tags"]]


def mermaid(root: Outline) -> Iterator[str]:
    edges: list[str] = []

    def draw(node: Node, key: str, indent: str) -> Iterator[str]:
        label = f"{_quoted(node['name'])} · {node['kind']}"
        if node is root:
            label = _quoted(f"{root['name']}, loops {root['loop']}" if root["loop"] else "circuit")
        if "back-edge" in node["tags"]:
            edges.append(f"{key} -. back-edge .-> n_0")
        if "exit" in node["tags"]:
            edges.append(f'{key} == exit ==> done(["a finished turn"])')
        if not node["stages"]:
            yield f'{indent}{key}["{label}"]'
            return
        yield f'{indent}subgraph {key}["{label}"]'
        keys = [f"{key}_{at}" for at in range(len(node["stages"]))]
        for stage, inner in zip(node["stages"], keys, strict=True):
            yield from draw(stage, inner, indent + "  ")
        yield from (f"{indent}  {first} --> {second}" for first, second in pairwise(keys))
        yield f"{indent}end"

    yield "flowchart TB"
    yield from draw(root, "n", "  ")
    yield from (f"  {edge}" for edge in edges)


def _quoted(text: str) -> str:
    """With entity codes for all that Mermaid could read as syntax, HTML or Markdown."""
    syntax = r"[^\w ,]|\b_|_\b|(?<=direction) "
    return re.sub(syntax, lambda found: f"#{ord(found[0])};", one_line(text))
