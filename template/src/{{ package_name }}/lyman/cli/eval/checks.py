"""The checks that a case can hold. Each takes its cell, and raises ValueError if that is unfit."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any
from unicodedata import normalize

from ...bulk.rows import as_text
from ...codec import decode, to_text
from ...conversation import Conversation
from ...model import unfenced
from ...text import one_line

# Given an answered turn, says what is wrong with it, or nothing.
Check = Callable[[Conversation], str]

NOT_JSON = object()


def equals(cell: Any) -> Check:
    wanted = plain(as_text(_single(cell))).strip()
    value = json_in(wanted)

    def check(turn: Conversation) -> str:
        answer = plain(turn.answer or "").strip()
        # Text stays text, as 1.10 is not 1.1, but the layout of an object is of no account.
        if answer == wanted or turn.value == wanted:
            return ""
        is_json = not isinstance(cell, str) or isinstance(value, dict | list)
        if is_json and _is_same(json_in(answer), value):
            return ""
        return f"does not equal {_quoted(wanted)}"

    return check


def contains(cell: Any) -> Check:
    wanted = [plain(text) for text in texts_in(cell)]

    def check(turn: Conversation) -> str:
        answer = plain(turn.answer or "")
        return "; ".join(f"does not contain {_quoted(w)}" for w in wanted if w not in answer)

    return check


def regex(cell: Any) -> Check:
    try:
        # A cell such as ["'] is a pattern, so only a real list is several.
        texts = [cell] if isinstance(cell, str) else texts_in(cell)
        patterns = [re.compile(normalize("NFC", text)) for text in texts]
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression ({error})") from None

    def check(turn: Conversation) -> str:
        answer = _normal(turn.answer or "").strip()  # a pattern may tell the kinds of space apart
        missed = [pattern.pattern for pattern in patterns if not pattern.search(answer)]
        return "; ".join(f"does not match {_quoted(pattern)}" for pattern in missed)

    return check


def json(cell: Any) -> Check:
    text = normalize("NFC", as_text(_single(cell)))
    try:
        wanted = decode(text)
    except ValueError as error:
        raise ValueError(f"is not JSON ({error})") from None

    def check(turn: Conversation) -> str:
        if (got := json_in(normalize("NFC", turn.answer or ""))) is NOT_JSON:
            return "is not JSON"
        return "; ".join(differences(got, wanted))

    return check


def tools(cell: Any) -> Check:
    wanted = {name for text in texts_in(cell) for name in re.split(r"[\s,;|]+", text) if name}
    if not all(re.fullmatch(r"[\w.:/-]+", name) for name in wanted):
        raise ValueError("is not a list of tools' names")

    def check(turn: Conversation) -> str:
        calls = turn.tool_calls
        called = {call["name"] for call in calls}
        if called != wanted:
            got, expected = (", ".join(sorted(names)) or "no tool" for names in (called, wanted))
            return f"called {got} instead of {expected}"
        ran = {call["name"] for call in calls if call["status"] == "ran"}
        spoilt = {call["name"]: call["status"] for call in calls if call["name"] not in ran}
        return "; ".join(f"the call to {name} ended as {spoilt[name]}" for name in spoilt)

    return check


CHECKS: dict[str, Callable[[Any], Check]] = {
    check.__name__: check for check in (equals, contains, regex, json, tools)
}


def differences(got: Any, wanted: Any, path: str = "") -> Iterator[str]:
    """Objects may have more keys, at any depth. Everything else must be the same."""
    if isinstance(wanted, dict) and isinstance(got, dict):
        for key, each in wanted.items():
            place = f"{path}.{key}" if path else key
            yield from differences(got[key], each, place) if key in got else [f"lacks {place}"]
    elif isinstance(wanted, list) and isinstance(got, list) and len(got) == len(wanted):
        for at, each in enumerate(wanted):
            yield from differences(got[at], each, f"{path}[{at}]")
    elif got != wanted or isinstance(got, bool) != isinstance(wanted, bool):
        was, instead = (one_line(to_text(each), 80) for each in (got, wanted))
        yield f"{path} is {was}, not {instead}".lstrip()


def _is_same(got: Any, wanted: Any) -> bool:
    return got is not NOT_JSON and not any([*differences(got, wanted), *differences(wanted, got)])


def json_in(text: str) -> Any:
    with suppress(ValueError):
        return decode(unfenced(text))
    return NOT_JSON


def plain(text: str) -> str:
    """Without the differences that nobody can see."""
    return _normal(text).replace("\xa0", " ")


def _normal(text: str) -> str:
    return normalize("NFC", text).replace("\r\n", "\n")


def _single(cell: Any) -> Any:
    if isinstance(cell, tuple):
        raise ValueError("is the name of several columns")
    return cell


def texts_in(cell: Any) -> list[str]:
    """One text or several: a list, a cell that holds a JSON list of strings, or several columns."""
    if isinstance(cell, str) and cell.startswith("["):
        listed = json_in(cell)
        if isinstance(listed, list) and all(isinstance(each, str) for each in listed):
            cell = listed
    members = cell if isinstance(cell, list | tuple) else [cell]
    return [text for text in map(as_text, members) if text.strip()]


def _quoted(text: str) -> str:
    return f'"{one_line(text, 80)}"'
