"""The item that goes round the circuit: the whole history, and the state of the current turn."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, Literal, Self

from .codec import JSON, Record, decode, to_text
from .host.secrets import hidden, hide
from .pipeline.handoff import appended
from .text import well_formed

FORMAT = 1  # of to_json()
# A call's arguments are kept under this key if they cannot be read. As they came, they would
# make the server refuse this request and every later one.
UNREADABLE = "INVALID_JSON"

Outcome = Literal[
    "answered",
    "error",  # the server or a worker failed
    "runaway",  # the model still called tools in the last round
    "truncated",  # the token limit cut the reply
    "empty",  # the reply had no text
    "overflow",  # the prompt did not fit
    "unparsed_call",  # the reply is a tool call, written as text
    "invalid",  # the answer did not pass its check
    "unapproved",  # a call needed approval, and there was nobody to ask
    "paused",  # a call waits for a decision, and the turn can go on
    "unsure",  # the answer's confidence is below the threshold
]
CallStatus = Literal["ran", "failed", "timed_out", "denied", "waiting", "not_run"]


class Usage(Record, frozen=True):
    """Tokens, as the server counted them."""

    prompt_tokens: int = 0
    completion_tokens: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
        )


class Conversation(Record, frozen=True):
    """The history of messages, with the state of the latest turn.

    It never changes: each `with_` method returns a new conversation. `outcome` is None while the
    turn is under way. If it ends as anything but "answered", `error` says why. `rounds` and `usage`
    count the requests and the tokens of this turn alone.
    """

    messages: list[JSON] = []  # noqa: RUF012  # in the shape of the chat completions API
    max_rounds: int = 10
    data: JSON = {}  # noqa: RUF012  # yours; see with_data()

    # The current turn. with_user_message() starts the next one.
    turn_start: int = 0  # where its user message stands in `messages`
    rounds: int = 0
    usage: Usage = Usage()
    model: str | None = None  # which model gave the last reply, by the server's own account
    outcome: Outcome | None = None
    answer: str | None = None  # set only if the outcome is "answered"
    value: Any = None  # the answer as checked JSON, where the circuit asks for a structure
    error: str | None = None
    model_asked: str | None = None  # the name that the last request gave
    confidence: float | None = None  # from 0 to 1, where the circuit measures it
    guess: Any = None  # what the answer would have been, if the outcome is "unsure"
    # By call id. A call that simply ran has no status here.
    statuses: dict[str, CallStatus] = {}  # noqa: RUF012
    decisions: dict[str, bool | str] = {}  # noqa: RUF012  # see with_decisions()
    handed_to: list[str] = []  # noqa: RUF012  # the specialists that have taken this turn over

    @classmethod
    def start(cls, system_prompt: str = "", max_rounds: int = 10) -> Self:
        """A conversation with no turn in it yet."""
        system = [{"role": "system", "content": hide(system_prompt)}] if system_prompt else []
        return cls(system, max_rounds)

    def with_messages(self, *messages: JSON) -> Self:
        """Append messages within the current turn. Known secrets in them are hidden."""
        return self.replace(messages=appended(self.messages, *map(hidden, messages)))

    def with_user_message(self, text: str, images: Iterable[str | PathLike[str]] = ()) -> Self:
        """Start a turn. `images` are the paths of files, which are read now."""
        content: str | list[JSON] = well_formed(text)
        if paths := list(images):
            from .host.images import image_part

            content = [{"type": "text", "text": content}, *map(image_part, paths)]
        return self.with_next_turn({"role": "user", "content": content})

    def with_next_turn(self, message: JSON) -> Self:
        """Start a turn with a user message in the shape of the chat completions API."""
        history = self._without_pending_calls("the turn was interrupted").messages
        fresh = type(self)(history, self.max_rounds, self.data, turn_start=len(history))
        return fresh.with_messages(message)

    def with_assistant_message(self, message: JSON | str, usage: Usage | None = None) -> Self:
        """Append a reply, which counts as a round."""
        fields = {"content": message} if isinstance(message, str) else message
        reply = {"role": "assistant", **fields, "content": fields.get("content") or ""}
        spent = self.usage + usage if usage else self.usage
        return self.with_messages(reply).replace(rounds=self.rounds + 1, usage=spent)

    def with_tool_result(self, call_id: str, result: str) -> Self:
        """Answer one of `pending_tool_calls`."""
        return self.with_tool_results({call_id: result})

    def with_tool_results(self, results: dict[str, str]) -> Self:
        """Append results, keyed by the ids of their calls."""
        messages = [
            {"role": "tool", "tool_call_id": call_id, "content": well_formed(result)}
            for call_id, result in results.items()
        ]
        return self.with_messages(*messages)

    def with_statuses(self, statuses: Mapping[str, CallStatus]) -> Self:
        """Note what became of calls, by their ids."""
        return self.replace(statuses={**self.statuses, **statuses}) if statuses else self

    def with_decisions(self, decisions: Mapping[str, bool | str]) -> Self:
        """Let a paused turn go on. True approves a call. False denies it, as does a reason."""
        if self.outcome != "paused":
            raise ValueError(f"This turn takes no decisions: it is {self.outcome or 'under way'}.")
        if not isinstance(decisions, Mapping):
            raise ValueError("Give each decision under its call's id, as in {call_id: True}.")
        pending = [call["id"] for call in self.pending_tool_calls]
        for call_id, decision in decisions.items():
            if call_id not in pending:
                raise ValueError(
                    f"No call {call_id!r} is waiting. These are: {', '.join(pending)}."
                )
            if not isinstance(decision, bool | str):
                raise ValueError(f"The decision for {call_id!r} must be true, false or a reason.")
        return self.replace(
            outcome=None,
            error=None,
            decisions={**self.decisions, **decisions},
            statuses={key: status for key, status in self.statuses.items() if key not in pending},
        )

    def with_data(self, **values: Any) -> Self:
        """Keep your own values beside the history. They never go to the model."""
        return self.replace(data={**self.data, **values})

    def finish(self, outcome: Outcome = "answered", error: str | None = None) -> Self:
        """End the turn. Unless it is only paused, its open calls get an error as their result."""
        last = self.messages[-1] if self.messages else {}
        answered = outcome == "answered" and last.get("role") == "assistant"
        ended = self
        if outcome != "paused":
            ended = self._without_pending_calls(f"the turn ended ({outcome})")
        return ended.replace(
            outcome=outcome,
            answer=last["content"] if answered else None,
            value=self.value if answered else None,
            error=error and hide(well_formed(error)),
        )

    @property
    def pending_tool_calls(self) -> list[JSON]:
        """The calls of the last reply that have no result yet."""
        answered = set()
        for message in reversed(self.messages):
            if message["role"] != "tool":
                return [c for c in message.get("tool_calls") or () if c["id"] not in answered]
            answered.add(message["tool_call_id"])
        return []

    @property
    def tool_calls(self) -> list[JSON]:
        """Each call of this turn: its `id`, `name`, `arguments` and `status`."""
        pending = {call["id"] for call in self.pending_tool_calls}
        calls = []
        for message in self.messages[self.turn_start :]:
            for call in message.get("tool_calls") or ():
                usual = "not_run" if call["id"] in pending else "ran"
                status = self.statuses.get(call["id"], usual)
                calls.append({"id": call["id"], **call["function"], "status": status})
        return calls

    def _without_pending_calls(self, why: str) -> Self:
        pending = [call["id"] for call in self.pending_tool_calls]
        if not pending:
            return self
        answered = self.with_tool_results(dict.fromkeys(pending, f"Error: no result, as {why}."))
        return answered.with_statuses(dict.fromkeys(pending, "not_run"))

    def to_json(self) -> str:
        """The conversation as JSON text. Raises TypeError if JSON would change any of `data`."""
        for key, value in self.data.items():
            if decode(to_text({key: value})) != {key: value}:
                raise TypeError(f"data[{key!r}] is not plain JSON, so it cannot be saved exactly.")
        return to_text({"format": FORMAT, "conversation": self})

    @classmethod
    def from_json(cls, document: str | bytes) -> Self:
        """The conversation that `to_json()` wrote."""
        stored = decode(document)
        if not isinstance(stored, dict) or stored.get("format") != FORMAT:
            raise ValueError(f"This is not a conversation in format {FORMAT}.")
        return cls.from_plain(stored.get("conversation"))
