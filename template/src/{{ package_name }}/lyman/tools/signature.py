"""Reads a function's description and parameters from its docstring and type hints."""

import inspect
from collections.abc import Callable
from typing import Any, get_type_hints

from ..codec import JSON
from ..codec.shapes import NO_DEFAULT, Field, Shape, of_fields, of_schema
from ..codec.typed import check_default, of_type
from ..pipeline.traits import without_partial
from .docstring import split_docstring


def documentation_of(fn: Callable[..., Any], schema: JSON | None) -> tuple[str, dict[str, str]]:
    """The description, and what the docstring says of each parameter."""
    plain = without_partial(fn)
    docstrings = [plain.__doc__]
    if callable(plain) and inspect.isfunction(call := type(plain).__call__):
        docstrings.append(call.__doc__)
    docstring = "\n\n".join(inspect.cleandoc(each) for each in docstrings if each)
    hints = schema.get("properties") if isinstance(schema, dict) else _annotations(plain)
    return split_docstring(docstring, hints if isinstance(hints, dict) else {})


def parameters_of(fn: Callable[..., Any], explanations: dict[str, str]) -> Shape:
    """The shape of `fn`'s keyword arguments. Raises TypeError for one that JSON cannot carry."""
    plain = without_partial(fn)
    if inspect.isasyncgenfunction(plain):
        raise TypeError("it is an async generator, and must return its result")
    hints, fields = _hints(plain), []
    for name, parameter in inspect.signature(fn).parameters.items():
        if name in getattr(fn, "keywords", ()):  # a functools.partial has been given this one
            continue
        try:
            shape = _shape_of(parameter, hints)
        except (TypeError, NameError) as error:
            raise TypeError(f"parameter {name!r} is not supported: {error}") from None
        shape = shape.updated(_explained(shape.exact, explanations.get(name)))
        required = parameter.default is parameter.empty
        default = NO_DEFAULT if required else parameter.default
        fields.append(Field(name, name, shape, required, default))
    return of_fields(fields)


def parameters_in(schema: JSON, explanations: dict[str, str]) -> Shape:
    """The shape for a hand-written schema. Raises TypeError for one that cannot be enforced."""
    whole = {"type": "object", **schema}
    if explanations:
        fields = schema["properties"].items()
        whole["properties"] = {n: _explained(field, explanations.get(n)) for n, field in fields}
    return of_schema(whole)


def _shape_of(parameter: inspect.Parameter, hints: dict[str, Any]) -> Shape:
    if parameter.name in ("self", "cls") and parameter.name not in hints:
        raise TypeError("this is a method, so list it as instance.method, and not by its class")
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise TypeError("the model can only pass arguments by name")
    if parameter.name not in hints:
        raise TypeError("it has no type hint")
    check_default(parameter.default)
    return of_type(hints[parameter.name])


def _explained(schema: Any, explanation: str | None) -> Any:
    if not explanation or not isinstance(schema, dict):
        return schema
    texts = dict.fromkeys([explanation, schema.get("description") or explanation])
    return {**schema, "description": " ".join(texts)}


def _function(plain: Any) -> Any:
    return plain if inspect.isroutine(plain) else type(plain).__call__


def _annotations(plain: Any) -> dict[str, Any]:
    """Those of the parameters alone: the return type need not exist at run time."""
    annotations = getattr(_function(plain), "__annotations__", {})
    return {name: hint for name, hint in annotations.items() if name != "return"}


def _hints(plain: Any) -> dict[str, Any]:
    def holder() -> None: ...

    holder.__annotations__ = _annotations(plain)
    names = getattr(inspect.unwrap(_function(plain)), "__globals__", {})
    try:
        return get_type_hints(holder, names, include_extras=True)
    except NameError as error:
        raise TypeError(f"{error}. Define or import it at the top of the module") from None
