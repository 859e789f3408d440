# ruff: noqa: F811
import stat
from base64 import b64decode

import pytest
from my_agent.lyman.parts.structured import structured_output
from my_agent.lyman.testing import Scripted
from support.browser import MARKUP, chromium, visit  # noqa: F401
from support.server import call, error, reply
from support.traces import chat, echoing, recording

PIXEL = "R0lGODlhAQABAIAAAP///wAAACH5BAEAAAAALAAAAAABAAEAAAICRAEAOw=="


@pytest.fixture
def path(tmp_path):
    return tmp_path / "<i>run.jsonl"


def viewed(project, path):
    done = project.lyman("view", path)
    assert done.returncode == 0, done.stderr
    return path.with_suffix(".html")


def test_the_page_shows_each_message_as_text_and_filters_by_outcome(project, server, path, visit):
    (image := path.with_name("dot.gif")).write_bytes(b64decode(PIXEL))
    calls = call("echo", text=f"result {MARKUP}"), call(MARKUP)
    server.play(reply("", *calls, reasoning=f"thought {MARKUP}"), f"answer {MARKUP}")
    server.play(error(400, f"refusal {MARKUP}"), reply("cut", finish="length"))
    runner = recording(echoing(server.url, system_prompt=f"prompt {MARKUP}"), path)
    runner.ask(f"question {MARKUP}", [image])
    chat(runner, "second", "third")
    file = viewed(project, path)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    page = visit(file)
    assert page.inner_text("h1") == path.name and "loops until is_finished" in page.inner_text(
        "main"
    )
    for kind in ("question", "thought", "result", "answer"):
        assert f"{kind} {MARKUP}" in page.inner_text(".detail")
    assert page.locator(".timeline .bar").count() == 4
    page.wait_for_function("() => document.querySelector('.detail img').naturalWidth === 1")
    page.get_by_text("Messages sent").first.click()
    page.get_by_text(f"prompt {MARKUP}").wait_for()
    page.get_by_text("Exact request").last.click()
    page.get_by_text('"tool_call_id"').wait_for()

    page.get_by_role("button", name="error 1", exact=True).click()
    assert page.locator(".turn").count() == 1
    assert f"refusal {MARKUP}" in page.inner_text(".detail")
    page.get_by_role("button", name="all 3", exact=True).click()
    page.locator(".turn", has_text="third").click()
    assert "token limit" in page.inner_text(".detail")


def test_any_turn_of_a_long_damaged_trace_can_be_reached(project, path, visit):
    model = Scripted(*map("Answer {}.".format, range(251)))
    chat(recording(echoing("demo"), path, model), *map("Question {}.".format, range(251)))
    *kept, _ = path.read_text().splitlines(keepends=True)
    path.write_text("".join([*kept, "not JSON\n"]))
    file = viewed(project, path)
    assert file.stat().st_size < path.stat().st_size + 50_000
    page = visit(file)
    assert "1 damaged line" in page.inner_text("main")
    assert page.locator(".turn").count() == 100
    for _ in range(2):
        page.get_by_text("Show more").click()
    assert "unfinished" in page.locator(".turn").nth(250).inner_text()
    page.get_by_label("Search").fill("answer 177")
    assert "Question 177." in page.inner_text(".detail")
    page.get_by_label("Search").fill("nowhere")
    assert "No turns" in page.inner_text(".detail")


def test_a_repair_request_shows_between_its_rounds(project, path, visit):
    model = Scripted("Seven.", "7")
    recording(echoing("demo"), path, structured_output(int), model).ask("How many?")
    assert "That reply cannot be used" in visit(viewed(project, path)).inner_text(".detail")


def test_neither_the_trace_nor_another_file_is_overwritten(project, tmp_path):
    recording(echoing("demo"), path := tmp_path / "run.html").ask("q")
    before = path.read_bytes()
    for options in ([path], [path, "--out", "pyproject.toml"], ["pyproject.toml"], ["missing"]):
        done = project.lyman("view", *options)
        assert done.returncode == 2 and "Traceback" not in done.stderr
    assert path.read_bytes() == before
    assert (project.root / "pyproject.toml").read_text().startswith("[project]")
