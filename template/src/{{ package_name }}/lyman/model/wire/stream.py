"""Joins streamed deltas into the response that a blocking request would have got."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from ...codec import JSON
from ..reply import Delta, Failure
from .assembly import OPAQUE_FIELDS, calls_in
from .calls import StreamedCalls
from .events import DONE
from .failures import failure_in, words_of
from .thinking import INLINE, THINKING_FIELDS, TagSplitter, split_parts
from .transport import TransportError


def join_stream(
    events: Iterable[Any], tools: Collection[str], tell: Callable[[list[Delta]], None] | None
) -> JSON | Failure:
    """Reads up to `[DONE]`. Meanwhile `tell`, if any, gets the text and the thinking."""
    message = _Message(tools, tell)
    response: JSON = {}
    reason, done, any_choice = None, False, False
    try:
        for event in events:
            if done := event is DONE:
                break
            if event is None:
                continue
            if failure := failure_in(event):
                return failure
            response = response or event
            if usage := event.get("usage"):
                response["usage"] = usage
            for choice in event.get("choices") or ():
                if not choice.get("index"):  # with `n` above 1, the first choice is the reply
                    any_choice = True
                    reason = choice.get("finish_reason") or reason
                    message.add(choice.get("delta") or choice.get("message") or {})
    except (AttributeError, LookupError, TypeError):
        return Failure(f"The server sent an event that is not a delta: {words_of(event)}")
    except TransportError as error:  # after the finish reason, a drop loses only the usage
        if not (reason and error.failure.transient):
            raise
    if not (done or reason):
        return Failure("The server's stream stopped before the reply was done.", transient=True)
    if not any_choice:
        return Failure("The server's stream held no choices.")
    choice = {"index": 0, "message": message.whole(), "finish_reason": reason}
    return {**response, "object": "chat.completion", "choices": [choice]}


class _Message:
    def __init__(self, tools: Collection[str], tell: Callable[[list[Delta]], None] | None) -> None:
        self._tell = tell
        self._tags = TagSplitter()
        self._texts: dict[str, list[str]] = {
            n: [] for n in ("content", "refusal", *THINKING_FIELDS)
        }
        self._opaque: JSON = {}
        self._calls = StreamedCalls(tools)

    def add(self, delta: JSON) -> None:
        content = delta.get("content")
        if len(delta) > 1 or type(content) is not str:  # anything but the commonest delta
            content = self._add_other_fields(delta)
        if content:
            self._texts["content"].append(content)
            if self._tell:
                self._tell(self._tags.feed(content))

    def _add_other_fields(self, delta: JSON) -> str:
        thinking, content = split_parts(delta.get("content"))
        self._texts[INLINE] += [thinking] if thinking else []
        for name, value in delta.items():
            if value and name in THINKING_FIELDS:  # vLLM sends the same text under two names
                self._texts[name].append(thinking := "".join(split_parts(value)))
            elif value and name == "refusal":
                self._texts[name].append(str(value))
            elif value and name in OPAQUE_FIELDS:
                if isinstance(value, list):
                    self._opaque.setdefault(name, []).extend(value)
                else:
                    self._opaque[name] = value
        if thinking and self._tell:
            self._tell([Delta("thinking", thinking)])
        for fragment in calls_in(delta):
            self._calls.add(fragment)
        return content

    def whole(self) -> JSON:
        if self._tell:
            self._tell(self._tags.feed("", last=True))
        texts = {name: "".join(pieces) for name, pieces in self._texts.items() if pieces}
        return {"role": "assistant", **texts, **self._opaque, "tool_calls": self._calls.whole()}
