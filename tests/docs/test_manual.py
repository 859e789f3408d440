"""The manual's examples run, and its links lead somewhere.

Each page's blocks run in order in one fresh project, on the demo model. A Python block that
opens with `# src/my_agent/NAME.py` or `# tests/NAME.py` is written there, and any other is a
program. With `, at the end` it is appended. With `, in place of that line` it replaces the line
that assigns the same name. A shell block runs if it opens with `# Try it`.
"""

import os
import re
import runpy
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest
from support.planting import PACKAGE, ROOT, snapshot

README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").rglob("*.md"))]
LINKING = [*PAGES, ROOT / "llms.txt", ROOT / "CHANGELOG.md"]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMANDS = {"python": "", "my-agent": "-m my_agent.script", "lyman": "-m my_agent.lyman.cli"}


def name_of(page):
    return str(page.relative_to(ROOT))


def examples(page):
    blocks = BLOCK.findall(page.read_text())
    return [
        (kind, code) for kind, code in blocks if kind == "python" or code.startswith("# Try it")
    ]


def write(file, code, where):
    if where == ", at the end":
        code = f"{file.read_text(encoding='utf-8')}\n{code}"
    elif where == ", in place of that line":
        before = file.read_text(encoding="utf-8")
        (line,) = re.findall(rf"^{code.split()[0]} = .*\n", before, re.MULTILINE)
        code = before.replace(line, code)
    file.write_text(code, encoding="utf-8")


def command_for(kind, code, root):
    if kind != "python":
        return ["bash", "-eo", "pipefail", "-c", code]
    if not (target := re.match(r"# ((?:src|tests)/\S+\.py)(.*)\n", code)):
        (root / "example.py").write_text(code, encoding="utf-8")
        return [sys.executable, "example.py"]
    write(root / target[1], code[target.end() :], where=target[2])
    if target[1].startswith("tests/"):
        return [sys.executable, "-m", "pytest", "-q", target[1]]
    module = target[1].removeprefix("src/").removesuffix(".py").replace("/", ".")
    builds = "from my_agent.lyman.runner import Runner; Runner(my_agent.agent.AGENT)"
    return [sys.executable, "-c", f"import {module}, my_agent.agent; {builds}"]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=name_of)
def test_examples_run(page, project, tmp_path):
    (commands := tmp_path / "bin").mkdir()
    for name, arguments in COMMANDS.items():
        (commands / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"\n')
        (commands / name).chmod(0o755)
    env = project.env(LYMAN_BASE_URL="demo", PATH=f"{commands}{os.pathsep}{os.environ['PATH']}")
    for kind, code in examples(page):
        command = command_for(kind, code, project.root)
        done = subprocess.run(
            command,
            cwd=project.root,
            env=env,
            input="",
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, f"{code}\n{done.stdout}{done.stderr}"


def links(page):
    prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", LINKING, ids=name_of)
def test_links_lead_somewhere(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize("start", [README, ROOT / "docs/README.md"], ids=name_of)
def test_every_page_can_be_reached(start):
    reached, waiting = {README} - {start}, [start]
    while waiting:
        if (page := waiting.pop().resolve()) not in reached and page.suffix == ".md":
            reached.add(page)
            waiting += [page.parent / link.partition("#")[0] for link in links(page)]
    assert set(PAGES) <= reached


def test_the_reference_lists_exactly_the_variables_that_the_source_reads():
    def variables(*paths):
        return {
            name
            for path in paths
            for name in re.findall(r"\bLYMAN_[A-Z_]*[A-Z]\b", path.read_text())
        }

    assert variables(ROOT / "docs/reference.md") == variables(*(ROOT / "template").rglob("*.py"))


def test_the_readme_shows_the_circuit_that_is_planted():
    (shown,) = [code for _, code in BLOCK.findall(README.read_text()) if "def circuit" in code]
    assert shown in (PACKAGE / "agent.py").read_text()


def test_the_readme_plants_an_agent_that_answers_and_ci_runs_its_test_command(tmp_path):
    plant, test = [code for kind, code in BLOCK.findall(README.read_text()) if kind == "sh"]
    snapshot(clone := tmp_path / "lyman")
    env = {name: value for name, value in os.environ.items() if name != "UV_PROJECT_ENVIRONMENT"}
    env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"

    done = subprocess.run(
        ["bash", "-c", plant], cwd=clone, env=env, input="", capture_output=True, text=True
    )

    assert (done.returncode, "demo model" in done.stdout) == (0, True), done.stderr
    assert str(date.today().year) in done.stdout
    assert (ROOT / ".ci/run").read_text().endswith(test)


def test_the_api_reference_is_what_the_docstrings_say():
    api = runpy.run_path(str(Path(__file__).with_name("api_page.py")))
    assert api["PAGE"].read_text() == api["page"](), "Run python tests/docs/api_page.py"


def test_the_walk_through_a_turn_names_only_what_is_in_the_source():
    named = re.findall(r"`([\w/.]+)`", BLOCK.sub("", (ROOT / "docs/one-turn.md").read_text()))
    source = "".join(file.read_text() for file in PACKAGE.rglob("*.py"))
    for name in set(named) - {"src/my_agent/"}:
        is_path = "/" in name or name.endswith(".py")
        assert (PACKAGE / name).exists() if is_path else name.rpartition(".")[2] in source, name
