"""Test your circuit with no server: script what the model says, and look at the turn."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .codec import JSON
from .conversation import Conversation
from .model import completion, send_with
from .roles import SEND
from .scope import Circuit, Scope, inherited, running_turn
from .tools.call import Call, running_call


def call(name: str, /, **arguments: Any) -> JSON:
    """A scripted tool call."""
    return {"name": name, "arguments": arguments}


@contextmanager
def given_deps(deps: Any) -> Iterator[None]:
    """In this block, your own code can call a tool that reads `current_call().deps`."""
    stand_in = Call(Conversation(), tools={}, id="test", name="test", arguments="{}")
    with running_turn.set(Scope(deps=deps)), running_call.set(stand_in):
        yield


class Scripted:
    """A splice that stands in for the server: `Runner(AGENT, Scripted(call("ping"), "Done."))`.

    Each reply is text, a call, or a list of calls. `requests` collects what was sent.
    Sub-agents and other nested turns take their replies from the same script.
    """

    def __init__(self, *replies: str | JSON | list[JSON]) -> None:
        self._replies: Iterator[str | JSON | list[JSON]] = iter(replies)
        self.requests: list[JSON] = []
        inherited(self)

    def __call__(self, circuit: Circuit) -> Circuit:
        return circuit.replace(SEND, send_with(self._respond))

    def _respond(self, body: JSON) -> JSON:
        self.requests.append(body)
        reply = next(self._replies, None)
        if reply is None:
            raise LookupError(f"The script has no reply for request {len(self.requests)}.")
        if isinstance(reply, str):
            return completion(reply)
        return completion("", *(reply if isinstance(reply, list) else [reply]))
