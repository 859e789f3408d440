"""The shape of a type that pydantic enforces. pydantic is yours to install, if you use it."""

import sys
from collections.abc import Iterator
from decimal import Decimal
from math import isfinite
from types import NoneType
from typing import Any, get_args, get_origin

import msgspec

from .hints import DECIMAL_PATTERN, everything_in, is_pydantic, is_union, members_of
from .json import JSON, encode, to_text
from .repair import misfit
from .schemas import inline
from .shapes import Shape

_DROPPED = object()


def by_pydantic(hint: Any) -> Shape:
    if not (pydantic := sys.modules.get("pydantic")):
        raise TypeError("annotated_types needs pydantic; use msgspec.Meta for limits")
    classes = [each for each in everything_in(hint) if members_of(each) is not None]
    for model in filter(is_pydantic, classes):
        if any(map(is_msgspec_limit, everything_in(model))):
            raise TypeError(f"{model.__name__} would ignore msgspec.Meta; use Field for limits")
    try:
        adapter = pydantic.TypeAdapter(hint)
        root = adapter.json_schema()
    except pydantic.PydanticUserError as error:
        raise TypeError(str(error).partition("\n")[0]) from None
    _add_notes(root, hint)
    for cls in classes:
        _add_notes_to_fields(root, cls)
    schema = inline(root)
    has_choices = any(map(_is_choice, everything_in(hint)))
    names = {get_origin(cls) or cls: _names_by_key(cls) for cls in classes}

    def build(value: Any) -> Any:
        document = encode(value)  # as JSON, so that strict models take dates
        built = adapter.validate_json(document)
        if has_choices and any(part is _DROPPED for _, part in _pairs(value, built, names)):
            # A union has settled on a member that ignores some of the fields.
            built = adapter.validate_json(document, extra="forbid")
        if problem := misfit(value, schema):  # pydantic takes true or "NaN" for a number
            raise ValueError(problem)
        if has_choices:
            for sent, part in _pairs(value, built, names):
                _check_number(sent, part)
        return built

    return Shape(schema, build)


def is_msgspec_limit(note: Any) -> bool:
    limits = ("gt", "ge", "lt", "le", "multiple_of", "pattern", "min_length", "max_length", "tz")
    return isinstance(note, msgspec.Meta) and any(getattr(note, n) is not None for n in limits)


def _is_choice(kind: Any) -> bool:
    return is_union(kind) and sum(each is not NoneType for each in get_args(kind)) > 1


def _names_by_key(cls: Any) -> dict[str, str]:
    return {member.key: member.name for member in members_of(cls) or ()}


def _check_number(sent: Any, built: Any) -> None:
    """What one member of a union refuses, pydantic may convert for another: 0 to False, say."""
    if isinstance(built, float) and not isfinite(built):
        raise ValueError(f"Expected a finite number, got {sent}")
    if {type(sent), type(built)} in ({bool, int}, {bool, float}):
        raise ValueError(f"{to_text(sent)} is not allowed")


def _pairs(value: Any, built: Any, names: dict[type, dict[str, str]]) -> Iterator[tuple[Any, Any]]:
    """Each piece of the JSON, with what was built from it."""
    if getattr(built, "__pydantic_root_model__", False):
        built = built.root
    yield value, built
    if isinstance(value, list) and isinstance(built, list | tuple):
        for each, part in zip(value, built, strict=False):
            yield from _pairs(each, part, names)
    elif isinstance(value, dict) and (isinstance(built, dict) or type(built) in names):
        parts = _parts(value, built, names)
        for key, each in value.items():
            yield from _pairs(each, parts.get(key, _DROPPED), names)


def _parts(value: JSON, built: Any, names: dict[type, dict[str, str]]) -> JSON:
    if not isinstance(built, dict):
        fields = {key: getattr(built, name, None) for key, name in names[type(built)].items()}
        return fields | (getattr(built, "model_extra", None) or {})
    if built.keys() <= value.keys():
        return built
    return dict(zip(value, built.values(), strict=False))  # its keys have become numbers or dates


def _add_notes_to_fields(root: JSON, cls: Any) -> None:
    is_root = root.get("title") == cls.__name__
    own = root if is_root else root.get("$defs", {}).get(cls.__name__, {})
    for member in members_of(cls) or ():
        if field := own.get("properties", {}).get(member.key):
            _add_notes(field, member.hint)


def _add_notes(schema: JSON, hint: Any) -> None:
    """Adds what pydantic leaves out: text in `Annotated`, and the form of a decimal."""
    parts = list(everything_in(hint, in_classes=False))
    if said := " ".join(part for part in parts if isinstance(part, str)):
        schema.setdefault("description", said)
    if Decimal in parts and str not in parts:
        for option in schema.get("anyOf", ()):
            if option == {"type": "string"}:
                option["pattern"] = DECIMAL_PATTERN
