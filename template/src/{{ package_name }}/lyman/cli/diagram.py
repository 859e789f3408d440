"""`lyman diagram`: draws the circuit that agent.py builds, or a shell runs. No turn is taken."""

import json
import os
import re
from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import click

from ..host import SetupError
from ..host.private import save_private
from ..pipeline import Node
from ..roles import RETRY, SEND
from ..shells.command import stdout_kept_clean
from ..text import one_line
from ..trace.outline import Outline, is_circuit, outline, walk
from . import load
from .project import PACKAGE, Refusal, load_agent

FORMAT = 1  # of the JSON
SUFFIXES = {".json": "json", ".mmd": "mermaid", ".html": "html", ".htm": "html"}
_SENDING = (RETRY.name, SEND.name)


@click.command("diagram")
@click.option(
    "--format",
    "kind",
    type=click.Choice(["tree", "json", "mermaid", "html"]),
    help="By default a tree, or what the name of --out suggests.",
)
@click.option("-o", "--out", type=click.Path(dir_okay=False, path_type=Path), help="Write here.")
@click.option("--shell", metavar="NAME", help="Draw all that this shell runs, such as repl.")
@click.argument("arguments", nargs=-1, metavar="[-- SHELL ARGUMENTS]")
def command(kind: str | None, out: Path | None, shell: str, arguments: tuple[str, ...]) -> None:
    """Draw the circuit. Nothing is sent to the model, and no tool runs."""
    if arguments and not shell:
        raise Refusal(f"{arguments[0]!r} can only be an argument for a shell. Add --shell NAME.")
    kind = kind or SUFFIXES.get(out.suffix.lower() if out else "", "tree")
    with stdout_kept_clean():
        if kind == "html":
            pages = load("diagram --format html", "pages", extra="lab")
        root = _outline(shell, arguments)
    if kind == "html":
        title = f"{PACKAGE}: the circuit" + (f" in {shell}" if shell else "")
        text = pages.page(title, root, "diagram.css", "diagram.js", "diagram_page.js")
    elif kind == "json":
        text = json.dumps({"format": FORMAT, **root}, indent=2)
    else:
        text = "\n".join(tree(root) if kind == "tree" else mermaid(root))
    if out:
        save_private(out, click.unstyle(text) + "\n", (*SUFFIXES, ".txt"))
        click.echo(f"Wrote {out}.", err=True)
    else:
        click.echo(text.encode() if kind == "html" else text)


def _outline(shell: str | None, arguments: tuple[str, ...]) -> Outline:
    try:
        if shell:
            from .shell_circuit import runner_of

            runner = runner_of(shell, arguments)
            return outline(runner.agent.circuit, runner.circuit)
        os.environ.pop("LYMAN_TRACE", None)  # or a sub-agent's Runner would start that file
        agent = load_agent()
        return outline(agent.circuit, agent.circuit(deque(), agent.model))
    except SetupError, Refusal:
        raise
    except Exception as error:
        raise Refusal.broken("The circuit cannot be built", error) from error


def tree(root: Outline) -> Iterator[str]:
    rows = list(_rows(root, "", ""))
    width = max(len(label) for label, _ in rows)
    for label, node in rows:
        kind = click.style(node["kind"].ljust(8), fg="cyan")
        notes = [click.style(mark, fg="yellow") for mark in _marks(node)]
        if node["doc"] and not {"back-edge", "exit"} & {*node["tags"]}:
            notes.append(click.style(one_line(node["doc"].partition("\n")[0]), dim=True))
        yield f"{label:{width}}  {kind}  {'  '.join(notes)}".rstrip()


def _rows(node: Node, lead: str, indent: str) -> Iterator[tuple[str, Node]]:
    when = f" (when {one_line(node['when'])})" if node["when"] else ""
    yield f"{lead}{one_line(node['name'])}{when}", node
    for stage in node["stages"]:
        branch, below = ("└─ ", "   ") if stage is node["stages"][-1] else ("├─ ", "│  ")
        yield from _rows(stage, indent + branch, indent + below)


def _marks(node: Node) -> Iterator[str]:
    if loop := node.get("loop"):
        yield one_line(f"↻ loops {loop}")
    if "back-edge" in node["tags"]:
        yield "↰ back-edge: to the source"
    if "exit" in node["tags"]:
        yield "⇥ exit"
    if node["kind"] == "listener":
        yield "⇠ hears the reply as it arrives"


def mermaid(root: Outline) -> Iterator[str]:
    edges: list[str] = []

    def draw(node: Node, key: str, circuit: str, indent: str) -> Iterator[str]:
        """`circuit` is the key of the nearest circuit around `node`."""
        if "back-edge" in node["tags"]:
            edges.append(f"{key} -. back-edge .-> {circuit}_0")
        if "exit" in node["tags"] and circuit == "n":
            edges.append(f'{key} == exit ==> done(["a finished turn"])')
        if not node["stages"]:
            yield f'{indent}{key}["{_label(node)}"]'
            return
        yield f'{indent}subgraph {key}["{_label(node)}"]'
        stages = {f"{key}_{at}": stage for at, stage in enumerate(node["stages"])}
        for inner, stage in stages.items():
            yield from draw(stage, inner, key if is_circuit(node) else circuit, indent + "  ")
        yield from (f"{indent}  {arrow}" for arrow in _arrows(stages))
        yield f"{indent}end"

    yield "flowchart TB"
    yield from draw(root, "n", "n", "  ")
    yield from (f"  {edge}" for edge in edges)


def _label(node: Node) -> str:
    label = _quoted(node["name"])
    if node["kind"] != "circuit":
        label += f" · {node['kind']}"
    if node["when"]:
        label += f", when {_quoted(node['when'])}"
    if loop := node.get("loop"):
        label += _quoted(f", loops {loop}")
    return label


def _arrows(stages: dict[str, Node]) -> Iterator[str]:
    """A listener is no step on the way. It stands aside, and hears from the stage that sends."""
    steps = [key for key, stage in stages.items() if stage["kind"] != "listener"]
    yield from (f"{first} --> {second}" for first, second in pairwise(steps))
    senders = [key for key in steps if any(n["role"] in _SENDING for n in walk(stages[key]))]
    for key in stages:
        if senders and key not in steps:
            yield f"{senders[0]} -. as the reply arrives .-> {key}"


def _quoted(text: str) -> str:
    """With entity codes for all that Mermaid could read as syntax, HTML or Markdown."""
    syntax = r"[^\w ,]|\b_|_\b|(?<=direction) "
    return re.sub(syntax, _entity_code, one_line(text))


def _entity_code(found: re.Match[str]) -> str:
    return f"#{ord(found[0])};"
