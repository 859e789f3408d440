"""Gives native tool calls one shape, whether they come whole or in streamed fragments."""

import re
from collections.abc import Collection
from contextlib import suppress
from itertools import pairwise, repeat
from operator import attrgetter
from typing import Any

from ...codec import JSON, decode, to_text
from ...conversation import UNREADABLE
from ...text import clip

OPAQUE_FIELDS = ("extra_content", "reasoning_details")  # signatures that must go back untouched
ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "action_input", "tool_input")
JSON_STRING = r'"(?:[^"\\]++|\\.)*+"?'


def calls_in(message: JSON) -> list[JSON]:
    """The calls in a message or a delta, in the current form or the older `function_call`."""
    if calls := message.get("tool_calls"):
        return calls if isinstance(calls, list) else [calls]
    return [{"function": call}] if (call := message.get("function_call")) else []


def arguments_in(function: JSON) -> Any:
    """Missed under another name, they would leave the tool to run on its defaults."""
    return next((function[key] for key in ARGUMENT_KEYS if key in function), None)


def clean_call(raw: JSON) -> JSON:
    function = raw.get("function") or raw
    return {
        "id": str(raw.get("id") or ""),
        "type": "function",
        "function": {
            "name": str(function.get("name") or "").strip() or "unnamed",
            "arguments": _clean_arguments(arguments_in(function)),
        },
        **{name: raw[name] for name in OPAQUE_FIELDS if raw.get(name)},
    }


def _clean_arguments(sent: Any) -> str:
    """A JSON object in a string. It is mended only where there is one way to read it."""
    value = sent
    with suppress(ValueError):
        for _ in range(3):  # it may have been encoded twice
            if isinstance(value, str):
                text = value.strip()
                while text.startswith("{}") and text[2:].lstrip().startswith(("{", '"{')):
                    text = text[2:].lstrip()  # a placeholder, sent before the real arguments
                value = decode(text or "null")
                if isinstance(value, dict):
                    return text
        if value is None or isinstance(value, dict):
            return to_text(value or {})
    return unreadable(sent if isinstance(sent, str) else to_text(sent))


def unreadable(written: str) -> str:
    """Arguments that no tool accepts, in a form that every server does."""
    return to_text({UNREADABLE: clip(written, 500)})


def decode_calls(document: str) -> Any:
    """JSON whose arguments stay text. Decoded, a key that the model repeated would be lost."""
    opening = re.compile(rf'"(?:{"|".join(ARGUMENT_KEYS)})"\s*:\s*(?=\{{)')
    pieces, at = [], 0
    while found := opening.search(document, at):
        end = end_of_brackets(document, found.end())
        pieces += [document[at : found.end()], to_text(document[found.end() : end])]
        at = end
    return decode("".join(pieces) + document[at:])


def end_of_brackets(text: str, at: int, string: str = JSON_STRING) -> int:
    """Where the first bracket from `at` on is closed. Those within a `string` do not count."""
    depth = 0
    brackets = re.compile(rf"(?s){string}|(?P<open>[({{[])|(?P<close>[)}}\]])")
    for found in brackets.finditer(text, at):
        depth += bool(found["open"]) - bool(found["close"])
        if found["close"] and depth <= 0:
            return found.end()
    raise ValueError("a bracket is not closed")


def with_unique_ids(message: JSON, history: list[JSON]) -> JSON:
    """`message` with missing and repeated call ids replaced, the same way on every run."""
    if "tool_calls" not in message:
        return message
    taken = {"", *map(dict.get, history, repeat("tool_call_id"))}
    calls, serial = [], len(history)
    for call in message["tool_calls"]:
        call_id = call["id"]
        while call_id in taken:
            serial += 1
            call_id = f"call{serial:05x}"  # Mistral's templates want nine letters or digits
        taken.add(call_id)
        calls.append({**call, "id": call_id})
    return {**message, "tool_calls": calls}


def _opens_an_object(arguments: str) -> bool:
    return arguments.lstrip().startswith("{")


class _Call:
    def __init__(self, index: Any, call_id: str) -> None:
        self.index, self.id, self.name = index, call_id, ""
        self.arguments: list[str] = []
        self.opaque: JSON = {}

    def is_complete(self) -> bool:
        if not self.arguments or not self.arguments[-1].rstrip().endswith(("}", '}"', "null")):
            return False
        try:
            decode("".join(self.arguments))
        except ValueError:
            return False
        return True

    def goes_on_with(self, name: str, arguments: str) -> bool:
        """Whether a fragment that repeats the name has the first arguments, or more of them."""
        if name != self.name or not arguments:
            return False
        return not self.arguments or not (_opens_an_object(arguments) or self.is_complete())

    def whole(self) -> JSON:
        function = {"name": self.name, "arguments": "".join(self.arguments)}
        return {"id": self.id, "type": "function", "function": function, **self.opaque}


class StreamedCalls:
    """Servers leave out, repeat or change the index, the id and the name. None is trusted alone."""

    def __init__(self, tools: Collection[str]) -> None:
        self._tools = tools
        self._all: list[_Call] = []
        self._known: dict[tuple[Any, str | None], _Call] = {}  # by index, by id and by both
        self._last: _Call | None = None
        self._announced = ""

    def add(self, fragment: JSON) -> None:
        function = fragment.get("function") or fragment
        index, call_id = fragment.get("index"), str(fragment.get("id") or "")
        name, arguments = function.get("name") or "", arguments_in(function)
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else to_text(arguments)
        if self._announced and not name and _opens_an_object(arguments):
            name = self._announced
        if index is None and not (call_id or name) and _opens_an_object(arguments):
            self._make_room()
        call = self._owner(index, call_id, name, arguments)
        # A bare name after whole arguments is an echo, unless more arguments follow it.
        self._announced = name if call and name and not arguments and call.is_complete() else ""
        if call is None:
            if not (call_id or name or arguments):
                return
            call = _Call(index, call_id)
            self._all.append(call)
        if name != call.name:  # some servers split the name, and some resend all of it so far
            call.name = name if name.startswith(call.name) else call.name + name
        if arguments:
            call.arguments.append(arguments)
        call.id = call.id or call_id
        call.opaque |= {key: fragment[key] for key in OPAQUE_FIELDS if fragment.get(key)}
        self._last = self._known[index, None] = call
        if call_id:
            self._known[index, call_id] = self._known[None, call_id] = call

    def have_arguments(self) -> bool:
        return all(call.is_complete() for call in self._all)

    def whole(self) -> list[JSON]:
        calls = [call for call in self._all if call.name or call.arguments]
        if len({call.index for call in calls if isinstance(call.index, int)}) == len(calls):
            calls = sorted(calls, key=attrgetter("index"))
        return [call.whole() for call in calls]

    def _make_room(self) -> None:
        """If all the names came first, unaddressed arguments belong to the calls in order."""
        if not self._all or not self._all[-1].is_complete():
            return
        empty = [at for at, call in enumerate(self._all) if not call.arguments]
        for earlier, later in pairwise(self._all[empty[-1] :] if empty else ()):
            earlier.arguments, later.arguments = later.arguments, []

    def _owner(self, index: Any, call_id: str, name: str, arguments: str) -> _Call | None:
        """The call that a fragment continues, or None if it starts one."""
        call = self._known.get((index, call_id)) if call_id else None
        if call is None:
            call = self._last if index is None else self._known.get((index, None))
        opens = _opens_an_object(arguments)
        if call is None:  # a new index: a new call, unless the server counts fragments
            call = self._known.get((None, call_id)) if call_id else self._last
            if call and name:
                return call if call_id and call.goes_on_with(name, arguments) else None
            return call if call and arguments and not (opens and call.is_complete()) else None
        new_id = call_id and call.id and call_id != call.id
        if not name or not call.name:  # an id may come ahead of its name
            return None if new_id and not arguments and call.is_complete() else call
        if new_id:  # some servers give each fragment an id of its own
            return call if call.goes_on_with(name, arguments) else None
        if name != call.name:  # another tool, unless it is the rest of the name
            whole = call.name in self._tools and call.name + name not in self._tools
            return None if call.arguments or whole else call
        if opens and call.is_complete() and call.arguments != ["{}"]:
            if call_id and "".join(call.arguments) == arguments:
                call.arguments.clear()  # the finished call, sent once more under its own id
                return call
            return None
        return call
