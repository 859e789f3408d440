"""The shape of a Python type.

msgspec ignores pydantic's limits, pydantic ignores msgspec's, and msgspec refuses most unions. So
a type that mixes them is taken apart here, and each part goes to the library that knows it.
"""

from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from inspect import cleandoc
from pathlib import PurePath
from types import NoneType
from typing import Any, Literal, get_args, get_origin

import msgspec

from .hints import (
    DECIMAL_PATTERN,
    Member,
    annotated,
    everything_in,
    is_pydantic,
    is_union,
    members_of,
    unwrapped,
)
from .json import JSON, encode
from .models import by_pydantic, is_msgspec_limit
from .repair import repair
from .schemas import inline, without
from .shapes import Field, Shape, of_fields

_CONTAINERS = {"object": dict, "array": list}


def of_type(hint: Any, within: tuple[Any, ...] = ()) -> Shape:
    """Raises TypeError for a type that JSON cannot describe."""
    if _suits_msgspec(hint):
        return _by_msgspec(hint)
    kind, notes = unwrapped(hint)
    if kind in within:
        raise TypeError(f"{getattr(kind, '__name__', kind)} contains itself")
    limits = [note for note in notes if isinstance(note, msgspec.Meta)]
    if any(map(is_pydantic, [kind, *notes])):
        shape = _of_theirs(kind, notes, limits, within)
    else:
        shape = _of_parts(kind, limits, (*within, kind))
    said = " ".join(note for note in notes if isinstance(note, str))
    return shape.updated({"description": said}) if said else shape


def _suits_msgspec(hint: Any) -> bool:
    for each in everything_in(hint):
        if isinstance(each, str) or is_pydantic(each) or each is Decimal or _is_path(each):
            return False
        for member in members_of(each) or ():
            check_default(member.default)
    try:
        msgspec.json.Decoder(hint)
    except TypeError:
        return False
    return True


def check_default(default: Any) -> None:
    if type(default).__name__ == "FieldInfo":
        raise TypeError("pydantic's Field is no default; write Annotated[T, Field(…)]")


def _is_path(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, PurePath)


def _by_msgspec(kind: Any, *limits: msgspec.Meta) -> Shape:
    hint = annotated(kind, limits)
    schema = inline(msgspec.json.schema(hint, schema_hook=_refuse))
    return Shape(schema, partial(msgspec.convert, type=hint, str_keys=True))


def _of_theirs(
    kind: Any, notes: list[Any], limits: list[msgspec.Meta], within: tuple[Any, ...]
) -> Shape:
    """pydantic builds the value, once it has passed any of msgspec's limits."""
    shape = by_pydantic(annotated(kind, notes))
    if not any(map(is_msgspec_limit, [*limits, *everything_in(kind)])):
        return shape
    if is_pydantic(kind):
        raise TypeError(f"{kind.__name__} would ignore msgspec.Meta; use Field for limits")
    return _also_checked(shape, _of_parts(kind, limits, (*within, kind)))


def _refuse(kind: Any) -> JSON:
    raise TypeError(f"{getattr(kind, '__qualname__', kind)} has no JSON form")


def _then(first: Shape, make: Callable[[Any], Any]) -> Shape:
    def build(value: Any) -> Any:
        return make(first.build(value))

    return Shape(first.exact, build)


def _also_checked(shape: Shape, check: Shape) -> Shape:
    def build(value: Any) -> Any:
        check.build(value)
        return shape.build(value)

    return Shape({**shape.exact, **check.exact}, build)


def _of_parts(kind: Any, limits: list[msgspec.Meta], within: tuple[Any, ...]) -> Shape:
    arguments = get_args(kind)
    if is_union(kind):
        return _of_union(arguments, limits, within)
    if kind is Decimal:
        return _then(_by_msgspec(kind, *limits), _finite).updated({"pattern": DECIMAL_PATTERN})
    if _is_path(kind):
        return _then(_by_msgspec(str, *limits), kind)
    members = members_of(kind)
    if _suits_msgspec(kind) or (members is None and not arguments):
        return _by_msgspec(kind, *limits)
    shape = _of_container(kind, within) if members is None else _of_class(kind, members, within)
    if limits:
        return _also_checked(shape, _by_msgspec(_CONTAINERS[shape.exact["type"]], *limits))
    return shape


def _finite(number: Decimal) -> Decimal:
    if not number.is_finite():
        raise ValueError(f"Expected a finite number, got {number}")
    return number


def _of_union(kinds: tuple[Any, ...], limits: list[msgspec.Meta], within: tuple[Any, ...]) -> Shape:
    """The first member that takes the value as it is, with every name in it, builds it."""
    hints = [each for each in kinds if each not in (NoneType, msgspec.UnsetType)]
    options = [of_type(annotated(each, limits), within) for each in hints]

    def build(value: Any) -> Any:
        if value is None and NoneType in kinds:
            return None
        if len(options) == 1:
            return options[0].build(value)
        problems = []
        for option in options:
            try:
                if repair(value, option.exact, typed=True) == value:
                    return option.build(value)
            except ValueError as error:
                problems.append(str(error))
        raise ValueError("; or ".join(dict.fromkeys(problems)) or "It fits none of its forms")

    schemas = list({encode(option.exact): option.exact for option in options}.values())
    if NoneType in kinds:
        schemas.append({"type": "null"})
    return Shape({"anyOf": schemas} if len(schemas) > 1 else schemas[0], build)


def _of_container(kind: Any, within: tuple[Any, ...]) -> Shape:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is tuple and arguments[-1] is not ...:
        places = [str(at) for at in range(len(arguments))]
        members = [Member(at, at, hint, True) for at, hint in zip(places, arguments, strict=True)]
        shape = _then(_as_array(_fields(members, within)), _as_tuple)
        return shape.updated({"items": False})
    # msgspec knows which class stands for an abstract one, such as list for Sequence.
    blank = _by_msgspec(origin)
    if issubclass(origin, Mapping):
        key, item = (of_type(each, within) for each in arguments)
        names = without(key.exact, "type") if key.exact.get("type", "string") == "string" else {}
        schema = {**blank.exact, "propertyNames": names} if names else blank.exact
        schema = {**schema, "additionalProperties": item.exact}
        return Shape(schema, partial(_build_mapping, key, item))
    item, make = of_type(arguments[0], within), type(blank.build([]))

    def build_items(values: list[Any]) -> Any:
        return make(map(item.build, values))

    return _then(_by_msgspec(list), build_items).updated({"items": item.exact, **blank.exact})


def _as_tuple(built: JSON) -> tuple[Any, ...]:
    return tuple(built.values())


def _build_mapping(key: Shape, item: Shape, value: Any) -> dict[Any, Any]:
    built = {key.read(k): item.build(v) for k, v in msgspec.convert(value, dict).items()}
    if len(built) < len(value):
        raise ValueError("Two keys mean the same")
    return built


def _of_class(kind: Any, members: list[Member], within: tuple[Any, ...]) -> Shape:
    cls = get_origin(kind) or kind
    fields = _fields(members, within)
    config = getattr(cls, "__struct_config__", None)
    if config and config.tag_field:
        tag = of_type(Literal[config.tag])
        fields.insert(0, Field("", config.tag_field, tag, required=True))

    def make(built: JSON) -> Any:
        built.pop("", None)  # the tag, which the class knows
        return cls(**built)

    is_array = issubclass(cls, tuple) or (config and config.array_like)
    shape = _then(_as_array(fields) if is_array else of_fields(fields), make)
    about = {"title": cls.__name__}
    if cls.__doc__ and not cls.__doc__.startswith(f"{cls.__name__}("):  # not one made for it
        about["description"] = cleandoc(cls.__doc__)
    return Shape({**about, **shape.exact}, shape.build)


def _fields(members: list[Member], within: tuple[Any, ...]) -> list[Field]:
    for member in members:
        check_default(member.default)
    return [Field(m.name, m.key, of_type(m.hint, within), m.required, m.default) for m in members]


def _as_array(fields: list[Field]) -> Shape:
    by_name, keys = of_fields(fields), [field.key for field in fields]
    lengths = msgspec.Meta(min_length=len(by_name.exact["required"]), max_length=len(keys))

    def build_named(values: list[Any]) -> Any:
        return by_name.build(dict(zip(keys, values, strict=False)))

    schema: JSON = {"type": "array", "prefixItems": [field.schema for field in fields]}
    schema |= {"minItems": lengths.min_length, "maxItems": lengths.max_length}
    return Shape(schema, _then(_by_msgspec(list, lengths), build_named).build)
