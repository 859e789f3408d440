"""Rewrites extensions/derived/ from the files in template/. Run it after any change there."""

import hashlib
import json
from fnmatch import fnmatch
from pathlib import Path

EXTENSIONS = Path(__file__).resolve().parent
TEMPLATE = EXTENSIONS.parent / "template"
PACKAGE = "src/{{ package_name }}/"
MANAGED = PACKAGE + "lyman/"
NOT_ARTIFACTS = ("__pycache__", ".*_cache", "*answers_file*")

PATHS = """\
# Written by extensions/regenerate.py.

# Owned files never overwrite a file that was there first.
_skip_if_exists:
{owned}

# Copier deletes, edits and all, whatever the old release renders and this one does not. The only
# part of this release that reaches the old render is the text of its exclusions, so they spell out
# what is still managed and hide the rest of the project's ledger.
_exclude:
  - |
    {{% set current = '''
{managed}
    '''.split() %}}
    {{% for path in (ledger | default({{}})).managed if path.split('/', 3)[3] not in current %}}
    /{{{{ path }}}}
    {{% endfor %}}
"""


def checksums() -> dict[str, str | None]:
    """Maps each file to its checksum, or to None if that depends on the answers."""
    found: dict[str, str | None] = {}
    for file in TEMPLATE.rglob("*"):
        path = file.relative_to(TEMPLATE)
        if file.is_dir() or any(fnmatch(p, skip) for p in path.parts for skip in NOT_ARTIFACTS):
            continue
        digest = hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:12]
        found[path.as_posix().removesuffix(".jinja")] = None if file.suffix == ".jinja" else digest
    return dict(sorted(found.items()))


def derive() -> dict[str, str]:
    """Returns the text of each file in extensions/derived/."""
    files = checksums()
    owned = [f"  - /{p.replace(PACKAGE, 'src/*/')}" for p in files if not p.startswith(MANAGED)]
    managed = [f"    {p.removeprefix(MANAGED)}" for p in files if p.startswith(MANAGED)]
    # Jinja includes this file, and so fills in the package's name.
    return {
        "checksums.json": json.dumps(files, indent=2) + "\n",
        "paths.yml": PATHS.format(owned="\n".join(owned), managed="\n".join(managed)),
    }


if __name__ == "__main__":
    for name, text in derive().items():
        (EXTENSIONS / "derived" / name).write_text(text, encoding="utf-8", newline="\n")
