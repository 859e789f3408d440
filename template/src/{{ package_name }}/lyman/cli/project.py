"""Finds the project that a command is meant for, and loads its agent.

Commands call `load_agent()`, and raise `Refusal` to stop with a plain message and exit code 2.
"""

import os
import re
import shlex
import sys
import traceback
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from ..runner import Agent

PACKAGE = __name__.partition(".")[0]
PACKAGE_DIR = Path(__file__).resolve().parents[2]
INSTALL_DEV = "Run `uv sync`, or `pip install -e . --group dev`."
DEV_MODULES = {"copier", "packaging", "pathspec", "yaml"}


class Refusal(click.ClickException):
    """The command cannot start: its message says why, and what to do."""

    exit_code = 2

    @classmethod
    def broken(cls, what: str, error: BaseException) -> Refusal:
        if isinstance(error, ModuleNotFoundError) and error.name in DEV_MODULES:
            return cls(f"{what}: the development dependency {error.name} is missing. {INSTALL_DEV}")
        missing = isinstance(error, ModuleNotFoundError)
        advice = "`lyman doctor` says what to install or restore." if missing else "Fix that first."
        return cls(f"{what}: {explain(error)}\n{advice}")


def load_agent() -> Agent:
    """Returns the user's `AGENT`, with the LYMAN_* environment variables applied."""
    try:
        agent: Agent = import_module(f"{PACKAGE}.agent").AGENT
    except Exception as error:
        if is_setup_error(error):
            raise
        raise Refusal.broken(f"Cannot load AGENT from {PACKAGE}.agent", error) from error
    return agent.from_env()


def check_trained(agent: Agent) -> None:
    """Raises SetupError if `agent` sends a model from `lyman train` what it was not trained on."""
    if (PACKAGE_DIR / "trained").is_dir() and (PACKAGE_DIR / "lyman/cli/training").is_dir():
        import_module(".training.rehearsal", __package__).check_trained(agent)


def is_setup_error(error: BaseException) -> bool:
    return is_a(error, "SetupError")


def is_a(error: BaseException, name: str) -> bool:
    # By name, because the module that defines the class may be the one that is broken.
    return any(kind.__name__ == name for kind in type(error).__mro__)


def explain(error: BaseException) -> str:
    """Puts an exception on one line, with the last place in the package that it passed through."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{_shorten(error.filename)}, line {error.lineno}: SyntaxError: {error.msg}"
    places = [
        f"{_shorten(frame.filename)}, line {frame.lineno}: "
        for frame in traceback.extract_tb(error.__traceback__)
        if (file := Path(frame.filename).resolve()).is_relative_to(PACKAGE_DIR)
        and not file.is_relative_to(PACKAGE_DIR / "lyman" / "cli")
    ]
    return f"{places[-1] if places else ''}{type(error).__name__}: {error}"


def for_shell(*words: str) -> str:
    """Quotes words for a command that a person is told to run."""
    if sys.platform != "win32":
        return shlex.join(words)
    # cmd.exe knows no single quotes, and would take the > of a version for a redirection.
    return " ".join(word if re.fullmatch(r"[\w=:./\\-]+", word) else f'"{word}"' for word in words)


def _shorten(filename: str) -> str:
    root = PACKAGE_DIR.parents[1].as_posix()
    return Path(filename).resolve().as_posix().removeprefix(f"{root}/")


def _nearest_packages() -> list[Path]:
    """Returns the planted packages of the project around the working folder."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        if found := sorted(folder.glob("src/*/lyman/cli")):
            return [cli.parents[1] for cli in found]
    return []


def project_root() -> Path:
    if not _nearest_packages():
        raise Refusal(f"{Path.cwd()} is not inside a lyman project. Change to your project first.")
    return PACKAGE_DIR.parents[1]


def path_with(package: Path) -> dict[str, str]:
    """Returns an environment in which Python finds this package before any other of its name."""
    path = os.pathsep.join(filter(None, [str(package.parent), os.environ.get("PYTHONPATH")]))
    return os.environ | {"PYTHONPATH": path}


def hand_over() -> None:
    """Runs the surrounding project's `lyman` and exits, if this one was installed from elsewhere.

    Agents that share an environment share one `lyman` script: that of the last one installed.
    """
    packages = _nearest_packages()
    if not packages or PACKAGE_DIR in [package.resolve() for package in packages]:
        return
    package, *others = [p for p in packages if p.name == PACKAGE] or packages
    already_tried = sys.path[0] == str(package.parent)
    if others or already_tried or not (package / "lyman/cli/__main__.py").exists():
        raise Refusal(
            f"This `lyman` belongs to {PACKAGE_DIR}, not to the project you are in. "
            f"Install this project and run `python -m {package.name}.lyman.cli`."
        )
    for name in [name for name in sys.modules if name.partition(".")[0] == package.name]:
        del sys.modules[name]
    sys.path.insert(0, str(package.parent))
    os.environ.update(path_with(package))
    sys.exit(import_module(f"{package.name}.lyman.cli").main())
