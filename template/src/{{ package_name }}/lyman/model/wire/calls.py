"""Sorts the fragments of streamed tool calls into the calls that they belong to."""

from collections.abc import Collection
from typing import Any

from ...codec import JSON, decode, to_text
from .assembly import OPAQUE_FIELDS, arguments_in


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
        return not self.arguments or not (arguments.lstrip().startswith("{") or self.is_complete())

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
        if self._announced and not name and arguments.lstrip().startswith("{"):
            name = self._announced
        call = self._owner(index, call_id, name, arguments)
        # A bare name after whole arguments is an echo, unless more arguments follow it.
        self._announced = name if call and name and not arguments and call.is_complete() else ""
        if call is None:
            if not (call_id or name or arguments):
                return
            self._all.append(call := _Call(index, call_id))
        if name != call.name:  # some servers split the name, and some resend all of it so far
            call.name = name if name.startswith(call.name) else call.name + name
        if arguments:
            call.arguments.append(arguments)
        call.id = call.id or call_id
        call.opaque |= {key: fragment[key] for key in OPAQUE_FIELDS if fragment.get(key)}
        self._last = self._known[index, None] = call
        if call_id:
            self._known[index, call_id] = self._known[None, call_id] = call

    def whole(self) -> list[JSON]:
        calls = [call for call in self._all if call.name or call.arguments]
        if len({call.index for call in calls if isinstance(call.index, int)}) == len(calls):
            calls = sorted(calls, key=lambda call: call.index)
        return [call.whole() for call in calls]

    def _owner(self, index: Any, call_id: str, name: str, arguments: str) -> _Call | None:
        """The call that a fragment continues, or None if it starts one."""
        call = self._known.get((index, call_id or None)) if call_id or index is not None else None
        call = call or (self._last if index is None else self._known.get((index, None)))
        opens = arguments.lstrip().startswith("{")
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
