"""Works out which artifacts a name or a path on the command line means."""

import os
import re
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path, PurePosixPath

from .ledger import MANAGED, SOURCE, Artifact, Ledger
from .project import Refusal


def resolve(ledger: Ledger, name: str) -> list[Artifact]:
    """Returns one file, or all those in a folder."""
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
    raise Refusal(f"No artifact is called {name!r}.{hint} `lyman list` shows them all.")


def resolve_with_extras(ledger: Ledger, name: str) -> list[Artifact]:
    """As `resolve`, but the name of an extra means all of its files."""
    return [each for each in ledger.artifacts() if each.extra == name] or resolve(ledger, name)


def _readings(ledger: Ledger, artifacts: list[Artifact], name: str) -> Iterator[list[Artifact]]:
    # `tools.py` means the file at hand, but `tools` means the same in every folder.
    named = [each for each in artifacts if each.name == name]
    if not Path(name).suffix:
        yield named
    for base in (Path.cwd(), ledger.root, ledger.root / SOURCE, ledger.root / MANAGED):
        path = Path(os.path.relpath((base / name).resolve(), ledger.root)).as_posix()
        yield [each for each in artifacts if f"{each.path}/".startswith(f"{path}/")]
        yield [a for a in artifacts if a.state == "available" and a.extra == ledger.extra_of(path)]


def _plain(name: str) -> str:
    return re.sub(r"\W", "_", name.lower()).strip("_")


def _nicknames(artifact: Artifact) -> set[str]:
    """Such as `transport`, `model.transport`, `pyproject` and `claude_md`."""
    path = PurePosixPath(artifact.path)
    dotted = artifact.path.removeprefix(SOURCE).removesuffix(".py")
    return {_plain(name) for name in (artifact.name, dotted, path.name, path.stem)}
