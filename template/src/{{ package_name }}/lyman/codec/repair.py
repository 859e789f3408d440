"""Mends a model's JSON where the schema leaves one reading, and refuses names it does not know."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from .json import JSON, decode_unique, to_text
from .schemas import branches, nullable

_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
}
# With one of these, an object may have fields that its `properties` does not list.
_MORE_FIELDS = {"patternProperties", "if", "dependencies", "dependentRequired"}


def repair(value: Any, schema: Any, *, typed: bool, path: str = "") -> Any:
    """`typed` says that the schema describes a class, which would drop a field that it lacks."""
    if not isinstance(schema, dict) or value is None:
        return value
    options = branches(schema)
    if all("type" in option for option in options):
        value = _converted(value, {option["type"] for option in options})
    fitting = [option for option in options if has_type(value, option)]
    if not fitting or not isinstance(value, list | dict):
        return value
    if len(fitting) > 1:
        return _repair_union(value, fitting, typed, path)
    return _repair_inside(value, fitting[0], typed, path)


def misfit(value: Any, schema: Any, path: str = "") -> str | None:
    """What in `value` is not of a JSON type or a choice that `schema` names, if anything."""
    if not isinstance(schema, dict):
        return None
    options = branches(schema)
    fitting = [option for option in options if has_type(value, option)]
    if not fitting:
        wanted = " or ".join(dict.fromkeys(option["type"] for option in options))
        return f"`{path or 'the value'}` must be of type {wanted}"
    problems = [_misfit_inside(value, option, path, len(fitting) > 1) for option in fitting]
    return problems[0] if all(problems) else None


def _misfit_inside(value: Any, schema: JSON, path: str, in_union: bool) -> str | None:
    for place, each, inner in _members(value, schema, path):
        if problem := misfit(each, inner, place):
            return problem
        # A field with one allowed value is a tag, which says what the object is.
        tags = inner.get("enum", [inner.get("const", each)]) if isinstance(inner, dict) else []
        if in_union and len(tags) == 1 and each not in tags:
            return f"`{place}` must be {to_text(tags[0])}"
    return None


def _members(value: Any, schema: JSON, path: str) -> list[tuple[str, Any, Any]]:
    """The place, value and schema of each member of a list or object."""
    if isinstance(value, dict):
        fields = schema.get("properties", {})
        others = None if "patternProperties" in schema else schema.get("additionalProperties")
        return [(_place(path, n), each, fields.get(n, others)) for n, each in value.items()]
    if isinstance(value, list):
        first, others = schema.get("prefixItems", []), schema.get("items")
        return [
            (f"{path}[{at}]", each, first[at] if at < len(first) else others)
            for at, each in enumerate(value)
        ]
    return []


def _place(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def has_type(value: Any, option: JSON) -> bool:
    if option.get("format") == "decimal" and type(value) in _TYPES["number"]:
        return True
    return "type" not in option or type(value) in _TYPES.get(option["type"], ())


def _converted(value: Any, wanted: set[str]) -> Any:
    if isinstance(value, str) and "string" not in wanted:  # a number or list sent as a string
        with suppress(ValueError):
            if not isinstance(inner := decode_unique(value), str):
                value = inner
    if type(value) is float and "number" not in wanted and value.is_integer():
        return int(value) if abs(value) < 2**53 else value  # past that, digits were lost
    return value


def _repair_union(value: Any, options: list[JSON], typed: bool, path: str) -> Any:
    """The reading that needs no mending, or else the first. One option must know every name."""
    elsewhere = [] if typed else [name for each in options for name in each.get("properties", ())]
    readings, problems = [], []
    for option in options:
        try:
            mended = _repair_inside(value, option, typed, path, elsewhere)
        except ValueError as error:
            problems.append(str(error))
            continue
        if problem := _misfit_inside(mended, option, path, in_union=True):
            problems.append(problem)
        else:
            readings.append(mended)
    if not readings:
        reasons = "; or ".join(dict.fromkeys(problems))
        raise ValueError(f"`{path or 'the value'}` fits none of its forms: {reasons}")
    return next((reading for reading in readings if reading == value), readings[0])


def _repair_inside(
    value: Any, schema: JSON, typed: bool, path: str, also_known: Collection[str] = ()
) -> Any:
    members = _members(value, schema, path)
    if isinstance(value, list):
        return [repair(each, inner, typed=typed, path=place) for place, each, inner in members]
    fields, required = schema.get("properties", {}), schema.get("required", ())
    absent = [name for name in required if name not in value]
    known = {*fields, *required, *also_known} if _is_closed(schema, typed) else value
    # A misspelt optional field would otherwise be dropped, and its default used in silence.
    problems = [f"unknown field `{_place(path, n)}`" for n in value if n not in known]
    needed = [name for name in absent if not nullable(fields.get(name))]
    problems += [f"missing field `{_place(path, name)}`" for name in needed]
    if problems:
        raise ValueError(", ".join(problems[:20]))
    mended: JSON = dict.fromkeys(absent)  # the model was told that these are optional
    for name, (place, each, inner) in zip(value, members, strict=True):
        is_optional = name in fields and name not in required
        if each is None and is_optional and misfit(None, inner):
            continue  # null for an optional field means "leave it out"
        mended[name] = repair(each, inner, typed=typed, path=place)
    return mended


def _is_closed(schema: JSON, typed: bool) -> bool:
    """An object that lists fields takes no others, unless it says so."""
    if schema.keys() & _MORE_FIELDS:
        return False
    lists_fields = "properties" in schema if typed else bool(schema.get("properties"))
    return schema.get("additionalProperties", not lists_fields) is False
