"""Plants projects with the real Copier, from a git snapshot of the work tree."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "template" / "src" / "{{ package_name }}"
GIT_IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in {"NAME": "test", "EMAIL": "test@example.invalid"}.items()
}


def git(folder, *arguments):
    command = ["git", "-c", "commit.gpgsign=false", "-c", "gc.auto=0", *map(str, arguments)]
    env = os.environ | GIT_IDENTITY
    return subprocess.check_output(command, cwd=folder, env=env, text=True)


def commit_all(folder, message="A change"):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", message)


def snapshot(folder):
    """Commit the template as it is on disk to a new repository, and return its URL."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("copier.yml", ".gitattributes"):
        shutil.copy(ROOT / name, folder)
    for name in ("extensions", "template"):
        ignore = shutil.ignore_patterns("__pycache__", ".*_cache")
        shutil.copytree(ROOT / name, folder / name, ignore=ignore)
    commit_all(folder, "The template")
    return f"git+{folder.as_uri()}"


def all_extras():
    return list(yaml.safe_load((ROOT / "extensions" / "registry.yml").read_text())["extras"])


def plant(url, folder, **answers):
    data = [f"--data={name}={value}" for name, value in answers.items()]
    command = [sys.executable, "-m", "copier", "copy", "--defaults", "-q", *data, url, folder]
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL)


def give_crlf_line_ends(root):
    for file in root.rglob("*"):
        if file.is_file():
            file.write_bytes(file.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return result


@dataclass
class Project:
    """A planted `my_agent`, run with this interpreter. Keywords are environment variables."""

    root: Path
    base_url: str

    @property
    def package(self):
        return self.root / "src" / "my_agent"

    def env(self, **variables):
        ours = {
            "PYTHONPATH": self.root / "src",
            "LYMAN_BASE_URL": self.base_url,
            "LYMAN_MODEL": "m",
        }
        return {name: str(value) for name, value in (os.environ | ours | variables).items()}

    def python(self, *arguments, stdin="", timeout=120, **variables):
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=self.root,
            env=self.env(**variables),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=timeout,
        )

    def run(self, shell, *arguments, **options):
        """`python -m my_agent.<shell>`, to its end."""
        return self.python("-m", f"my_agent.{shell}", *arguments, **options)

    def lyman(self, *arguments, **options):
        return self.run("lyman.cli", *arguments, **options)

    def start(self, shell, *arguments, stderr=subprocess.PIPE, **variables):
        """`python -m my_agent.<shell>`, in the background."""
        return subprocess.Popen(
            [sys.executable, "-m", f"my_agent.{shell}", *map(str, arguments)],
            cwd=self.root,
            env=self.env(**variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            encoding="utf-8",
        )

    def edit(self, name, old, new):
        text = (self.package / name).read_text()
        assert old in text
        (self.package / name).write_text(text.replace(old, new, 1))

    def append(self, name, text):
        with (self.package / name).open("a") as file:
            file.write(f"\n{text}\n")


class Site(Project):
    """A project, as someone who keeps it up to date uses it."""

    def copier(self, *arguments):
        return self.python("-m", "copier", *arguments)

    def update(self, ref, *arguments):
        done = self.copier("update", "--defaults", f"--vcs-ref={ref}", *arguments)
        assert done.returncode == 0, done.stderr
        return done.stderr

    def ok(self, *arguments, **options):
        done = self.lyman(*arguments, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def refused(self, *arguments, code=2, **options):
        done = self.lyman(*arguments, **options)
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stdout + done.stderr
        return done.stdout + done.stderr

    def commit(self):
        commit_all(self.root)

    def status(self):
        return git(self.root, "status", "--porcelain")

    def read(self, name):
        return (self.package / name).read_text()

    def has(self, name):
        return (self.package / name).exists()

    def answers(self):
        return yaml.safe_load((self.root / ".copier-answers.yml").read_text())

    def states(self):
        listed = json.loads(self.ok("list", "--json"))
        return {each["name"]: (each["role"], each["state"]) for each in listed}

    def copy_to(self, root):
        return Site(shutil.copytree(self.root, root), "demo")
