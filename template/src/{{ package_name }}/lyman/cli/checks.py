"""Doctor's checks of the files and packages. Each yields what is wrong, and what to do about it."""

import re
import tomllib
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pathspec import GitIgnoreSpec

from .ledger import MANAGED, SOURCE, Ledger, Table
from .project import PACKAGE_DIR, explain, for_shell
from .upstream import git, some_of


def answers_unchanged(ledger: Ledger) -> Iterator[str]:
    for question, first in ledger.first_answers.items():
        if question != "extras" and ledger.answers.get(question) != first:
            yield (
                f"{question} was edited in {ledger.file.name}, where it has no effect. Put back "
                f"{first}. The settings are in {SOURCE}settings.py and pyproject.toml."
            )


def files_current(ledger: Ledger) -> Iterator[str]:
    ticked = ledger.brought_by(ledger.answers["archetype"], *ledger.answers["extras"])
    managed = ledger.managed()
    for each in ledger.artifacts():
        # An extra that was unticked and then deleted is meant to be gone.
        wanted = each.extra in ticked or ledger.in_use(each.extra)
        if each.state == "outdated" or (each.state == "missing" and each.extra in ledger.behind()):
            yield (
                f"{each.path} has missed an upgrade: it was added at {each.version}, and merged "
                f"into a project at {ledger.version}. Run `lyman update`."
            )
        elif (each.role, each.state) == ("managed", "missing") and wanted:
            yield f"{each.path} is missing. Run `lyman add {each.name}`."
        module = each.path.removesuffix("/__init__.py") + ".py"
        if each.role == "retired" and module in managed:
            yield f"{module} is hidden by the old package beside it. Move {each.path} away."
    for path, file in ledger.files.items():
        if path.startswith(MANAGED) and not ledger.role_of(path) and (ledger.root / path).exists():
            yield (
                f"{path} is not in the ledger, so updates pass it by. Move it away, and run "
                f"`lyman add {ledger.extra_with(file['piece'])}`."
            )


def files_shipped(ledger: Ledger) -> Iterator[str]:
    yield from files_not_ignored(ledger)
    if lost := _left_out_by_hatch(ledger):
        yield (
            f"Hatch reads only the top .gitignore, and would build a wheel without {some_of(lost)}."
            f"\nAdd to pyproject.toml, under [tool.hatch.build]:"
            f'\n  artifacts = ["/{MANAGED}**/*.py", "!/{MANAGED}cli/**"]'
        )


def files_not_ignored(ledger: Ledger) -> Iterator[str]:
    # Your own modules there too, as upstream may add one of the same name.
    modules = (ledger.root / MANAGED).rglob("*.py")
    found = {file.relative_to(ledger.root).as_posix() for file in modules}
    paths = [ledger.file.name, *sorted(found.union(ledger.managed()))]
    if ignored := git(ledger.root, "check-ignore", "--no-index", "--stdin", "-z", paths=paths):
        yield (
            f"Git ignores {some_of(ignored)}, so an update could lose edits there. Remove the "
            f"rule that `git check-ignore -v --no-index {ignored[0]}` shows, and commit."
        )


def _left_out_by_hatch(ledger: Ledger) -> list[str]:
    project = _pyproject(ledger)
    build = project.get("tool", {}).get("hatch", {}).get("build", {})
    options = build | build.get("targets", {}).get("wheel", {})
    uses_hatch = project.get("build-system", {}).get("build-backend") == "hatchling.build"
    rules = ledger.root / ".gitignore"
    if not uses_hatch or options.get("ignore-vcs") or not rules.is_file():
        return []
    ignored = GitIgnoreSpec.from_lines(rules.read_text("utf-8", "replace").splitlines())
    kept = GitIgnoreSpec.from_lines(options.get("artifacts", []))
    runtime = [p for p in ledger.managed() if p.endswith(".py") and f"{MANAGED}cli/" not in p]
    return [path for path in runtime if ignored.match_file(path) and not kept.match_file(path)]


def edits_apply(ledger: Ledger) -> Iterator[str]:
    for each in ledger.artifacts():
        if each.role == "owned" or each.state in ("missing", "available"):
            continue
        if line := conflict_line(ledger.root / each.path):
            yield f"{each.path}, line {line}: resolve the conflict, then `git add` the file."
        if (ledger.root / f"{each.path}.rej").exists():
            yield f"{each.path}.rej holds edits that did not merge. Apply them, and delete it."
        if each.path not in ledger.files and each.state != "pristine":
            yield _stranded(ledger, each.path)


def _stranded(ledger: Ledger, path: str) -> str:
    package = path.removesuffix(".py") + "/__init__.py"
    if places := ledger.new_places(path):
        why = f"that code is now in {' and '.join(places)}"
    elif package in ledger.files:
        why = f"it is hidden by the new {package}"
    else:
        why = "upstream removed the file"
    return (
        f"Your version of {path} no longer runs: {why}.\n"
        f"  `lyman diff {path}` shows your changes. Carry them over, then delete the file."
    )


def conflict_line(file: Path) -> int | None:
    content = file.read_bytes() if file.is_file() else b""
    marker = re.search(rb"^(<{7}|>{7})( |\r?$)", content, re.MULTILINE)
    return content.count(b"\n", 0, marker.start()) + 1 if marker else None


def dependencies_installed(ledger: Ledger) -> Iterator[str]:
    if lacking := [n for n in _lacking(ledger) if n not in ledger.manifest["imported_on_use"]]:
        yield f"The project needs what is not installed. Run: uv add {for_shell(*lacking)}"


def _lacking(ledger: Ledger) -> list[str]:
    return [need for need in sorted(ledger.needs()) if not _is_installed(Requirement(need))]


def _pyproject(ledger: Ledger) -> Table:
    try:
        return tomllib.loads((ledger.root / "pyproject.toml").read_text("utf-8"))
    except OSError, ValueError:
        return {}


def _unlisted(ledger: Ledger) -> list[str]:
    """Needs that may be installed by chance, and that a deployment would lack."""
    try:
        listed = _pyproject(ledger)["project"]["dependencies"]
        names = {canonicalize_name(Requirement(need).name) for need in listed}
    except LookupError, ValueError:
        return _lacking(ledger)  # the user keeps the list some other way
    unlisted = {need for need in ledger.needs() if Requirement(need).name not in names}
    return sorted(unlisted.union(_lacking(ledger)))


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
        yield f"pyproject.toml does not list all that is needed: uv add {for_shell(*unlisted)}"
    leftovers = [a.path for a in ledger.artifacts() if (a.role, a.state) == ("retired", "pristine")]
    if leftovers:
        yield f"Upstream removed or moved {some_of(leftovers)}. `lyman update` deletes them."
