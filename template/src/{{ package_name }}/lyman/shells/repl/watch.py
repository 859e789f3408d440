"""Side workers that note what the REPL may have to tell: the last request, and what tools ran."""

from collections import Counter

from ...model import Exchange
from ...pipeline import side_worker
from ...roles import EXECUTE, SEND
from ...runner import Circuit
from ...tools import Call


class Watch:
    def __init__(self) -> None:
        self.last_request: Exchange | None = None
        self.reset()

    def reset(self) -> None:
        self._ran: list[str] = []
        self._waiting: dict[str, str] = {}  # names by id
        self._started = False

    def splice(self, circuit: Circuit) -> Circuit:
        circuit = circuit.before(SEND, side_worker(self.note_request))
        if circuit.has(EXECUTE):
            circuit = circuit.before(EXECUTE, side_worker(self.note_call))
            circuit = circuit.after(EXECUTE, side_worker(self.note_result))
        return circuit

    def note_request(self, exchange: Exchange) -> None:
        """Keeps the request for /wire."""
        self.last_request = exchange

    def note_call(self, call: Call) -> None:
        """Notes a call that is about to run."""
        if call.result is None:
            self._waiting[call.id] = call.name
        # No tool starts until the last call of its round has come this far.
        self._started = call.id == call.conversation.pending_tool_calls[-1]["id"]

    def note_result(self, call: Call) -> None:
        """Notes a call that has run."""
        self._waiting.pop(call.id, None)
        if call.seconds is not None:
            self._ran.append(call.name)

    def effects(self) -> list[str]:
        """What rolling back the turn does not undo, in sentences."""
        unfinished = list(self._waiting.values()) if self._started else []
        kinds = {"had already run": self._ran, "may have run, or may still be running": unfinished}
        return [f"Tools that {what}: {_tally(names)}." for what, names in kinds.items() if names]


def _tally(names: list[str]) -> str:
    return ", ".join(f"{n} ({c} times)" if c > 1 else n for n, c in Counter(names).items())
