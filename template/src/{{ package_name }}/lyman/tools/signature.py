"""Reads a function's description and parameters from its docstring and type hints."""

import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from ..codec import JSON, decode, encode
from ..codec.shapes import Shape

# Where the prose ends in Google, NumPy and Sphinx docstrings.
_SECTION = (
    r"(?m)^(?:(?:Args|Arguments|Parameters|Returns|Yields|Raises):[ \t]*$|\w+\n-{3,}$|:\w+.*:)"
)


def description_of(fn: Callable[..., Any]) -> str:
    return re.split(_SECTION, _docstring(fn))[0].strip()


def _docstring(fn: Callable[..., Any]) -> str:
    return inspect.cleandoc(getattr(fn, "func", fn).__doc__ or "")


def _explanation(docstring: str, name: str) -> str:
    if not (section := re.search(_SECTION, docstring)):
        return ""
    heads = rf":param (?:.* )?{name}:|{name} :.*|{name}(?: \(.*?\))?:"
    entry = rf"(?m)^( *)(?:{heads})(.*(?:\n\1 +\S.*)*)"  # with its more deeply indented lines
    found = re.search(entry, docstring[section.start() :])
    return " ".join(found[2].split()) if found else ""


def parameters_of(fn: Callable[..., Any]) -> Shape:
    """The shape of `fn`'s keyword arguments. Raises TypeError for one that JSON cannot carry."""
    plain = getattr(fn, "func", fn)  # a functools.partial hides what it has already been given
    if inspect.isasyncgenfunction(plain):
        raise TypeError("it is an async generator, and must return its result")
    hints = _hints(plain if inspect.isroutine(plain) else type(plain).__call__)
    shapes: dict[str, Shape] = {}
    schema: JSON = {"type": "object", "properties": {}, "required": []}
    for name, parameter in inspect.signature(fn).parameters.items():
        if name in getattr(fn, "keywords", ()):
            continue
        try:
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError("the model can only pass arguments by name")
            if name not in hints:
                raise TypeError("it has no type hint")
            if type(parameter.default).__name__ == "FieldInfo":
                raise TypeError("pydantic's Field is no default; write Annotated[T, Field(…)]")
            shapes[name] = Shape.of_type(hint := hints[name])
        except (TypeError, NameError) as error:
            raise TypeError(f"parameter {name!r} is not supported: {error}") from None
        field = schema["properties"][name] = dict(shapes[name].exact)
        notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
        said = [note for note in notes if isinstance(note, str)]
        if explanation := " ".join(said) or _explanation(_docstring(fn), name):
            field["description"] = explanation
        if parameter.default is parameter.empty:
            schema["required"].append(name)
        else:
            with suppress(TypeError):
                field["default"] = decode(encode(parameter.default))

    def build(arguments: JSON) -> JSON:
        built, problems = {}, []
        for name, value in arguments.items():
            try:
                built[name] = shapes[name].build(value)
            except ValueError as error:
                problems.append(f"`{name}`: {error}")
        if problems:
            raise ValueError("; ".join(problems))
        return built

    return Shape(schema, build)


def _hints(fn: Any) -> dict[str, Any]:
    """The hints of the parameters alone: the return type need not exist at run time."""

    def holder() -> None: ...

    holder.__annotations__ = {k: v for k, v in fn.__annotations__.items() if k != "return"}
    try:
        return get_type_hints(holder, inspect.unwrap(fn).__globals__, include_extras=True)
    except NameError as error:
        raise TypeError(f"{error}. Define or import it at the top of the module") from None
