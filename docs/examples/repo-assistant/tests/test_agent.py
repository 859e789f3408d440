"""Tests of the assistant, on a temporary repository. The model is scripted."""

import os
from pathlib import Path

import pytest

# isort: split
from my_agent.agent import AGENT
from my_agent.lyman.runner import Runner
from my_agent.lyman.testing import Scripted, call
from my_agent.lyman.tools import ToolError
from my_agent.tools import MAX_BYTES, PAGE, list_files, read_file, search, write_file


@pytest.fixture(autouse=True)
def repo(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    repo, outside = tmp_path / "repo", tmp_path / "repo-private"
    (repo / "src").mkdir(parents=True)
    outside.mkdir()
    (outside / "key").write_text("secret")
    (repo / "src/app.py").write_text("import os\nPORT = 8421\n")
    (repo / ".env").write_text("secret")
    (repo / "logo.png").write_bytes(b"\0secret")
    (repo / "huge.log").write_text("secret".ljust(MAX_BYTES + 1))
    (repo / "file-link").symlink_to(outside / "key")
    (repo / "folder-link").symlink_to(outside)
    (repo / "dangling-link").symlink_to(outside / "new")
    (repo / "env-link").symlink_to(".env")
    (repo / "loop").symlink_to("loop")
    os.mkfifo(repo / "pipe")
    monkeypatch.setenv("REPO_ROOT", str(repo))
    return repo


@pytest.mark.parametrize(
    ("path", "why"),
    [
        ("../repo-private/key", "outside"),
        ("{repo}-private/key", "outside"),
        ("file-link", "outside"),
        ("folder-link/key", "outside"),
        ("dangling-link", "outside"),
        ("loop/../file-link", "outside"),
        (".env", "hidden"),
        ("env-link", "hidden"),
        ("logo.png", "binary"),
        ("huge.log", "too large"),
        ("pipe", "not a file"),
        ("src", "not a file"),
    ],
)
def test_what_is_neither_read_nor_written(repo: Path, path: str, why: str) -> None:
    with pytest.raises(ToolError, match=why):
        read_file(path.format(repo=repo))
    with pytest.raises(ToolError, match=why):
        write_file(path.format(repo=repo), "gone")


def test_search_and_list_keep_to_the_same_bounds() -> None:
    assert search("port =") == "src/app.py:2: PORT = 8421\n"
    assert search("secret") == "No file contains that."
    assert list_files("src") == "src/app.py"
    with pytest.raises(ToolError, match="outside"):
        list_files("folder-link")


def test_a_long_file_comes_in_pages() -> None:
    write_file("docs/long.txt", "a" * PAGE + "end")

    assert read_file("docs/long.txt", page=2) == "end\n[page 2 of 2]"


def test_a_write_that_nobody_approved_does_not_happen(repo: Path) -> None:
    model = Scripted(call("write_file", path="notes.md", text="Hello"), "I may not.")

    turn = Runner(AGENT, model).ask("Write a note.")

    assert turn.outcome == "unapproved"
    assert not (repo / "notes.md").exists()
