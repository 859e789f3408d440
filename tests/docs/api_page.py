"""Writes docs/api.md from the docstrings of the public names. Run it after changing one."""

import ast
import re
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
LYMAN = ROOT / "template/src/{{ package_name }}/lyman"
PAGE = ROOT / "docs/api.md"
PUBLIC = {
    "runner": "Agent Runner current_turn",
    "conversation": "Conversation Usage",
    "events": "Event on_event",
    "turn": "finish_if_done is_finished is_unfinished requeue result_of",
    "scope": "Cancellation Cancelled inherited sleep",
    "model": "Model chat_completion read_text_calls stop_loops Exchange Reply Failure Delta "
    "on_delta send_with",
    "tools": "tool ToolError current_call Call tool_execution watch_calls wait_for_tools",
    "pipeline": "source_worker relay_worker side_worker filter_worker splitter_worker batch_worker "
    "trailing_worker group_worker gather_worker Gang Pipeline",
    "pipeline.stages": "Spliceable Options",
    "pipeline.testing": "run_worker mutates_input",
    "testing": "Scripted call",
    "replay": "assert_replays",
    "trace.reader": "Trace",
    "host.secrets": "remember hide",
    "parts.approval": "approval pause_for_approval",
    "parts.cache": "cached",
    "parts.check": "check_answer",
    "parts.confidence": "confidence",
    "parts.context": "fit_context",
    "parts.examples": "examples",
    "parts.fallback": "fallback",
    "parts.layers": "layer",
    "parts.mcp": "mcp_tools",
    "parts.otel": "otel_spans",
    "parts.sessions": "Session",
    "parts.structured": "structured_output value_of structure_of",
    "parts.subagent": "consult hand_off subagent as_tool",
    "parts.text_tools": "text_tools",
    "parts.trained": "as_trained",
}
INTRODUCTION = """\
# API reference

These are the names that your own code is meant to use. Each section is a module under
`my_agent.lyman`. The text comes from the docstrings in the source.
"""


@cache
def parsed(file):
    source = file.read_text(encoding="utf-8")
    return ast.parse(source), source.splitlines()


def definition(path, name):
    """The node that defines `name`, through any imports, and the lines of its file."""
    file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    tree, lines = parsed(file)
    for node in reversed(tree.body):  # the last, as overloads come first
        if getattr(node, "name", None) == name:
            return node, lines
        if isinstance(node, ast.ImportFrom) and name in [each.name for each in node.names]:
            return definition(file.parents[node.level - 1].joinpath(*node.module.split(".")), name)
    raise LookupError(f"{file} does not define {name}")


def signature(name, function):
    """Without type hints, which the source has."""
    arguments = ast.parse(ast.unparse(function)).body[0].args
    for each in ast.walk(arguments):
        if isinstance(each, ast.arg):
            each.annotation = None
    listed = re.sub(r"^(self|cls)(, )?", "", ast.unparse(arguments))
    is_property = "property" in map(ast.unparse, function.decorator_list)
    awaited = "await " if isinstance(function, ast.AsyncFunctionDef) else ""
    return name if is_property else f"{awaited}{name}({listed})"


def members(node, lines):
    """A table row for each field, and for each method that has a docstring."""
    for member in node.body:
        if isinstance(member, ast.AnnAssign):
            comment = re.sub(r"# noqa: \w+", "", lines[member.lineno - 1]).partition("# ")[2]
            label, text = f"{member.target.id}: {ast.unparse(member.annotation)}", comment
        elif isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef):
            label, text = signature(member.name, member), ast.get_docstring(member)
        else:
            continue
        if text is not None and not label.startswith("_"):
            cells = (f"`{label}`", " ".join(text.split()))
            yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def entry(module, name):
    node, lines = definition(LYMAN.joinpath(*module.split(".")), name)
    assert ast.get_docstring(node), f"{module}.{name} is public, and has no docstring"
    if isinstance(node, ast.ClassDef):
        made = [each for each in node.body if getattr(each, "name", "") == "__init__"]
        heading, rows = signature(name, made[0]) if made else name, list(members(node, lines))
    else:
        heading, rows = signature(name, node), []
    table = "\n".join(["| Member | Meaning |", "|---|---|", *rows]) if rows else ""
    return "\n\n".join(filter(None, [f"### `{heading}`", ast.get_docstring(node), table]))


def page():
    sections = [INTRODUCTION.strip()]
    for module, names in PUBLIC.items():
        sections += [f"## {module}", *(entry(module, name) for name in names.split())]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
