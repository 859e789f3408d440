"""Tells a server that is down from a run of bad items."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import TypeVar

from ..conversation import Conversation
from ..model import Exchange, Failure, Model
from ..model.request import request_body
from ..model.send import send

T = TypeVar("T")

STREAK = 5


class Outage:
    """After several errors in a row, it asks `model` a trivial question. If that fails, it is down.

    Errors alone prove nothing: a resumed batch meets all of its bad items one after another.
    With no model to ask, they have to do.
    """

    def __init__(self, model: Model | None) -> None:
        self.reason = ""  # set once the server is down
        self._model, self._errors = model, 0

    def note(self, outcome: str | None, error: str | None) -> None:
        self._errors = self._errors + 1 if outcome == "error" else 0
        if self._errors == STREAK and not self.reason:
            self._errors = 0
            if not self._model:
                self.reason = f"Stopped early, after {STREAK} errors in a row. {error}"
            elif failure := _probe(self._model):
                self.reason = f"Stopped early, as the server is down. {failure.message}"

    def until_down(self, items: Iterable[T]) -> Iterator[T]:
        return takewhile(lambda _: not self.reason, items)


def _probe(model: Model) -> Failure | None:
    question = Conversation().with_user_message("Reply with the word OK.")
    return send(Exchange(question, model, request_body(question, model, []))).failure
