"""The registry and copier.yml are true to template/."""

import keyword
import re
import runpy
import sys
import tomllib

import yaml
from packaging.version import Version
from support.planting import PACKAGE, ROOT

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
    assert not [f for f in (PACKAGE / "lyman").rglob("*") if f.suffix == ".jinja"]
    assert not [f for f in (ROOT / "template").rglob("*") if f.is_symlink() or f.name == ".env"]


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
    assert theirs["tool"]["ruff"]["line-length"] == ours["tool"]["ruff"]["line-length"]
