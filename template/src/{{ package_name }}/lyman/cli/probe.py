"""Doctor's checks that run the user's code. The runtime is imported late, as it may be broken."""

from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from uuid import uuid4

from .ledger import Ledger
from .project import PACKAGE, explain, load_agent

# Nobody has a tool of this name, so none can run, however the circuit has been rewired.
PROBE_TOOL = "lyman_doctor_probe"
ROUNDS = 20


def shells_import(ledger: Ledger) -> Iterator[str]:
    for name, extra in ledger.extras.items():
        path = extra["paths"][0]
        if path.endswith(".py") and ledger.in_use(name):
            module = path.removeprefix("src/").removesuffix(".py").removesuffix("/__init__")
            try:
                import_module(module.replace("/", "."))
            except (Exception, SystemExit) as error:
                yield f"{name}: {explain(error)}"


def schemas_build() -> Iterator[str]:
    from ..host import SetupError
    from ..tools import toolbox

    # Tools that are kept elsewhere are built with the circuit, in the next check.
    if find_spec(f"{PACKAGE}.tools"):
        try:
            toolbox(getattr(import_module(f"{PACKAGE}.tools"), "TOOLS", []))
        except SetupError as error:
            yield str(error)


def tool_round() -> Iterator[str]:
    from ..pipeline import relay_worker
    from ..runner import Circuit, Runner
    from ..testing import Scripted, call
    from ..tools import Call

    def execute(call: Call) -> Call:
        return call.with_result("The probe ran.")

    def harmless(circuit: Circuit) -> Circuit:
        offline = circuit.without("live").without("connects")
        return offline.replace("execute", relay_worker(execute), every=True)

    agent = load_agent()
    # On the demo model, even a worker that makes requests of its own reaches no server.
    # Under a name of its own, no cache can serve its replies to a real request.
    demo = agent.model.replace(base_url="demo", name="lyman-doctor")
    agent = agent.replace(model=demo, max_rounds=ROUNDS, trace="")
    model = Scripted(call(PROBE_TOOL), *["Done."] * ROUNDS)
    # A new question each time, or a cache would answer part of the script and skew the rest.
    turn = Runner(agent, model, harmless).ask(f"What time is it? ({uuid4()})")
    complete = turn.rounds > 1 and any(message["role"] == "tool" for message in turn.messages)
    if not complete and model.requests and not model.requests[0].get("tools"):
        # An agent that offers no tools has only to answer.
        turn, complete = Runner(agent, Scripted(*["Done."] * ROUNDS), harmless).ask("Hello."), True

    # A schema of the user's may well reject the scripted answer.
    if turn.outcome not in ("answered", "invalid"):
        yield f"The turn ended as {turn.outcome}: {turn.error}\nCheck circuit() in agent.py."
    elif not complete:
        yield "No tool result went back to the model. Check tool_execution in agent.py's circuit()."
