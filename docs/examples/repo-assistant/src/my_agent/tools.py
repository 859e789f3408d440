"""What the model may call: file tools confined to $REPO_ROOT, or else to the working folder."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .lyman.tools import Tool, ToolError, tool

MAX_BYTES = 1_000_000  # a larger file is neither read nor searched
PAGE = 2_000  # characters in a result, so that a few results fit a small window


def root() -> Path:
    return Path(os.environ.get("REPO_ROOT", ".")).resolve(strict=True)


def confined(path: str) -> Path:
    """Where a path really leads, once `..` and links are followed, if that is allowed."""
    real = (root() / path).resolve()
    if not real.is_relative_to(root()):
        raise ToolError(f"{path} is outside the repository. Give a path relative to it.")
    if any(part.startswith(".") for part in real.relative_to(root()).parts):
        raise ToolError(f"{path} is hidden, and hidden files are off limits.")  # .env, .git/hooks
    return real


def text_of(path: str) -> str:
    file = confined(path)
    if not file.is_file():  # nor a pipe or a device, which could block for ever
        raise ToolError(f"{path} is not a file. Use list_files or search to find one.")
    if file.stat().st_size > MAX_BYTES:
        raise ToolError(f"{path} is too large: over {MAX_BYTES:,} bytes.")
    if b"\0" in (data := file.read_bytes()):
        raise ToolError(f"{path} is binary.")
    return data.decode(errors="replace")


def visible_files(top: Path) -> Iterator[str]:
    for folder, folders, names in os.walk(top):  # does not enter linked folders
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for name in sorted(name for name in names if not name.startswith(".")):
            yield str(Path(folder, name).relative_to(root()))


@tool(max_result=PAGE)
def list_files(folder: str = ".") -> str:
    """List the files in the repository.

    Args:
        folder: List only what is under this folder.
    """
    return "\n".join(visible_files(confined(folder))) or f"There are no files under {folder}."


@tool(max_result=PAGE)
def search(text: str) -> str:
    """Find the lines that contain a text, in every file.

    Args:
        text: A word or phrase. Letter case does not count.
    """
    found = ""
    for path in visible_files(root()):
        with suppress(ToolError, OSError, RuntimeError):  # off limits, unreadable or a link loop
            for number, line in enumerate(text_of(path).split("\n"), 1):
                if text.casefold() in line.casefold():
                    found += f"{path}:{number}: {line.strip()[:200]}\n"
                    if len(found) > PAGE:
                        return found
    return found or "No file contains that."


@tool
def read_file(path: str, page: int = 1) -> str:
    """Read a text file, a page at a time.

    Args:
        path: A relative path, such as README.md.
        page: Which page, from 1.
    """
    text = text_of(path)
    pages = [text[at : at + PAGE] for at in range(0, len(text), PAGE)] or ["[empty file]"]
    if not 1 <= page <= len(pages):
        raise ToolError(f"{path} has pages 1 to {len(pages)}.")
    return pages[page - 1] + (f"\n[page {page} of {len(pages)}]" if len(pages) > 1 else "")


@tool(confirm=True, alone=True)
def write_file(path: str, text: str) -> str:
    """Create a text file, or replace all that it holds.

    Args:
        path: A relative path, such as README.md.
        text: Its whole new content.
    """
    file = confined(path)
    if file.exists():
        text_of(path)  # what cannot be read is not replaced either
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())
    return f"Wrote {path}."


TOOLS: list[Tool] = [list_files, search, read_file, write_file]
