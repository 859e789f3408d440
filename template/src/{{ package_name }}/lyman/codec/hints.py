"""Takes Python's type hints apart: their notes, their arguments and the fields of a class."""

from collections.abc import Iterator, Sequence
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    NotRequired,
    Required,
    TypeVar,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

import msgspec

from .shapes import NO_DEFAULT

DECIMAL_PATTERN = r"^-?[0-9]+([.][0-9]+)?$"
_QUALIFIERS = ("Final", "Required", "NotRequired", "ReadOnly")


class Member(NamedTuple):
    """A field, as its class declares it."""

    name: str
    key: str  # in JSON
    hint: Any
    required: bool
    default: Any = NO_DEFAULT


def annotated(kind: Any, notes: Sequence[Any]) -> Any:
    return Annotated[kind, *notes] if notes else kind


def unwrapped(hint: Any) -> tuple[Any, list[Any]]:
    """The type inside `Annotated`, `NewType` and aliases, and the notes met on the way."""
    notes: list[Any] = []
    while True:
        origin = get_origin(hint)
        if origin is Annotated:
            hint, *inner = get_args(hint)
            notes = inner + notes
        elif getattr(origin, "__name__", None) in _QUALIFIERS and not isinstance(origin, type):
            (hint,) = get_args(hint)
        elif type(alias := origin or hint).__name__ == "TypeAliasType":
            bound = dict(zip(alias.__type_params__, get_args(hint), strict=False))
            hint = _filled(alias.__value__, bound)
        elif hasattr(hint, "__supertype__"):
            hint = hint.__supertype__
        else:
            return hint, notes


def everything_in(hint: Any, *, in_classes: bool = True) -> Iterator[Any]:
    """Each type and note in `hint`, at any depth."""
    waiting, seen = [hint], []
    while waiting:
        if (hint := waiting.pop()) in seen:
            continue
        seen.append(hint)
        kind, notes = unwrapped(hint)
        yield from (kind, *notes)
        if get_origin(kind) is not Literal:
            waiting += get_args(kind)
        if in_classes:
            waiting += [member.hint for member in members_of(kind) or ()]


def is_union(kind: Any) -> bool:
    return get_origin(kind) is Union


def is_pydantic(thing: Any) -> bool:
    """Whether a type or a note is one that only pydantic enforces."""
    is_theirs = type(thing).__module__.startswith(("pydantic", "annotated_types"))
    marks = ("__get_pydantic_core_schema__", "__pydantic_validator__")
    return is_theirs or any(hasattr(thing, mark) for mark in marks)


def members_of(kind: Any) -> list[Member] | None:
    """The fields of a dataclass, TypedDict, NamedTuple, Struct, attrs class or pydantic model."""
    cls = get_origin(kind) or kind
    if not isinstance(cls, type):
        return None
    if hasattr(cls, "__pydantic_fields__") or hasattr(cls, "model_fields"):
        return _of_model(cls)
    if issubclass(cls, msgspec.Struct):
        return _of_struct(kind)
    if hasattr(cls, "__dataclass_fields__"):
        return _of_dataclass(cls, _hints(kind))
    if hasattr(cls, "__attrs_attrs__"):
        return _of_attrs(cls.__attrs_attrs__, _hints(kind))
    if hasattr(cls, "__required_keys__"):
        return _of_typed_dict(cls.__required_keys__, _hints(kind))
    if hasattr(cls, "_fields") and hasattr(cls, "_field_defaults"):
        return _of_named_tuple(cls, _hints(kind))
    return None


def _of_model(cls: Any) -> list[Member]:
    members = []
    for name, field in (getattr(cls, "__pydantic_fields__", None) or cls.model_fields).items():
        hint = annotated(field.annotation, field.metadata)
        alias = getattr(field.validation_alias, "choices", [field.validation_alias])[0]
        members.append(
            Member(name, alias if isinstance(alias, str) else name, hint, field.is_required())
        )
    return members


def _of_struct(kind: Any) -> list[Member]:
    members = []
    for field in msgspec.structs.fields(kind):
        default = _default(field.default, field.default_factory)
        members.append(Member(field.name, field.encode_name, field.type, field.required, default))
    return members


def _of_named_tuple(cls: Any, hints: dict[str, Any]) -> list[Member]:
    members = []
    for name in cls._fields:
        default = cls._field_defaults.get(name, NO_DEFAULT)
        members.append(Member(name, name, hints.get(name, Any), default is NO_DEFAULT, default))
    return members


def _of_dataclass(cls: type, hints: dict[str, Any]) -> list[Member]:
    from dataclasses import MISSING, InitVar, fields

    if any(isinstance(hint, InitVar) for hint in hints.values()):
        raise TypeError(f"{cls.__name__} has an InitVar")
    members = []
    for field in fields(cls):
        required = field.default is MISSING and field.default_factory is MISSING
        default = _default(field.default, field.default_factory, absent=MISSING)
        if field.init:
            members.append(Member(field.name, field.name, hints[field.name], required, default))
    return members


def _of_attrs(fields: Any, hints: dict[str, Any]) -> list[Member]:
    members = []
    for field in fields:
        required = repr(field.default) == "NOTHING"
        default = NO_DEFAULT if required else field.default
        if field.init:
            members.append(
                Member(field.alias, field.name, hints.get(field.name, Any), required, default)
            )
    return members


def _of_typed_dict(required_keys: frozenset[str], hints: dict[str, Any]) -> list[Member]:
    members = []
    for name, hint in sorted(hints.items()):
        # Under `from __future__ import annotations`, the class itself has not seen these marks.
        mark = get_origin(get_args(hint)[0] if get_origin(hint) is Annotated else hint)
        required = mark is Required or (name in required_keys and mark is not NotRequired)
        members.append(Member(name, name, hint, required))
    return members


def _default(value: Any, factory: Any, absent: Any = msgspec.NODEFAULT) -> Any:
    if factory in (list, dict, set):  # any other may have effects, or differ each time
        return factory()
    return NO_DEFAULT if value is absent or value is msgspec.UNSET else value


def _hints(kind: Any) -> dict[str, Any]:
    hints, bound = get_type_hints(get_origin(kind) or kind, include_extras=True), _bindings(kind)
    return {name: _filled(hint, bound) for name, hint in hints.items()}


def _bindings(kind: Any) -> dict[Any, Any]:
    """What each type variable of a generic class, and of its bases, stands for."""
    cls = get_origin(kind) or kind
    own = dict(zip(getattr(cls, "__parameters__", ()), get_args(kind), strict=False))
    inherited: dict[Any, Any] = {}
    for base in getattr(cls, "__orig_bases__", ()):
        if isinstance(get_origin(base), type) and get_origin(base).__module__ != "typing":
            inherited |= _bindings(_filled(base, own))
    return inherited | own


def _filled(hint: Any, bound: dict[Any, Any]) -> Any:
    if isinstance(hint, TypeVar):
        return bound.get(hint, hint)
    variables = getattr(hint, "__parameters__", ()) if get_origin(hint) else ()
    return hint[tuple(bound.get(each, each) for each in variables)] if variables else hint
