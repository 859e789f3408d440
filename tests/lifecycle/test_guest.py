"""Planting into a repository that has its own layout, rules and habits."""

import runpy
import sys
import zipfile

import copier
import pytest
from support.planting import PACKAGE, Site, git

fingerprint = runpy.run_path(str(PACKAGE / "lyman/cli/digests.py"))["fingerprint"]

# From GitHub's stock .gitignore for Python.
STOCK_RULES = "__pycache__/\n*.py[cod]\nbuild/\ndist/\nlib/\nparts/\nvar/\nMANIFEST\n*.manifest\n"
HOST_PROJECT = """\
[project]
name = "my-agent"
version = "1"

[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[tool.ruff.lint]
select = ["ALL"]
"""


def write(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)


def everything(root):
    return {file: file.is_file() and file.read_bytes() for file in root.rglob("*")}


def wheel_of(site):
    done = site.python("-m", "uv", "build", "--python", sys.executable)
    assert done.returncode == 0, done.stderr
    with zipfile.ZipFile(next(site.root.glob("dist/*.whl"))) as wheel:
        return wheel.namelist()


def test_the_hosts_ignore_and_lint_rules_leave_the_runtime_whole(history, tmp_path):
    site = Site(tmp_path / "my-agent", "demo")
    host = {".gitignore": STOCK_RULES, "pyproject.toml": HOST_PROJECT}
    write(site.root, host | {"src/my_agent/__init__.py": "", "src/my_agent/shop.py": ""})
    copy = ["copy", "--defaults", "-d", "archetype=script", "-d", "base_url=demo"]
    said = site.copier(*copy, "-r", "v1.0.0", history, ".").stderr
    site.commit()

    for check in (["format", "--check"], ["check"]):
        done = site.python("-m", "ruff", *check, "src/my_agent/lyman")
        assert done.returncode == 0, done.stdout
    assert "would build a wheel without src/my_agent/lyman/parts/" in site.refused("doctor", code=1)
    assert not site.status()

    advice = said.partition("merge these in too:\n")[2].partition("Add to .gitignore")[0]
    write(site.root, {"pyproject.toml": HOST_PROJECT + advice})
    site.commit()
    git(tmp_path, "clone", "-q", site.root, "clone")
    clone = Site(tmp_path / "clone", "demo")
    clone.ok("doctor")
    wheel = wheel_of(clone)
    assert "my_agent/lyman/parts/fallback.py" in wheel and "my_agent/shop.py" in wheel
    assert not [name for name in wheel if "/cli/" in name]


def test_files_that_were_only_reformatted_update_as_pristine(site):
    lyman = site.package / "lyman"
    other_style = ["--isolated", "--line-length=60", "--config=format.quote-style='single'"]
    site.python("-m", "ruff", "format", *other_style, lyman)
    for name in ("clash", "dropped"):
        site.edit(f"lyman/sample/{name}.py", "line_2 = 2", "line_2=(2)")
    site.edit("lyman/sample/merged.py", "line_18 = 18", "line_18 = 18  # mine")
    assert site.status().count(" M ") > 50
    site.commit()
    modified = {name for name, (_, state) in site.states().items() if state == "modified"}
    assert modified == {"sample/merged"}

    site.ok("update")

    assert "UU" not in site.status() and not site.has("lyman/sample/dropped.py")
    assert "line_2 = 'upstream'" in site.read("lyman/sample/clash.py")
    assert "# mine" in site.read("lyman/sample/merged.py")


def test_a_checkout_with_windows_line_endings_merges_edits(site, tmp_path, monkeypatch):
    site.edit("lyman/sample/merged.py", "line_4 = 4", "line_4 = 'mine'")
    site.commit()
    setting = {"COUNT": "1", "KEY_0": "core.autocrlf", "VALUE_0": "true"}
    for name, value in setting.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    git(tmp_path, "clone", "-q", site.root, "windows")
    site = Site(tmp_path / "windows", "demo")
    assert b"\r\n" in (site.package / "agent.py").read_bytes()
    assert site.states()["agent"] == ("owned", "pristine")

    site.ok("update")

    merged = (site.package / "lyman/sample/merged.py").read_bytes()
    assert b"line_2 = 'upstream'\nline_3 = 3\nline_4 = 'mine'\n" in merged


@pytest.mark.parametrize(
    ("suffix", "one", "other", "same"),
    [
        (".py", "from a import c, b\nimport z", "import z\nfrom a import b\nfrom a import c", True),
        (".py", 'def f():\n  """A\n  b."""\n  #c', 'def f():\n    "A b."\n    # c', True),
        (".py", "x = 'a' 'b', f'{y!r}', 0XA", 'x = (\r\n"ab",\r\nf"{y!r}", 10,)', True),
        (".py", "x = 1", "x = 1  # noqa", False),
        (".py", "x = 0", "x = None", False),
        (".py", "x = 1", "x = 1.0", False),
        (".py", "x = 'a b'", "x = 'a  b'", False),
        (".py", "x = (a + b) * c", "x = a + b * c", False),
        (".py", "if a:\n  b\n  c", "if a:\n  b\nc", False),
        (".py", "import a\nf()", "f()\nimport a", False),
        (".py", "x = (", "x = ( ", False),
        (".js", "f('a', x => 1)", 'f(\n  "a",\n  (x) => 1,\n);', True),
        (".js", "f(' ')", "f('')", False),
        (".css", "a{color:red}", "a {\n  color: red;\n}", True),
    ],
)
def test_a_fingerprint_sees_edits_and_not_layout(tmp_path, suffix, one, other, same):
    files = [tmp_path / f"one{suffix}", tmp_path / f"other{suffix}"]
    for file, text in zip(files, (one, other), strict=True):
        file.write_bytes(text.encode())

    assert (fingerprint(files[0]) == fingerprint(files[1])) == same


@pytest.mark.parametrize(
    ("files", "package", "advice"),
    [
        (
            ["src/shop/__init__.py", "src/shop/settings.py"],
            None,
            "src/shop/settings.py is in the way",
        ),
        (["src/shop/tools/__init__.py"], "shop", "src/shop/tools/ is in the way"),
        (["src/shop/script.py"], "shop", "src/shop/script.py is in the way of a shell"),
        (["app/main.py"], "app", "app/ is in the way"),
        (["pyproject.toml", "app/__init__.py"], None, "Move app/ into src/, or plant the agent in"),
    ],
)
def test_a_layout_that_would_not_work_is_refused_before_anything_is_written(
    history, tmp_path, files, package, advice
):
    root = tmp_path / "shop"
    write(root, dict.fromkeys(files, ""))
    before = everything(root)
    answers = {"archetype": "script"} | ({"package_name": package} if package else {})

    with pytest.raises(ValueError, match=advice):
        copier.run_copy(str(history), root, answers, defaults=True, overwrite=True, quiet=True)

    assert everything(root) == before


def test_the_planted_tests_outlive_the_sample_tool(site):
    tools = site.read("tools.py")
    (site.package / "tools.py").write_text(tools.replace("current_time", "opening_hours"))

    done = site.python("-m", "pytest", "-q", PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)

    assert done.returncode == 0 and "3 passed" in done.stdout, done.stdout
