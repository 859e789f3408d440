"""`lyman list`: what is planted, who owns it, and what else there is."""

import json
from dataclasses import asdict

import click

from .ledger import load_ledger


@click.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON array.")
def command(as_json: bool) -> None:
    """Show each artifact's role and state. Works offline."""
    ledger = load_ledger()
    artifacts = ledger.artifacts()
    if as_json:
        click.echo(json.dumps([asdict(each) for each in artifacts], indent=2))
        return
    width = max(len(each.name) for each in artifacts)
    click.secho(f"{'NAME':{width}}  ROLE     STATE      PATH", bold=True)
    for each in artifacts:
        note = ""
        if each.state == "available":
            note = f"  ({ledger.extras[each.name]['about']})"
        elif each.role == "ejected":
            note = f"  (forked at {each.version})"
        line = f"{each.name:{width}}  {each.role:7}  {each.state:9}  {each.path}{note}"
        click.secho(line, dim=each.state == "pristine")
