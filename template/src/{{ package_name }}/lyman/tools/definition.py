"""`@tool` turns a typed function into something that a model can call."""

import inspect
import math
import re
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any, Concatenate, Self, TypedDict, Unpack, overload

from ..codec import JSON, to_text
from ..codec.json import decode_unique
from ..codec.shapes import Shape
from ..conversation import UNREADABLE
from ..host import SetupError
from ..pipeline import Immutable
from ..pipeline.stages import Row
from ..pipeline.traits import name_of
from ..text import clip
from .signature import documentation_of, parameters_in, parameters_of, signature_of


class ToolError(Exception):
    """Raise this in a tool to tell the model what went wrong, in just your words."""


class ToolOptions(TypedDict, total=False):
    name: str  # by default, the function's
    description: str  # by default, the docstring's
    parameters: JSON  # a hand-written JSON Schema, in place of the type hints
    confirm: bool  # run only once someone has approved the call
    alone: bool  # never beside another tool, and in the model's order: for writes
    timeout: float | None  # in seconds; None is no limit
    max_result: int  # in characters; the model is told when a result was cut


class Tool(Immutable):
    """A function with what the model needs to know about it."""

    shows: Row = ()  # the stages that it runs, if it is an agent, for the diagram

    def __init__(self, fn: Callable[..., Any], **options: Unpack[ToolOptions]) -> None:
        self.fn = fn
        self.name = options.get("name") or name_of(fn)
        if unknown := options.keys() - ToolOptions.__optional_keys__:
            raise TypeError(f"Tool {self.name!r}: there is no option called {min(unknown)!r}.")
        description, self._explanations = documentation_of(fn, options.get("parameters"))
        self.description = options.get("description") or description
        self.confirm = options.get("confirm", False)
        self.alone = options.get("alone", False)
        timeout = options.get("timeout", 120.0)
        self.timeout = math.inf if timeout is None else timeout
        self.max_result = options.get("max_result", 20_000)
        self._parameters = options.get("parameters")
        self._options = options

    def __repr__(self) -> str:
        return f"<tool {self.name}>"

    @cached_property
    def shape(self) -> Shape:
        try:
            self._check_options()
            if self._parameters is None:
                return parameters_of(self.fn, self._explanations)
            return parameters_in(self._parameters, self._explanations)
        except TypeError as error:
            raise SetupError(f"Tool {self.name!r}: {str(error).rstrip('.')}.") from error

    def _check_options(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"(?a)[\w.-]{1,128}", self.name):
            raise TypeError("its name must be ASCII letters, digits, _, - and . only")
        if not is_duration(self.timeout):
            raise TypeError("timeout must be a number of seconds above 0, or None for no limit")
        if type(self.max_result) is not int or self.max_result < 1:
            raise TypeError("max_result must be a whole number of characters above 0")
        if self.confirm not in (True, False) or self.alone not in (True, False):
            raise TypeError("confirm and alone must be True or False")
        if not isinstance(self.description, str):
            raise TypeError("description must be text")
        if not isinstance(self._parameters, dict | None):
            raise TypeError("parameters must be a JSON Schema, as a dict")

    @property
    def definition(self) -> JSON:
        """The tool as it appears in a request."""
        function = {"name": self.name, "description": self.description}
        return {"type": "function", "function": {**function, "parameters": self.shape.schema}}

    def check(self, arguments: str) -> JSON:
        """The keyword arguments for a model's JSON. Raises ToolError if they are not valid."""
        try:
            value = decode_unique(arguments)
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


class FunctionTool[**P, R](Tool):
    """What `@tool` gives: a tool that your own code can still call as the plain function."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.fn(*args, **kwargs)
        return result

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__[**Q](
        self: FunctionTool[Concatenate[Any, Q], R], instance: object, owner: type
    ) -> FunctionTool[Q, R]: ...
    @overload
    def __get__(self, instance: object, owner: type) -> Self: ...
    def __get__(self, instance: object, owner: type) -> Any:
        """`@tool` on a method: `instance.method` is a tool that is bound to that instance."""
        if not _is_method(self.fn):
            return self
        return FunctionTool(self.fn.__get__(instance, owner), **self._options)


def _is_method(fn: object) -> bool:
    if inspect.isfunction(fn):
        return list(signature_of(fn).parameters)[:1] == ["self"]
    return isinstance(fn, classmethod | staticmethod)


def is_duration(seconds: object) -> bool:
    return isinstance(seconds, int | float) and not isinstance(seconds, bool) and seconds > 0


@overload
def tool[**P, R](fn: Callable[P, R], /, **options: Unpack[ToolOptions]) -> FunctionTool[P, R]: ...
@overload
def tool[**P, R](
    **options: Unpack[ToolOptions],
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...
def tool(fn: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Makes a tool of a function that has type hints and a docstring.

    Use it as `@tool`, as `@tool(alone=True)`, or as `tool(handler, parameters=schema)`. The options
    are `name`, `description`, `parameters`, `alone`, `confirm`, `timeout` and `max_result`.
    """
    if isinstance(fn, str):
        raise TypeError(f"To name a tool, write @tool(name={fn!r}).")
    return partial(FunctionTool, **options) if fn is None else FunctionTool(fn, **options)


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
