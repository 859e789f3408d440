"""Where the agent keeps what outlives a run: one private folder, whatever the working folder."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ..codec import decode
from . import SetupError, setting

PACKAGE_DIR = Path(__file__).resolve().parents[2]


def state_folder() -> Path:
    """`.lyman` in LYMAN_STATE_DIR or in the project, or else a folder under the user's home."""
    if chosen := setting("LYMAN_STATE_DIR"):
        return Path(chosen).expanduser() / ".lyman"
    for root in _possible_projects():
        if os.path.isdir(root / "src" / PACKAGE_DIR.name / "lyman") and os.access(root, os.W_OK):
            return root / ".lyman"
    return Path.home() / ".lyman" / PACKAGE_DIR.name


def _possible_projects() -> Iterator[Path]:
    yield PACKAGE_DIR.parent.parent
    # An installed copy shares the state of the project that it came from, which is where
    # `lyman sessions` looks. Installers record that place (PEP 610).
    for record in PACKAGE_DIR.parent.glob("*.dist-info/direct_url.json"):
        url = urlsplit(decode(record.read_bytes())["url"])
        if (
            url.scheme == "file"
            and f"{PACKAGE_DIR.name}/" in record.with_name("RECORD").read_text()
        ):
            origin = Path(unquote(url.path))
            yield origin.parent.parent if origin.suffix == ".whl" else origin


def private_file(name: str) -> Path:
    """A file in the state folder, made if need be, that git ignores and only the user can read."""
    folder = state_folder()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if not (folder / ".gitignore").exists():
            (folder / ".gitignore").write_text("*\n")
        if not (folder / name).exists():
            (folder / name).touch(0o600)
    except OSError as error:
        advice = "Set LYMAN_STATE_DIR to a folder that you can write to."
        raise SetupError(f"Cannot keep files in {folder}: {error.strerror}. {advice}") from error
    return folder / name
