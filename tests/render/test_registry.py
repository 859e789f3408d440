"""The registry and copier.yml are true to template/."""

import ast
import json
import keyword
import re
import runpy
import sys
import tomllib

import yaml
from packaging.version import Version
from support.planting import PACKAGE, ROOT, git

REGISTRY = yaml.safe_load((ROOT / "extensions/registry.yml").read_text())
PIECES = REGISTRY["extras"] | REGISTRY["shared"]


def test_the_derived_files_are_current():
    derived = runpy.run_path(str(ROOT / "extensions/regenerate.py"))["derive"]()

    stale = [
        n for n, text in derived.items() if (ROOT / "extensions/derived" / n).read_text() != text
    ]
    assert not stale, "Run: python extensions/regenerate.py"


def test_every_path_of_an_extra_exists():
    paths = [path for piece in PIECES.values() for path in piece["paths"]]
    files = [ROOT / f"template{path}" if path[0] == "/" else PACKAGE / path for path in paths]

    assert not [f for f in files if not [*f.parent.glob(f.name), *f.parent.glob(f"{f.name}.jinja")]]
    assert len(paths) == len(set(paths))


def test_no_extra_that_was_ever_offered_is_withdrawn():
    offered = {"repl", "daemon", "script", "batch", "webhook", "celery", "mcp", "otel"}

    assert set(REGISTRY["extras"]) == offered | {"claude_skill", "lab", "learn", "mcp_server"}


def test_managed_files_are_copied_as_they_are():
    assert [f.name for f in (PACKAGE / "lyman").rglob("*.jinja")] == ["manifest.lock.jinja"]
    assert not [f for f in (ROOT / "template").rglob("*") if f.is_symlink() or f.name == ".env"]


def test_every_path_can_be_checked_out_on_windows():
    paths = git(ROOT, "ls-files", "-z").split("\0")
    device = re.compile(r"(^|/)(aux|con|nul|prn|com\d|lpt\d)(\.|/|$)", re.IGNORECASE)

    # Windows allows 260 characters, of which the user's own folders need the greater part.
    assert max(map(len, paths)) <= 100
    assert not [path for path in paths if re.search(r'[<>:"\\|?*]|[. ](/|$)', path)]
    assert not [path for path in paths if device.search(path)]
    assert len({path.lower() for path in paths}) == len(paths)


def test_each_piece_imports_only_what_is_planted_with_it(planted):
    manifest = json.loads((planted / "src/my_agent/lyman/cli/manifest.lock").read_text())
    piece_of = {planted / path: file["piece"] for path, file in manifest["files"].items()}
    strays = []
    for file, piece in piece_of.items():
        at_hand = {None, *(manifest["pieces"][piece]["brings"] if piece else [])}
        for module in imported_by(file) if file.suffix == ".py" else []:
            for source in (module.with_suffix(".py"), module / "__init__.py"):
                if piece_of.get(source) not in at_hand:
                    strays.append(f"{file.name} ({piece}) imports {source} ({piece_of[source]})")

    assert not strays


def imported_by(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            yield from (module, *(module / each.name for each in node.names))


def test_a_copier_that_would_delete_owned_files_is_refused():
    required = re.search(r'_min_copier_version: "(.*)"', (ROOT / "copier.yml").read_text())[1]

    assert Version(required) >= Version("9.18")
    assert f"copier>={required}" in REGISTRY["dev_needs"]


def test_the_standard_library_and_keywords_are_reserved():
    reserved = set((ROOT / "extensions/reserved.txt").read_text().split())
    names = {*sys.stdlib_module_names, *keyword.kwlist}

    assert {name for name in names if name.islower() and name[0] != "_"} <= reserved


def test_planted_projects_are_linted_like_the_template(planted):
    ours, theirs = (tomllib.loads((f / "pyproject.toml").read_text()) for f in (ROOT, planted))

    assert theirs["tool"]["ruff"]["lint"]["select"] == ours["tool"]["ruff"]["lint"]["select"]
    managed = tomllib.loads((PACKAGE / "lyman/ruff.toml").read_text())
    assert managed["lint"]["select"] == ours["tool"]["ruff"]["lint"]["select"]
    assert theirs["tool"]["ruff"]["line-length"] == ours["tool"]["ruff"]["line-length"]
