"""A project as Git for Windows checks it out, and a Python to run it with.

On Linux that is Windows Python under Wine. Windows and macOS use their own.
"""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.planting import ROOT, Project, give_crlf_line_ends

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


class Checkout(Project):
    interpreter = ROOT / ".ci/wine" if sys.platform == "linux" else sys.executable

    def env(self, **variables):
        # Pipes and files keep the encoding that the system gives them: on Windows, a code page.
        inherited = super().env(**variables).items()
        return {k: v for k, v in inherited if k not in ("PYTHONUTF8", "PYTHONIOENCODING")}

    @contextmanager
    def running(self, *arguments, **variables):
        command = [self.interpreter, *map(str, arguments)]
        env = self.env(**variables)
        with subprocess.Popen(command, cwd=self.root, env=env, encoding="utf-8", **PIPES) as child:
            try:
                yield child
            finally:
                child.kill()

    def python(self, *arguments, stdin="", timeout=300, **variables):
        with self.running(*arguments, **variables) as child:
            stdout, stderr = child.communicate(timeout=timeout, input=stdin)
        return subprocess.CompletedProcess(arguments, child.returncode, stdout, stderr)

    def ok(self, shell, *arguments, **options):
        done = self.run(shell, *arguments, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def write(self, name, text, encoding="utf-8"):
        (self.root / name).write_text(text, encoding, newline="\r\n")

    def read(self, name):
        return (self.root / name).read_text("utf-8-sig")


@pytest.fixture(scope="package")
def repository():
    """This repository as a place to run Python. One process stays, or Wine would boot for each."""
    if sys.platform == "linux" and not (CACHE / "lyman-windows/python/.pyproject.toml").exists():
        pytest.skip("needs Windows Python under Wine, which .ci/run sets up")
    place = Checkout(ROOT, "demo")
    with place.running("-uc", "print('ready'); input()") as idler:
        assert idler.stdout.readline() == "ready\n", idler.stderr.read()
        yield place


@pytest.fixture
def checkout(repository, planted, server, tmp_path):
    """The planted project with CRLF line ends, in a folder whose name fits no code page."""
    root = tmp_path / "Zoë 東京"
    shutil.copytree(planted, root, ignore=shutil.ignore_patterns("__pycache__"))
    give_crlf_line_ends(root)
    return Checkout(root, server.url)
