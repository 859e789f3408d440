"""A shape is what a model must write: a JSON Schema, and the way from JSON to a checked value."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import Any, get_args, get_type_hints

import msgspec

from .json import JSON, encode
from .repair import repair
from .schemas import in_draft_7, inline, portable


class Shape:
    def __init__(self, schema: JSON, build: Callable[[Any], Any]) -> None:
        self.exact = schema
        self.schema = portable(schema)  # what the model is shown
        self.build = build

    def read(self, value: Any) -> Any:
        """`value` repaired, checked and built. Raises ValueError, in words for the model."""
        try:
            return self.build(repair(value, self.exact))
        except ValueError:
            raise
        except Exception as error:  # such as an assert in the type's own validator
            raise ValueError(f"{type(error).__name__}: {error}") from error

    @classmethod
    def of_type(cls, kind: Any) -> "Shape":
        """Raises TypeError for a type that JSON cannot describe."""
        if _has_pydantic_limits(kind, set()):  # which msgspec would ignore
            if not (pydantic := sys.modules.get("pydantic")):
                raise TypeError("annotated_types needs pydantic; use msgspec.Meta for limits")
            try:
                schema = inline((adapter := pydantic.TypeAdapter(kind)).json_schema())
            except pydantic.PydanticUserError as error:
                raise TypeError(str(error).partition("\n")[0]) from None
            return cls(schema, lambda value: adapter.validate_json(encode(value)))
        schema = inline(msgspec.json.schema(kind, schema_hook=_describe))
        return cls(schema, partial(msgspec.convert, type=kind, str_keys=True, dec_hook=_build))

    @classmethod
    def of_schema(cls, schema: JSON) -> "Shape":
        """Raises TypeError for a schema that cannot be enforced."""
        import fastjsonschema  # only hand-written schemas pay

        schema = inline(schema)
        try:
            return cls(schema, fastjsonschema.compile(in_draft_7(schema), use_default=False))
        except Exception as error:
            raise TypeError(f"this JSON Schema cannot be enforced: {error}") from None


def _has_pydantic_limits(kind: Any, seen: set[int]) -> bool:
    """Whether `kind` uses `Field(ge=1)` or the like anywhere outside a pydantic model."""
    if id(kind) in seen or hasattr(kind, "model_json_schema"):
        return False
    if type(kind).__module__.startswith(("pydantic", "annotated_types")):
        return True
    inner = get_args(kind)
    if isinstance(kind, type):
        seen.add(id(kind))
        inner = (*get_type_hints(kind, include_extras=True).values(),)
    is_theirs = hasattr(kind, "__pydantic_validator__")  # a pydantic dataclass
    return is_theirs or any(_has_pydantic_limits(each, seen) for each in inner)


def _describe(kind: Any) -> JSON:
    if hasattr(kind, "model_json_schema"):  # a pydantic model
        return inline(kind.model_json_schema())
    if isinstance(kind, type) and issubclass(kind, PurePath):
        return {"type": "string"}
    raise TypeError(f"{getattr(kind, '__qualname__', kind)} has no JSON form")


def _build(kind: Any, value: Any) -> Any:
    if hasattr(kind, "model_validate_json"):  # from JSON, so that strict models take dates
        return kind.model_validate_json(encode(value))
    return kind(value)
