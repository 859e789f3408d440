"""One event: a turn with an id, and its record in the log."""

from collections.abc import Callable
from logging import INFO, WARNING, getLogger
from time import monotonic

from ..codec import JSON
from ..conversation import Conversation
from ..events import Event
from ..host.secrets import hide
from ..model import text_in
from ..runner import Circuit, Runner
from ..scope import Cancelled, current_turn, inherited
from ..text import one_line
from ..tools import Call, watch_calls
from ..turn import result_of

LOG_LAYOUT = "%(asctime)s %(levelname)s %(message)s"

log = getLogger("lyman")


class Refused(Exception):
    """An event that was not run. The message tells its sender why, and `status` says so in HTTP."""

    outcome = "refused"

    def __init__(self, why: str, status: int = 400) -> None:
        super().__init__(why)
        self.status = status

    def report(self) -> JSON:
        """Logs the refusal, and returns it in the shape of any other result."""
        log.warning("%s: %s", self.outcome, one_line(str(self), 500))
        return {**result_of(Conversation()), "outcome": self.outcome, "error": hide(str(self))}


def checked_input(text: object) -> str:
    if not isinstance(text, str):
        raise Refused("The input must be a string.")
    if not text.strip():
        raise Refused("The input is empty.")
    return text


def run_event(
    runner: Runner,
    event: str | Conversation,
    event_id: str,
    listener: Callable[[Event], object] | None = None,
) -> Conversation:
    """The finished turn, whatever goes wrong in it. `event` is text, or a turn that has begun.

    With a `listener`, the turn is streamed to that.
    """
    label, started = one_line(event_id), monotonic()
    if isinstance(event, str):
        event = runner.agent.new_conversation().with_user_message(event)
    log.info("[%s] %s", label, one_line(_summary(event)))
    turn = event.with_data(event_id=event_id)
    try:
        turn = _streamed(runner, turn, listener) if listener else runner.run(turn)
    except Cancelled:
        turn = turn.finish("error", "The turn was cancelled, as nobody waits for it.")
    except BaseException as error:  # such as sys.exit() in a worker, which a runner lets through
        log.exception("[%s] The turn raised an exception.", label)
        turn = turn.finish("error", f"{type(error).__name__}: {error}")
    if turn.model_asked and turn.model_asked != runner.agent.model.name:
        log.warning("[%s] fell back to %s", label, one_line(turn.model_asked))
    level = INFO if turn.outcome == "answered" else WARNING
    said = one_line(turn.answer) if turn.answer else one_line(turn.error or "", 1000)
    log.log(level, "[%s] %s in %.2f s: %s", label, turn.outcome, monotonic() - started, said)
    return turn


def _summary(begun: Conversation) -> str:
    if begun.decisions:
        return hide(f"decisions: {begun.decisions}")
    return f"event: {text_in(begun.messages[-1])}"


def _streamed(
    runner: Runner, turn: Conversation, listener: Callable[[Event], object]
) -> Conversation:
    for event in runner.stream(turn):
        listener(event)
    assert event.turn is not None
    return event.turn


@inherited
def log_calls(circuit: Circuit) -> Circuit:
    """A splice: each tool call and its result go to the log, under the event's id."""
    return watch_calls(circuit, log_call, log_result)


def log_call(call: Call) -> None:
    """Logs a call that the model made."""
    _record(call, "called", call.arguments)


def log_result(call: Call) -> None:
    """Logs what became of a call."""
    what = {"ran": "returned", "waiting": "paused"}.get(call.status, "failed")
    _record(call, what, call.result or "")


def _record(call: Call, what: str, text: str) -> None:
    turn = current_turn()
    while turn.parent:  # a nested turn belongs to the same event
        turn = turn.parent
    label = one_line(turn.latest.data.get("event_id", ""))
    log.info("[%s] %s %s: %s", label, one_line(call.name), what, one_line(text))
