"""Reads and writes Copier's answers file, whose ledger says what was planted and who owns it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from .project import PACKAGE, Refusal, project_root

FORMAT = 1
HEADER = (
    "# Written by Copier and the lyman command. Commit it. "
    "The model is set in settings.py, not here.\n"
)
SOURCE = f"src/{PACKAGE}/"
MANAGED = f"{SOURCE}lyman/"
# A retired file was managed until upstream removed or moved it.
ROLES = ("managed", "owned", "ejected", "retired")


@dataclass(frozen=True)
class Artifact:
    name: str
    path: str  # from the project's root
    role: str
    state: str
    extra: str | None
    version: str | None  # of the template that it came from: its fork point


class Ledger:
    def __init__(self, file: Path, answers: dict[str, Any]) -> None:
        self.file = file
        self.root = file.parent
        self.answers = answers
        self.book: dict[str, Any] = answers.pop("ledger")
        self.extras: dict[str, dict[str, Any]] = self.book["extras"]
        self.source: str = answers["_src_path"]
        commit = answers.get("_commit")
        self.version = None if commit is None else str(commit)
        self.ticked = {answers["archetype"], *answers["extras"]}

    def role_of(self, path: str) -> str | None:
        return next((role for role in ROLES if path in self.book[role]), None)

    def extra_of(self, path: str) -> str | None:
        for name, extra in self.extras.items():
            if any(f"{path}/".startswith(f"{claimed}/") for claimed in extra["paths"]):
                return name
        return None

    def in_use(self, extra: str | None) -> bool:
        """Whether the file that stands for a planted extra is still there."""
        if extra is None:
            return True
        entry = self.extras[extra]
        return bool(entry["planted"] and (self.root / entry["paths"][0]).exists())

    def artifacts(self) -> list[Artifact]:
        """Every planted file, then one entry for each extra that is not planted."""
        found = [self._planted(path, role) for role in ROLES for path in self.book[role]]
        for name, extra in self.extras.items():
            if not extra["planted"]:
                path = extra["paths"][0]
                role = "managed" if path.startswith(MANAGED) else "owned"
                found.append(Artifact(name, path, role, "available", name, None))
        return [each for each in found if (each.role, each.state) != ("retired", "missing")]

    def _planted(self, path: str, role: str) -> Artifact:
        entry = self.book[role][path]
        fork = {"version": self.version, "checksum": entry} if role == "managed" else entry
        file = self.root / path
        if not file.is_file():
            state = "missing"
        elif role == "ejected":
            state = "ejected"
        else:
            state = "pristine" if checksum(file) == fork["checksum"] else "modified"
        extra = self.extra_of(path)
        name = extra if extra and self.extras[extra]["paths"][0] == path else _name_of(path)
        return Artifact(name, path, role, state, extra, fork["version"])

    def record(self, path: str, role: str, entry: Any) -> None:
        for other in ROLES:
            self.book[other].pop(path, None)
        self.book[role][path] = entry

    def save(self) -> None:
        parts = (self.answers, {"ledger": self.book})
        text = HEADER + "".join(yaml.safe_dump(part, allow_unicode=True) for part in parts)
        draft = self.file.with_name(f"{self.file.name}.tmp")
        draft.write_text(text, encoding="utf-8", newline="\n")
        draft.replace(self.file)


def checksum(file: Path) -> str:
    # Git may have changed the line endings, which is no edit.
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:12]


def _name_of(path: str) -> str:
    if not path.startswith(SOURCE):
        return path
    name = path.removeprefix(SOURCE).removesuffix(".py")
    # The package has an __init__ of its own.
    return name if name == "lyman/__init__" else name.removeprefix("lyman/")


def load_ledger(root: Path | None = None) -> Ledger:
    root = root or project_root()
    restore = "Restore it from git: `git log -- {0}`, then `git checkout COMMIT -- {0}`.".format
    problem = f"{root} has no .copier-answers.yml with a lyman ledger for {PACKAGE}."
    problem += f" {restore('.copier-answers.yml')}"
    # There are several if the project also uses other templates.
    for file in sorted(root.glob(".copier-answers*.y*ml")):
        try:
            answers = yaml.safe_load(file.read_bytes())
            if "ledger" not in answers or answers["ledger"]["answers"]["package_name"] != PACKAGE:
                continue
            if (found := answers["ledger"]["format"]) != FORMAT:
                raise Refusal(
                    f"{file.name} has ledger format {found}, and this lyman reads {FORMAT}. "
                    f"Restore {MANAGED} and {file.name} from the same commit."
                )
            ledger = Ledger(file, answers)
            ledger.artifacts()  # reads every entry, so that damage shows here
            return ledger
        except yaml.YAMLError as error:
            problem = f"{file.name} does not parse: {error}\n{restore(file.name)}"
        except (LookupError, TypeError, AttributeError) as error:
            problem = f"{file.name} is damaged ({error!r}). {restore(file.name)}"
    raise Refusal(problem)
