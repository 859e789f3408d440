"""`lyman add`: copies files from the project's own version of the template, so nothing upgrades."""

import os
import shlex
import shutil

import click

from .ledger import Artifact, Ledger, checksum, load_ledger
from .names import resolve_with_extras
from .project import Refusal
from .upstream import Upstream

SKILL_HINT = "To guide coding agents without touching it, run `lyman add claude_skill`."


@click.command("add")
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@click.option("--yes", "-y", is_flag=True, help="Replace ejected files without asking.")
def command(names: tuple[str, ...], yes: bool) -> None:
    """Plant an extra, restore a deleted file, or hand an ejected one back to upstream."""
    ledger = load_ledger()
    extras: list[str] = []
    files: list[Artifact] = []
    for name in names:
        found = resolve_with_extras(ledger, name)
        if name in ledger.extras:
            extras.append(name)
        elif len(found) == 1 and _is_available(found[0]):
            extras.append(found[0].name)
        else:
            files += _to_restore(name, [each for each in found if not _is_available(each)])

    with Upstream(ledger) as upstream:
        sources = {each.path: upstream.at(ledger.version, each.extra) for each in files}
        for extra in extras:
            copy = upstream.at(ledger.version, extra)
            planted = [each for each in copy.artifacts() if not _is_available(each)]
            sources |= {each.path: copy for each in planted if _is_for(each, extra, ledger)}
        # Settle every file before writing any, so that a refusal leaves no half of an extra.
        wanted = [path for path, copy in sources.items() if _may_write(ledger, copy, path, yes)]
        for path in wanted:
            _plant(ledger, sources[path], path)

    for extra in extras:
        ledger.extras[extra]["planted"] = True
        if extra not in ledger.ticked:
            ledger.ticked.add(extra)
            ledger.answers["extras"].append(extra)
    ledger.save()
    if not wanted:
        click.echo("Nothing was changed: every file is already there.")
    if needs := sorted({need for extra in extras for need in ledger.extras[extra]["needs"]}):
        click.echo(f"Now add the dependencies to pyproject.toml: uv add {shlex.join(needs)}")


def _is_for(artifact: Artifact, extra: str, ledger: Ledger) -> bool:
    return artifact.extra == extra or not ledger.role_of(artifact.path)


def _is_available(artifact: Artifact) -> bool:
    return artifact.state == "available"


def _to_restore(name: str, found: list[Artifact]) -> list[Artifact]:
    wanted = [each for each in found if each.state in ("missing", "ejected")]
    if not wanted and len(found) == 1:
        path = found[0].path
        hint = f" {SKILL_HINT}" if path in ("CLAUDE.md", "AGENTS.md") else ""
        if found[0].state == "modified":
            raise Refusal(
                f"{path} is there, and differs from the template's (`lyman diff {name}`). "
                f"To replace it, move it away first.{hint}"
            )
        click.echo(f"{path} is already planted.{hint}")
    return wanted


def _may_write(ledger: Ledger, copy: Ledger, path: str, yes: bool) -> bool:
    if not copy.role_of(path):
        raise Refusal(f"Upstream no longer has {path}. `git log -- {path}` finds your own copies.")
    file, role = ledger.root / path, ledger.role_of(path)
    if blocking := [p for p in file.parents if os.path.lexists(p) and not p.is_dir()]:
        raise Refusal(f"{blocking[0]} is in the way of {path}. Move it, and try again.")
    if not os.path.lexists(file):
        return True
    if role == "ejected":
        question = f"You ejected {path}. Replace it with upstream's, and lose your changes?"
        return yes or click.confirm(question)
    if role in ("managed", "owned"):
        return False
    if file.is_file() and checksum(file) == checksum(copy.root / path):
        return True
    raise Refusal(
        f"{path} exists and is untracked by lyman, so it will not be overwritten. "
        "Move it away, and try again."
    )


def _plant(ledger: Ledger, copy: Ledger, path: str) -> None:
    role = "managed" if path in copy.book["managed"] else "owned"
    (ledger.root / path).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(copy.root / path, ledger.root / path)
    ledger.record(path, role, copy.book[role][path])
    click.echo(f"Planted {path} ({role})")
