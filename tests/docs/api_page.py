"""Writes docs/api.md from the docstrings of the public names. Run it after changing one."""

import ast
import re
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
LYMAN = ROOT / "template/src/{{ package_name }}/lyman"
PAGE = ROOT / "docs/api.md"
# Each section's heading, and the names in it by their module.
PUBLIC = {
    "Taking turns": {
        "runner": "Agent Runner current_turn",
        "conversation": "Conversation Usage",
        "events": "Event on_event",
        "turn": "finish_if_done is_finished is_unfinished requeue result_of",
        "scope": "Cancellation Cancelled inherited sleep",
    },
    "The model": {
        "model": "Model chat_completion read_text_calls stop_loops Exchange Reply Failure Delta "
        "on_delta send_with",
    },
    "Tools": {
        "tools": "tool ToolError current_call Call tool_execution watch_calls wait_for_tools",
    },
    "Parts": {
        "parts.structured": "structured_output value_of structure_of",
        "parts.check": "check_answer",
        "parts.examples": "examples",
        "parts.confidence": "confidence",
        "parts.trained": "as_trained",
        "parts.approval": "approval pause_for_approval",
        "parts.sessions": "Session keep_sessions SessionConflict",
        "parts.context": "fit_context",
        "parts.fallback": "fallback",
        "parts.subagent": "consult hand_off subagent as_tool",
        "parts.text_tools": "text_tools",
        "parts.cache": "cached",
        "parts.mcp": "mcp_tools",
        "parts.otel": "otel_spans",
        "parts.layers": "layer",
    },
    "Pipeline": {
        "pipeline": "source_worker relay_worker side_worker filter_worker splitter_worker "
        "batch_worker trailing_worker group_worker gather_worker Gang Pipeline Options",
        "pipeline.stages": "Spliceable",
    },
    "Tests and traces": {
        "testing": "Scripted call given_deps",
        "pipeline.testing": "run_worker mutates_input",
        "replay": "assert_replays",
        "trace.reader": "Trace",
        "trace.recording": "noting",
    },
    "Secrets and errors": {"host.secrets": "remember hide", "host": "SetupError"},
}
INTRODUCTION = """\
# API reference

These are the names that your own code is meant to use. The text comes from their docstrings, and
the source has their type hints. `lyman` is inside your package, so import from `.lyman.runner` in
the package's own files, and from `my_agent.lyman.runner` anywhere else.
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


def fields(node, lines):
    """The fields of a class as the source has them, with their defaults and comments."""
    listed = [lines[each.lineno - 1] for each in node.body if isinstance(each, ast.AnnAssign)]
    if len(listed) < 2:
        return ""
    shown = [re.sub(r"  # noqa: \w+", "", line).strip() for line in listed]
    return "\n".join(["```text", *shown, "```"])


def methods(node):
    """A list of the methods and properties that have a docstring."""
    items = []
    for each in node.body:
        is_method = isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)
        if is_method and not each.name.startswith("_") and ast.get_docstring(each):
            text = " ".join(ast.get_docstring(each).split())
            items.append(f"- `{signature(each.name, each)}`: {text}")
    return "\n".join(items)


def entry(module, name):
    node, lines = definition(LYMAN.joinpath(*module.split(".")), name)
    docstring = ast.get_docstring(node)
    assert docstring, f"{module}.{name} is public, and has no docstring"
    if isinstance(node, ast.ClassDef):
        calls = [each for each in node.body if getattr(each, "name", "") == "__init__"]
        members = [fields(node, lines), methods(node)]
    else:
        calls, members = [node], []
    label = signature(name, calls[0]) if calls else name
    usage = f"`{label}`, from `lyman.{module}`"
    return "\n\n".join(filter(None, [f"### {name}", usage, docstring, *members]))


def page():
    contents, sections = [], []
    for heading, modules in PUBLIC.items():
        names = [(module, name) for module, listed in modules.items() for name in listed.split()]
        anchor = heading.lower().replace(" ", "-")
        contents.append(f"- [{heading}](#{anchor}): " + ", ".join(f"`{n}`" for _, n in names))
        sections += [f"## {heading}", *(entry(module, name) for module, name in names)]
    return "\n\n".join([INTRODUCTION.strip(), "\n".join(contents), *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
