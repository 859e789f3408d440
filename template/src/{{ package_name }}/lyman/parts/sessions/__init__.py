"""A conversation kept turn by turn, so that another process can go on with it.

runner = Runner(agent, keep_sessions)
turn = runner.run(Session("ada").begin(runner, "Refund order 17."))
turn = runner.run(Session("ada").decide(runner, {call_id: True}))  # if that turn was paused
"""

from collections.abc import Mapping, Reversible

from ...codec import JSON
from ...conversation import Conversation
from ...host import SetupError
from ...pipeline import relay_worker
from ...runner import Agent, Circuit, Images, Runner
from ...tools import Call
from ..approval import pause_for_approval

MAX_NAME = 200
# Under this key of `data`, a turn under way carries its session's `name`, the id of the last turn
# that it saw (`after`), and whether it goes on from a pause (`decided`).
MARK = "lyman_session"
_BROKE_OFF = "Error: the turn broke off after the decision. This call may or may not have run."


class SessionConflict(SetupError):
    """The session cannot take this message or these decisions. Nothing has run."""


class Session:
    """The turns of one conversation. With no name, they are kept in memory alone.

    Each is stored by itself, so processes that share a session add to it and overwrite nothing.
    A runner must have the splice `keep_sessions`, unless `caller_saves` says that you call `save`.
    """

    def __init__(self, name: str | None = None, *, caller_saves: bool = False) -> None:
        self.name = name
        self._caller_saves = caller_saves
        # By id, oldest first. Each holds its own messages alone.
        self.turns: dict[int, Conversation] = {}
        if name is not None:
            check_name(name)
            from . import store  # only a named session pays for SQLite

            self.turns = {row.id: row.turn for row in store.rows(name) if not row.undone}

    @property
    def waiting(self) -> list[JSON]:
        """The calls that wait for a decision, each with its `id`, `name` and `arguments`."""
        paused = [turn for turn in self.turns.values() if turn.outcome == "paused"]
        return [call for turn in paused for call in turn.tool_calls if call["status"] == "waiting"]

    def resume(self, agent: Agent, *, without_last: bool = False) -> Conversation:
        """The finished turns, under the agent's present system prompt and limits."""
        turns = list(self.turns.values())[: -1 if without_last else None]
        finished = [turn for turn in turns if turn.outcome != "paused"]
        messages = (message for turn in finished for message in turn.messages)
        return agent.new_conversation().with_messages(*messages).replace(data=_data_after(turns))

    def begin(self, runner: Runner, text: str, images: Images = ()) -> Conversation:
        """The next turn, ready for `runner`. Raises SessionConflict while a turn is paused."""
        self._check_saving(runner)
        if self.waiting:
            raise SessionConflict(f"{self._what_waits()} Approve or deny before you go on.")
        begun = self.resume(runner.agent).with_user_message(text, images)
        return self._marked(begun, decided=False)

    def decide(self, runner: Runner, decisions: Mapping[str, bool | str]) -> Conversation:
        """The paused turn with its decisions, ready for `runner`.

        Only one caller ever gets it, in whatever process. All others get SessionConflict.
        """
        self._check_saving(runner)
        paused = [number for number, turn in self.turns.items() if turn.outcome == "paused"]
        if not (paused and decisions):
            raise SessionConflict(self._what_waits())
        turn, history = self.turns[paused[0]], self.resume(runner.agent)
        try:
            going_on = turn.with_decisions(decisions)
        except ValueError as error:
            raise SessionConflict(str(error)) from None

        # This stands in the session until the turn is saved, and for good if the process dies.
        pending = [call["id"] for call in turn.pending_tool_calls]
        broken_off = turn.with_tool_results(dict.fromkeys(pending, _BROKE_OFF)).finish("error")
        self._add(_own_part(broken_off), self._last_id, replaced=paused[0], is_next_step=True)

        going_on = going_on.replace(
            messages=[*history.messages, *turn.messages],
            turn_start=len(history.messages),
            max_rounds=history.max_rounds,
        )
        return self._marked(going_on, decided=True)

    def save(self, turn: Conversation, *, instead_of_last: bool = False) -> None:
        """Keeps `turn` if it was answered or paused. It is on disk when this returns.

        After a decision a turn is kept however it ends, so that what was approved is on record.
        """
        mark = turn.data.get(MARK, {"after": self._last_id, "decided": False})
        if not (turn.outcome in ("answered", "paused") or mark["decided"]):
            return
        replaced = mark["after"] if mark["decided"] or instead_of_last else None
        try:
            self._add(_own_part(turn), mark["after"], replaced, is_next_step=mark["decided"])
        except (SetupError, TypeError) as error:
            answer = f" Its answer was:\n{turn.answer}" if turn.answer else ""
            raise SetupError(f"The turn could not be saved. {error}{answer}") from error

    def undo(self) -> Conversation:
        """Takes back the last turn, and returns it. The file keeps it, marked as undone."""
        if self.name:
            from . import store

            with store.writing(self.name) as rows:
                rows.undo(self._last_id)
        return self.turns.popitem()[1]

    @property
    def _last_id(self) -> int:
        return next(reversed(self.turns), 0)

    def _check_saving(self, runner: Runner) -> None:
        if self._caller_saves or any(stage.fn is save_turn for _, stage in runner.circuit.walk()):
            return
        raise SetupError("This runner would not save the turn. Use Runner(agent, keep_sessions).")

    def _marked(self, turn: Conversation, decided: bool) -> Conversation:
        mark = {"name": self.name, "after": self._last_id, "decided": decided}
        return turn.with_data(**{MARK: mark})

    def _what_waits(self) -> str:
        if calls := ", ".join(f"{call['name']} ({call['id']})" for call in self.waiting):
            return f"The session waits for a decision on {calls}."
        if not self.turns:
            return f"No call waits for a decision, as the session {self.name!r} has no turns."
        return "No call in this session waits for a decision. It may have been decided already."

    def _add(
        self, part: Conversation, after: int, replaced: int | None, is_next_step: bool
    ) -> None:
        kept = {number: turn for number, turn in self.turns.items() if number != replaced}
        number = self._last_id + 1
        if self.name:
            from . import store

            seen = [turn for number, turn in kept.items() if number <= after]
            with store.writing(self.name) as rows:
                if is_next_step and not rows.supersede(replaced):
                    raise SessionConflict("This turn has been decided or taken back meanwhile.")
                # Or one decision could reach two calls, as a server may give both the same id.
                if part.outcome == "paused" and rows.has_other_pause(after):
                    raise SessionConflict("Another turn of this session was paused meanwhile.")
                rows.undo(replaced)
                number = rows.add(part, new_data=part.data != _data_after(seen))
        self.turns = kept | {number: part}


def check_name(name: object) -> None:
    is_text = isinstance(name, str) and name.strip() and name.isprintable()
    if not is_text or len(str(name)) > MAX_NAME:
        raise SetupError(f"A session's name is 1 to {MAX_NAME} printable characters.")


def keep_sessions(circuit: Circuit) -> Circuit:
    """A splice: a turn that a Session began is saved to it, and pauses when it needs approval."""
    return pause_for_approval(circuit, when=call_in_session) | relay_worker(save_turn)


def call_in_session(call: Call) -> bool:
    return MARK in call.conversation.data


def save_turn(turn: Conversation) -> Conversation:
    """Saves a turn to the session that began it, if one did and it is not yet saved."""
    if MARK not in turn.data:
        return turn
    try:
        Session(turn.data[MARK]["name"]).save(turn)
    except SetupError as error:
        turn = turn.finish("error", str(error))
    return turn.replace(data=_own_data(turn))


def _data_after(turns: Reversible[Conversation]) -> JSON:
    return next((turn.data for turn in reversed(turns)), {})


def _own_part(turn: Conversation) -> Conversation:
    """What is stored of a turn. A paused one keeps all that it needs to go on."""
    messages, data = _own_messages(turn), _own_data(turn)
    if turn.outcome == "paused":
        return turn.replace(messages=messages, data=data, turn_start=0)
    return Conversation(messages, data=data, usage=turn.usage, model=turn.model)


def _own_data(turn: Conversation) -> JSON:
    return {key: value for key, value in turn.data.items() if key != MARK}


def _own_messages(turn: Conversation) -> list[JSON]:
    messages = turn.messages[turn.turn_start :]
    if messages and messages[0]["role"] == "user":
        return messages
    # A worker has rewritten the history, and left turn_start pointing elsewhere.
    starts = (at for at, message in enumerate(turn.messages) if message["role"] == "user")
    return turn.messages[max(starts, default=0) :]
