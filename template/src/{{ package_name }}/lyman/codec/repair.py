"""Mends a model's JSON where the schema leaves one reading, and refuses names it does not know."""

from contextlib import suppress
from typing import Any

from .json import JSON, decode
from .schemas import branches, nullable

_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
}


def repair(value: Any, schema: Any, path: str = "") -> Any:
    if not isinstance(schema, dict) or value is None:
        return value
    options = branches(schema)
    wanted = {option.get("type") for option in options}
    if wanted & {None}:
        return value
    if isinstance(value, str) and "string" not in wanted:  # a number or list sent as a string
        with suppress(ValueError):
            if not isinstance(inner := decode(value), str):
                value = inner
    if type(value) is float and "number" not in wanted and value.is_integer():
        value = int(value) if abs(value) < 2**53 else value  # past that, digits were lost
    fitting = [option for option in options if type(value) in _TYPES.get(option["type"], ())]
    if len(fitting) != 1:
        return value
    if isinstance(value, list):
        items = fitting[0].get("items")
        return [repair(each, items, f"{path}[{at}]") for at, each in enumerate(value)]
    return _repair_object(value, fitting[0], path) if isinstance(value, dict) else value


def _repair_object(value: JSON, schema: JSON, path: str) -> JSON:
    fields, required = schema.get("properties", {}), schema.get("required", ())
    prefix = f"{path}." if path else ""
    # A misspelt optional field would otherwise be dropped, and its default used in silence.
    others = schema.get("additionalProperties", "properties" not in schema)
    closed = others is False and "patternProperties" not in schema
    problems = [f"unknown field `{prefix}{n}`" for n in value if closed and n not in fields]
    absent = [name for name in required if name not in value]
    problems += [f"missing field `{prefix}{n}`" for n in absent if not nullable(fields.get(n))]
    if problems:
        raise ValueError(", ".join(problems[:20]))
    mended: JSON = dict.fromkeys(absent)  # the model was told that these are optional
    for name, each in value.items():
        if each is None and name in fields and name not in required and not nullable(fields[name]):
            continue  # null for an optional field means "leave it out"
        mended[name] = repair(each, fields.get(name, others), prefix + name)
    return mended
