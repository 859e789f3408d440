"""`lyman doctor`: runs every check, whichever of them fail.

The checks that run the user's code are here. They import the runtime late, as it may be broken.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from uuid import uuid4

import click

from . import checks, load
from .ledger import Ledger, load_ledger
from .project import PACKAGE, Refusal, explain, load_agent, project_root

# Nobody has a tool of this name, so none can run, however the circuit has been rewired.
PROBE_TOOL = "lyman_doctor_probe"
ROUNDS = 20


@click.command("doctor")
@click.option("--live", is_flag=True, help="Also examine your model server and model.")
def command(live: bool) -> None:
    """Check that the project is whole and its circuit works. Exits 1 if not.

    It runs none of your tools, and without --live it calls no server.
    """
    project_root()
    ledgers: list[Ledger] = []

    def read_answers() -> Iterable[str]:
        ledgers.append(load_ledger())
        return checks.answers_unchanged(ledgers[0])

    results = [_report("the answers file parses", read_answers)]
    for ledger in ledgers:
        results += [
            _report(title, partial(check, ledger))
            for title, check in (
                ("managed files are there, and up to date", checks.files_current),
                ("managed files reach git and the wheel", checks.files_shipped),
                ("your edits to managed files still apply", checks.edits_apply),
                ("dependencies are installed", checks.dependencies_installed),
                ("every shell imports", shells_import),
            )
        ]
    results += [
        _report("every module compiles", checks.modules_compile),
        _report("tool schemas build", schemas_build),
        _report("circuit() completes a tool round", tool_round),
    ]
    for ledger in ledgers:
        for note in checks.notes(ledger):
            click.echo(f"note  {note}")
    if live:
        results.append(_examine_server())
    if not all(results):
        click.echo(f"{results.count(False)} of {len(results)} checks failed.")
        sys.exit(1)


def _report(title: str, check: Callable[[], Iterable[str]]) -> bool:
    try:
        problems = list(check())
    except Refusal as refusal:
        problems = [refusal.message]
    except (Exception, SystemExit) as error:
        problems = [explain(error)]
    mark = click.style("FAIL", fg="red") if problems else click.style("ok  ", fg="green")
    click.echo(f"{mark}  {title}")
    for line in "\n".join(problems).splitlines():
        click.echo(f"        {line}")
    return not problems


def _examine_server() -> bool:
    try:
        agent = load_agent()
    except Exception:
        click.echo("The server was not examined, as the agent does not load.")
        return False
    ok: bool = load("doctor --live", "live", extra="lab").examine(agent)
    return ok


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
