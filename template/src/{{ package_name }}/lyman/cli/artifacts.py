"""`lyman list`, `eject` and `diff`, and the names by which commands know files."""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict
from difflib import get_close_matches, unified_diff
from pathlib import Path, PurePosixPath

import click
from packaging.version import InvalidVersion, Version

from .ledger import MANAGED, MANIFEST, SOURCE, Artifact, Ledger, load_ledger
from .project import Refusal
from .upstream import Upstream

EJECTABLE = ("managed", "ejected")
COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command("list")
@click.option("--all", "show_all", is_flag=True, help="Show the pristine files too.")
@click.option("--json", "as_json", is_flag=True, help="Print all of them, as a JSON array.")
def list_command(show_all: bool, as_json: bool) -> None:
    """Show what differs from the template, and the extras that you can add. Works offline."""
    ledger = load_ledger()
    artifacts = ledger.artifacts()
    if as_json:
        click.echo(json.dumps([asdict(each) for each in artifacts], indent=2))
        return
    shown = [each for each in artifacts if show_all or _is_notable(each)]
    width = max((len(each.name) for each in shown), default=0)
    if shown:
        click.secho(f"{'NAME':{width}}  ROLE     STATE      PATH", bold=True)
    for each in shown:
        line = f"{each.name:{width}}  {each.role:7}  {each.state:9}  {each.path}"
        click.secho(line + _remark(ledger, each), dim=not _is_notable(each))
    if hidden := len(artifacts) - len(shown):
        click.echo(f"{hidden} files are pristine. `lyman list --all` shows them.")


def _is_notable(artifact: Artifact) -> bool:
    return artifact.state != "pristine" or artifact.role == "retired"


def _remark(ledger: Ledger, artifact: Artifact) -> str:
    if artifact.state == "available":
        return f"  ({ledger.extras[artifact.name]['about']})"
    if artifact.state == "outdated":
        return f"  (added at {artifact.version}: run `lyman update`)"
    if places := ledger.new_places(artifact.path):
        return f"  (its code is now in {' and '.join(places)})"
    return f"  (forked at {artifact.version})" if artifact.role == "ejected" else ""


@click.command("eject")
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
def eject_command(names: tuple[str, ...]) -> None:
    """Take over a managed file, or a folder of them.

    Updates then leave it alone, and say when upstream changes it. `lyman add` hands it back.
    """
    ledger = load_ledger()
    chosen = {each.path: each for name in names for each in _ejectable(ledger, name)}
    for path, artifact in chosen.items():
        if artifact.role == "ejected":
            click.echo(f"{path} was already ejected, at {artifact.version}.")
        else:
            ledger.record(path, "ejected", ledger.files[path]["checksum"])
            click.echo(f"Ejected {path} at {ledger.version}. Updates will leave it alone.")
    ledger.save()
    click.echo(f"Commit {ledger.file.name}, which records this.")


def _ejectable(ledger: Ledger, name: str) -> list[Artifact]:
    planted = [each for each in resolve(ledger, name) if each.state != "available"]
    if not planted:
        raise Refusal(f"{name} is not planted. Run `lyman add {name}` first.")
    if not any(each.role in EJECTABLE for each in planted):
        raise Refusal(
            f"{name} is already yours ({planted[0].role}): updates never touch {planted[0].path}. "
            f"To eject a managed file or folder, give its path under {MANAGED}."
        )
    if any(each.state == "outdated" for each in planted):
        raise Refusal(f"{name} has missed an upgrade. Run `lyman update` first.")
    found = resolve_with_extras(ledger, name)
    if [each.path for each in found] == [MANIFEST]:
        raise Refusal(f"{MANIFEST} is the record that updates rely on, so it stays managed.")
    return [each for each in found if each.role in EJECTABLE and each.path != MANIFEST]


@click.command("diff")
@click.argument("name")
@click.option("--vcs-ref", "-r", metavar="REF", help="Upstream's version. [default: its newest]")
def diff_command(name: str, vcs_ref: str | None) -> None:
    """Show your changes and upstream's changes to a file, a folder or an extra."""
    ledger = load_ledger()
    artifacts = [each for each in resolve_with_extras(ledger, name) if each.state != "available"]
    if not artifacts:
        raise Refusal(f"{name} is not planted, so there is nothing to compare. `lyman add {name}`.")
    yours: list[str] = []
    theirs: list[str] = []
    with Upstream(ledger) as upstream:
        newest, newest_name = vcs_ref, vcs_ref or upstream.newest_version()
        if not vcs_ref and _is_ahead(ledger.version, newest_name):
            newest = newest_name = ledger.version
        for each in artifacts:
            fork = upstream.file(each.version, each)
            yours += _changes(each, fork, ledger.root / each.path, "yours")
            theirs += _changes(each, fork, upstream.file(newest, each), f"at {newest_name}")
    _show("your changes", yours)
    click.echo()
    _show("upstream's changes", theirs)


def _is_ahead(ours: str | None, release: str | None) -> bool:
    """Whether the project follows a branch or a pre-release, past the newest release."""
    # Of `git describe`'s v1.2-3-gabc, v1.2-3 is a version: a post-release.
    if not (ours and release) or re.fullmatch("[0-9a-f]{7,}", ours):
        return False
    try:
        return Version(re.sub("-g[0-9a-f]+$", "", ours)) > Version(release)
    except InvalidVersion:
        return False


def _changes(artifact: Artifact, old: Path, new: Path, label: str) -> list[str]:
    names = f"a/{artifact.path}", f"b/{artifact.path}"
    labels = f"planted at {artifact.version}", label if new.is_file() else f"removed, {label}"
    return list(unified_diff(_lines(old), _lines(new), *names, *labels))


def _lines(file: Path) -> list[str]:
    if not file.is_file():
        return []
    with file.open(encoding="utf-8", errors="replace") as lines:
        return list(lines)


def _show(title: str, lines: list[str]) -> None:
    click.secho(f"=== {title} ===", bold=True)
    for line in lines or ["(none)\n"]:
        click.secho(line.removesuffix("\n"), fg=COLOURS.get(line[0]))
        if not line.endswith("\n"):
            click.echo("\\ No newline at end of file")


def resolve(ledger: Ledger, name: str) -> list[Artifact]:
    """Returns the file that a name or a path means, or all those in a folder."""
    artifacts = ledger.artifacts()
    for found in _readings(ledger, artifacts, name):
        if found:
            return found
    loose = [each for each in artifacts if _plain(name) in _nicknames(each)]
    if len(loose) == 1:
        return loose
    if loose:
        raise Refusal(f"{name!r} could be {' or '.join(a.path for a in loose)}. Give its path.")
    close = get_close_matches(name, sorted({each.name for each in artifacts}))
    hint = f" Did you mean {' or '.join(close)}?" if close else ""
    raise Refusal(f"No file or extra is called {name!r}.{hint} `lyman list --all` shows them all.")


def resolve_with_extras(ledger: Ledger, name: str) -> list[Artifact]:
    """As `resolve`, but the name of an extra means all of its files."""
    return [each for each in ledger.artifacts() if each.extra == name] or resolve(ledger, name)


def _readings(ledger: Ledger, artifacts: list[Artifact], name: str) -> Iterator[list[Artifact]]:
    # `tools.py` means the file at hand, but `tools` means the same in every folder.
    if not Path(name).suffix:
        yield [each for each in artifacts if each.name == name]
    for base in (Path.cwd(), ledger.root, ledger.root / SOURCE, ledger.root / MANAGED):
        file = (base / name).resolve()
        if not file.is_relative_to(ledger.root):
            continue
        path = file.relative_to(ledger.root).as_posix()
        yield [each for each in artifacts if f"{each.path}/".startswith(f"{path}/")]
        if piece := ledger.piece_of(path):
            extra = ledger.extra_with(piece)
            yield [each for each in artifacts if (each.name, each.state) == (extra, "available")]


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name.lower()).strip("_")


def _nicknames(artifact: Artifact) -> set[str]:
    """Such as `transport`, `model.wire.transport`, `pyproject` and `claude_md`."""
    path = PurePosixPath(artifact.path)
    dotted = artifact.path.removeprefix(SOURCE).removesuffix(".py")
    return {_plain(name) for name in (artifact.name, dotted, path.name, path.stem)}
