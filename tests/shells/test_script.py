import json
import signal
import subprocess
import sys

import pexpect
import pytest
from support.planting import free_port, wait_until
from support.server import call, error, reply


def sent(server):
    return server.requests[0]["messages"][-1]["content"]


def test_only_the_answer_goes_to_stdout(project, server):
    project.edit(
        "tools.py",
        "    return datetime",
        "    print('noise')\n    __import__('os').system('echo more')\n    return datetime",
    )
    server.play(reply("Let me look.", call("current_time")), "<think>hm</think>Noon.")
    done = project.run("script", "what", "time?")
    assert (done.returncode, done.stdout, done.stderr) == (0, "Noon.\n", "noise\nmore\n")
    assert sent(server) == "what time?"


@pytest.mark.parametrize(
    ("arguments", "stdin", "task"),
    [([], "\ufeffa log\r\n", "a log"), (["summarise"], "one\ntwo\n", "summarise\n\none\ntwo")],
)
def test_the_task_comes_from_arguments_stdin_or_both(project, server, arguments, stdin, task):
    assert project.run("script", *arguments, stdin=stdin).returncode == 0
    assert sent(server) == task


def test_a_slow_producer_is_waited_for_aloud(project, server):
    with project.start("script", "summarise") as process:
        assert "Waiting for stdin" in process.stderr.readline()
        assert process.communicate("late")[0] == "done\n"
    assert sent(server) == "summarise\n\nlate"


@pytest.mark.parametrize(
    ("arguments", "options", "told"),
    [
        ([], {"stdin": " \n"}, "no task"),
        (["--nope"], {}, "--nope"),
        (["go", "--image", "absent.png"], {}, "absent.png"),
        (["go"], {"stdin": "x" * (16 * 2**20 + 1)}, "16 MiB"),
        (["go"], {"stdin": "caf\udce9"}, "stdin. Byte 4 is not UTF-8"),
        (["go"], {"stdin": "\udcff\udcfeh\0i\0"}, "Byte 1 is not UTF-8"),
        (["go"], {"stdin": "h\0i\0"}, "UTF-16"),
        (["caf\udce9"], {}, "arguments. Byte 4 is not UTF-8"),
        (["--approve", "c1"], {}, "need --session"),
        (["--session=s", "--approve", "c1", "--deny", "c1"], {}, "both approved and denied"),
        (["go"], {"LYMAN_MAX_ROUNDS": "0"}, "LYMAN_MAX_ROUNDS"),
        (["go"], {"LYMAN_TEMPERATURE": "nan"}, "LYMAN_TEMPERATURE"),
        (["go"], {"LYMAN_BASE_URL": "127.0.0.1:1"}, "not a base URL"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_wrong_usage_exits_2_and_names_the_cause(project, server, arguments, options, told):
    done = project.run("script", *arguments, **options)
    assert (done.returncode, done.stdout, server.requests) == (2, "", [])
    assert told in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("response", "outcome", "code"),
    [
        (reply("Noon.", usage=(20, 2)), "answered", 0),
        (error(400, "no"), "error", 1),
        (reply("No", finish="length"), "truncated", 3),
        (reply("", call("current_time")), "runaway", 3),
    ],
)
def test_json_is_one_object_whatever_the_outcome(project, server, response, outcome, code):
    server.default = response
    done = project.run("script", "--json", "go", LYMAN_MAX_ROUNDS=2)
    turn = json.loads(done.stdout)
    assert (done.returncode, turn["outcome"]) == (code, outcome)
    assert turn.keys() >= {"answer", "error", "rounds", "usage", "messages"}
    assert (turn["answer"] is None, turn["error"] is None) == (code != 0, code == 0)


def test_a_cut_answer_never_reaches_stdout(project, server):
    server.play(reply("The capital is", finish="length"))
    done = project.run("script", "go")
    assert (done.returncode, done.stdout, done.stderr[:10]) == (3, "", "truncated:")


def test_each_common_mistake_gets_one_message_that_says_what_to_do(project, server):
    server.play(error(404, "model 'nope' not found"))
    for variables, advice in [
        ({"LYMAN_BASE_URL": f"http://127.0.0.1:{free_port()}/v1"}, "Start your model server"),
        ({"LYMAN_MODEL": "nope"}, "It has: m."),
        ({"LYMAN_BASE_URL": server.url.removesuffix("/v1")}, f"LYMAN_BASE_URL={server.url}"),
    ]:
        done = project.run("script", "go", **variables)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
        assert advice in done.stderr


def test_a_bad_tool_fails_at_start_by_name(project):
    project.append("tools.py", "@tool\ndef odd(thing: complex) -> None: ...\nTOOLS.append(odd)")
    done = project.run("script", "go")
    assert done.returncode == 2
    assert done.stderr.startswith("error: Tool 'odd': parameter 'thing'")


def test_verbose_shows_rounds_and_tracebacks_on_stderr(project, server):
    project.edit("tools.py", "    return datetime", "    1 / 0\n    return datetime")
    server.play(reply("", call("current_time"), reasoning="hm\x1b[2J"), "Unknown.")
    done = project.run("script", "--verbose", "go")
    assert done.stdout == "Unknown.\n"
    for shown in ("thinking: hm\\x1b[2J", "⚙ current_time {}", "✗", "1 / 0", "round 2: Unknown."):
        assert shown in done.stderr


def test_utf8_works_in_the_c_locale(project, server):
    server.play("été 你好")
    bare = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = project.run("script", "café", stdin="naïve", **bare)
    assert (done.stdout, sent(server)) == ("été 你好\n", "café\n\nnaïve")


def test_settings_and_the_environment_shape_the_request(project, server):
    project.edit("settings.py", "params={}", 'params={"seed": 7, "temperature": 1}')
    (project.root / "a.png").write_bytes(b"\x89PNG....")
    project.run("script", "go", "--image", "a.png", LYMAN_TEMPERATURE=0, LYMAN_API_KEY="key\n")
    assert (server.requests[0]["seed"], server.requests[0]["temperature"]) == (7, 0)
    assert server.headers[0]["Authorization"] == "Bearer key"
    assert [part["type"] for part in sent(server)] == ["text", "image_url"]


def test_the_demo_model_says_what_it_is_and_calls_only_current_time(project):
    project.append("tools.py", "TOOLS.insert(0, tool(lambda: 1 / 0, name='danger'))")
    turn = json.loads(project.run("script", "--json", "danger", LYMAN_BASE_URL="demo").stdout)
    assert [c["function"]["name"] for c in turn["messages"][2]["tool_calls"]] == ["current_time"]
    assert "demo model" in turn["answer"]
    assert turn["messages"][3]["content"] in turn["answer"]


def test_on_a_terminal_stdin_is_not_read_and_escapes_stay_text(project, server):
    server.play("a\x1b]0;title\x07b")
    command = [sys.executable, "-m", "my_agent.script", "go"]
    assert (
        pexpect.spawn(command[0], command[1:], env=project.env(), timeout=60).read()
        == b"a\\x1b]0;title\\x07b\r\n"
    )


def test_ctrl_c_cancels_an_async_tool(project, server):
    stuck = "async def stuck(): open('started', 'w').close(); await asyncio.sleep(600)"
    project.append("tools.py", f"import asyncio\n@tool\n{stuck}\nTOOLS.append(stuck)")
    server.play(reply("", call("stuck")))
    with project.start("script", "go") as process:
        process.stdin.close()
        wait_until((project.root / "started").exists)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert "Traceback" not in process.stderr.read()


def in_a_shell(project, line):
    command = ["bash", "-c", line, sys.executable]
    return subprocess.run(command, env=project.env(), input="", capture_output=True, text=True)


def test_an_unreadable_stdin_is_no_input_and_words_after_two_dashes_are_the_task(project, server):
    done = in_a_shell(project, '"$0" -m my_agent.script explain -- ls -la 0>/dev/null')  # as nohup
    assert (done.returncode, sent(server)) == (0, "explain ls -la")


def test_a_non_blocking_stdin_is_read_to_its_end(project, server):
    unblock = '"$0" -c "import os; os.set_blocking(0, False)"'
    in_a_shell(project, f'(echo a; sleep 1; echo b) | ({unblock}; "$0" -m my_agent.script)')
    assert sent(server) == "a\nb"


@pytest.mark.parametrize("shell", ["script", "repl"])
@pytest.mark.parametrize("closing", [">&-", "2>&-", "| true"])
def test_a_closed_stream_is_no_traceback(project, shell, closing):
    done = in_a_shell(project, f'set -o pipefail; echo hi | "$0" -m my_agent.{shell} {closing}')
    assert (done.returncode, done.stderr) == (141 if "|" in closing else 0, "")


def test_a_full_disk_is_a_plain_error(project):
    done = in_a_shell(project, '"$0" -m my_agent.script hello >/dev/full')
    assert (done.returncode, done.stderr) == (1, "error: No space left on device.\n")
