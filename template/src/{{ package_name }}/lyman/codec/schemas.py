"""Rewrites JSON Schemas into the form that every local server and chat template accepts."""

from collections.abc import Callable
from typing import Any

from .json import JSON

_TYPE_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_ONE_OR_MORE = (
    *("items", "prefixItems", "additionalItems", "additionalProperties", "contains"),
    *("propertyNames", "anyOf", "oneOf", "allOf", "not", "if", "then", "else"),
)
_AFTER_DRAFT_7 = {
    *("dependentSchemas", "minContains", "maxContains", "$dynamicRef"),
    *("unevaluatedItems", "unevaluatedProperties"),
}
_BY_NAME = ("properties", "patternProperties", "dependencies")


def _with_children(schema: JSON, change: Callable[[JSON], JSON]) -> JSON:
    def each(child: Any) -> Any:
        if isinstance(child, list):
            return [each(one) for one in child]
        return change(child) if isinstance(child, dict) else child

    children = {key: each(schema[key]) for key in _ONE_OR_MORE if key in schema}
    for key in _BY_NAME:
        if key in schema:
            children[key] = {name: each(child) for name, child in schema[key].items()}
    return {**schema, **children}


def inline(root: JSON) -> JSON:
    """`root` with each reference replaced by its target, since `$ref` confuses vLLM."""

    def expand(schema: JSON, within: tuple[str, ...] = ()) -> JSON:
        own = {k: v for k, v in schema.items() if k not in ("$ref", "$defs", "definitions")}
        own = _with_children(own, lambda child: expand(child, within))
        if (reference := schema.get("$ref")) is None:
            return own
        if reference in within:
            raise TypeError(f"{reference.rpartition('/')[2] or 'the schema'} contains itself")
        start, *keys = reference.split("/")
        target: Any = {"#": root}
        try:
            for key in (start, *keys):
                target = target[int(key) if isinstance(target, list) else key]
        except (LookupError, ValueError):
            raise TypeError(f"the reference {reference} is not within the schema") from None
        return {**expand(target, (*within, reference)), **own}

    return expand(root)


def in_draft_7(schema: JSON) -> JSON:
    """For the validator, which would skip a newer keyword in silence."""
    if newer := schema.keys() & _AFTER_DRAFT_7:
        raise TypeError(f"{min(newer)} is not supported")
    old = _with_children(schema, in_draft_7)
    if "prefixItems" in old:
        old |= {"items": old.pop("prefixItems"), "additionalItems": old.get("items", True)}
    if "dependentRequired" in old:
        old["dependencies"] = old.get("dependencies", {}) | old.pop("dependentRequired")
    return old


def branches(schema: JSON) -> list[JSON]:
    """The alternatives that `schema` allows, however it spells them."""
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return [each for option in options if isinstance(option, dict) for each in branches(option)]
    if isinstance(schema.get("type"), list):
        return [{**schema, "type": name} for name in schema["type"]]
    if "type" not in schema and (values := schema.get("enum", [schema.get("const", ...)])):
        names = {**_TYPE_NAMES, type(None): "null"}
        if all(type(value) in names for value in values):
            return [
                {**schema, "type": names[kind], "enum": [v for v in values if type(v) is kind]}
                for kind in dict.fromkeys(map(type, values))
            ]
    return [schema]


def nullable(schema: Any) -> bool:
    return isinstance(schema, dict) and any(b.get("type") == "null" for b in branches(schema))


def portable(schema: JSON) -> JSON:
    """Null types crash Gemma's templates, so a nullable field becomes a plain optional one."""
    options = [each for each in branches(schema) if each.get("type") != "null"] or [schema]
    if options != [schema]:
        rest = {k: v for k, v in schema.items() if k not in ("anyOf", "oneOf", "type", "enum")}
        schema = {**rest, **options[0]} if len(options) == 1 else {**rest, "anyOf": options}
    shown = _with_children(schema, portable)
    for noise in ("title", "$schema", "const" if "enum" in shown else ""):
        shown.pop(noise, None)
    if shown.get("default", ...) is None:
        del shown["default"]
    if shown.get("type") == "object":
        fields = schema.get("properties", {})
        shown.setdefault("properties", {})  # LM Studio insists
        if "required" in shown:
            shown["required"] = [n for n in shown["required"] if not nullable(fields.get(n))]
    return shown
