import json
import signal
import sys
import threading
import time

import pexpect
import pytest
from support.parts import splice_into
from support.planting import wait_until
from support.server import call, error, reply

ARGUMENTS = ("items.jsonl", "--out", "out.jsonl")


def text_of(request):
    return request["messages"][-1]["content"]


def echo(request):
    return error(400, "poisoned") if "poison" in text_of(request) else text_of(request).upper()


@pytest.fixture(autouse=True)
def echoing(server):
    server.default = echo


def write(project, texts):
    records = [json.dumps({"id": name, "input": text}) + "\n" for name, text in texts.items()]
    (project.root / "items.jsonl").write_text("".join(records))


def numbered(count):
    return {n: f"item {n}" for n in range(count)}


def rows(project, name="out.jsonl"):
    return [json.loads(line) for line in (project.root / name).read_bytes().splitlines()]


def answers(project):
    return [(row["id"], row["answer"]) for row in rows(project)]


def all_of(texts):
    return [(name, text.upper()) for name, text in texts.items()]


def sent(server):
    texts = sorted(map(text_of, server.requests))
    server.requests.clear()
    return texts


def test_items_run_side_by_side_and_come_out_in_order(project, server):
    together = threading.Barrier(8, timeout=60)
    server.default = lambda request: (together.wait(), echo(request))[1]
    write(project, numbered(24))
    done = project.run("batch", *ARGUMENTS, "--jobs", 8)
    assert (done.returncode, done.stdout) == (0, "")
    assert answers(project) == all_of(numbered(24))
    assert "24/24" in done.stderr
    assert server.connections == 8


def test_a_bad_item_fails_alone_and_only_it_is_tried_again(project, server):
    server.play("A", reply("cut", finish="length"))
    write(project, {"a": "a", "cut": "cut", "p": "poison", "blank": " ", "z": "z"})
    with (project.root / "items.jsonl").open("a") as file:
        file.write("{broken\n")
    assert project.run("batch", *ARGUMENTS, "--jobs", 1).returncode == 1
    outcomes = ["answered", "truncated", "error", "error", "answered", "error"]
    assert [row["outcome"] for row in rows(project)] == outcomes
    assert "poisoned" in rows(project)[2]["error"]
    assert "line 6 is not JSON" in rows(project)[5]["error"]
    sent(server)
    project.run("batch", *ARGUMENTS)
    assert sent(server) == ["cut", "poison"]
    assert [row["id"] for row in rows(project)] == ["a", "cut", "p", "blank", "z", "line 6"]


def test_a_rerun_does_only_what_changed_and_loses_no_answer(project, server):
    write(project, {"keep": "a", "edit": "b", "drop": "c"})
    project.run("batch", *ARGUMENTS)
    sent(server)
    write(project, texts := {"new": "d", "edit": "b2", "keep": "a"})
    done = project.run("batch", *ARGUMENTS)
    assert sent(server) == ["b2", "d"]
    assert answers(project) == all_of(texts)
    assert sorted(row["answer"] for row in rows(project, "out.jsonl.outdated")) == ["B", "C"]
    assert "2 moved to out.jsonl.outdated" in done.stderr


def test_lines_from_a_pipe_keep_their_answers_when_they_move(project, server):
    project.run("batch", "-", "--out", "out.jsonl", stdin="a\nb\na\n")
    assert sent(server) == ["a", "a", "b"]
    project.run("batch", "-", "--out", "out.jsonl", stdin="new\n\na\nb\na\na\n")
    assert sent(server) == ["a", "new"]
    assert answers(project) == [(1, "NEW"), (2, "A"), (3, "B"), (4, "A"), (5, "A")]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_batch_resumes_with_one_row_each(project, server, how):
    release = threading.Event()
    server.play(*[echo] * 10, *[lambda _: (release.wait(120), "too late")[1]] * 2)
    write(project, numbered(30))
    with project.start("batch", *ARGUMENTS, "--jobs", 2) as process:
        try:
            wait_until(lambda: len(server.requests) == 12)
            second = project.run("batch", *ARGUMENTS)
            assert second.returncode == 2
            assert "Another batch is writing out.jsonl" in second.stderr
            process.send_signal(how)
            assert "Traceback" not in process.communicate(timeout=60)[1]
        finally:
            process.kill()
            release.set()
    assert process.returncode == (130 if how == signal.SIGINT else -9)
    with (project.root / "out.jsonl").open("ab") as file:
        file.write(b'{"lyman_batch":1,"id":11,"answer":"torn \xc3')
    sent(server)
    assert project.run("batch", *ARGUMENTS).returncode == 0
    assert len(sent(server)) == 20
    assert answers(project) == all_of(numbered(30))


def test_it_stops_when_the_server_goes_down_and_resumes_after(project, server):
    server.play(*[echo] * 10)
    server.default = error(503, "gone")
    write(project, numbered(200))
    done = project.run("batch", *ARGUMENTS, "--jobs", 8)
    assert done.returncode == 1
    assert "Stopped early, as the server is down. The server answered 503: gone" in done.stderr
    assert len(rows(project)) < 100
    server.default = echo
    sent(server)
    assert project.run("batch", *ARGUMENTS).returncode == 0
    assert len(sent(server)) == 190
    assert answers(project) == all_of(numbered(200))


def test_a_restart_that_outlasts_the_retries_costs_no_item(project, server):
    def stop(request):
        server.stop()
        return echo(request)

    server.play(*[echo] * 20, stop)
    write(project, numbered(60))
    with project.start("batch", *ARGUMENTS, "--jobs", 8) as batch:
        assert any("has gone away" in line for line in batch.stderr)
        time.sleep(2)  # longer than `retry` waits
        server.start()
        assert "has gone away" not in batch.communicate()[1]
    assert (batch.returncode, answers(project)) == (0, all_of(numbered(60)))


def test_a_server_that_stays_away_is_given_up_on(project, server):
    project.edit("lyman/shells/batch/restarts.py", "PATIENCE = 20.0", "PATIENCE = 0.5")
    server.play(*[echo] * 20, lambda request: server.stop() or echo(request))
    write(project, numbered(200))
    done = project.run("batch", *ARGUMENTS, "--jobs", 8)
    assert (done.returncode, done.stderr.count("has gone away")) == (1, 1)
    assert "Stopped early, as the server is down. Nothing answers" in done.stderr


def test_a_first_item_that_crashes_the_server_does_not_block_the_rest(project, server):
    def crash(request):
        server.stop()
        threading.Timer(2, server.start).start()  # longer than `retry` waits
        return echo(request)

    server.play(crash)
    write(project, numbered(20))
    assert project.run("batch", *ARGUMENTS, "--jobs", 1).returncode == 0


def test_a_server_is_not_down_while_its_fallback_answers(project, server):
    splice_into(project, 'fallback("spare")', "from .lyman.parts.fallback import fallback")
    server.default = lambda request: error(400, "no") if request["model"] == "m" else echo(request)
    write(project, dict.fromkeys(range(10), "poison") | {"last": "fine"})
    project.run("batch", *ARGUMENTS, "--jobs", 1)
    assert answers(project)[10:] == [("last", "FINE")]


def test_many_bad_items_in_a_row_are_not_an_outage(project):
    write(project, dict.fromkeys(range(30), "poison") | {"last": "fine"})
    assert "Stopped" not in project.run("batch", *ARGUMENTS).stderr
    assert answers(project)[30:] == [("last", "FINE")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"id": 0, "outcome": "answered", "answer": "a", "error": null}\n', "not a batch's"),
        ('{"id": "notes with no final newline', "not a batch's"),
        ('{"lyman_batch": 2}\n', "format 2"),
    ],
)
def test_a_file_that_is_not_its_own_is_left_alone(project, server, content, message):
    write(project, numbered(1))
    (project.root / "out.jsonl").write_text(content)
    done = project.run("batch", *ARGUMENTS)
    assert (done.returncode, server.requests) == (2, [])
    assert message in done.stderr
    assert (project.root / "out.jsonl").read_text() == content


def test_the_input_cannot_be_the_output_and_a_faulty_one_costs_no_call(project, server):
    (project.root / "items.csv").write_text("id,input\n1,a\n2,b\n1,c\n")
    (project.root / "link").symlink_to("items.csv")
    assert "link is the input" in project.run("batch", "items.csv", "--out", "link").stderr
    assert "same id" in project.run("batch", "items.csv", "--out", "out.jsonl").stderr
    assert not server.requests
    assert not (project.root / "out.jsonl").exists()


def test_tools_see_an_event_id_that_a_resume_keeps(project, server):
    project.append(
        "tools.py",
        "from .lyman.tools import current_call\n"
        "@tool\ndef event() -> str:\n    return current_call().conversation.data['event_id']\n"
        "TOOLS.append(event)",
    )
    server.play(reply("", call("event")), error(400, "no"), reply("", call("event")), "ok")
    (project.root / "t.csv").write_text("Key;Body\n007;help\n")
    for _ in range(2):
        project.run("batch", "t.csv", "-o", "out.jsonl", "--input-column=body", "--id-column=key")
    [row] = rows(project)
    assert (row["id"], row["answer"]) == ("007", "ok")
    assert text_of(server.requests[1]) == text_of(server.requests[3]) == row["event_id"]


def test_a_broker_without_the_celery_extra_is_said_plainly(project):
    (project.package / "worker.py").unlink(missing_ok=True)
    write(project, numbered(1))
    done = project.run("batch", *ARGUMENTS, LYMAN_BROKER_URL="memory://")
    assert done.returncode == 2
    assert "lyman add celery" in done.stderr


def test_a_terminal_gets_a_bar_and_no_escape_from_the_items(project):
    write(project, {"a": "a", "\x1b]0;title\x07": "poison"})
    command = ["-m", "my_agent.batch", *ARGUMENTS]
    env = project.env(TERM="xterm")
    with pexpect.spawn(sys.executable, command, cwd=project.root, env=env, timeout=120) as child:
        shown = child.read().decode()
    assert "█" * 20 + " 2/2, 1 failed" in shown
    assert "\x1b]" not in shown


def test_memory_does_not_grow_with_the_text_of_items_or_answers(project):
    project.append(
        "agent.py",
        "AGENT = AGENT.replace(circuit=lambda rounds, model: source_worker(rounds) | relay_worker("
        "lambda c: c.with_assistant_message(c.messages[-1]['content']).finish()))",
    )
    measured = (
        "import atexit, tracemalloc; from my_agent.batch import AGENT, main;"
        "from my_agent.lyman.model import is_down; is_down(AGENT.from_env().model);"  # imports
        "tracemalloc.start();"
        "atexit.register(lambda: print(tracemalloc.get_traced_memory()[1])); main()"
    )
    write(project, {n: f"{n:020000}" for n in range(1000)})  # 20 MB in, and as much out
    for _ in ("run", "resume"):
        done = project.python("-c", measured, *ARGUMENTS)
        assert done.returncode == 0
        assert int(done.stdout) < 4_000_000


def test_a_row_holds_the_value_of_structured_output(project, server):
    project.append(
        "agent.py",
        "from .lyman.parts.structured import structured_output\n"
        "AGENT = AGENT.replace(circuit=lambda *given: structured_output(dict[str, int])"
        "(circuit(*given)))",
    )
    server.default = '{"n": 1}'
    write(project, numbered(1))
    project.run("batch", *ARGUMENTS)
    assert rows(project)[0]["value"] == {"n": 1}


def test_sigterm_cancels_the_turns_and_waits_for_a_running_tool(project, server):
    project.append(
        "tools.py",
        "import pathlib, time\n"
        "@tool\ndef save() -> str:\n"
        "    pathlib.Path('begun').touch()\n"
        "    while not pathlib.Path('go').exists():\n        time.sleep(0.02)\n"
        "    pathlib.Path('saved').touch()\n    return 'ok'\n"
        "TOOLS.append(save)",
    )
    server.play(echo, reply("", call("save")))
    write(project, numbered(5))
    with project.start("batch", *ARGUMENTS, "--jobs", 1) as batch:
        try:
            wait_until((project.root / "begun").exists)
            batch.terminate()
            assert any("Waiting for save" in line for line in batch.stderr)
        finally:
            (project.root / "go").touch()
    assert (batch.returncode, (project.root / "saved").exists()) == (143, True)
    assert (answers(project), len(server.requests)) == ([(0, "ITEM 0")], 2)


def test_the_outage_check_runs_no_worker_of_the_users_whatever_its_name(project, server):
    splice_into(
        project,
        "lambda c: c.starting_with(relay_worker(note, name='chat_completion'))",
        "def note(turn):\n    print(turn.messages[-1]['content'])\n    return turn",
    )
    server.default = error(400, "no such model")
    write(project, numbered(50))
    done = project.run("batch", *ARGUMENTS, "--jobs", 1)
    assert "Stopped early, as the server is down" in done.stderr
    assert done.stdout.splitlines() == list(numbered(5).values())


def test_items_that_overfill_a_shared_window_together_are_all_answered(project, server):
    slots = threading.Semaphore(2)

    def shared(request):
        if not slots.acquire(blocking=False):
            return error(500, "Context size has been exceeded.")
        time.sleep(0.1)
        slots.release()
        return echo(request)

    server.default = shared
    write(project, numbered(16))
    assert project.run("batch", *ARGUMENTS, "--jobs", 8).returncode == 0
    assert answers(project) == all_of(numbered(16))
    assert len(server.requests) > 16
