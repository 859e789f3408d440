"""Decides which of a turn's events go to a streaming client as `content`, and when.

A stream cannot take text back. So text waits a moment, in case a tool call shows that it was only
a remark, and it waits for the end of the turn in a circuit that may yet refuse it. What is not the
answer goes out as `reasoning_content`.
"""

from time import monotonic

from ...codec import JSON
from ...events import Event
from ...parts.structured import structure_of
from ...runner import Circuit
from ...text import one_line

MOMENT = 0.3  # seconds


def may_refuse_answers(circuit: Circuit) -> bool:
    checks = circuit.tagged("checks-answer") + circuit.tagged("confidence")
    return bool(checks or structure_of(circuit))


class Pacer:
    """Each method gives the deltas to send now."""

    def __init__(self, is_live: bool) -> None:
        self._is_live = is_live  # if not, the answer is sent only when the turn has ended
        self._held: list[str] = []
        self._due = 0.0
        self._sent = ""  # the content of the present round
        self._has_sent_thinking = False

    @property
    def patience(self) -> float | None:
        """The seconds until `release` is due, if any text is held."""
        return max(self._due - monotonic(), 0) if self._held else None

    def take(self, event: Event) -> list[JSON]:
        if event.kind == "end":
            return []
        if event.kind == "thinking" or (event.kind == "text" and not self._is_live):
            return [{"reasoning_content": event.text}]
        if event.kind == "text":
            if not self._held and not self._sent:
                self._due = monotonic() + MOMENT
            self._held.append(event.text)
            return self.release() if monotonic() >= self._due else []
        if event.kind == "retract" and self._sent:
            self._has_sent_thinking = True
            self._is_live = False
        deltas = self.set_aside()
        if event.kind == "call" and event.call:
            deltas.append({"reasoning_content": f"\n⚙ {one_line(event.call.name)}\n"})
        return deltas

    def release(self) -> list[JSON]:
        held, self._held = self._held, []
        self._sent += "".join(held)
        return [{"content": piece} for piece in held]

    def set_aside(self) -> list[JSON]:
        """The round's text was not the answer. If it has gone out, it stays as a remark."""
        deltas: list[JSON] = [{"reasoning_content": "".join(self._held)}] if self._held else []
        if self._sent:
            deltas.append({"content": "\n\n"})
        self._held, self._sent = [], ""
        return deltas

    def finish(self, answer: str) -> list[JSON] | None:
        """The rest of `answer`, or None if what has been sent is not its start."""
        if self._has_sent_thinking:
            return None
        if (self._sent + "".join(self._held)).strip() == answer.strip():
            return self.release()
        if not answer.startswith(self._sent):
            return None
        return [{"content": answer.removeprefix(self._sent)}]
