"""A shape is what a model must write: a JSON Schema, and the way from JSON to a checked value."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

from .json import JSON, decode, encode
from .portable import for_tool
from .repair import repair
from .schemas import in_draft_7, inline

NO_DEFAULT: Any = object()

# The validator's own expressions for these formats refuse valid values, such as `git+ssh://…`.
_URI = r"[A-Za-z][A-Za-z0-9+.-]*:\S*\Z"
_FORMATS = {
    **dict.fromkeys(("uri", "iri"), _URI),
    **dict.fromkeys(("email", "idn-email"), r".+@[^@\s]+\Z"),
    **dict.fromkeys(("hostname", "idn-hostname"), r"[\w.-]+\Z"),
    **dict.fromkeys(("uri-reference", "iri-reference", "uri-template"), r"\S*\Z"),
    "regex": "",  # Python's dialect is not JSON Schema's
}


class Shape:
    def __init__(self, schema: JSON, build: Callable[[Any], Any], *, typed: bool = True) -> None:
        self.exact = schema
        self.build = build  # checks a value that has been repaired
        self.typed = typed  # False if the schema was written by hand

    @cached_property
    def schema(self) -> JSON:
        """What the model is shown as a tool's parameters."""
        return for_tool(self.exact)

    def read(self, value: Any) -> Any:
        """`value` repaired, checked and built. Raises ValueError, in words for the model."""
        try:
            return self.build(repair(value, self.exact, typed=self.typed))
        except ValueError:
            raise
        except Exception as error:  # such as an assert in the type's own validator
            raise ValueError(f"{type(error).__name__}: {error}") from error

    def updated(self, keywords: JSON) -> Shape:
        return Shape({**self.exact, **keywords}, self.build)


class Field(NamedTuple):
    name: str  # in Python
    key: str  # in JSON
    shape: Shape
    required: bool
    default: Any = NO_DEFAULT

    @property
    def schema(self) -> JSON:
        with suppress(TypeError):  # there is no default, or it has no JSON form
            return {**self.shape.exact, "default": decode(encode(self.default))}
        return self.shape.exact


def of_schema(schema: JSON) -> Shape:
    """Raises TypeError for a schema that cannot be enforced."""
    import fastjsonschema  # only hand-written schemas pay

    try:
        exact = inline(schema)
        validate = fastjsonschema.compile(in_draft_7(exact), formats=_FORMATS, use_default=False)
        for_tool(exact)  # a malformed schema fails now, and not at the first request
    except Exception as error:
        raise TypeError(f"this JSON Schema cannot be enforced: {error}") from None
    return Shape(exact, validate, typed=False)


def of_fields(fields: Iterable[Field]) -> Shape:
    """An object, which is built as a dict of the fields that were given, by their names."""
    by_key = {field.key: field for field in fields}
    schema = {
        "type": "object",
        "properties": {key: field.schema for key, field in by_key.items()},
        "required": [key for key, field in by_key.items() if field.required],
    }
    return Shape(schema, partial(_build_fields, by_key))


def _build_fields(by_key: dict[str, Field], value: Any) -> JSON:
    if not isinstance(value, dict):
        raise ValueError("Expected `object`")
    built, problems = {}, []
    for key, each in value.items():
        try:
            built[by_key[key].name] = by_key[key].shape.build(each)
        except ValueError as error:
            problems.append(f"`{key}`: {error}")
    if problems:
        raise ValueError("; ".join(problems))
    return built
