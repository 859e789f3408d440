"""Rewrites a JSON Schema into a form that every local server and chat template accepts.

The result may allow more than the original, against which a model's JSON is still checked.
"""

import re
from math import inf
from typing import Any

from .json import JSON, decode, encode, to_text
from .schemas import CLASS_OR_ESCAPE, branches, flattened, merged, nullable, with_children, without

# Ollama strips these from a tool's parameters, so the description says them too.
_LIMITS = {
    "format": "Format",
    "pattern": "Pattern",
    "minimum": "Minimum",
    "exclusiveMinimum": "Greater than",
    "maximum": "Maximum",
    "exclusiveMaximum": "Less than",
    "multipleOf": "Multiple of",
    "minLength": "Minimum length",
    "maxLength": "Maximum length",
    "minItems": "Minimum items",
    "maxItems": "Maximum items",
    "prefixItems": "Items in order",
    "default": "Default",
}
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems")
_BOUNDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum")
_MAX_COUNT = 256  # llama.cpp writes a rule for each repetition, and gives up near 2,000
# To llama.cpp, `{}` means any object, and `true` is an error.
_ANYTHING = {"description": "Any JSON value."}

# The regular expressions that llama.cpp turns into a sound grammar. `.` and `[^…]` are not among
# them, as there they also match the quote that should end the string.
_CLASS = r"\[(?!\^)[\w !#-/:-@^`{-~]+\]"
_ATOM = rf"(?:{_CLASS}|[\w !#%&',/:;<=>@~-]|\))(?:[*+?]|\{{\d\d?(?:,\d?\d?)?\}})?"
_SIMPLE_PATTERN = rf"(?a)\^(?:{_ATOM}|\((?:\?:)?|\|)+\$"


def for_tool(schema: JSON) -> JSON:
    """A tool's parameters, as the model is shown them."""
    return _portable(_without_nulls(_as_one_object(schema)), explain=True, is_root=True)


def for_response_format(schema: JSON) -> JSON:
    """Limits need no explaining here, as the prompt has the whole schema."""
    return _portable(schema, explain=False, is_root=False)


def in_todays_form(request: JSON) -> JSON:
    """A recorded request with its schemas rewritten, as an older trace lacks some of the rules."""
    body: JSON = decode(encode(request))
    for tool in body.get("tools", ()):
        if "parameters" in (function := tool.get("function", {})):
            function["parameters"] = for_tool(function["parameters"])
    if "schema" in (wanted := body.get("response_format", {}).get("json_schema", {})):
        wanted["schema"] = for_response_format(wanted["schema"])
    return body


def _as_one_object(schema: JSON) -> JSON:
    """Chat templates read only the `properties` of a tool, so those of alternatives join them."""
    schema = flattened(schema)
    whole = without(schema, "anyOf", "oneOf")
    if options := schema.get("anyOf") or schema.get("oneOf"):
        _explain(whole, "One of", options)
        fields: JSON = {}
        for option in branches(schema):
            for name, field in option.get("properties", {}).items():
                if field not in fields.setdefault(name, []):
                    fields[name].append(field)
        whole["properties"] = {name: _any_of(each) for name, each in fields.items()}
    return whole


def _any_of(options: list[JSON]) -> JSON:
    return options[0] if len(options) == 1 else {"anyOf": options}


def _without_nulls(schema: JSON) -> JSON:
    """Null types crash Gemma's templates, so a nullable field becomes a plain optional one."""
    schema = flattened(schema)
    options = [each for each in branches(schema) if each.get("type") != "null"] or [schema]
    if options != [schema]:
        rest = without(schema, "anyOf", "oneOf", "type", "enum")
        if len(options) > 1:  # each option has the keywords that stood beside it
            rest = without(rest, "properties", "required")
        schema = {**rest, **_any_of(options)}
    shown = without(with_children(schema, _without_nulls), "title", "$schema")
    if "enum" in shown:
        shown.pop("const", None)
    if shown.get("default", ...) is None:
        del shown["default"]
    if shown.get("type") == "object":
        fields = schema.get("properties", {})
        shown.setdefault("properties", {})  # LM Studio insists
        if "required" in shown:
            shown["required"] = [n for n in shown["required"] if not nullable(fields.get(n))]
    return shown


def _portable(schema: JSON, *, explain: bool, is_root: bool) -> JSON:
    def portable_child(child: JSON) -> JSON:
        return _portable(child, explain=explain, is_root=False)

    shown = with_children(_without_booleans(flattened(schema)), portable_child)
    if explain:
        for keyword, label in _LIMITS.items():
            if keyword in shown:
                _explain(shown, label, shown[keyword])
    if "pattern" in shown:
        shown["pattern"] = _respelt(shown["pattern"])
    shown = {key: value for key, value in shown.items() if _is_enforceable(shown, key)}
    if shown.get("properties") == {} and not is_root:  # llama.cpp would allow only `{}`
        shown.setdefault("additionalProperties", True)
    return shown or dict(_ANYTHING)


def _without_booleans(schema: JSON) -> JSON:
    """llama.cpp answers 400 to `true` or `false` in place of a schema."""
    schema = dict(schema)
    if isinstance(schema.get("items"), list):  # a tuple, before draft 2020
        schema["prefixItems"] = schema.pop("items")
    if schema.get("items") is False:
        schema["maxItems"] = len(schema.get("prefixItems", ()))
    if "prefixItems" in schema and isinstance(schema.get("items"), dict):
        schema["items"] = {"anyOf": [*schema.pop("prefixItems"), schema["items"]]}
    if isinstance(schema.get("items"), bool):
        del schema["items"]
    for key in schema.keys() & {"anyOf", "oneOf", "prefixItems"}:
        schema[key] = [merged({}, each) for each in schema[key] if each is not False]
    if "properties" in schema:
        fields = schema["properties"].items()
        schema["properties"] = {n: merged({}, each) for n, each in fields if each is not False}
    return schema


def _explain(schema: JSON, label: str, value: Any) -> None:
    description = str(schema.get("description") or "")
    if f"{label}: " not in description:
        said = value if label in ("Format", "Pattern") else to_text(value)
        stop = "." if description[-1:].isalnum() else ""
        schema["description"] = f"{description}{stop} {label}: {said}".lstrip()


def _respelt(pattern: str) -> str:
    """`pattern` with classes in place of the escapes that llama.cpp's grammar does not know."""

    def respell(found: re.Match[str]) -> str:
        text = found[0].replace(r"\d", "0-9")
        text = re.sub(r"\\([.+*?()$/|{}])", r"\1", text)
        is_class = found[0].startswith("[")
        return text if is_class or text == found[0] else f"[{text}]"

    return re.sub(CLASS_OR_ESCAPE, respell, pattern)


def _is_enforceable(schema: JSON, keyword: str) -> bool:
    """Whether llama.cpp can make a grammar of the keyword. If not, it refuses the request."""
    value = schema[keyword]
    if keyword == "pattern":
        return bool(re.fullmatch(_SIMPLE_PATTERN, value)) and not _has_outer_choice(value)
    if keyword in _COUNTS:
        least, most = schema.get(f"min{keyword[3:]}", 0), schema.get(f"max{keyword[3:]}", inf)
        # It never finishes the grammar for a minimum that is above the maximum.
        return type(value) is int and value <= _MAX_COUNT and 0 <= least <= most
    if keyword == "additionalProperties" and value is not False:
        # To tell other names from the listed ones, it puts those in brackets with no escaping.
        return all(re.fullmatch(r"(?a)[\w .$@-]*", name) for name in schema.get("properties", ()))
    if keyword in _BOUNDS and schema.get("type") == "integer":
        return isinstance(value, int | float) and abs(value) < 2**53 and value == int(value)
    if keyword in ("format", "description"):
        return isinstance(value, str)
    return value != [] or keyword not in ("enum", "anyOf", "oneOf")


def _has_outer_choice(pattern: str) -> bool:
    """In `^a|b$`, each side has only one anchor."""
    depth = 0
    for character in re.sub(_CLASS, "", pattern):
        depth += (character == "(") - (character == ")")
        if character == "|" and depth == 0:
            return True
    return False
