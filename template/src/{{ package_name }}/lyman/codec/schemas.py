"""Reads JSON Schemas: their references, their alternatives and the spellings of each draft."""

import re
from collections.abc import Callable
from functools import reduce
from typing import Any
from urllib.parse import unquote

from .json import JSON

CLASS_OR_ESCAPE = r"\[(?:\\.|[^\]\\])*\]|\\."  # in a `pattern`

_TYPE_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_ONE_OR_MORE = (
    *("items", "prefixItems", "additionalItems", "additionalProperties", "contains"),
    *("propertyNames", "anyOf", "oneOf", "allOf", "not", "if", "then", "else"),
)
_BY_NAME = ("properties", "patternProperties", "dependencies")
_AFTER_DRAFT_7 = {
    *("dependentSchemas", "minContains", "maxContains", "$dynamicRef"),
    *("unevaluatedItems", "unevaluatedProperties"),
}
_ANNOTATIONS = {"title", "description", "default", "examples"}


def with_children(schema: JSON, change: Callable[[JSON], JSON]) -> JSON:
    """A copy of `schema` in which each schema directly inside it has been changed."""

    def changed(child: Any) -> Any:
        if isinstance(child, list):
            return [changed(each) for each in child]
        return change(child) if isinstance(child, dict) else child

    children = {key: changed(schema[key]) for key in _ONE_OR_MORE if key in schema}
    for key in _BY_NAME:
        if key in schema:
            children[key] = {name: changed(child) for name, child in schema[key].items()}
    return {**schema, **children}


def inline(root: JSON, within: tuple[str, ...] = (), part: JSON | None = None) -> JSON:
    """`root` with each reference replaced by its target, since `$ref` confuses vLLM."""

    def inline_child(child: JSON) -> JSON:
        return inline(root, within, child)

    schema = root if part is None else part
    own = {k: v for k, v in schema.items() if k not in ("$ref", "$defs", "definitions")}
    own = _with_numeric_bounds(with_children(own, inline_child))
    if (reference := schema.get("$ref")) is None:
        return own
    if reference in within:
        raise TypeError(f"{reference.rpartition('/')[2] or 'the schema'} contains itself")
    target = inline(root, (*within, reference), _target(root, reference))
    if (own.keys() & target.keys()) - _ANNOTATIONS:  # both hold, so neither may replace the other
        return {**merged(target, own), "allOf": [target, own]}
    return {**target, **own}


def _target(root: JSON, reference: str) -> JSON:
    target: Any = {"#": root}
    try:
        for step in unquote(reference).split("/"):
            key = step.replace("~1", "/").replace("~0", "~")
            target = target[int(key) if isinstance(target, list) else key]
    except LookupError, ValueError:
        raise TypeError(f"the reference {reference} is not within the schema") from None
    if isinstance(target, bool):
        return {} if target else {"not": {}}
    return dict(target)


def _with_numeric_bounds(schema: JSON) -> JSON:
    """In draft 4, `exclusiveMinimum` is a switch on `minimum`. Since then it is the number."""
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    return schema


def in_draft_7(schema: JSON) -> JSON:
    """For the validator, which would skip a newer keyword in silence."""
    if newer := schema.keys() & _AFTER_DRAFT_7:
        raise TypeError(f"{min(newer)} is not supported")
    old = with_children(schema, in_draft_7)
    for annotation in ("$schema", "contentEncoding", "contentMediaType"):  # it acts on these
        old.pop(annotation, None)
    if "pattern" in old:
        old["pattern"] = re.sub(CLASS_OR_ESCAPE, _with_dollars_escaped, old["pattern"])
    if "prefixItems" in old:
        old |= {"items": old.pop("prefixItems"), "additionalItems": old.get("items", True)}
    if "dependentRequired" in old:
        old["dependencies"] = old.get("dependencies", {}) | old.pop("dependentRequired")
    return old


def _with_dollars_escaped(found: re.Match[str]) -> str:
    """The validator takes every bare `$` for the end of the text, even in a class."""
    return re.sub(r"(?<!\\)\$", r"\\$", found[0])


def merged(first: JSON, second: Any) -> JSON:
    """One schema with the keywords and the fields of both. It may allow more than both do."""
    if not isinstance(second, dict):
        return first
    both = {**first, **second}
    if "required" in first and "required" in second:
        both["required"] = list(dict.fromkeys([*first["required"], *second["required"]]))
    if "properties" in first and "properties" in second:
        fields = both["properties"] = dict(first["properties"])
        for name, field in second["properties"].items():
            earlier = fields.get(name)
            fields[name] = merged(earlier, field) if isinstance(earlier, dict) else field
    return both


def flattened(schema: JSON) -> JSON:
    """`schema` with the parts of its `allOf` merged into it."""
    if "allOf" not in schema:
        return schema
    parts = [flattened(part) for part in schema["allOf"] if isinstance(part, dict)]
    return reduce(merged, [*parts, without(schema, "allOf")], {})


def without(schema: JSON, *keywords: str) -> JSON:
    return {key: value for key, value in schema.items() if key not in keywords}


def branches(schema: JSON) -> list[JSON]:
    """The alternatives that `schema` allows, however it spells them."""
    schema = flattened(schema)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        shared = without(schema, "anyOf", "oneOf", *_ANNOTATIONS, "discriminator")
        allowed = [merged(shared, option) for option in options if option is not False]
        return [each for option in allowed for each in branches(option)]
    if isinstance(schema.get("type"), list):
        return [{**schema, "type": name} for name in schema["type"]]
    values = schema.get("enum", [schema.get("const", ...)])
    if "type" not in schema and values and all(type(value) in _TYPE_NAMES for value in values):
        return [
            {**schema, "type": _TYPE_NAMES[kind], "enum": [v for v in values if type(v) is kind]}
            for kind in dict.fromkeys(map(type, values))
        ]
    return [schema]


def nullable(schema: Any) -> bool:
    return isinstance(schema, dict) and any(b.get("type") == "null" for b in branches(schema))
