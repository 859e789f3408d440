"""A shape is what a model must write: a JSON Schema, and the way from JSON to a checked value."""

from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import Any

import msgspec

from .json import JSON
from .repair import repair
from .schemas import inline, portable


class Shape:
    def __init__(self, schema: JSON, build: Callable[[Any], Any]) -> None:
        self.exact = schema
        self.schema = portable(schema)  # what the model is shown
        self.build = build

    def read(self, value: Any) -> Any:
        """`value` repaired, checked and built. Raises ValueError, in words for the model."""
        return self.build(repair(value, self.exact))

    @classmethod
    def of_type(cls, kind: Any) -> "Shape":
        """Raises TypeError for a type that JSON cannot describe."""
        schema = inline(msgspec.json.schema(kind, schema_hook=_describe))
        return cls(schema, partial(msgspec.convert, type=kind, dec_hook=_build))

    @classmethod
    def of_schema(cls, schema: JSON) -> "Shape":
        """Raises TypeError for a schema that cannot be enforced."""
        import fastjsonschema  # only hand-written schemas pay

        schema = inline(schema)
        try:
            return cls(schema, fastjsonschema.compile(schema, use_default=False))
        except Exception as error:
            raise TypeError(f"this is not a valid JSON Schema: {error}") from None


def _describe(kind: Any) -> JSON:
    if hasattr(kind, "model_json_schema"):  # a pydantic model
        return inline(kind.model_json_schema())
    if isinstance(kind, type) and issubclass(kind, PurePath):
        return {"type": "string"}
    raise TypeError(f"{getattr(kind, '__qualname__', kind)} has no JSON form")


def _build(kind: Any, value: Any) -> Any:
    if hasattr(kind, "model_validate_json"):  # from JSON, so that strict models take dates
        return kind.model_validate_json(msgspec.json.encode(value))
    return kind(value)
