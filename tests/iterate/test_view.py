# ruff: noqa: F811
import json
import re
import stat
import time
from base64 import b64decode
from threading import Barrier
from urllib.parse import quote

import pytest
from my_agent.lyman.cli import view
from my_agent.lyman.parts.approval import approval, pause_for_approval
from my_agent.lyman.parts.context import fit_context
from my_agent.lyman.parts.structured import structured_output
from my_agent.lyman.parts.subagent import consult, subagent
from my_agent.lyman.pipeline import side_worker
from my_agent.lyman.roles import APPROVE, EXECUTE
from my_agent.lyman.testing import Scripted
from my_agent.lyman.testing import call as scripted_call
from my_agent.lyman.tools import tool
from my_agent.lyman.trace.reader import Trace
from my_agent.lyman.trace.recording import noting
from support.agents import agent_with
from support.browser import MARKUP, chromium, fits_the_window, left_of, visit  # noqa: F401
from support.server import Raw, call, error, reply
from support.traces import RELEASED, chat, echo, echoing, first, recording

PIXEL = "R0lGODlhAQABAIAAAP///wAAACH5BAEAAAAALAAAAAABAAEAAAICRAEAOw=="


@pytest.fixture
def path(tmp_path):
    return tmp_path / "<i>run.jsonl"


def viewed(path):
    view.command.main([str(path)], standalone_mode=False)
    return path.with_suffix(".html")


def test_the_page_shows_each_message_as_text_and_filters_by_outcome(server, path, visit):
    (image := path.with_name("dot.gif")).write_bytes(b64decode(PIXEL))
    calls = call("echo", text=f"result {MARKUP}"), call(MARKUP)
    server.play(reply("", *calls, reasoning=f"thought {MARKUP}"), f"answer {MARKUP}")
    server.play(error(400, f"refusal {MARKUP}"), reply("cut", finish="length"))
    runner = recording(echoing(server.url, system_prompt=f"prompt {MARKUP}"), path)
    runner.ask(f"question {MARKUP}", [image])
    chat(runner, "second", "third")
    file = viewed(path)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    page = visit(file)
    assert page.inner_text("h1") == path.name and "loops until is_finished" in page.inner_text(
        "main"
    )
    for kind in ("question", "thought", "result", "answer"):
        assert f"{kind} {MARKUP}" in page.inner_text(".detail")
    assert page.locator(".timeline .bar:not(.worker)").count() == 4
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


def test_any_turn_of_a_long_damaged_trace_can_be_reached(path, visit):
    model = Scripted(*map("Answer {}.".format, range(251)))
    chat(recording(echoing("demo"), path, model), *map("Question {}.".format, range(251)))
    *kept, _ = path.read_text().splitlines(keepends=True)
    path.write_text("".join([*kept, "not JSON\n"]))
    file = viewed(path)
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


def test_a_repair_request_shows_between_its_rounds(path, visit):
    model = Scripted("Seven.", "7")
    recording(echoing("demo"), path, structured_output(int), model).ask("How many?")
    assert "That reply cannot be used" in visit(viewed(path)).inner_text(".detail")


def test_neither_the_trace_nor_another_file_is_overwritten(project, tmp_path):
    recording(echoing("demo"), path := tmp_path / "run.html").ask("q")
    before = path.read_bytes()
    for options in ([path], [path, "--out", "pyproject.toml"], ["pyproject.toml"], ["missing"]):
        done = project.lyman("view", *options)
        assert done.returncode == 2 and "Traceback" not in done.stderr
    assert path.read_bytes() == before
    assert (project.root / "pyproject.toml").read_text().startswith("[project]")


def heading(page):
    return page.inner_text(".detail h2")


def listed(page):
    return [int(number) for number in page.locator(".turn > :first-child").all_inner_texts()]


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    """The page of 300 turns with long answers, of which every tenth is empty."""
    path = tmp_path_factory.mktemp("many") / "run.jsonl"
    answers = [f"Answer {n}.\n" + "A line.\n" * 200 if n % 10 else "" for n in range(1, 301)]
    runner = recording(agent_with("demo"), path, Scripted(*answers))
    for n in range(1, 301):
        runner.ask(f"Question {'odd' if n % 2 else 'even'}, about order {578 - n}.")
    return viewed(path)


def test_the_address_holds_the_turn_the_filter_and_the_search(many, visit):
    page = visit(many)
    page.get_by_role("button", name="answered 270", exact=True).click()
    page.get_by_label("Search").fill("question odd")
    page.get_by_text("Show more").click()
    page.locator(".turn", has_text="order 301.").click()
    page.reload()
    assert (
        heading(page) == "Turn 277" and page.get_by_label("Search").input_value() == "question odd"
    )
    assert page.inner_text("[aria-pressed=true]") == "answered 270"
    assert page.locator(".turn[aria-current]").inner_text().startswith("277")


def test_a_number_finds_its_turn_and_clearing_the_search_keeps_the_place(many, visit):
    page = visit(many)
    page.get_by_label("Search").press_sequentially("290")
    assert heading(page) == "Turn 290" and listed(page) == [290, 288]
    page.get_by_label("Search").fill("no such words")
    page.get_by_label("Search").fill("")
    assert heading(page) == "Turn 290"
    chosen, window = (page.locator(s).bounding_box() for s in (".turn[aria-current]", ".turns"))
    assert window["y"] <= chosen["y"] < window["y"] + window["height"]


@pytest.mark.parametrize("width", [1280, 400])
def test_the_keyboard_reaches_any_turn_which_opens_at_its_top(many, visit, width):
    page = visit(many, "#turn=99")
    page.set_viewport_size({"width": width, "height": 800})
    press(page, "/", "Tab", "Tab", "Tab", "ArrowDown", "ArrowDown")
    assert heading(page) == "Turn 101" and fits_the_window(page)
    page.evaluate("scrollTo(0, 2500)")
    press(page, "ArrowDown")
    assert heading(page) == "Turn 102" and 0 <= page.locator(".detail h2").bounding_box()["y"] < 200
    press(page, "End")
    assert heading(page) == "Turn 300"
    press(page, "Tab", "Enter")
    assert page.evaluate("document.activeElement.innerText").startswith("Round 1")


def test_all_that_went_wrong_is_counted_marked_and_filtered(server, path, visit, waits):
    def crash(conversation):
        if conversation.messages[-1]["content"] == "crash":
            raise KeyError("a bug of mine")

    tools = [echo, tool(lambda: 1 / 0, name="divide"), tool(echo.fn, name="post", confirm=True)]
    deny = approval(lambda call: False)
    splices = first(side_worker(crash)), lambda circuit: circuit.before(APPROVE, deny)
    runner = recording(agent_with(server.url, tools), path, *splices)
    cause = {"message": "Provider returned error", "metadata": {"raw": "CUDA out of memory"}}
    broken = Raw(json.dumps({"error": cause}), 500)
    server.play("Fine.", reply("", call("divide")), "Fine.", reply("", call("post", text="a")))
    server.play("Fine.", broken, "Fine.", broken, broken, broken)
    for text in ("sound", "raises", "denied", "retried", "down", "crash"):
        runner.ask(text)

    page = visit(viewed(path))
    assert f"{len(server.requests)}\nrequests" in page.inner_text(".totals")
    expected = {
        "went wrong": [2, 3, 4, 5, 6],
        "tool failed": [2],
        "call denied": [3],
        "request retried": [4, 5],
    }
    for label, turns in expected.items():
        page.get_by_role("button", name=f"{label} {len(turns)}", exact=True).click()
        assert listed(page) == turns
    assert "request retried" in page.locator(".turn").first.inner_text()
    for number in (4, 5):
        assert "CUDA out of memory" in visit(viewed(path), f"#turn={number}").inner_text(".detail")
    visit(viewed(path), "#turn=6").get_by_text("Traceback", exact=True).click()
    page.get_by_text('raise KeyError("a bug of mine")').wait_for()


def rows_of(page):
    """Each row of the timeline: its label, and where its bar begins and ends, in seconds."""
    return page.evaluate(
        """() => [...document.querySelectorAll(".step")].map((step) => {
            const { left, width } = step.querySelector(".bar").style;
            const inSeconds = (percent) => (parseFloat(percent) * choice.turn.seconds) / 100;
            const [from, length] = [left, width].map(inSeconds);
            return [step.firstChild.textContent, from, from + length];
        })"""
    )


def test_the_timeline_shows_waits_parallel_tools_and_slow_workers_truly(server, path, visit):
    together = Barrier(2, timeout=60)

    @tool
    def meet() -> None:
        together.wait()
        time.sleep(0.05)

    def slow_audit(call):
        time.sleep(0.2)

    server.play(error(429, "later", Retry_After="1"), reply("", call("meet"), call("meet")))
    audit = side_worker(slow_audit)
    recording(agent_with(server.url, [meet]), path, lambda c: c.after(EXECUTE, audit)).ask("q")
    page = visit(viewed(path))
    wanted = ("Round", "Waiting", "⚙", "slow_audit")
    refused, wait, again, one, other, *rest = [r for r in rows_of(page) if r[0].startswith(wanted)]

    assert [row[0] for row in (refused, wait, again)] == [
        "Round 1",
        "Waiting to retry",
        "Round 1, again",
    ]
    assert wait[2] - wait[1] > 0.99 and refused[2] <= wait[1] + 1e-3 < wait[2] <= again[1] + 1e-3
    assert one[1] < other[2] and other[1] < one[2]
    assert [row[0] for row in rest] == ["slow_audit", "slow_audit", "Round 2"]
    requests = Trace(path).turns[0].steps_of("request")
    sending = sum(each["at"] - each["began"] for step in requests for each in step["attempts"])
    amount, unit = re.search(r"model ([\d.]+) (m?s)", page.inner_text(".shares")).groups()
    assert float(amount) / (1000 if unit == "ms" else 1) == pytest.approx(sending, abs=0.06)


def test_nested_turns_summaries_and_both_halves_of_a_pause_are_shown(server, path, visit):
    inner = echoing(server.url)
    parts = first(consult(inner, "topic")), subagent(inner, name="helper")
    server.play("billing", reply("", call("helper", task="the task")), "inner answer", "outer")
    recording(inner, path, *parts).ask("q")
    pausing = recording(
        agent_with(server.url, [tool(echo.fn, confirm=True)]), path, pause_for_approval
    )
    server.play(reply("", call("echo", text="a")))
    paused = pausing.ask("Say it.")
    pausing.run(paused.with_decisions({paused.pending_tool_calls[0]["id"]: True}))
    chat(recording(inner, path, fit_context(1000, summarise=True)), *["word " * 150] * 6)

    page = visit(viewed(path))
    labels = [row[0] for row in rows_of(page) if row[0].startswith(("Round", "Nested", "⚙"))]
    assert labels == [
        "Nested turn 1",
        "Round 1",
        "Round 1",
        "⚙ helper",
        "Nested turn 2",
        "Round 1",
        "Round 2",
    ]
    assert "inner answer" in page.inner_text(".entry.call .turn-inside")
    visit(viewed(path), "#turn=2").get_by_text("goes on in turn 3").click()
    page.get_by_text("was paused in turn 2").wait_for()
    assert "Say it." in page.inner_text(".detail") and "approved" in page.inner_text(".detail")
    summed = next(t for t in Trace(path).turns if any(step.get("purpose") for step in t.steps))
    page = visit(viewed(path), f"#turn={summed.number}")
    assert "Summary, in round 1" in page.inner_text(".timeline")


def test_a_search_marks_and_counts_hits_wherever_they_stand(server, path, visit, waits):
    runner = recording(echoing(server.url, max_rounds=1), path)
    server.play(reply("Yes.", reasoning="A needle, and a Needle."), "No.")
    server.play(error(503, "needle jam"), "Yes.", reply("", call("echo", text="needle שלום")))
    server.play("x" * 9000 + " needle\nin a (hay) stack")
    runner.ask("thinking")
    runner.run(runner.agent.new_conversation().with_data(a={"b": "needle"}).with_user_message("?"))
    for text in ("an error", "a runaway", "a long answer", "nothing"):
        runner.ask(text)

    page = visit(viewed(path))
    page.get_by_label("Search").fill("needle ")
    assert listed(page) == [1, 2, 3, 4, 5]
    counts = [int(text.split()[0]) for text in page.locator(".hits").all_inner_texts()]
    assert page.inner_text(".tally") == f"{sum(counts)} hits in 5 turns" and counts[0] == 2
    for number, hits in enumerate(counts, 1):
        for _ in range(hits):
            page.get_by_label("Search").press("Enter")
        assert heading(page) == f"Turn {number}" and page.locator("mark:visible").count() == hits
    for words, turns in {"needle in a (hay": [5], "שלום": [4]}.items():
        page.get_by_label("Search").fill(words)
        assert listed(page) == turns


def test_an_address_leads_to_the_turn_of_a_case(path, visit):
    runner = recording(echoing("demo"), path, Scripted(*"abcd"))
    runs = [
        (2**53, "small", "passed"),
        (2**53 + 1, "a + b", "passed"),
        (2**53 + 1, "small", "failed"),
    ]
    for case, variant, verdict in runs:
        with noting(case=case, variant=variant, repeat=0) as notes:
            runner.ask("q")
            notes.update(verdict=verdict, why="wrong total" * (verdict == "failed"))
    page = visit(viewed(path), f"#case={2**53 + 1}")
    assert heading(page) == "Turn 3" and f"Case {2**53 + 1}: failed" in page.inner_text(".detail")
    page.get_by_role("button", name="case failed 1", exact=True).click()
    assert listed(page) == [3]
    visit(viewed(path), f"#case={2**53 + 1}&variant={quote('a + b')}")
    page.get_by_text("Turn 2", exact=True).wait_for()
    page.get_by_label("Search").fill("wrong total")
    assert listed(page) == [3]


def test_a_seed_stays_exact_and_hebrew_stays_in_order(path, visit):
    agent = echoing("demo", params={"seed": 1234567890123456789})
    sentence = "שלום, ההזמנה AB-1234 עדיין לא הגיעה"
    recording(agent, path, Scripted(scripted_call("echo", text=sentence), "OK")).ask(sentence)
    page = visit(viewed(path))
    for search in ("", "AB-12"):
        page.get_by_label("Search").fill(search)
        for place in (".turn", ".detail", ".entry.call"):
            assert left_of(page, place, "הגיעה") < left_of(page, place, "שלום")
    page.get_by_text("Exact request").first.click()
    page.get_by_text('"seed": 1234567890123456789').wait_for()


def test_a_released_trace_opens_whole(path, visit):
    path.write_bytes(RELEASED.read_bytes())
    page = visit(viewed(path))
    assert "Both at once." in page.inner_text(".detail") and "503: busy" in page.inner_text(
        ".detail"
    )
    one, other, _ = [row for row in rows_of(page) if row[0] == "⚙ count"][::-1]
    assert one[1] < other[2] and other[1] < one[2]
    assert "5\nrequests" in page.inner_text(".totals")
    page.get_by_role("button", name="call denied 1", exact=True).click()
    assert "Ticket handled." in page.inner_text(".detail")
