"""How today's run differs from the recorded one, as a diff that a person can read."""

from collections.abc import Iterator, Sequence
from difflib import unified_diff
from itertools import islice
from typing import Any, NamedTuple

from ..codec import JSON, decode, to_text
from ..host.secrets import encode_hidden
from ..model import same_start
from ..text import clip, printable

CONTEXT = 3  # lines
MAX_LINES = 200
MAX_WIDTH = 300


class Difference(NamedTuple):
    turn: str  # such as "Turn 3, nested turn 1"
    round: int | None
    what: str
    diff: Sequence[str] = ()

    def __str__(self) -> str:
        where = f"{self.turn}, round {self.round}" if self.round else self.turn
        return printable("\n".join([f"{where}: {self.what}.", *self.diff]))


def differences(recorded: JSON, today: JSON) -> list[str]:
    """The lines of a diff, or none if the two are the same."""
    if recorded != today:
        today = decode(encode_hidden(today))  # as a trace would hold it
    if recorded == today:
        return []
    old, new = (list(_lines(dict(sorted(each.items())), "")) for each in (recorded, today))
    # difflib is quadratic, so it gets only the start of what differs.
    skip = max(0, same_start(old, new) - CONTEXT)
    old, new = (lines[skip : skip + 10 * MAX_LINES] for lines in (old, new))
    diff = [*islice(unified_diff(old, new, n=CONTEXT, lineterm=""), 3, MAX_LINES + 4)]
    # A long line is shown from just before the place where it parts from its counterpart.
    at = next((same_start(a, b) for a, b in zip(old, new, strict=False) if a != b), 0)
    shown = ["…" if line[0] == "@" else _shortened(line, at) for line in diff[:MAX_LINES]]
    if len(diff) > MAX_LINES:
        shown.append("… and more")
    return ["--- recorded", "+++ today", *shown]


def _lines(value: Any, path: str) -> Iterator[str]:
    """`value` with one leaf to a line, and a text of several lines spread over as many."""
    if isinstance(value, dict) and value:
        for name, each in value.items():
            yield from _lines(each, f"{path}.{name}" if path else name)
    elif isinstance(value, list) and value:
        for each in value:  # by name and not by place, or one more would shift all the others
            yield from _lines(each, f"{path}[{_label(each)}]")
    elif isinstance(value, str) and "\n" in value:
        yield f"{path}:"
        yield from (f"    {line}".replace("\r", "\\r") for line in value.split("\n"))
    else:
        yield f"{path}: {to_text(value)}"


def _label(item: Any) -> str:
    if not isinstance(item, dict):
        return ""
    function = item.get("function")
    return str(function.get("name", "") if isinstance(function, dict) else item.get("role", ""))


def _shortened(line: str, at: int) -> str:
    if line[0] != " " and len(line) > at > MAX_WIDTH - 60:
        line = f"{line[:60]}…{line[at - 60 :]}"
    return clip(line, MAX_WIDTH)
