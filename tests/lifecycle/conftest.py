"""One template with four releases, and copies of a project planted from the first."""

import shutil
import subprocess
import sys

import pytest
from support.planting import Site, commit_all, git, snapshot

TEXT = "".join(f"line_{number} = {number}\n" for number in range(1, 21))
MANAGED = ["pristine", "merged", "clash", "deleted", "ejected", "dropped", "moved", "ejected_gone"]
OWNED = ["pristine", "edited", "deleted", "renamed", "dropped", "moved"]


def replace(file, old, new):
    text = file.read_text()
    assert old in text
    file.write_text(text.replace(old, new, 1))


@pytest.fixture(scope="session")
def history(tmp_path_factory):
    """The real template, with sample files that each release treats in its own way."""
    root = tmp_path_factory.mktemp("history")
    snapshot(root)
    package = root / "template/src/{{ package_name }}"
    managed, owned = package / "lyman/sample", package / "own"

    def release(tag):
        subprocess.run([sys.executable, root / "extensions/regenerate.py"], check=True)
        commit_all(root, tag)
        git(root, "tag", tag)

    for folder, names in ((managed, MANAGED), (owned, OWNED), (package / "widgets", ["one"])):
        folder.mkdir()
        for name in names:
            (folder / f"{name}.py").write_text(TEXT)
    (package / "lyman/folded").mkdir()
    (package / "lyman/folded/__init__.py").write_text(TEXT)
    release("v1.0.0")

    for file in [*managed.iterdir(), *owned.iterdir(), package / "widgets/one.py"]:
        replace(file, "line_2 = 2", "line_2 = 'upstream'")
    for folder in (managed, owned):
        (folder / "dropped.py").unlink()
        (folder / "moved.py").rename(folder / "arrived.py")
    shutil.rmtree(package / "lyman/folded")
    (package / "lyman/folded.py").write_text(TEXT)
    (managed / "ejected_gone.py").unlink()
    with (root / "extensions/moved.yml").open("a") as file:
        file.write("sample/moved.py: [sample/arrived.py]\n")
    for name in ("script.py", *(f"lyman/shells/{n}.py" for n in ("script", "tcp", "serving"))):
        with (package / name).open("a") as file:
            file.write("# from v2\n")
    replace(root / "extensions/registry.yml", "needs: [anyio", "needs: [idna>=1, anyio")
    release("v2.0.0")

    replace(managed / "pristine.py", "line_3 = 3", "line_3 = 'v3'")
    release("v3.0.0")

    replace(managed / "ejected.py", "line_4 = 4", "line_4 = 'v4'")
    release("v4.0.0")
    return root


@pytest.fixture(scope="session")
def first_release(history, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("first") / "my-agent", "demo")
    site.root.mkdir()
    answers = ["-d", "archetype=script", "-d", "base_url=demo", "-d", "extras=[claude_skill]"]
    done = site.copier("copy", "--defaults", "-r", "v1.0.0", *answers, history, ".")
    assert done.returncode == 0, done.stderr
    site.commit()
    return site


@pytest.fixture
def site(first_release, tmp_path):
    """A committed project at v1.0.0, for this test alone."""
    return first_release.copy_to(tmp_path / "my-agent")
