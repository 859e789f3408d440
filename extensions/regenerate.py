"""Rewrites extensions/derived/ from template/, registry.yml and moved.yml. Run after a change."""

import json
import runpy
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml

EXTENSIONS = Path(__file__).resolve().parent
TEMPLATE = EXTENSIONS.parent / "template"
# Jinja includes the manifest, and so fills in the package's name.
PACKAGE = "src/{{ package_name }}/"
MANAGED = PACKAGE + "lyman/"
NOT_ARTIFACTS = ("__pycache__", ".*_cache", "*answers_file*")
DIGESTS = runpy.run_path(str(TEMPLATE / MANAGED / "cli/digests.py"))

Table = dict[str, Any]

PATHS = """\
# Written by extensions/regenerate.py.

# Owned files never overwrite a file that was there first.
_skip_if_exists:
{owned}

# Copier deletes, edits and all, whatever the old release renders and this one does not. The only
# part of this release that reaches the old render is the text of its exclusions, so they spell out
# what is still managed and hide the rest of the old release's plan.
_exclude:
  - |
    {{% import 'extensions/plan.jinja' as plan with context %}}
    {{% set current = '''
{managed}
    '''.split() %}}
    {{% for path in plan.managed if path.split('/', 3)[3] not in current %}}
    /{{{{ path }}}}
    {{% endfor %}}
"""


def read(name: str) -> Table:
    return yaml.safe_load((EXTENSIONS / name).read_bytes()) or {}


def pieces_of(registry: Table) -> Table:
    """The extras and the shared pieces. Only an extra has an `about`."""
    listed = registry["extras"] | registry["shared"]

    def brought_by(name: str) -> set[str]:
        return {name}.union(*map(brought_by, listed[name].get("uses", [])))

    return {
        name: {
            "about": piece.get("about"),
            "paths": [path[1:] if path[0] == "/" else PACKAGE + path for path in piece["paths"]],
            "brings": sorted(brought_by(name)),
            "needs": piece.get("needs", []),
            "dev_needs": piece.get("dev_needs", []),
        }
        for name, piece in listed.items()
    }


def piece_of(path: str, pieces: Table) -> str | None:
    for name, piece in pieces.items():
        if any(fnmatchcase(f"{path}/", f"{claimed}/*") for claimed in piece["paths"]):
            return name
    return None


def files_of(pieces: Table) -> Table:
    """Each file's piece and digests. A file that depends on the answers has no digests."""
    found = {}
    for file in TEMPLATE.rglob("*"):
        source = file.relative_to(TEMPLATE)
        if file.is_dir() or any(fnmatchcase(p, no) for p in source.parts for no in NOT_ARTIFACTS):
            continue
        path = source.as_posix().removesuffix(".jinja")
        found[path] = {"piece": piece_of(path, pieces), "checksum": None}
        if file.suffix != ".jinja":
            found[path]["checksum"] = DIGESTS["checksum"](file)
            if path.startswith(MANAGED):
                found[path]["fingerprint"] = DIGESTS["fingerprint"](file)
    return dict(sorted(found.items()))


def one_entry_a_line(manifest: Table) -> str:
    sections = []
    for name, section in manifest.items():
        text = json.dumps(section)
        if isinstance(section, dict):
            entries = [f'    "{key}": {json.dumps(value)}' for key, value in section.items()]
            text = "{\n" + ",\n".join(entries) + "\n  }"
        sections.append(f'  "{name}": {text}')
    return "{\n" + ",\n".join(sections) + "\n}\n"


def derive() -> dict[str, str]:
    """Returns the text of each file in extensions/derived/."""
    registry = read("registry.yml")
    pieces = pieces_of(registry)
    files = files_of(pieces)
    copied = ("python", "needs", "dev_needs", "imported_on_use")
    manifest = {name: registry[name] for name in copied}
    manifest |= {"pieces": pieces, "files": files, "moved": read("moved.yml")}
    owned = [f"  - /{p.replace(PACKAGE, 'src/*/')}" for p in files if not p.startswith(MANAGED)]
    managed = [f"    {p.removeprefix(MANAGED)}" for p in files if p.startswith(MANAGED)]
    return {
        "manifest.json": one_entry_a_line(manifest),
        "paths.yml": PATHS.format(owned="\n".join(owned), managed="\n".join(managed)),
    }


if __name__ == "__main__":
    for name, text in derive().items():
        (EXTENSIONS / "derived" / name).write_text(text, encoding="utf-8", newline="\n")
