"""The item that goes round the circuit: the whole history, and the state of the current turn."""

from collections.abc import Iterable
from os import PathLike
from typing import Any, Literal, Self

from .codec import JSON, Record, decode, to_text
from .pipeline.handoff import appended
from .text import well_formed

FORMAT = 1  # of to_json()
# A call's arguments are kept under this key if they cannot be read. As they came, they would
# make the server refuse this request and every later one.
UNREADABLE = "INVALID_JSON"

Outcome = Literal[
    "answered", "error", "runaway", "truncated", "empty", "overflow", "unparsed_call", "invalid"
]


class Usage(Record, frozen=True):
    """Tokens, as the server counted them."""

    prompt_tokens: int = 0
    completion_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
        )


class Conversation(Record, frozen=True):
    """Immutable: each `with_` method returns a new conversation."""

    messages: list[JSON] = []  # noqa: RUF012  # in the shape of the chat completions API
    max_rounds: int = 10
    data: JSON = {}  # noqa: RUF012  # yours; see with_data()

    # The current turn. with_user_message() starts the next one.
    turn_start: int = 0  # where its user message stands in `messages`
    rounds: int = 0
    usage: Usage = Usage()
    model: str | None = None  # which model gave the last reply
    outcome: Outcome | None = None
    answer: str | None = None  # set only if the outcome is "answered"
    value: Any = None  # the answer as checked JSON, where the circuit asks for a structure
    error: str | None = None

    @classmethod
    def start(cls, system_prompt: str = "", max_rounds: int = 10) -> Self:
        system = [{"role": "system", "content": system_prompt}] if system_prompt else []
        return cls(system, max_rounds)

    def with_messages(self, *messages: JSON) -> Self:
        """Append messages within the current turn."""
        return self.replace(messages=appended(self.messages, *messages))

    def with_user_message(self, text: str, images: Iterable[str | PathLike[str]] = ()) -> Self:
        """Start a turn. `images` are the paths of files, which are read now."""
        content: str | list[JSON] = well_formed(text)
        if paths := list(images):
            from .host.images import image_part

            content = [{"type": "text", "text": content}, *map(image_part, paths)]
        history = self._without_pending_calls("the turn was interrupted").messages
        message = {"role": "user", "content": content}
        return type(self)(appended(history, message), self.max_rounds, self.data, len(history))

    def with_assistant_message(self, message: JSON | str, usage: Usage | None = None) -> Self:
        """Append a reply, which counts as a round."""
        fields = {"content": message} if isinstance(message, str) else message
        reply = {"role": "assistant", **fields, "content": fields.get("content") or ""}
        return self.replace(
            messages=appended(self.messages, reply),
            rounds=self.rounds + 1,
            usage=self.usage + usage if usage else self.usage,
        )

    def with_tool_result(self, call_id: str, result: str) -> Self:
        return self.with_tool_results({call_id: result})

    def with_tool_results(self, results: dict[str, str]) -> Self:
        """Append results, keyed by the ids of their calls."""
        return self.with_messages(
            *(
                {"role": "tool", "tool_call_id": call_id, "content": well_formed(result)}
                for call_id, result in results.items()
            )
        )

    def with_data(self, **values: Any) -> Self:
        """Keep your own values beside the history. They never go to the model."""
        return self.replace(data={**self.data, **values})

    def finish(self, outcome: Outcome = "answered", error: str | None = None) -> Self:
        """End the turn. Calls still waiting get a result, so that the history stays valid."""
        last = self.messages[-1] if self.messages else {}
        answered = outcome == "answered" and last.get("role") == "assistant"
        return self._without_pending_calls(f"the turn ended ({outcome})").replace(
            outcome=outcome,
            answer=last["content"] if answered else None,
            value=self.value if answered else None,
            error=error and well_formed(error),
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

    def _without_pending_calls(self, why: str) -> Self:
        results = {call["id"]: f"Error: no result, as {why}." for call in self.pending_tool_calls}
        return self.with_tool_results(results) if results else self

    def to_json(self) -> str:
        """Raises TypeError if `data` holds anything that JSON would not give back as it is."""
        for key, value in self.data.items():
            if decode(to_text({key: value})) != {key: value}:
                raise TypeError(f"data[{key!r}] is not plain JSON, so it cannot be saved exactly.")
        return to_text({"format": FORMAT, "conversation": self})

    @classmethod
    def from_json(cls, document: str | bytes) -> Self:
        stored = decode(document)
        if not isinstance(stored, dict) or stored.get("format") != FORMAT:
            raise ValueError(f"This is not a conversation in format {FORMAT}.")
        return cls.from_plain(stored.get("conversation"))
