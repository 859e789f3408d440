"""Any folder name and any answer gives a working project, or a clear question."""

import ast
import subprocess
import sys
import tomllib

import copier
import pexpect
import pytest
import yaml
from support.planting import Project, snapshot


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("answers")
    snapshot(folder)
    return str(folder)


def render(template, folder, **answers):
    answers = {"archetype": "script", "base_url": "demo"} | answers
    copier.run_copy(template, folder, answers, defaults=True, quiet=True)
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(
    ("folder", "package", "command"),
    [
        ("My Agent", "my_agent", "my-agent"),
        ("2024-bot", "agent_2024_bot", "2024-bot"),
        ("café", "cafe", "cafe"),
        ("json", "json_agent", "json-agent"),
        ("click", "click_agent", "click-agent"),
        ("Con", "con_agent", "con-agent"),
        ("lyman", "lyman_agent", "lyman-agent"),
        ("日本語\n", "my_agent", "my-agent"),
    ],
)
def test_the_folder_name_gives_a_working_project(template, tmp_path, folder, package, command):
    project = render(template, tmp_path / folder)

    assert project["name"] == command
    assert project["scripts"][command] == f"{package}.script:main"
    done = Project(tmp_path / folder, "demo").python("-m", f"{package}.script", "what time is it?")
    assert done.returncode == 0 and done.stdout


@pytest.mark.parametrize(
    "text", ['say "hi" \\n {{ 7*7 }} {% raw %} 🦙 <b> """', "it's \"x\" 'y' \\", "long " * 30 + "."]
)
def test_answers_stay_text(template, tmp_path, text):
    url = 'http://127.0.0.1:9/{{x}}/"\\é/v1'
    project = render(template, tmp_path, project_name=text, model=text, base_url=url)

    (settings,) = tmp_path.glob("src/*/settings.py")
    given = ast.parse(settings.read_text()).body[-1].value.keywords
    assert [ast.literal_eval(each.value) for each in given] == [url, text, {}]
    assert project["description"] == text
    assert yaml.safe_load((tmp_path / ".copier-answers.yml").read_text())["model"] == text
    assert "<b>" not in (tmp_path / "README.md").read_text()
    for check in (["check"], ["format", "--check"]):
        ruff = [sys.executable, "-m", "ruff", *check, settings, "tests"]
        subprocess.run(ruff, cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("question", "answer", "advice"),
    [
        ("project_name", " ", "one line"),
        ("package_name", "My-Agent", "lower-case"),
        ("package_name", "bot\n", "lower-case"),
        ("package_name", "class", "class_agent"),
        ("package_name", "httpx", "httpx_agent"),
        ("package_name", "com1", "com1_agent"),
        ("base_url", "localhost:11434", "http or https"),
        ("base_url", "http://me:secret@127.0.0.1/v1", "LYMAN_API_KEY"),
        ("base_url", "http://127.0.0.1/v1?key=secret", "LYMAN_API_KEY"),
        ("model", "", "as your server lists it"),
    ],
)
def test_a_wrong_answer_is_told_what_would_do(template, tmp_path, question, answer, advice):
    with pytest.raises(ValueError, match=advice) as refusal:
        render(template, tmp_path / "bot", **{question: answer})

    assert "secret" not in str(refusal.value)
    assert not (tmp_path / "bot").exists()


def test_pressing_enter_at_each_question_plants_a_repl(template, tmp_path):
    arguments = ["-m", "copier", "copy", template, "json"]
    prompt = pexpect.spawn(sys.executable, arguments, cwd=tmp_path, encoding="utf-8", timeout=120)
    for question in ("project called", "package called", "start", "server", "models", "else"):
        prompt.expect(f"{question}[^?]*\\?")
        prompt.send("\r")
    prompt.expect(pexpect.EOF)

    assert "git init" in prompt.before
    assert (tmp_path / "json/src/json_agent/repl.py").exists()
