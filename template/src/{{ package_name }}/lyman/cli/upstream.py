"""Runs Copier and git, and turns their failures into plain messages."""

import json
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import yaml

from .ledger import Artifact, Ledger, version_of
from .project import INSTALL_DEV, Refusal


def git(root: Path, *args: str, paths: list[str] | None = None) -> list[str] | None:
    """Returns the fields that a `git … -z` prints, or None if there is no repository."""
    try:
        done = subprocess.run(
            ["git", *args],
            cwd=root,
            input="\0".join(paths or []),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except FileNotFoundError:
        return None
    return None if done.returncode > 1 else done.stdout.split("\0")[:-1]


def some_of(paths: list[str]) -> str:
    return ", ".join(paths[:5]) + (f" and {len(paths) - 5} more" if paths[5:] else "")


def copier(ledger: Ledger, *args: str) -> str:
    """Runs Copier in the project, and returns its messages."""
    if not find_spec("copier"):
        raise Refusal(f"This needs Copier, a development dependency. {INSTALL_DEV}")
    done = subprocess.run(
        [sys.executable, "-X", "utf8", "-P", "-m", "copier", *args],
        cwd=ledger.root,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    )
    said = re.sub(r"\x1b\[[0-9;]*m", "", done.stderr)
    if done.returncode:
        raise Refusal(_explain(ledger, said))
    return said


def _explain(ledger: Ledger, said: str) -> str:
    last_traceback = said.rpartition("Traceback (most recent call last):\n")[2]
    reason = re.sub(r"\A( .*\n)+[\w.]+: ", "", last_traceback).strip()
    if refused := re.search(r"Validation error for question '\w+': (.*)", reason):
        return refused[1]
    if version := re.search(r"(?:Unknown revision|invalid reference): '?([^'\s]+)", reason):
        return (
            f"The template at {ledger.source} has no version {version[1]}. Check any --vcs-ref. "
            "If the project was planted from uncommitted changes, put the nearest commit in place "
            f"of that version throughout {ledger.file.name}."
        )
    if unreachable := re.search(r"fatal: .*|Local template must be a directory", reason):
        return (
            f"Cannot read the template at {ledger.source} ({unreachable[0]}). Check that you can "
            f"reach it; if it has moved, correct _src_path in {ledger.file.name}."
        )
    if "cannot obtain old template references" in reason or "git-tracked templates" in reason:
        return (
            f"The template at {ledger.source} is missing, or is no git repository. Point _src_path "
            f"in {ledger.file.name} at one, and _commit at the version that was planted."
        )
    return f"Copier stopped. {reason}".strip()


class Upstream:
    """Plants scratch copies of this project, as any version of the template would have it."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._scratch = TemporaryDirectory(prefix="lyman-")
        self._copies: dict[tuple[str | None, frozenset[str]], Path] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.cleanup()

    def at(self, version: str | None, *extras: str) -> Path:
        """Returns the root of a copy that holds these extras. No version means the newest."""
        answers = self._ledger.first_answers
        further = frozenset(extras) - {answers["archetype"], *answers["extras"]}
        if (version, further) not in self._copies:
            folder = Path(self._scratch.name, str(len(self._copies)))
            data = folder.with_suffix(".yml")
            chosen = answers | {"extras": [*answers["extras"], *further]}
            data.write_text(json.dumps(chosen, ensure_ascii=False), encoding="utf-8")
            options = ["--defaults", "--quiet", f"--data-file={data}"]
            options += [f"--vcs-ref={version}"] if version else []
            copier(self._ledger, "copy", *options, "--", self._ledger.source, str(folder))
            self._copies[version, further] = folder
        return self._copies[version, further]

    def file(self, version: str | None, artifact: Artifact) -> Path:
        """Returns the place of a file in a copy, where it is if that version has it."""
        # An older version may not know the extra, and plant the file in every project.
        file = self.at(version) / artifact.path
        if file.exists() or not artifact.extra:
            return file
        return self.at(version, self._ledger.extra_with(artifact.extra)) / artifact.path

    def newest_version(self) -> str | None:
        return version_in(self.at(None) / ".copier-answers.yml")


def version_in(answers_file: Path) -> str | None:
    return version_of(yaml.safe_load(answers_file.read_bytes()))
