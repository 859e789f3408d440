"""One recorded turn, given out step by step as today's circuit asks for it, and compared."""

from collections import Counter
from functools import cached_property
from threading import Lock
from typing import NoReturn

from ..codec import JSON
from ..codec.portable import in_todays_form
from ..conversation import Conversation
from ..model import Exchange, Failure, Reply, without_streaming
from ..scope import current_turn
from ..text import one_line
from ..tools import Call
from ..trace.calls import gatekeepers, terms_of
from ..trace.reader import Trace, Turn
from ..turn import result_of
from .difference import Difference, differences

_claiming = Lock()  # a worker may take its nested turns side by side


class Stop(BaseException):
    """Ends a replayed turn. Not an Exception, so that no worker takes it for a failure."""

    def __init__(self, difference: Difference | None) -> None:
        self.difference = difference  # None where the recording itself was cut short


class Playback:
    """With a `tally` of what was checked it compares, and without one it only gives."""

    def __init__(
        self, trace: Trace, turn: Turn, tally: Counter[str] | None, name: str = ""
    ) -> None:
        self.turn = turn
        self._trace, self._tally = trace, tally
        self._name = name or f"Turn {turn.number}"
        # What is yet to be asked for.
        self._requests, self._calls = turn.steps_of("request"), turn.steps_of("call")
        self._nested, self._fetched = list(turn.nested), list(turn.fetched)
        self._has_ended = False

    def reply_to(self, exchange: Exchange) -> Exchange:
        number = exchange.conversation.rounds + 1
        step = self._next_request(number, exchange.purpose)
        if self._tally is not None:
            self._compare_requests(number, self._trace.body(step), exchange.body)
            self._tally["requests"] += 1
        if "ended" not in step:
            self._ran_out(number, "the trace has no reply to this request")
        reply = failure = None
        if step["failure"]:
            failure = Failure.from_plain(step["failure"])
        elif step["reply"]:
            message = self._trace.values[step["reply"]["message"]]
            reply = Reply.from_plain({**step["reply"], "message": message})
        result = {"response": step["response"], "shown": step["shown"]}
        return exchange.replace(reply=reply, failure=failure, **result)

    def result_for(self, call: Call) -> Call:
        number = call.conversation.rounds
        step = next((s for s in self._calls if (s["round"], s["id"]) == (number, call.id)), None)
        if step is None and self.turn.end["outcome"] == "paused" and not self._requests:
            return call.with_error("It waits with the rest of its round.", "ran")
        if step is None or "ended" not in step:
            self._ran_out(number, f"the trace has no result for a call to {one_line(call.name)}")
        self._calls.remove(step)
        if self._tally is not None:
            self._compare_calls(step, call, self._tally)
        if call.result is not None:  # a worker of today's has already answered it
            return call
        unapproved = step.get("unapproved", False)
        return call.replace(result=step["result"], status=step["status"], unapproved=unapproved)

    def fetched_by(self, name: str) -> JSON | None:
        """What the worker of this name put into `data`."""
        event = next((each for each in self._fetched if each["name"] == name), None)
        if event:
            self._fetched.remove(event)
            return self._trace.data(event)
        if self._tally is None:
            return None
        if self.turn.end["outcome"] == "error" and not self._requests:  # the worker raised
            raise Stop(None)
        self._ran_out(None, f"the trace holds nothing that {one_line(name)} fetched")

    def nested_turn(self, begun: Conversation, call_id: str | None) -> Playback:
        """The recording of a turn that a worker, or the tool of a call, has just started."""
        with _claiming:
            left = self.left_in(call_id)
            if not left:
                what = "today's circuit takes a nested turn that the trace does not have"
                if "version" not in self.turn.start:
                    what += ". A trace of version 1 holds none, so record it again"
                self._ran_out(None, what)
            # Those that began side by side may come in another order today.
            asked = begun.messages[-1:]
            alike = (t for t in left if self._trace.messages(t.start["messages"])[-1:] == asked)
            turn = next(alike, left[0])
            self._nested.remove(turn)
        return Playback(self._trace, turn, self._tally, f"{self._name}, nested turn {turn.number}")

    def left_in(self, call_id: str | None) -> list[Turn]:
        return [turn for turn in self._nested if turn.start["call"] == call_id]

    def pass_over(self, call_id: str) -> None:
        """Leaves out the turns that a tool took, but for what their outcomes do to this one."""
        for turn in self.left_in(call_id):
            self._nested.remove(turn)
            if turn.end["outcome"] == "unapproved":
                current_turn().nested.append(Conversation().finish("unapproved", turn.end["error"]))
            if self._tally is not None:
                self._tally["passed over"] += 1

    def check_ending(self, today: Conversation) -> None:
        if self._tally is None or self._has_ended:
            return
        self._has_ended = True
        lines = differences(ending_of(self.turn.end), ending_of(result_of(today)))
        why = [f"Today's error: {today.error}"] if today.error else []
        if self._requests:
            number = self._requests[0]["round"]
            self.differs(number, "today's turn ends before this request", [*lines, *why])
        if self.turn.was_cut_short:
            return
        if lines:
            self.differs(None, "the turn ends differently", [*lines, *why])
        if self._calls:
            step = self._calls[0]
            self.differs(step["round"], f"today a call to {one_line(step['name'])} is dropped", [])
        if self._nested:
            left_out = self._nested[0].number
            self.differs(None, f"today's circuit leaves out nested turn {left_out}", [])
        self._tally["endings"] += today.outcome != "error"

    def differs(self, number: int | None, what: str, lines: list[str]) -> NoReturn:
        raise Stop(Difference(self._name, number, what, lines))

    def _next_request(self, number: int, purpose: str) -> JSON:
        for at, step in enumerate(self._requests):
            # A fork passes over those that today's circuit has no use for, such as a summary.
            fits = (step["round"], step.get("purpose", purpose)) == (number, purpose)
            if fits or self._tally is not None:
                return self._requests.pop(at)
        self._ran_out(number, "today's circuit makes a request that the trace does not have")

    def _compare_requests(self, number: int, recorded: JSON, today: JSON) -> None:
        recorded, today = without_streaming(recorded), without_streaming(today)
        lines = differences(recorded, today)
        if lines and "version" not in self.turn.start:  # schemas were then sent as they were
            lines = differences(in_todays_form(recorded), today)
        if lines:
            self.differs(number, "the request differs", lines)

    def _compare_calls(self, step: JSON, call: Call, tally: Counter[str]) -> None:
        today = terms_of(call)
        if "gatekeepers" in step:
            today["gatekeepers"] = self._gatekeepers
        if "held_by" in step and _would_be_held_again(step, today):
            today["runs"] = False
        known = today.keys() & step.keys()
        lines = differences({n: step[n] for n in known}, {n: today[n] for n in known})
        if lines:
            said = [f"Today's result: {one_line(call.result)}"] if call.result else []
            what = f"a tool call differs, to {one_line(call.name)}"
            self.differs(step["round"], what, [*lines, *said])
        if step.get("confirm") and step["status"] != "waiting" and not step.get("unapproved"):
            tally["decisions"] += 1
        tally["unmarked calls"] += "confirm" not in step

    @cached_property
    def _gatekeepers(self) -> list[str]:
        return gatekeepers(current_turn().agent)

    def _ran_out(self, number: int | None, what: str) -> NoReturn:
        if self.turn.was_cut_short and not self._requests and self._tally is not None:
            raise Stop(None)
        self.differs(number, what, [])


def _would_be_held_again(step: JSON, today: JSON) -> bool:
    """By an approver, whom a replay does not ask, or by a worker of a shell, which it lacks."""
    if step["confirm"]:
        return bool(today["confirm"])
    return step["held_by"] not in step["gatekeepers"]


def ending_of(result: JSON) -> JSON:
    return {name: result.get(name) for name in ("outcome", "answer", "value", "rounds")}
