"""One event: a fresh conversation with an id, and its record in the log."""

from logging import INFO, WARNING, getLogger
from time import monotonic

from ..codec import JSON
from ..conversation import Conversation
from ..pipeline import side_worker
from ..runner import Circuit, Runner
from ..text import one_line
from ..tools import Call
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
        return {**result_of(Conversation()), "outcome": self.outcome, "error": str(self)}


def checked_input(text: object) -> str:
    if not isinstance(text, str):
        raise Refused("The input must be a string.")
    if not text.strip():
        raise Refused("The input is empty.")
    return text


def run_event(runner: Runner, text: str, event_id: str) -> Conversation:
    """The finished turn, whatever goes wrong in it."""
    label, started = one_line(event_id), monotonic()
    log.info("[%s] event: %s", label, one_line(text))
    turn = runner.agent.new_conversation().with_data(event_id=event_id).with_user_message(text)
    try:
        turn = runner.run(turn)
    except BaseException as error:  # such as sys.exit() in a worker, which a runner lets through
        log.exception("[%s] The turn raised an exception.", label)
        turn = turn.finish("error", f"{type(error).__name__}: {error}")
    if turn.model and turn.model != runner.agent.model.name:
        log.warning("[%s] fell back to %s", label, one_line(turn.model))
    level = INFO if turn.outcome == "answered" else WARNING
    said = one_line(turn.answer) if turn.answer else one_line(turn.error or "", 1000)
    log.log(level, "[%s] %s in %.2f s: %s", label, turn.outcome, monotonic() - started, said)
    return turn


def log_calls(circuit: Circuit) -> Circuit:
    """A splice: each tool call and its result go to the log, under the event's id."""

    def record(call: Call, what: str, text: str) -> None:
        label = one_line(call.conversation.data.get("event_id", ""))
        log.info("[%s] %s %s: %s", label, one_line(call.name), what, one_line(text))

    def log_call(call: Call) -> None:
        record(call, "called", call.arguments)

    def log_result(call: Call) -> None:
        record(call, "failed" if call.failed else "returned", call.result or "")

    circuit = circuit.after("split", side_worker(log_call), every=True)
    return circuit.before("gather", side_worker(log_result), every=True)
