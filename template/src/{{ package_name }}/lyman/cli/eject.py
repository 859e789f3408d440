"""`lyman eject`: takes a managed file out of Copier's sight, by a note in the ledger."""

import click

from .ledger import MANAGED, Artifact, Ledger, load_ledger
from .names import resolve, resolve_with_extras
from .project import Refusal

EJECTABLE = ("managed", "ejected")


@click.command("eject")
@click.argument("names", metavar="NAME...", nargs=-1, required=True)
def command(names: tuple[str, ...]) -> None:
    """Take over a managed file, or a folder of them.

    Updates then leave it alone, and say when upstream changes it. `lyman add` hands it back.
    """
    ledger = load_ledger()
    chosen = {each.path: each for name in names for each in _ejectable(ledger, name)}
    for path, artifact in chosen.items():
        if artifact.role == "ejected":
            click.echo(f"{path} was already ejected, at {artifact.version}.")
            continue
        checksum = ledger.book["managed"][path]
        fork = {"version": ledger.version, "checksum": checksum, "upstream": checksum}
        ledger.record(path, "ejected", fork)
        click.echo(f"Ejected {path} at {ledger.version}. Updates will leave it alone.")
    ledger.save()
    click.echo(f"Commit {ledger.file.name}, which records this.")


def _ejectable(ledger: Ledger, name: str) -> list[Artifact]:
    planted = [each for each in resolve(ledger, name) if each.state != "available"]
    if not planted:
        raise Refusal(f"{name} is not planted. Run `lyman add {name}` first.")
    if any(each.role in EJECTABLE for each in planted):
        return [each for each in resolve_with_extras(ledger, name) if each.role in EJECTABLE]
    raise Refusal(
        f"{name} is already yours ({planted[0].role}): updates never touch {planted[0].path}. "
        f"To eject a managed file or folder, give its path under {MANAGED}."
    )
