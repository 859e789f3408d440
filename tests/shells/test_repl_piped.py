"""The REPL with its input from a pipe, which is also the quick way to try its commands."""

import json
import signal
from threading import Event

import pytest
from support.planting import wait_until
from support.server import call, error, reply


def histories(server):
    return [[m["content"] for m in request["messages"][1:]] for request in server.requests]


def test_each_line_is_a_turn_however_the_file_was_saved(project, server):
    server.play(reply("A\x1b[31m", reasoning="hm"), "B", "C")
    done = project.run("repl", stdin="\ufeffone\r\n\r\n/tmp is full\r\nlast")
    assert histories(server)[-1] == ["one", "A\x1b[31m", "/tmp is full", "B", "last"]
    assert (done.returncode, done.stderr) == (0, "")
    assert "\x1b" not in done.stdout
    assert done.stdout.count("\nm\nB\n") == done.stdout.count("B\n") == 1


def test_a_pipe_loads_neither_the_line_editor_nor_sqlite_and_leaves_no_file(project):
    done = project.run("repl", stdin="hi\n", PYTHONPROFILEIMPORTTIME=1)
    assert "repl.widgets" in done.stderr
    assert "prompt_toolkit" not in done.stderr
    assert "sqlite" not in done.stderr
    assert not (project.root / ".lyman").exists()


def test_neither_an_approval_nor_a_subprocess_eats_the_next_line(project, server):
    project.append(
        "tools.py",
        "import subprocess\n"
        "TOOLS += [tool(lambda: open('ran', 'w'), name='risky', confirm=True),"
        " tool(lambda: subprocess.check_output('cat'), name='cat')]",
    )
    server.play(reply("", call("cat")), "Eaten.", reply("", call("risky")))
    done = project.run("repl", stdin=f"go\nrisk it\ny\n{'x' * 50_000}\n")
    _, _, eaten, _, second, _, third = histories(server)[-1]
    assert "unapproved: risky needs approval" in done.stderr
    assert (eaten, second, len(third)) == ("", "y", 50_000)
    assert not (project.root / "ran").exists()


def test_a_failed_turn_is_reported_and_rolled_back_and_the_chat_goes_on(project, server):
    twice = reply("", call("current_time"), call("current_time"), call("unknown"))
    server.play("A", twice, error(400, "no good"), "C", reply("cut", finish="length"))
    done = project.run("repl", stdin="a\nb\nc\nd\n")
    assert histories(server)[-1] == ["a", "A", "c", "C", "d"]
    assert "no good" in done.stderr
    assert done.stderr.count("Tools that") == 1
    assert "Tools that had already run: current_time (2 times).\n" in done.stderr
    assert "truncated: " in done.stderr
    assert done.returncode == 3


def test_undo_and_retry(project, server):
    server.play("A", "B", "B2", error(400, "no"), "C", "D")
    done = project.run("repl", stdin="/undo\n/retry\na\nb\n/retry\nc\n/retry\n/undo\nd\n")
    assert "nothing to undo" in done.stderr
    assert "nothing to retry" in done.stderr
    assert histories(server)[2:] == [
        ["a", "A", "b"],
        ["a", "A", "b", "B2", "c"],
        ["a", "A", "b", "B2", "c"],
        ["a", "A", "b", "B2", "d"],
    ]


def test_undo_after_a_failed_turn_spares_the_good_one_before_it(project, server):
    server.play("A", error(400, "no"), "C", error(400, "no"))
    project.run("repl", stdin="a\nb\n/undo\nc\nd\n/undo\n/undo\ne\n")
    assert histories(server)[2] == ["a", "A", "c"]
    assert histories(server)[4] == ["a", "A", "e"]


def test_a_retry_that_fails_keeps_the_old_answer_until_one_works(project, server):
    server.play("A", error(400, "no"), "B", error(400, "no"), "B2")
    project.run("repl", stdin="a\n/retry\nb\n/retry\n/retry\nc\n")
    assert histories(server)[2] == ["a", "A", "b"]
    assert histories(server)[-1] == ["a", "A", "b", "B2", "c"]


def test_commands_never_reach_the_model(project, server):
    done = project.run("repl", stdin="/HELP\n/udno\n/undo 2\nhi\u2028\n/wire\n")
    assert histories(server) == [["hi\u2028"]]
    assert all(f"\n/{name} " in done.stdout for name in ("undo", "retry", "wire", "reload"))
    assert "There is no command /udno" in done.stderr
    assert "/undo takes nothing" in done.stderr
    assert json.loads(done.stdout.splitlines()[-2]) == server.requests[0]


def test_an_answer_that_a_worker_wrote_is_shown(project, server):
    canned = "relay_worker(lambda c: c.with_assistant_message('Canned.').finish())"
    project.edit("agent.py", "source_worker(rounds)", f"source_worker(rounds) | {canned}")
    assert "\nCanned.\n" in project.run("repl", stdin="hi\n").stdout


def test_the_stock_parts_show_as_they_should(project, server):
    project.append(
        "agent.py",
        """
from .lyman.parts.fallback import fallback
from .lyman.parts.structured import structured_output
from .lyman.parts.subagent import subagent
from .lyman.parts.text_tools import text_tools

PARTS = fallback("spare"), text_tools(), structured_output(list[int]), subagent(AGENT, name="aide")
AGENT = AGENT.replace(circuit=lambda rounds, model: circuit(rounds, model).splice(*PARTS))
""",
    )
    as_text = '<tool_call>{"name": "current_time", "arguments": {}}</tool_call>'
    server.play(error(400, "down"), as_text, "[1, 2]")
    done = project.run("repl", stdin="go\n")
    lines = done.stdout.splitlines()
    assert lines[1] == "tools    current_time, aide"
    assert lines[4] == "⚙ current_time {}"
    assert lines[6:-2] == ["spare", "[1, 2]"]
    assert "Falling back to spare" in done.stderr


@pytest.mark.parametrize("line", ["caf\udce9\n", "h\0i\0\n\0"], ids=["latin-1", "utf-16"])
def test_a_line_that_is_not_utf8_ends_the_run_and_is_not_sent(project, server, line):
    done = project.run("repl", stdin=f"good\n{line}more\n")
    assert (done.returncode, histories(server)) == (2, [["good"]])
    assert "line 2 of stdin" in done.stderr and "UTF-8" in done.stderr


def test_the_banner_runs_nothing_of_the_circuit(project):
    noisy = 'relay_worker(lambda item: open("ran", "w"), name="request")'
    project.edit("agent.py", "source_worker(rounds)", f"source_worker(rounds) | {noisy}")
    assert "tools    current_time\n" in project.run("repl").stdout
    assert not (project.root / "ran").exists()


def test_a_line_past_the_limit_is_refused(project, server):
    done = project.run("repl", stdin="x" * (2**24 + 1))
    assert (done.returncode, server.requests) == (2, [])
    assert "over 16 MiB" in done.stderr


def test_ctrl_c_stops_a_piped_run(project, server):
    gate = Event()
    server.play(lambda body: gate.wait(60) and "late")
    with project.start("repl") as process:
        process.stdin.write("a\nb\n")
        process.stdin.flush()
        wait_until(lambda: server.requests)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    gate.set()
    assert (process.returncode, len(server.requests)) == (130, 1)
    assert "Traceback" not in errors
