"""`lyman diff`: your changes and upstream's, each measured from the fork point."""

import re
from difflib import unified_diff
from pathlib import Path

import click
from packaging.version import InvalidVersion, Version

from .ledger import load_ledger
from .names import resolve_with_extras
from .project import Refusal
from .upstream import Upstream

COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command("diff")
@click.argument("name")
@click.option("--vcs-ref", "-r", metavar="REF", help="Upstream's version. [default: its newest]")
def command(name: str, vcs_ref: str | None) -> None:
    """Show your changes and upstream's changes to a file, a folder or an extra."""
    ledger = load_ledger()
    artifacts = [each for each in resolve_with_extras(ledger, name) if each.state != "available"]
    if not artifacts:
        raise Refusal(f"{name} is not planted, so there is nothing to compare. `lyman add {name}`.")
    yours: list[str] = []
    theirs: list[str] = []
    with Upstream(ledger) as upstream:
        for each in artifacts:
            fork, newest = upstream.at(each.version, each.extra), upstream.at(vcs_ref, each.extra)
            if not vcs_ref and _is_ahead(ledger.version, newest.version):
                newest = upstream.at(ledger.version, each.extra)
            base = f"planted at {each.version}"
            yours += _changes(each.path, fork.root, ledger.root, base, "yours")
            theirs += _changes(each.path, fork.root, newest.root, base, f"at {newest.version}")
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


def _changes(path: str, old: Path, new: Path, old_label: str, new_label: str) -> list[str]:
    if not (new / path).is_file():
        new_label = f"removed, {new_label}"
    before, after = _lines(old / path), _lines(new / path)
    return list(unified_diff(before, after, f"a/{path}", f"b/{path}", old_label, new_label))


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
