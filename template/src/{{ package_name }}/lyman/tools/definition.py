"""`@tool` turns a typed function into something that a model can call."""

import math
import re
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack, overload

from ..codec import JSON, decode, to_text
from ..codec.shapes import Shape
from ..conversation import UNREADABLE
from ..host import SetupError
from ..pipeline import Immutable
from ..pipeline.stages import name_of
from ..text import clip
from .signature import description_of, parameters_of

P = ParamSpec("P")
R = TypeVar("R", covariant=True)


class ToolError(Exception):
    """Raise this in a tool to tell the model what went wrong, in just your words."""


class ToolOptions(TypedDict, total=False):
    name: str  # by default, the function's
    description: str  # by default, the docstring's
    parameters: JSON  # a hand-written JSON Schema, in place of the type hints
    confirm: bool  # run only once someone has approved the call
    alone: bool  # never beside another call of its round, and in order: for writes
    timeout: float | None  # in seconds
    max_result: int  # in characters; the model is told when a result was cut


class Tool(Immutable):
    """A function with what the model needs to know about it."""

    def __init__(self, fn: Callable[..., Any], **options: Unpack[ToolOptions]) -> None:
        self.fn = fn
        self.name = options.get("name") or name_of(fn)
        if unknown := options.keys() - ToolOptions.__optional_keys__:
            raise TypeError(f"Tool {self.name!r}: there is no option called {min(unknown)!r}.")
        self.description = options.get("description") or description_of(fn)
        self.confirm = options.get("confirm", False)
        self.alone = options.get("alone", False)
        self.timeout = options.get("timeout", 120.0) or math.inf
        self.max_result = options.get("max_result", 20_000)
        self._parameters = options.get("parameters")

    def __repr__(self) -> str:
        return f"<tool {self.name}>"

    @cached_property
    def shape(self) -> Shape:
        try:
            if not re.fullmatch(r"[\w.-]{1,128}", self.name, re.ASCII):
                raise TypeError("its name must be ASCII letters, digits, _, - and . only")
            if self._parameters is None:
                return parameters_of(self.fn)
            return Shape.of_schema({"type": "object", **self._parameters})
        except TypeError as error:
            raise SetupError(f"Tool {self.name!r}: {str(error).rstrip('.')}.") from error

    @property
    def definition(self) -> JSON:
        """The tool as it appears in a request."""
        function = {"name": self.name, "description": self.description}
        return {"type": "function", "function": {**function, "parameters": self.shape.schema}}

    def check(self, arguments: str) -> JSON:
        """The keyword arguments for a model's JSON. Raises ToolError if they are not valid."""
        try:
            value = decode(arguments)
            if not isinstance(value, dict) or UNREADABLE in value:
                sent = value[UNREADABLE] if isinstance(value, dict) else arguments
                raise ValueError(f"they are not one whole JSON object: {sent}")
            checked: JSON = self.shape.read(value)
        except ValueError as error:
            raise ToolError(
                f"{self.name} did not run, as its arguments are wrong: {clip(str(error), 1000)}. "
                f"Call it again with arguments that fit this schema: {to_text(self.shape.schema)}"
            ) from None
        return checked


class FunctionTool(Tool, Generic[P, R]):
    """What `@tool` gives: a tool that your own code can still call as the plain function."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.fn(*args, **kwargs)
        return result


@overload
def tool(fn: Callable[P, R], /, **options: Unpack[ToolOptions]) -> FunctionTool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...
def tool(fn: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Use as `@tool`, as `@tool(alone=True)`, or as `tool(handler, parameters=schema)`."""
    return FunctionTool(fn, **options) if fn else lambda fn: FunctionTool(fn, **options)


def toolbox(tools: Iterable[Tool]) -> dict[str, Tool]:
    """The tools by name, in their order. Raises SetupError for one that could not be used."""
    named: dict[str, Tool] = {}
    for each in tools:
        if not isinstance(each, Tool):
            raise SetupError(f"{name_of(each)!r} is in the list of tools, but lacks @tool.")
        if each.name in named:
            raise SetupError(f"Two tools are called {each.name!r}. Rename one: @tool(name=…).")
        each.shape  # noqa: B018  # built now, so that an unsupported type fails at start
        named[each.name] = each
    return named
