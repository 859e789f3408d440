"""`lyman add`: copies files from the project's own version of the template, so nothing upgrades."""

import os
import shutil
from importlib import invalidate_caches
from pathlib import Path

import click
from filelock import FileLock

from .artifacts import resolve_with_extras
from .digests import checksum
from .ledger import Artifact, Ledger, first_role, load_ledger
from .project import Refusal, for_shell
from .upstream import Upstream, git

SKILL_HINT = "To guide coding agents without touching it, run `lyman add claude_skill`."
# Commands that start together must not each plant the same extra. Git ignores this folder.
LOCK = Path(__file__).parent / "__pycache__" / "add.lock"


@click.command("add")
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
@click.option("--yes", "-y", is_flag=True, help="Replace ejected files without asking.")
def command(names: tuple[str, ...], yes: bool) -> None:
    """Plant an extra, restore a deleted file, or hand an ejected one back to upstream."""
    with FileLock(LOCK):
        ledger = load_ledger()
        extras: list[str] = []
        files: list[Artifact] = []
        for name in names:
            found = resolve_with_extras(ledger, name)
            if name in ledger.extras:
                extras.append(name)
            elif len(found) == 1 and found[0].state == "available":
                extras.append(found[0].name)
            else:
                files += _to_restore(name, found)
        written, advice = _plant(ledger, extras, files, yes)
    said = [f"Planted {path} ({ledger.role_of(path)})" for path in written]
    for line in (said or ["Nothing was changed: every file is already there."]) + advice:
        click.echo(line)


def plant_on_first_use(extra: str, user: str) -> None:
    """Plants the extra that `user`, a command, belongs to. Its output is left to that command."""
    try:
        with FileLock(LOCK):
            ledger = load_ledger()
            if extra in ledger.planted:
                return
            written, advice = _plant(ledger, [extra], [], yes=False)
    except (Refusal, OSError) as error:
        raise Refusal(
            f"`{user}` needs the extra {extra}, which cannot be planted. {error}"
        ) from None
    finally:
        invalidate_caches()
    click.echo(
        f"`{user}` needs the extra {extra}, so its {len(written)} files were planted, from your "
        f"version of the template. Commit them, with {ledger.file.name}.",
        err=True,
    )
    for line in advice:
        click.echo(line, err=True)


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


def _plant(
    ledger: Ledger, extras: list[str], files: list[Artifact], yes: bool
) -> tuple[list[str], list[str]]:
    """Returns the paths that it wrote, and advice on the dependencies that they bring."""
    needed_before = ledger.needs(), ledger.needs("dev_needs")
    pieces = ledger.brought_by(*extras)
    with Upstream(ledger) as upstream:
        sources = {each.path: upstream.file(ledger.version, each) for each in files}
        for path, file in ledger.files.items():
            # What an extra shares with others is not handed back or restored along with it.
            if file["piece"] in {*extras, *(pieces - ledger.planted)}:
                sources[path] = upstream.at(ledger.version, *extras) / path
        # Settle every file before writing any, so that a refusal leaves no half of an extra.
        wanted = [path for path, source in sources.items() if _may_write(ledger, path, source, yes)]
        for path in wanted:
            (ledger.root / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(sources[path], ledger.root / path)
            ledger.record(path, first_role(path), checksum(sources[path]))
    _record(ledger, extras, wanted)
    return wanted, _advice(ledger, *needed_before)


def _may_write(ledger: Ledger, path: str, source: Path, yes: bool) -> bool:
    if not source.is_file():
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
    if file.is_file() and checksum(file) == checksum(source):
        return True
    raise Refusal(
        f"{path} exists and is untracked by lyman, so it will not be overwritten. "
        "Move it away, and try again."
    )


def _record(ledger: Ledger, extras: list[str], written: list[str]) -> None:
    restored = [path for path in written if ledger.role_of(path) == "managed"]
    new_pieces = ledger.brought_by(*extras) - ledger.planted
    ledger.planted |= new_pieces
    ticked = set(extras) - {ledger.answers["archetype"]}
    ledger.answers["extras"] = sorted(ticked.union(ledger.answers["extras"]))
    ledger.added |= dict.fromkeys(new_pieces, ledger.version)
    ledger.save()
    # Restoring what was never committed as gone leaves nothing for git to merge.
    if restored and git(ledger.root, "status", "-z", "--", ledger.file.name, *restored):
        ledger.added |= dict.fromkeys(restored, ledger.version)
        ledger.save()


def _advice(ledger: Ledger, had: set[str], had_for_development: set[str]) -> list[str]:
    needs = ledger.needs()
    new = {
        "uv add": needs - had,
        "uv add --dev": ledger.needs("dev_needs") - had_for_development - needs,
    }
    return [
        f"Now add the dependencies to pyproject.toml: {start} {for_shell(*sorted(names))}"
        for start, names in new.items()
        if names
    ]
