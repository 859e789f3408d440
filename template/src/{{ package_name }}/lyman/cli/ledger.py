"""What is planted and who owns it, from two files.

The ledger, in Copier's answers file, holds what is particular to this project. The manifest, beside
this module, describes the release: its files and its pieces (the extras, and what they share).
"""

import json
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml

from .digests import checksum, fingerprint
from .project import PACKAGE, Refusal, project_root

FORMAT = 2
HEADER = (
    "# Written by Copier and the lyman command. Commit it. "
    "The model is set in settings.py, not here.\n"
)
SOURCE = f"src/{PACKAGE}/"
MANAGED = f"{SOURCE}lyman/"
MANIFEST = f"{MANAGED}cli/manifest.lock"  # JSON, under a name that formatters leave alone
RESTORE = "Restore it from git: `git log -- {0}`, then `git checkout COMMIT -- {0}`."

Table = dict[str, Any]


@dataclass(frozen=True)
class Artifact:
    name: str
    path: str  # from the project's root
    role: str  # managed, owned, ejected, or retired: managed until upstream removed or moved it
    state: str
    extra: str | None  # the piece that it belongs to
    version: str | None  # of the template that it came from: its fork point


class Ledger:
    def __init__(self, file: Path, answers: Table, manifest: Table) -> None:
        self.file = file
        self.root = file.parent
        self.answers = answers
        self.source: str = answers["_src_path"]
        self.version = version_of(answers)

        self.book: Table = answers.pop("ledger")
        self.first_answers: Table = self.book["answers"]
        self.planted: set[str] = set(self.book["planted"])
        # The version at which `lyman add` wrote a piece or a file, and those upgraded from it.
        self.added: dict[str, str | None] = self.book["added"]
        self.upgraded: dict[str, str | None] = self.book["upgraded"]
        self.forks: Table = {role: self.book[role] for role in ("owned", "ejected", "retired")}

        self.manifest = manifest
        self.files: dict[str, Table] = manifest["files"]
        self.pieces: dict[str, Table] = manifest["pieces"]
        self.extras = {name: piece for name, piece in self.pieces.items() if piece["about"]}

    def brought_by(self, *names: str) -> set[str]:
        return {piece for name in names for piece in self.pieces[name]["brings"]}

    def extra_with(self, piece: str) -> str:
        """The extra to ask for, in order to get a piece."""
        if piece in self.extras:
            return piece
        users: list[str] = [name for name in self.extras if piece in self.brought_by(name)]
        return users[0]

    def piece_of(self, path: str) -> str | None:
        for name, piece in self.pieces.items():
            if any(fnmatchcase(f"{path}/", f"{claimed}/*") for claimed in piece["paths"]):
                return name
        return None

    def in_use(self, piece: str | None) -> bool:
        """Whether the file that stands for a planted piece is still there."""
        if piece is None:
            return True
        return piece in self.planted and (self.root / self.pieces[piece]["paths"][0]).exists()

    def needs(self, kind: str = "needs") -> set[str]:
        """The `needs` or `dev_needs` of the runtime and of each piece in use."""
        holders = [self.manifest, *(self.pieces[n] for n in self.pieces if self.in_use(n))]
        return {need for holder in holders for need in holder[kind]}

    def role_of(self, path: str) -> str | None:
        for role, forks in self.forks.items():
            if path in forks:
                return role
        is_planted = path in self.files and self.files[path]["piece"] in {None, *self.planted}
        return "managed" if is_planted and path.startswith(MANAGED) else None

    def managed(self) -> list[str]:
        return [path for path in self.files if self.role_of(path) == "managed"]

    def behind(self) -> dict[str, str | None]:
        """What was added on one git branch while another had an upgrade, and at which version."""
        return {
            name: version
            for name, version in self.added.items()
            if version not in (self.version, self.upgraded.get(name))
        }

    def new_places(self, path: str) -> list[str]:
        """Where upstream has put the code of a file that it no longer has."""
        places = self.manifest["moved"].get(path.removeprefix(MANAGED), [])
        return [MANAGED + place for place in places]

    def artifacts(self) -> list[Artifact]:
        """Every planted file, then one entry for each extra that is not planted."""
        found = [self._artifact(path, "managed") for path in self.managed()]
        found += [self._artifact(path, role) for role in self.forks for path in self.forks[role]]
        for name, extra in self.extras.items():
            if name not in self.planted:
                path = extra["paths"][0]
                found.append(Artifact(name, path, first_role(path), "available", name, None))
        return [each for each in found if (each.role, each.state) != ("retired", "missing")]

    def _artifact(self, path: str, role: str) -> Artifact:
        piece = self.piece_of(path)
        if role == "managed":
            behind = self.behind()
            version = behind.get(path) or behind.get(piece or "") or self.version
            fork = self.files[path] | {"version": version}
        else:
            fork = self.forks[role][path]
        stands_for_extra = piece in self.extras and self.extras[piece]["paths"][0] == path
        name = piece if piece and stands_for_extra else _name_of(path)
        return Artifact(name, path, role, self._state(path, role, fork), piece, fork["version"])

    def _state(self, path: str, role: str, fork: Table) -> str:
        file = self.root / path
        if not file.is_file():
            return "missing"
        if role == "ejected":
            return "ejected"
        if path == MANIFEST or checksum(file) == fork["checksum"]:
            return "pristine"
        if "fingerprint" in fork and fingerprint(file) == fork["fingerprint"]:
            return "pristine"
        return "outdated" if role == "managed" and fork["version"] != self.version else "modified"

    def record(self, path: str, role: str, checksum: str) -> None:
        """Gives a file its role, as of the project's version."""
        self.book["announced"].pop(path, None)
        for other in self.forks.keys() - {role}:
            self.forks[other].pop(path, None)
        if role != "managed":
            self.forks[role][path] = {"version": self.version, "checksum": checksum}

    def save(self) -> None:
        """Writes the file exactly as the template does, so that git shows no other change."""
        book = self.book | {"planted": sorted(self.planted), **self.forks}
        lines = ["ledger:"]
        for key, value in book.items():
            if key in ("owned", "ejected") and value:
                lines.append(f"  {key}:")
                lines += [f"    {p}: {_on_one_line(f)}" for p, f in self.forks[key].items()]
            else:
                lines.append(f"  {key}: {_on_one_line(value)}")
        text = HEADER + yaml.safe_dump(self.answers, allow_unicode=True) + "\n".join(lines) + "\n"
        draft = self.file.with_name(f"{self.file.name}.tmp")
        draft.write_text(text, encoding="utf-8", newline="\n")
        draft.replace(self.file)


def version_of(answers: Table) -> str | None:
    commit = answers.get("_commit")
    return None if commit is None else str(commit)


def first_role(path: str) -> str:
    """The role that a file has when it is planted."""
    return "managed" if path.startswith(MANAGED) else "owned"


def _on_one_line(value: object) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def _name_of(path: str) -> str:
    if not path.startswith(SOURCE):
        return path
    name = path.removeprefix(SOURCE).removesuffix(".py")
    # The project has files of these names too.
    return name if name in ("lyman/__init__", "lyman/.gitignore") else name.removeprefix("lyman/")


def load_manifest(root: Path) -> Table:
    try:
        manifest: Table = json.loads((root / MANIFEST).read_bytes())
    except (OSError, ValueError) as error:
        raise Refusal(f"Cannot read {MANIFEST} ({error}). {RESTORE.format(MANIFEST)}") from None
    return manifest


def load_ledger() -> Ledger:
    root = project_root()
    problem = f"{root} has no .copier-answers.yml with a lyman ledger for {PACKAGE}."
    problem += f" {RESTORE.format('.copier-answers.yml')}"
    # There are several if the project also uses other templates.
    for file in sorted(root.glob(".copier-answers*.y*ml")):
        try:
            answers = yaml.safe_load(file.read_bytes())
            if "ledger" not in answers or answers["ledger"]["answers"]["package_name"] != PACKAGE:
                continue
            _check_format(file, answers["ledger"])
            ledger = Ledger(file, answers, load_manifest(root))
            ledger.artifacts()  # reads every entry, so that damage shows here
            return ledger
        except yaml.YAMLError as error:
            problem = f"{file.name} does not parse: {error}\n{RESTORE.format(file.name)}"
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            problem = f"{file.name} is damaged ({error!r}). {RESTORE.format(file.name)}"
    raise Refusal(problem)


def _check_format(file: Path, book: Table) -> None:
    # The update that migrates a ledger leaves it marked 1, for the old command that is running it.
    just_migrated = book["format"] == 1 and "planted" in book
    if book["format"] != FORMAT and not just_migrated:
        raise Refusal(
            f"{file.name} has ledger format {book['format']}, and this lyman reads {FORMAT}. "
            f"Restore {MANAGED} and {file.name} from the same commit."
        )
