"""Reads a function's description and parameters from its docstring and type hints.

Only what is plainly a parameter's entry leaves the docstring, so no style of it loses any text.
"""

import builtins
import inspect
import re
from annotationlib import Format, get_annotations
from collections.abc import Callable, Mapping
from typing import Any, get_type_hints

from ..codec import JSON
from ..codec.shapes import NO_DEFAULT, Field, Shape, of_fields, of_schema
from ..codec.typed import check_default, of_type
from ..pipeline.traits import without_partial

_HEADING = r"(?i)[#* ]*(?:(?:keyword|other) )?(?:args|arguments|params|parameters)[:* ]*"
_FIELD = r"[:@](?:param|parameter|arg|keyword) +(?:(?P<type>[^:]+) )?(?P<name>\w+):(?P<text>.*)"
_NUMPY = r"(?P<name>\w+(?:, *\w+)*)(?: *:(?P<type>.*))?(?P<text>)"
_GOOGLE = r"(?:[-*+] +)?[`*]*(?P<name>\w+)[`*]* *(?:\((?P<type>.*?)\))? *(?::|[-–—]+ )(?P<text>.*)"
_TYPE_WORDS = {"optional", "required", "of", "or", "none", "string", "integer", "boolean", "number"}


def signature_of(fn: Callable[..., Any]) -> inspect.Signature:
    """Also of a function whose hints name something that is imported only for type checkers."""
    return inspect.signature(fn, annotation_format=Format.FORWARDREF)


def documentation_of(fn: Callable[..., Any], schema: JSON | None) -> tuple[str, dict[str, str]]:
    """The description, and what the docstring says of each parameter."""
    plain = without_partial(fn)
    docstrings = [plain.__doc__]
    if callable(plain) and inspect.isfunction(call := type(plain).__call__):
        docstrings.append(call.__doc__)
    docstring = "\n\n".join(inspect.cleandoc(each) for each in docstrings if each)
    hints = schema.get("properties") if isinstance(schema, dict) else _annotations(plain)
    return _split_docstring(docstring, hints if isinstance(hints, dict) else {})


def parameters_of(fn: Callable[..., Any], explanations: dict[str, str]) -> Shape:
    """The shape of `fn`'s keyword arguments. Raises TypeError for one that JSON cannot carry."""
    plain = without_partial(fn)
    if inspect.isasyncgenfunction(plain):
        raise TypeError("it is an async generator, and must return its result")
    hints, fields = _hints(plain), []
    for name, parameter in signature_of(fn).parameters.items():
        if name in getattr(fn, "keywords", ()):  # a functools.partial has been given this one
            continue
        try:
            shape = _shape_of(parameter, hints)
        except (TypeError, NameError) as error:
            raise TypeError(f"parameter {name!r} is not supported: {error}") from None
        shape = shape.updated(_explained(shape.exact, explanations.get(name)))
        required = parameter.default is parameter.empty
        default = NO_DEFAULT if required else parameter.default
        fields.append(Field(name, name, shape, required, default))
    return of_fields(fields)


def parameters_in(schema: JSON, explanations: dict[str, str]) -> Shape:
    """The shape for a hand-written schema. Raises TypeError for one that cannot be enforced."""
    whole = {"type": "object", **schema}
    if explanations:
        fields = schema["properties"].items()
        whole["properties"] = {n: _explained(field, explanations.get(n)) for n, field in fields}
    return of_schema(whole)


def _shape_of(parameter: inspect.Parameter, hints: dict[str, Any]) -> Shape:
    if parameter.name in ("self", "cls") and parameter.name not in hints:
        raise TypeError("this is a method, so list it as instance.method, and not by its class")
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise TypeError("the model can only pass arguments by name")
    if parameter.name not in hints:
        raise TypeError("it has no type hint")
    check_default(parameter.default)
    return of_type(hints[parameter.name])


def _explained(schema: Any, explanation: str | None) -> Any:
    if not explanation or not isinstance(schema, dict):
        return schema
    texts = dict.fromkeys([explanation, schema.get("description") or explanation])
    return {**schema, "description": " ".join(texts)}


def _function(plain: Any) -> Any:
    return plain if inspect.isroutine(plain) else type(plain).__call__


def _annotations(plain: Any) -> dict[str, Any]:
    """Those of the parameters alone: the return type need not exist at run time."""
    annotations = get_annotations(_function(plain), format=Format.FORWARDREF)
    return {name: hint for name, hint in annotations.items() if name != "return"}


def _hints(plain: Any) -> dict[str, Any]:
    def holder() -> None: ...

    holder.__annotations__ = _annotations(plain)
    names = getattr(inspect.unwrap(_function(plain)), "__globals__", {})
    try:
        return get_type_hints(holder, names, include_extras=True)
    except NameError as error:
        raise TypeError(f"{error}. Define or import it at the top of the module") from None


def _split_docstring(docstring: str, hints: Mapping[str, object]) -> tuple[str, dict[str, str]]:
    """The description, and the entry of each parameter. `hints` has their names and types."""
    if not any(word in docstring.lower() for word in ("arg", "param", "keyword")):
        return docstring, {}  # so most tools do not pay for compiling the expressions
    lines = docstring.splitlines()
    kept: list[str] = []
    entries: dict[str, str] = {}
    heading: list[str] = []  # of a list of parameters; it is kept only if something under it is
    style, at = None, 0
    while at < len(lines):
        line = lines[at].strip()
        is_underlined = _is_underline(lines, at + 1)
        if re.fullmatch(_HEADING, line):
            heading = lines[at : at + 1 + is_underlined]
            style, at = _NUMPY if is_underlined else _GOOGLE, at + len(heading)
            continue
        found = re.fullmatch(_FIELD, line) or (style and re.fullmatch(style, line))
        names = re.findall(r"\w+", found["name"]) if found and not is_underlined else []
        if found and names and all(name in hints for name in names):
            end = _end_of_entry(lines, at)
            for name in names:
                words = [entries.get(name, ""), _aside(found["type"], hints[name]), found["text"]]
                entries[name] = " ".join(" ".join([*words, *lines[at + 1 : end]]).split())
            at = end
            continue
        if is_underlined or re.fullmatch(r"[A-Z][\w ]*:", line):  # another section starts
            style, heading = None, []
        if line:
            kept += heading
            heading = []
        if not _repeats_a_hint(line, hints) and (line or kept[-1:] != [""]):
            kept.append(lines[at])
        at += 1
    return "\n".join(kept).strip(), entries


def _is_underline(lines: list[str], at: int) -> bool:
    return at < len(lines) and lines[at].strip().startswith("---")


def _end_of_entry(lines: list[str], start: int) -> int:
    """An entry goes on for as long as lines are indented more deeply, blank lines or not."""
    end = start + 1
    for at in range(start + 1, len(lines)):
        if lines[at].strip():
            if _indent(lines[at]) <= _indent(lines[start]):
                break
            end = at + 1
    return end


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _aside(declared: str | None, hint: object) -> str:
    """What stands in the place of the type, if it says more than the hint, as "(seconds)" does."""
    known = {*re.findall(r"\w+", str(hint).lower()), *_TYPE_WORDS, *vars(builtins)}
    words = re.findall(r"\w+", (declared or "").lower())
    return f"({declared.strip()})" if declared and not known.issuperset(words) else ""


def _repeats_a_hint(line: str, hints: Mapping[str, object]) -> bool:
    found = re.fullmatch(r"[:@]type (\w+):(.*)", line) if line.startswith((":", "@")) else None
    return bool(found and found[1] in hints and not _aside(found[2], hints[found[1]]))
