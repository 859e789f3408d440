"""`lyman update`: `copier update`, with the checks and repairs that Copier leaves out."""

import shutil
import subprocess
import sys
from pathlib import Path

import click

from .checks import conflict_line, files_not_ignored
from .digests import checksum, fingerprint
from .ledger import MANAGED, MANIFEST, Ledger, load_ledger, load_manifest
from .project import PACKAGE, PACKAGE_DIR, Refusal, path_with
from .upstream import Upstream, copier, git, some_of, version_in


@click.command("update", context_settings={"ignore_unknown_options": True})
@click.argument("options", metavar="[COPIER OPTIONS]", nargs=-1, type=click.UNPROCESSED)
def command(options: tuple[str, ...]) -> None:
    """Upgrade the managed files, then run doctor. Exits 1 on a conflict or a failed check.

    It asks no questions. Options, such as --vcs-ref, go to `copier update`.
    """
    before = load_ledger()
    _check_git(before)
    reformatted = _only_reformatted(before)
    defaults = [] if {"--defaults", "-l", "-f"} & set(options) else ["--defaults"]
    said = copier(before, "update", f"--answers-file={before.file.name}", *defaults, *options)
    click.echo(said.partition("Next, run `lyman doctor`")[0], nl=False)
    if {"--pretend", "-n"} & set(options):
        return

    with Upstream(before) as upstream:
        _replace_reformatted(before, reformatted, upstream)
        ledger = load_ledger()
        for name, version in before.behind().items():
            _catch_up(ledger, name, version, upstream)
    _delete_unedited_leftovers(ledger)
    ledger.save()
    _conclude(ledger)


def _check_git(ledger: Ledger) -> None:
    status = ["status", "--porcelain", "--no-renames", "--untracked-files=normal", "-z"]
    dirty = git(ledger.root, *status, "--", ".")
    if dirty is None:
        raise Refusal(
            f"An update merges through git, and {ledger.root} is not a git repository. There, run: "
            'git init; git add -A; git commit -m "Plant the agent"'
        )
    if dirty:
        changed = some_of([entry[3:] for entry in dirty])
        raise Refusal(f"The tree has uncommitted changes ({changed}). Commit or stash them first.")
    for problem in files_not_ignored(ledger):
        raise Refusal(problem)


def _only_reformatted(ledger: Ledger) -> list[str]:
    pristine = [a.path for a in ledger.artifacts() if (a.role, a.state) == ("managed", "pristine")]
    pristine.remove(MANIFEST)
    return [p for p in pristine if checksum(ledger.root / p) != ledger.files[p]["checksum"]]


def _replace_reformatted(before: Ledger, paths: list[str], upstream: Upstream) -> None:
    """Copier took the new layout for edits, and merged them. Upstream's files take their place."""
    if not paths:
        return
    release = upstream.at(version_in(before.file), *before.planted & before.extras.keys())
    for path in paths:
        if (release / path).is_file():
            _forget_merge(before.root, path)
            shutil.copy(release / path, before.root / path)
    click.echo(f"Took upstream's {some_of(paths)}, which you had only reformatted.")


def _catch_up(ledger: Ledger, name: str, version: str | None, upstream: Upstream) -> None:
    """Upgrades a piece or a file from `version`. Copier has left it as it was."""
    piece = name if name in ledger.pieces else ledger.piece_of(name)
    extras = [ledger.extra_with(piece)] if piece else []
    old, new = upstream.at(version, *extras), upstream.at(ledger.version, *extras)
    old_files = load_manifest(old)["files"]
    for path, file in (ledger.files | old_files).items():
        if name not in (path, file["piece"]) or ledger.role_of(path) in ("owned", "ejected"):
            continue
        if path.startswith(MANAGED) and path not in ledger.files:
            digests = {key: file[key] for key in ("checksum", "fingerprint")}
            ledger.forks["retired"][path] = digests | {"version": version}
        elif path.startswith(MANAGED):
            _merge(ledger.root, path, old / path, new / path)
    ledger.upgraded[name] = version
    click.echo(f"Upgraded {name} from {version}, as it had missed an update on another branch.")


def _merge(root: Path, path: str, old: Path, new: Path) -> None:
    yours = root / path
    if not old.exists() or (yours.exists() and fingerprint(yours) == fingerprint(old)):
        yours.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(new, yours)
    elif yours.exists():
        labels = ["-L", "before updating", "-L", "last update", "-L", "after updating"]
        git(root, "merge-file", *labels, "--", path, str(old), str(new))


def _forget_merge(root: Path, path: str) -> None:
    (root / f"{path}.rej").unlink(missing_ok=True)
    if conflict_line(root / path):
        git(root, "reset", "--quiet", "--", path)


def _delete_unedited_leftovers(ledger: Ledger) -> None:
    """Copier keeps all that upstream removed, as it cannot tell which of it was edited."""
    retired = [each for each in ledger.artifacts() if each.role == "retired"]
    unedited = [each.path for each in retired if each.state == "pristine"]
    for path in unedited:
        (ledger.root / path).unlink()
    if unedited:
        click.echo(f"Deleted {some_of(unedited)}, which upstream removed and you had not edited.")
    forks = ledger.forks["retired"]
    ledger.forks["retired"] = {path: forks[path] for path in forks if (ledger.root / path).exists()}


def _conclude(ledger: Ledger) -> None:
    conflicts = [path for path in ledger.managed() if conflict_line(ledger.root / path)]
    # In a new process, because this one has the old code loaded.
    doctor = [sys.executable, "-P", "-m", f"{PACKAGE}.lyman.cli", "doctor"]
    runnable = not any(path.startswith(f"{MANAGED}cli/") for path in conflicts)
    healthy = runnable and subprocess.call(doctor, env=path_with(PACKAGE_DIR)) == 0
    if conflicts:
        raise click.ClickException(
            f"Your edits conflict with upstream's in {', '.join(conflicts)}. Resolve the conflict "
            "markers, `git add` each file, and run `lyman doctor`."
        )
    if not healthy:
        sys.exit(1)
    click.echo("Updated. Review `git diff`, then commit.")
