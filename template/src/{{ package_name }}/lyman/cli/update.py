"""`lyman update`: `copier update`, with the checks before and after that Copier leaves out."""

import subprocess
import sys

import click

from .checks import files_not_ignored
from .ledger import MANAGED, Ledger, load_ledger
from .project import PACKAGE_DIR, Refusal, own_command
from .upstream import copier, git, some_of


@click.command("update", context_settings={"ignore_unknown_options": True})
@click.argument("options", metavar="[COPIER OPTIONS]", nargs=-1, type=click.UNPROCESSED)
def command(options: tuple[str, ...]) -> None:
    """Upgrade the managed files, then run doctor. Exits 1 on a conflict or a failed check.

    It asks no questions. Options, such as --vcs-ref, go to `copier update`.
    """
    ledger = load_ledger()
    _check_git(ledger)
    defaults = [] if {"--defaults", "-l", "-f"} & set(options) else ["--defaults"]
    said = copier(ledger, "update", f"--answers-file={ledger.file.name}", *defaults, *options)
    click.echo(said.partition("Next, run `lyman doctor`")[0], nl=False)
    if {"--pretend", "-n"} & set(options):
        return
    _delete_unedited_leftovers()

    conflicts = git(ledger.root, "diff", "--name-only", "--diff-filter=U", "--relative", "-z") or []
    # In a new process, because this one has the old code loaded.
    argv, env = own_command(PACKAGE_DIR, "doctor")
    runnable = not any(path.startswith(f"{MANAGED}cli/") for path in conflicts)
    healthy = runnable and subprocess.run(argv, env=env).returncode == 0
    if conflicts:
        raise click.ClickException(
            f"Your edits conflict with upstream's in {', '.join(conflicts)}. Resolve the conflict "
            "markers, `git add` each file, and run `lyman doctor`."
        )
    if not healthy:
        sys.exit(1)
    click.echo("Updated. Review `git diff`, then commit.")


def _check_git(ledger: Ledger) -> None:
    status = ["status", "--porcelain", "--no-renames", "--untracked-files=normal", "-z"]
    dirty = git(ledger.root, *status, "--", ".")
    if dirty is None:
        raise Refusal(
            f"An update merges through git, and {ledger.root} is not a git repository. There, run: "
            'git init && git add -A && git commit -m "Plant the agent"'
        )
    if dirty:
        changed = some_of([entry[3:] for entry in dirty])
        raise Refusal(f"The tree has uncommitted changes ({changed}). Commit or stash them first.")
    for problem in files_not_ignored(ledger):
        raise Refusal(problem)


def _delete_unedited_leftovers() -> None:
    """Copier keeps all that upstream removed, as it cannot tell which of it was edited."""
    ledger = load_ledger()
    for each in ledger.artifacts():
        if (each.role, each.state) == ("retired", "pristine"):
            (ledger.root / each.path).unlink()
            click.echo(f"Deleted {each.path}, which you had not edited.")
