"""What eval splices into the user's circuit: stand-ins for tools that write, and witnesses."""

from contextvars import ContextVar
from dataclasses import dataclass, field

from ...model import Exchange, Send
from ...parts.layers import layer
from ...pipeline import relay_worker, side_worker
from ...roles import EXECUTE, RETRY, SEND
from ...scope import Circuit, inherited
from ...tools import Call

Address = tuple[str, str]  # a server's URL, and the name that it is asked for


@dataclass
class Notes:
    """What happens in a run and does not show in its turn."""

    run_tools: bool = False
    stood_in: list[str] = field(default_factory=list)  # a tool's name, for each such call
    refused: list[str] = field(default_factory=list)  # calls whose tool ran and raised ToolError
    served: set[str] = field(default_factory=set)  # the models that a server said replied
    given_up_on: set[Address] = field(default_factory=set)
    fallback: str | None = None  # the model that replied in place of another


notes: ContextVar[Notes] = ContextVar("notes")


@inherited
def stand_ins(circuit: Circuit) -> Circuit:
    """The last thing before a tool runs, so that the user's own approver has had its say."""
    if not circuit.has(EXECUTE):
        return circuit
    return circuit.without("pause").before(EXECUTE, relay_worker(stand_in))


def stand_in(call: Call) -> Call:
    """Answers a valid call to an `alone` or `confirm` tool, which then does not run."""
    if call.unapproved:  # it was denied only because there is nobody to ask
        call = call.replace(result=None, status="ran", unapproved=False)
    if call.result is not None or call.name not in call.tools:
        return call
    if notes.get().run_tools or not (call.tool.alone or call.tool.confirm):
        return call.with_decision(True) if call.needs_approval else call
    call = call.checked()
    if call.result is not None:
        return call
    notes.get().stood_in.append(call.name)
    return call.with_result(f"{call.name} succeeded.")


def witnesses(circuit: Circuit) -> Circuit:
    if circuit.has(EXECUTE):
        circuit = circuit.after(EXECUTE, side_worker(note_refusal))
    if circuit.has(SEND):
        circuit = circuit.wrap(SEND, note_model)
    return circuit.splice(layer(note_fallback, order=1)) if circuit.has(RETRY) else circuit


def note_refusal(call: Call) -> None:
    """A tool that says "no such order" has run, unlike one that crashed or was never started."""
    if call.status == "failed" and call.started is not None and not call.traceback:
        notes.get().refused.append(call.id)


def note_model(exchange: Exchange, send: Send) -> Exchange:
    """A reply that does not come this way, such as the neighbours' vote, is no server's."""
    sent = send(exchange)
    if sent.reply:
        notes.get().served.add(sent.reply.model or sent.model.name)
    return sent


def note_fallback(exchange: Exchange, send: Send) -> Exchange:
    """Notes a reply from another model, whether the switch is made inside this stage or outside."""
    sent, seen = send(exchange), notes.get()
    if sent.failure or _address(sent) != _address(exchange):
        seen.given_up_on.add(_address(exchange))
    if not sent.failure and seen.given_up_on - {_address(sent)}:
        _, seen.fallback = _address(sent)
    return sent


def _address(exchange: Exchange) -> Address:
    return exchange.model.base_url, exchange.body.get("model", exchange.model.name)
