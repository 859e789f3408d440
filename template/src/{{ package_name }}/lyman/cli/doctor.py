"""`lyman doctor`: runs every check, whichever of them fail. Nothing here imports the runtime."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib import import_module

import click

from . import checks, load
from .ledger import Ledger, load_ledger
from .project import Refusal, explain, load_agent, project_root


@click.command("doctor")
@click.option("--live", is_flag=True, help="Also examine your model server and model.")
def command(live: bool) -> None:
    """Check that the project is whole and its circuit works. Exits 1 if not.

    It runs none of your tools, and without --live it calls no server.
    """
    project_root()
    results = [_report("the answers file parses", _answers_parse)]
    ledger = _ledger_if_sound()
    if ledger:
        results += _check_files(ledger)
    results += [
        _report("every module compiles", checks.modules_compile),
        _report("tool schemas build", partial(_probe, "schemas_build")),
        _report("circuit() completes a tool round", partial(_probe, "tool_round")),
    ]
    if ledger:
        for note in checks.notes(ledger):
            click.echo(f"note  {note}")
    if live:
        results.append(_examine_server())
    if not all(results):
        click.echo(f"{results.count(False)} of {len(results)} checks failed.")
        sys.exit(1)


def _answers_parse() -> Iterable[str]:
    return checks.answers_unchanged(load_ledger())


def _ledger_if_sound() -> Ledger | None:
    try:
        return load_ledger()
    except Exception:  # the first check has reported it
        return None


def _check_files(ledger: Ledger) -> list[bool]:
    titled = {
        "managed files are there, and up to date": checks.files_current,
        "managed files reach git and the wheel": checks.files_shipped,
        "your edits to managed files still apply": checks.edits_apply,
        "dependencies are installed": checks.dependencies_installed,
        "every shell imports": _shells_import,
    }
    return [_report(title, partial(check, ledger)) for title, check in titled.items()]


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


def _shells_import(ledger: Ledger) -> Iterator[str]:
    for name, extra in ledger.extras.items():
        path = extra["paths"][0]
        if path.endswith(".py") and ledger.in_use(name):
            module = path.removeprefix("src/").removesuffix(".py").removesuffix("/__init__")
            try:
                import_module(module.replace("/", "."))
            except (Exception, SystemExit) as error:
                yield f"{name}: {explain(error)}"


def _probe(check: str) -> Iterable[str]:
    """Runs a check from probe.py, which is imported only now, as the runtime may be broken."""
    problems: Iterable[str] = getattr(import_module(".probe", __package__), check)()
    return problems
