"""Decides where to cut a request. It goes by the history alone, so every process agrees."""

from itertools import accumulate, islice

from ...codec import JSON
from ...host import SetupError
from ...model import RAISE_THE_WINDOW, Exchange, Failure, Send, same_start
from ...runner import Splice
from ..layers import layer
from .summary import with_summary
from .tokens import doubt_in, tokens_in_message, tokens_in_tools


def fit_context(window: int, *, summarise: bool = False) -> Splice:
    """A splice that leaves the oldest turns out of a request that would not fit.

    `window` is the tokens for a request and its reply, which `lyman doctor --live` finds. With
    `summarise`, the model sums up what is left out.
    """
    if not isinstance(window, int) or window < 1:
        raise SetupError(f"fit_context needs the window as a number of tokens, not {window!r}.")
    weighed: tuple[list[JSON], list[int]] = ([], [])  # one value, as threads may share it

    def weigh(messages: list[JSON]) -> list[int]:
        """Only the new messages, or a long session would take quadratic time."""
        nonlocal weighed
        earlier, sizes = weighed
        same = same_start(earlier, messages)
        sizes = [*sizes[:same], *map(tokens_in_message, messages[same:])]
        weighed = messages, sizes
        return sizes

    def fit_context(exchange: Exchange, send: Send) -> Exchange:
        """Leaves the oldest turns out of a request that would not fit, half a window at a time."""
        sent = _send_fitted(exchange, send, weigh(exchange.body["messages"]), window, summarise)
        if sent.failure and sent.conversation.messages[-1]["role"] == "user":
            # Unanswered, the message would be joined to the next one, and could never be cut.
            closed = sent.conversation.with_messages({"role": "assistant", "content": ""})
            return sent.replace(conversation=closed)
        return sent

    return layer(fit_context, order=40)  # outside text_tools, so that it sees whole turns


def _send_fitted(
    exchange: Exchange, send: Send, sizes: list[int], window: int, summarise: bool
) -> Exchange:
    body, messages = exchange.body, exchange.body["messages"]
    first = next((at for at, m in enumerate(messages) if m["role"] != "system"), 0)
    for_reply = _room_for_reply(body, window)
    fixed = sum(sizes[:first]) + tokens_in_tools(body.get("tools", []))
    room = window - for_reply - fixed
    before = [0] * (first + 1) + [*accumulate(sizes[first:])]  # the history before each message
    if before[-1] <= room:
        return send(exchange)

    starts = _turn_starts(exchange, before, room) or [first]
    # A turn that may fit is sent alone. If it does not, the server's overflow is reported.
    needed = sum(sizes[starts[-1] :]) - doubt_in([*messages[:first], *messages[starts[-1] :]])
    if needed > room:
        return exchange.with_failure(_overflow(window, needed, fixed, for_reply))
    for_summary = min(room // 4, 1000) if summarise else 0
    cut = _cut_point(before, starts, room - for_summary)
    kept = messages[cut:]
    if summarise and cut > first:
        spare = min(for_summary, room - sum(sizes[cut:]))
        up_to_the_cut = messages[first : cut + 1]
        exchange, kept[0] = with_summary(exchange, send, up_to_the_cut, window, for_summary, spare)
    return send(exchange.with_body(messages=[*messages[:first], *kept]))


def _room_for_reply(body: JSON, window: int) -> int:
    asked: int = body.get("max_tokens") or body.get("max_completion_tokens") or 0
    return min(asked, window // 2) if asked > 0 else window // 5


def _turn_starts(exchange: Exchange, before: list[int], room: int) -> list[int]:
    """Where to cut: at user messages, from the last that leaves too much up to this turn's."""
    conversation, messages = exchange.conversation, exchange.body["messages"]
    later = sum(m["role"] == "user" for m in conversation.messages[conversation.turn_start + 1 :])
    users = (at for at in reversed(range(len(messages))) if messages[at]["role"] == "user")
    starts = []
    for at in islice(users, later, None):
        starts.append(at)
        if before[-1] - before[at] > room:
            break
    return starts[::-1]


def _cut_point(before: list[int], starts: list[int], room: int) -> int:
    """The first start that leaves no more than `room`, of those that follow a mark.

    The marks stand half of `room` apart, counted from the first message. New messages do not
    move them, so the request begins the same way for many turns, and the prompt cache holds.
    """
    step, passed = max(room // 2, 1), 0
    for start in starts[:-1]:
        if (marks := before[start] // step) > passed:
            passed = marks
            if before[-1] - before[start] <= room:
                return start
    # Where turns are as long as steps, the one before this may still fit.
    return next((at for at in starts[-2:] if before[-1] - before[at] <= room), starts[-1])


def _overflow(window: int, turn: int, fixed: int, reply: int) -> Failure:
    return Failure(
        f"This turn alone does not fit in fit_context({window}): it has about {turn} tokens, the "
        f"system prompt and tools have {fixed}, and {reply} are kept for the reply. "
        f"{RAISE_THE_WINDOW} Then give fit_context the new size.",
        "overflow",
    )
