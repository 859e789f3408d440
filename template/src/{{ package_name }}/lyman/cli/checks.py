"""Doctor's checks of the files and packages. Each yields what is wrong, and what to do about it."""

import re
import shlex
import tomllib
from collections.abc import Iterator
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from .ledger import MANAGED, SOURCE, Ledger
from .project import PACKAGE_DIR, explain
from .upstream import git, some_of


def answers_unchanged(ledger: Ledger) -> Iterator[str]:
    for question, first in ledger.book["answers"].items():
        if question != "extras" and ledger.answers.get(question) != first:
            yield (
                f"{question} was edited in {ledger.file.name}, where it has no effect. Put back "
                f"{first}. The settings are in {SOURCE}settings.py and pyproject.toml."
            )


def files_exist(ledger: Ledger) -> Iterator[str]:
    for each in ledger.artifacts():
        # An extra that was unticked and then deleted is meant to be gone.
        wanted = each.extra in ledger.ticked or ledger.in_use(each.extra)
        if (each.role, each.state) == ("managed", "missing") and wanted:
            yield f"{each.path} is missing. Run `lyman add {each.name}`."
        module = each.path.removesuffix("/__init__.py") + ".py"
        if each.role == "retired" and module in ledger.book["managed"]:
            yield f"{module} is hidden by the old package beside it. Move {each.path} away."
        package = each.path.removesuffix(".py") + "/__init__.py"
        yours = each.role == "ejected" or (each.role, each.state) == ("retired", "modified")
        if yours and each.state != "missing" and package in ledger.book["managed"]:
            yield f"{each.path} is hidden by the new {package}. Move your changes there."


def files_not_ignored(ledger: Ledger) -> Iterator[str]:
    paths = [ledger.file.name, *ledger.book["managed"]]
    # Your own modules there too, as upstream may add one of the same name.
    found = (str(file.relative_to(ledger.root)) for file in (ledger.root / MANAGED).rglob("*.py"))
    paths += sorted({*found} - {*paths})
    if ignored := git(ledger.root, "check-ignore", "--no-index", "--stdin", "-z", paths=paths):
        yield (
            f"Git ignores {some_of(ignored)}, so an update could lose edits there. Remove the "
            f"rule that `git check-ignore -v --no-index {ignored[0]}` shows, and commit."
        )


def no_conflicts(ledger: Ledger) -> Iterator[str]:
    for path in [*ledger.book["managed"], *ledger.book["ejected"]]:
        file = ledger.root / path
        content = file.read_bytes() if file.is_file() else b""
        if marker := re.search(rb"^(<{7}|>{7})( |\r?$)", content, re.MULTILINE):
            line = content.count(b"\n", 0, marker.start()) + 1
            yield f"{path}, line {line}: resolve the conflict, then `git add` the file."
        if file.with_name(f"{file.name}.rej").exists():
            yield f"{path}.rej holds edits of yours that did not merge. Apply them, and delete it."


def dependencies_installed(ledger: Ledger) -> Iterator[str]:
    for name, needs in _needs(ledger).items():
        if lacking := [need for need in needs if not _is_installed(Requirement(need))]:
            yield f"{name} needs what is not installed. Run: uv add {shlex.join(lacking)}"


def _needs(ledger: Ledger) -> dict[str, list[str]]:
    extras = {name: e["needs"] for name, e in ledger.extras.items() if ledger.in_use(name)}
    return {"The runtime": ledger.book["needs"], **extras}


def _unlisted(ledger: Ledger) -> list[str]:
    """Needs that may be installed by chance, and that a deployment would lack."""
    try:
        with (ledger.root / "pyproject.toml").open("rb") as file:
            listed = tomllib.load(file)["project"]["dependencies"]
        names = {canonicalize_name(Requirement(need).name) for need in listed}
    except (OSError, LookupError, ValueError):
        return []  # the user keeps them some other way
    needs = [need for group in _needs(ledger).values() for need in group]
    return [need for need in needs if Requirement(need).name not in names]


def _is_installed(need: Requirement) -> bool:
    try:
        package = metadata.distribution(need.name)
    except metadata.PackageNotFoundError:
        return False
    return need.specifier.contains(package.version, prereleases=True) and all(
        _is_installed(further)
        for extra in need.extras
        for further in map(Requirement, package.requires or [])
        if further.marker and further.marker.evaluate({"extra": extra})
    )


def modules_compile() -> Iterator[str]:
    for file in sorted(PACKAGE_DIR.rglob("[!.]*.py")):
        try:
            compile(file.read_bytes(), str(file), "exec", dont_inherit=True)
        except SyntaxError as error:
            error.filename = str(file)  # Python leaves it out of some
            yield explain(error)
        except ValueError as error:
            yield f"{file}: {error}"


def notes(ledger: Ledger) -> Iterator[str]:
    """Things to know that are no failure."""
    if git(ledger.root, "rev-parse", "--git-dir") is None:
        yield "This is not a git repository. Updates need one: git init, then commit."
    if unlisted := _unlisted(ledger):
        yield f"pyproject.toml does not list all that is needed: uv add {shlex.join(unlisted)}"
    for each in ledger.artifacts():
        if each.role == "retired":
            yield f"Upstream removed or moved {each.path}. Delete it once you do not need it."
