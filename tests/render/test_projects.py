"""Every archetype renders into a project that passes its own checks, and installs from a wheel."""

import json
import os
import re
import subprocess
import sys
import tomllib
import zipfile

import pytest
from support.planting import Project, all_extras, plant, snapshot

ARCHETYPES = ["repl", "daemon", "script"]


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("projects")
    snapshot(folder)
    return folder


@pytest.fixture(scope="module")
def mypy_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("mypy")


def passes(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("extras", [[], all_extras()], ids=["alone", "with every extra"])
@pytest.mark.parametrize("archetype", ARCHETYPES)
def test_the_project_passes_its_own_checks(copie, template, mypy_cache, archetype, extras):
    answers = {"project_name": "my-agent", "archetype": archetype, "extras": extras}
    result = copie.copy(extra_answers=answers, template_dir=template)
    assert result.exit_code == 0, result.exception
    project = Project(result.project_dir, "demo")

    shells = {name for name in ARCHETYPES if (project.package / f"{name}.py").exists()}
    assert shells == (set(ARCHETYPES) if extras else {archetype})
    assert not [f for f in project.root.rglob("*") if f.is_dir() and not any(f.iterdir())]
    needs = tomllib.loads((project.root / "pyproject.toml").read_text())["project"]["dependencies"]
    assert ("prompt-toolkit" in str(needs)) == ("repl" in shells)
    assert ("mcp>=2.4" in needs) == (project.package / "lyman/parts/mcp").exists() == bool(extras)

    assert (project.package / "lyman/shells/serving.py").exists() == ("daemon" in shells)
    for name in ("lyman/bulk", "lyman/cli/eval", "lyman/cli/pages"):
        assert (project.package / name).exists() == bool(extras)
    assert len((project.root / ".copier-answers.yml").read_text().splitlines()) < 80

    passes(project.python("-m", "pytest", "-q", PYTEST_DISABLE_PLUGIN_AUTOLOAD=1))
    passes(project.lyman("doctor"))
    passes(project.python("-m", "ruff", "check"))
    passes(project.python("-m", "ruff", "format", "--check"))
    passes(project.python("-m", "mypy", "--strict", f"--cache-dir={mypy_cache}", PYTHONPATH=""))

    # A host's formatter, at ruff's usual width, can make the owned files fit.
    narrow = ["--isolated", "--line-length=88", "--exclude=lyman,training"]
    passes(project.python("-m", "ruff", "format", *narrow))
    passes(project.python("-m", "ruff", "check", "--select=E501", *narrow))


def test_the_planted_tests_hold_with_a_check_on_the_answer(project):
    project.append("agent.py", "from .lyman.parts.check import check_answer")
    project.append("agent.py", "AGENT = AGENT.splice(check_answer(lambda turn: 'Never.'))")
    passes(project.python("-m", "pytest", "-q", PYTEST_DISABLE_PLUGIN_AUTOLOAD=1))


def test_the_wheel_installs_small_and_answers_outside_the_project(template_url, tmp_path):
    root, venv = tmp_path / "my-agent", tmp_path / "venv"
    plant(template_url, root, archetype="script", base_url="demo")

    def run(*argv):
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.run(argv, cwd=tmp_path, env=env, capture_output=True, text=True)

    def uv(*arguments):
        return passes(run(sys.executable, "-m", "uv", *arguments))

    uv("build", "--python", sys.executable, root)
    (wheel,) = root.glob("dist/*.whl")
    source = root / "src"
    files = {file.relative_to(source).as_posix() for file in source.rglob("*.py")}
    runtime = {file for file in files if "/lyman/cli/" not in file}
    assert files & set(zipfile.ZipFile(wheel).namelist()) == runtime != files
    uv("venv", "--python", sys.executable, venv)
    uv("pip", "install", "--python", venv, wheel)
    installed = json.loads(uv("pip", "list", "--python", venv, "--format=json"))
    assert len(installed) <= 12 and "click" not in [package["name"] for package in installed]
    root.rename(tmp_path / "checkout")

    turn = json.loads(passes(run(venv / "bin/my-agent", "--json", "what time is it?")))
    assert (turn["outcome"], turn["rounds"]) == ("answered", 2)
    assert not (venv / "bin/lyman").exists()

    uv("pip", "install", "--python", venv, "--editable", tmp_path / "checkout", "click")
    assert "doctor" in passes(run(venv / "bin/lyman", "--help"))


def test_the_guidance_has_one_source_and_its_examples_work(project):
    guidance = (project.root / "AGENTS.md").read_text()
    assert (project.root / ".claude/skills/lyman/SKILL.md").read_text().endswith(guidance)
    assert "@AGENTS.md" in (project.root / "CLAUDE.md").read_text()
    a_tool, a_worker = re.findall(r"```python\n(.*?)```", guidance, re.DOTALL)

    project.append("tools.py", f"{a_tool}\nTOOLS.append(word_count)")
    imports = "import logging\nfrom .lyman.pipeline import side_worker\nlogging.root.level = 20\n"
    project.edit("agent.py", "def circuit(", f"{imports}{a_worker}\ndef circuit(")
    project.edit("agent.py", "| requeue(", "| side_worker(log_round) | requeue(")

    done = project.run("script", "what time is it?", LYMAN_BASE_URL="demo")
    assert done.returncode == 0 and "round 2" in done.stderr
