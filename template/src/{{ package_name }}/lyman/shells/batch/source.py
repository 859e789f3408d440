"""Gathers the user's own code behind a circuit, without its comments and layout."""

import ast
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from importlib.util import resolve_name
from inspect import getclosurevars, getsource, unwrap
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

from ...host.state import PACKAGE_DIR
from ...runner import Agent
from ...tools import Tool

_PACKAGES = (PACKAGE_DIR.name, "__main__")


class Source:
    """Gathers functions, and the top-level statements of every name that they use."""

    def __init__(self, tools: Source | None = None) -> None:
        self.texts: list[Any] = []
        self._tools = tools  # where tools go, if they are kept apart
        self._seen: set[object] = set()

    def add(self, value: Any) -> None:
        if isinstance(value, str | int | float):
            self.texts.append(repr(value))
        elif isinstance(value, list | tuple | dict):
            for each in value.values() if isinstance(value, dict) else value:
                if callable(each):  # and not data, which a tool may change
                    self.add(each)
        elif isinstance(value, Tool):
            tools = self._tools or self
            tools.texts.append(value.name)
            tools.add(value.fn)
        elif isinstance(value, partial):
            for each in (value.func, *value.args, *value.keywords.values()):
                self.add(each)
        elif isinstance(value, MethodType):
            self.add(value.__func__)
        elif callable(value) and isinstance(function := unwrap(value), FunctionType):
            self._add_function(function)

    def add_splices(self, agent: Agent) -> None:
        """What `AGENT.splice(…)` was given, which the circuit's own function does not show."""
        for module in own_modules():
            for name, value in vars(module).items():
                if isinstance(value, Agent) and value.circuit is agent.circuit:
                    for argument in _spliced(module, name):
                        self._add_code(module, argument)

    def _add_function(self, function: FunctionType) -> None:
        if not is_own(function) or not self._is_new(function):
            return
        module = sys.modules[function.__module__]
        for node in ast.walk(_tree(module)):
            if _first_line(node) == function.__code__.co_firstlineno:
                self._add_code(module, node)
        with suppress(ValueError):  # a variable that has no value yet
            for value in getclosurevars(function).nonlocals.values():
                self.add(value)

    def _add_code(self, module: ModuleType, node: ast.AST) -> None:
        if self._is_new(node):
            self.texts.append(ast.unparse(node))
            for each in ast.walk(node):
                if isinstance(each, ast.Name):
                    self._add_name(module, each.id)
                elif isinstance(each, ast.Attribute) and isinstance(each.value, ast.Name):
                    self._add_name(vars(module).get(each.value.id), each.attr)

    def _add_name(self, module: Any, name: str) -> None:
        if not (isinstance(module, ModuleType) and is_own(module) and name in vars(module)):
            return
        value = vars(module)[name]
        source = self._tools if self._tools and _holds_tools(value) else self
        if not source._is_new((module, name)):
            return
        for statement in _tree(module).body:
            if isinstance(statement, ast.ImportFrom):
                source._add_import(module, statement, name)
            elif name in _names_set(statement):
                source._add_code(module, statement)
        source.add(value)

    def _add_import(self, module: ModuleType, statement: ast.ImportFrom, name: str) -> None:
        for alias in statement.names:
            if (alias.asname or alias.name) == name:
                origin = "." * statement.level + (statement.module or "")
                found = sys.modules.get(resolve_name(origin, module.__package__))
                self._add_name(found, alias.name)

    def _is_new(self, thing: object) -> bool:
        is_new = thing not in self._seen
        self._seen.add(thing)
        return is_new


def _spliced(module: ModuleType, name: str) -> Iterator[ast.expr]:
    for statement in _tree(module).body:
        if name in _names_set(statement):
            for node in ast.walk(statement):
                if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "splice":
                    yield from node.args


def own_modules() -> list[ModuleType]:
    """The user's modules that are loaded, in the agent's package."""
    names = [name for name in list(sys.modules) if name.partition(".")[0] in _PACKAGES]
    return [sys.modules[name] for name in sorted(names) if is_own(sys.modules[name])]


def _holds_tools(value: Any) -> bool:
    members = value if isinstance(value, list | tuple) else [value]
    return any(isinstance(each, Tool) for each in members) or members == []


def is_own(thing: Any) -> bool:
    """Whether a module or a function is the user's, and not lyman's or a library's."""
    module = thing if isinstance(thing, ModuleType) else None
    module = module or sys.modules.get(getattr(thing, "__module__", ""))
    if not module or not getattr(module, "__file__", None):
        return False
    path = Path(str(module.__file__)).resolve()
    if path.is_relative_to(PACKAGE_DIR):
        return not path.is_relative_to(PACKAGE_DIR / "lyman")
    is_standard = module.__name__.partition(".")[0] in sys.stdlib_module_names
    return not is_standard and not {"site-packages", "dist-packages"} & set(path.parts)


@cache
def _tree(module: ModuleType) -> ast.Module:
    try:
        return ast.parse(getsource(module))
    except OSError, TypeError:  # it was shipped without its source
        return ast.parse("")


def _first_line(node: ast.AST) -> int | None:
    """Of a function, counted as Python does: from its first decorator."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        return min(each.lineno for each in (node, *node.decorator_list))
    return node.lineno if isinstance(node, ast.Lambda) else None


def _names_set(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    names = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}
