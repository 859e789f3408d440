"""Where the agent keeps what outlives a run: one private folder, whatever the working folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..codec import decode
from . import SetupError, setting
from .private import make_private, open_private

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
        url = decode(record.read_bytes())["url"]
        files = record.with_name("RECORD").read_text(encoding="utf-8")
        if url.startswith("file:") and f"{PACKAGE_DIR.name}/" in files:
            origin = _path_in(url)
            yield origin.parent.parent if origin.suffix == ".whl" else origin


def _path_in(file_url: str) -> Path:
    from urllib.request import url2pathname  # slow to import, and only an installed copy needs it

    return Path(url2pathname(file_url.removeprefix("file:")))


def private_file(name: str) -> Path:
    """A file in the state folder, made if need be, that git ignores and only the user can read."""
    folder = state_folder()
    try:
        if not folder.exists():
            folder.mkdir(0o700, parents=True, exist_ok=True)
            make_private(folder)
        if not (folder / ".gitignore").exists():
            (folder / ".gitignore").write_bytes(b"*\n")
        if not (folder / name).exists():
            os.close(open_private(folder / name, os.O_CREAT | os.O_WRONLY))
    except OSError as error:
        advice = "Set LYMAN_STATE_DIR to a folder that you can write to."
        raise SetupError(f"Cannot keep files in {folder}: {error.strerror}. {advice}") from error
    return folder / name
