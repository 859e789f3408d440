"""A conversation kept turn by turn, so that another process can go on with it.

session = Session("work")
runner = Runner(AGENT, lambda circuit: circuit | side_worker(session.save))
runner.run(session.resume(AGENT).with_user_message("Where were we?"))
"""

from collections.abc import Reversible
from typing import TYPE_CHECKING

from ...codec import JSON
from ...conversation import Conversation
from ...host import SetupError
from ...runner import Agent

if TYPE_CHECKING:
    from .store import Store

MAX_NAME = 200


class Session:
    """The answered turns of one conversation. With no name, they are kept in memory alone.

    Each is stored by itself, so processes that share a session add to it and overwrite nothing.
    """

    def __init__(self, name: str | None = None) -> None:
        self.name = name
        self._store: Store | None = None
        # By id, oldest first. Each holds its own messages alone.
        self.turns: dict[int, Conversation] = {}
        if name is not None:
            if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME):
                raise SetupError(f"A session's name is 1 to {MAX_NAME} printable characters.")
            from . import store  # only a named session pays for SQLite

            self._store = store.Store()
            self.turns = {row.id: row.turn for row in self._store.rows(name) if not row.undone}

    def resume(self, agent: Agent, *, without_last: bool = False) -> Conversation:
        """The conversation so far, under the agent's present system prompt and limits."""
        turns = list(self.turns.values())[: -1 if without_last else None]
        messages = (message for turn in turns for message in turn.messages)
        return agent.new_conversation().with_messages(*messages).replace(data=_data_after(turns))

    def save(self, turn: Conversation, *, instead_of_last: bool = False) -> None:
        """Keeps `turn` if it was answered. It is on disk when this returns."""
        if turn.outcome != "answered":
            return
        kept = dict(self.turns)
        replaced = kept.popitem()[0] if instead_of_last else None
        part = Conversation(_own_messages(turn), data=turn.data, usage=turn.usage, model=turn.model)
        new_data = turn.data != _data_after(kept.values())
        number = next(reversed(self.turns), 0) + 1
        if self._store and self.name:
            try:
                number = self._store.add(self.name, part, new_data, replaced)
            except (SetupError, TypeError) as error:
                problem = f"The turn could not be saved. {error}"
                raise SetupError(f"{problem} Its answer was:\n{turn.answer}") from error
        self.turns = kept | {number: part}

    def undo(self) -> Conversation:
        """Takes back the last turn, and returns it. The file keeps it, marked as undone."""
        if self._store:
            self._store.undo(next(reversed(self.turns)))
        return self.turns.popitem()[1]


def _data_after(turns: Reversible[Conversation]) -> JSON:
    return next((turn.data for turn in reversed(turns)), {})


def _own_messages(turn: Conversation) -> list[JSON]:
    messages = turn.messages[turn.turn_start :]
    if messages and messages[0]["role"] == "user":
        return messages
    # A worker has rewritten the history, and left turn_start pointing elsewhere.
    starts = (at for at, message in enumerate(turn.messages) if message["role"] == "user")
    return turn.messages[max(starts, default=0) :]
