"""Finds the one JSON value that a reply gives, where a model has put words around it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from .json import JSON, DuplicateKeyError, decode, decode_unique
from .repair import has_type
from .schemas import branches

_STRING = r'"(?:[^"\\]|\\.)*"?'
_REFUSAL = (
    r"(?i)\b(?:(?:I|we)(?: am| are|'m|'re)?(?: \w+ly| afraid I)? "
    r"(?:can ?not|can't|could ?n[o']t|won't|will not|unable|not able|(?:must|have to) \w*cline"
    r"|refuse|do ?n[o']t (?:have|know)|need more)"
    r"|(?:I'm|I am) sorry|sorry,|(?:not enough|insufficient) (?:information|data|details?|context)"
    r"|(?:impossible|not possible|unable) to (?:tell|say|determine|classify|answer|extract))"
)
_EXAMPLE = (
    r"(?i)\b(?:e[xj][ae]mpl\w*|esempio|beispiel\w*|e\.g\.|for instance|hypothetical\w*"
    r"|placeholders?|illustrat\w*|dummy|(?:a|this|the following) (?:sample|template)"
    r"|(?:would|might|could|should) (?:be|look|have)|looks? (?:something )?like|something like)"
)


def value_in(text: str, schema: JSON) -> Any:
    """The JSON that is all of `text`, or stands apart in it. Raises ValueError if there is none."""
    try:
        return decode_unique(text)
    except DuplicateKeyError:
        raise
    except ValueError as error:
        why = f"it is not JSON ({error})"
    found = _on_own_lines(text, schema)
    parts = found[0] if len(found) == 1 else _in_fence(text)
    if parts is None:
        raise ValueError(why)
    before, written, after = parts
    value = decode_unique(written)
    if _on_own_lines(f"{before}\n{after}", schema) or _names_a_field(before + after, value):
        raise ValueError("it holds more than one value")
    if _is_quoted(before, after):
        raise ValueError("it only quotes JSON, and does not give it as the answer")
    return value


def _on_own_lines(text: str, schema: JSON) -> list[tuple[str, str, str]]:
    """Up to two values of a type that `schema` allows, each with the text before and after it."""
    lines, options, found = text.split("\n"), branches(schema), []
    for start, end in _blocks(lines):
        written = "\n".join(lines[start:end])
        with suppress(ValueError):
            value = decode(written)
            if any(has_type(value, option) for option in options):
                found.append(("\n".join(lines[:start]), written, "\n".join(lines[end:])))
        if len(found) == 2:
            break
    return found


def _blocks(lines: list[str]) -> Iterator[tuple[int, int]]:
    """Runs of lines whose brackets close, so that a piece of a broken value is never a value."""
    start = depth = 0
    for at, line in enumerate(lines):
        bare = re.sub(_STRING, "", line)
        depth += bare.count("{") + bare.count("[") - bare.count("}") - bare.count("]")
        if depth <= 0:
            yield start, at + 1
            start, depth = at + 1, 0


def _in_fence(text: str) -> tuple[str, str, str] | None:
    """A code fence may share its line with the value, unless it stands within a sentence."""
    before, _, rest = text.partition("```")
    fenced, _, after = rest.rpartition("```")
    if not fenced or (before.rpartition("\n")[2].strip() and after.partition("\n")[0].strip()):
        return None
    language = r"\A[A-Za-z]\w*(?=\s*[^\w\s]|\s+\w)"
    return before, re.sub(language, "", fenced), after


def _names_a_field(prose: str, value: Any) -> bool:
    quoted_keys = re.findall(r'\{\s*"([^"\n]*)"\s*:', prose)
    return isinstance(value, dict) and any(key in value for key in quoted_keys)


def _is_quoted(before: str, after: str) -> bool:
    """Whether the words around a value decline to answer, or call it an example."""
    leading, following = _sentences(before), _sentences(after)
    if re.search(_REFUSAL, " ".join(leading + following)):
        return True
    if leading and re.search(_EXAMPLE, leading[-1]):
        return True
    disclaimer = r"(?i)(?:but|however)\b|.*\b(?:just|only|merely) an? (?:example|placeholder)"
    return bool(following and re.match(disclaimer, following[0]))


def _sentences(prose: str) -> list[str]:
    words = re.sub(r"```\w*", "", prose).replace("’", "'")
    return [each.strip() for each in re.split(r"\n|(?<=\w\w[.!?]) ", words) if each.strip()]
