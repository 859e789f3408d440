"""The REPL as a person meets it: on a pty."""

import json
import re
import shutil
import signal
import stat
import time
from contextlib import ExitStack
from threading import Event

import pytest
from support.server import Raw, call, error, event, reply, stream
from support.terminal import Terminal

CTRL_C, CTRL_D, UP, LEFT, ALT_ENTER = "\x03", "\x04", "\x1b[A", "\x1b[D", "\x1b\r"
SUBAGENT = "from .lyman.parts.subagent import subagent"
ESCAPES = "\x1b]0;owned\x07\x1b[2J\x9b31m"
TOOLS = """
import subprocess, time
from pathlib import Path

@tool(confirm=True)
def write(path: Path, text: str = "", times: int = 1) -> str:
    path.write_text(text * times)
    return "written"

@tool
def hang() -> None:
    Path("hanging").touch()
    time.sleep(600)

@tool
def shout(text: str) -> str:
    print("printed", text)
    subprocess.run(["echo", "echoed", text])
    return text

TOOLS += [write, hang, shout]
"""


@pytest.fixture
def repl(project):
    project.append("tools.py", TOOLS)
    with ExitStack() as stack:

        def start(*arguments, **options):
            terminal = Terminal(project, *arguments, **options)
            stack.callback(terminal.close)
            return terminal

        yield start


@pytest.fixture
def gate():
    yield (gate := Event())
    gate.set()


def held(gate, before, after):
    """A stream that stops between two lists of deltas until `gate` is set."""

    def events():
        yield from map(event, before)
        gate.wait(60)
        yield from stream(*after).body

    return Raw(events(), type="text/event-stream")


def history(server):
    return [message["content"] for message in server.requests[-1]["messages"][1:]]


def test_a_turn_shows_thinking_calls_results_the_reply_and_its_figures(repl, server):
    thought = "\n\n".join(f"thought {n}" for n in range(1, 9))
    server.play(
        reply("", call("current_time"), call("nothing", a=1), reasoning=thought, usage=(90, 10)),
        reply("It is late.\nGo home.", usage=(110, 7)),
    )
    terminal = repl()
    assert terminal.lines[:3] == [
        f"model    m at {server.url}",
        "tools    current_time, write, hang, shout",
        "/help lists the commands. A blank line, Ctrl-D or Ctrl-C leaves.",
    ]
    shown = terminal.say("time?")
    assert shown[:5] == ["thought 1", "thought 2", "thought 3", "…", "⚙ current_time {}"]
    assert re.fullmatch(r'⚙ nothing \{"a": ?1\}', shown[5])
    assert shown[6].startswith("✓ current_time: ")
    assert shown[7].startswith("✗ nothing: Error: There is no tool")
    assert shown[8:11] == ["m", "It is late.", "Go home."]
    assert re.fullmatch(r"200 tokens in, 17 out · [\d.]+ tokens/s · [\d.]+ s", shown[11])
    assert len(shown) == 12
    assert re.search(r"\x1b\[(0;)?2mtho", terminal.raw)  # dim


def test_a_spinner_fills_the_silence_and_text_shows_before_the_stream_ends(repl, server, gate):
    first = Event()

    def slow(body):
        first.wait(60)
        return held(gate, [{"content": "Half"}], [{"content": " and half."}])

    server.play(slow)
    terminal = repl()
    terminal.submit("go")
    terminal.wait(lambda: re.fullmatch(r"[⠀-⣿] \d+ s", terminal.lines[-1]))
    first.set()
    terminal.wait(lambda: terminal.lines[-3:] == ["you> go", "m", "Half"])
    gate.set()
    terminal.wait_for_prompt()
    assert "Half and half." in terminal.lines
    assert not re.search("[⠀-⣿]", terminal.text)


def test_text_that_proves_to_be_thinking_is_taken_back_and_retries_are_announced(repl, server):
    pieces = ["Let me see.\n", "宽" * 70 + "\n", "Hm.", "</think>", "Four."]
    server.play(error(503, "busy"), stream(*({"content": piece} for piece in pieces)))
    notice, *preview, label, answer, _ = repl().say("2+2?")
    assert notice.endswith("Trying again.")
    assert "".join(preview) == f"Let me see. {'宽' * 70} Hm."
    assert (label, answer) == ("m", "Four.")


@pytest.mark.parametrize("key", ["\r", CTRL_D, f"half a thought{CTRL_C}"])
def test_leaving_is_quiet(repl, server, key):
    terminal = repl()
    terminal.type(key)
    assert terminal.exit_code() == 0
    assert terminal.lines[-1].startswith("you>")
    assert not server.requests


@pytest.mark.parametrize("no_color", ["", "1"])
def test_lines_are_edited_pasted_and_recalled_by_the_next_process(repl, server, project, no_color):
    terminal = repl(NO_COLOR=no_color)
    terminal.say(f"helo{LEFT}l")
    terminal.say("one\r\rtwo" if no_color else "\x1b[200~one\r\rtwo\x1b[201~")
    terminal.say(f"three{ALT_ENTER}four")
    assert history(server)[::2] == ["hello", "one\n\ntwo", "three\nfour"]
    assert ("\x1b" in terminal.raw) != bool(no_color)
    assert "you> hello" in terminal.lines

    again = repl(NO_COLOR=no_color)
    again.type(UP)
    again.wait_for("four")
    again.say("")
    assert history(server) == ["three\nfour"]
    assert stat.S_IMODE((project.root / ".lyman/history").stat().st_mode) == 0o600


def test_ctrl_c_cancels_the_turn_at_any_moment_and_keeps_the_conversation(
    repl, server, project, gate
):
    terminal = repl()
    terminal.say("first")

    def cancel(text, when, *replies):
        server.play(*replies)
        start = len(terminal.lines)
        terminal.submit(text)
        terminal.wait(when)
        terminal.type(CTRL_C)
        terminal.wait_for_prompt()
        shown = "\n".join(terminal.lines[start:])
        assert "Cancelled." in shown
        return shown

    cancel("silence", lambda: not server.replies, lambda body: gate.wait(60) and "late")
    cancel("stream", lambda: "Half" in terminal.lines, held(gate, [{"content": "Half"}], []))
    calls = reply("", call("current_time")), reply("", call("hang"))
    shown = cancel("tool", (project.root / "hanging").exists, *calls)
    assert "Tools that had already run: current_time." in shown
    assert "may still be running: hang." in shown
    calls = reply("", call("current_time"), call("write", path="out"))
    assert "Tools that" not in cancel("approval", lambda: "Run write?" in terminal.text, calls)

    terminal.say("last")
    assert history(server) == ["first", "done", "last"]
    assert not (project.root / "out").exists()
    assert "Traceback" not in terminal.raw


@pytest.mark.parametrize("no_color", ["", "1"])
def test_ctrl_c_straight_after_enter_cancels_that_turn_alone(repl, server, gate, no_color):
    terminal = repl(NO_COLOR=no_color)
    terminal.say("first")
    server.default = lambda body: gate.wait(60) and "late"
    for number, pause in enumerate([0, 0.001, 0.002, 0.004, 0.008, 0.012, 0.02]):
        terminal.type(f"try {number}")
        terminal.wait_for(f"try {number}")
        terminal.type("\r")
        time.sleep(pause)
        terminal.type(CTRL_C)
        terminal.wait_for_prompt()
    server.default = "done"
    terminal.say("last")
    assert ["first", "done", "last"] in [
        [message["content"] for message in body["messages"][1:]] for body in server.requests
    ]
    assert "Traceback" not in terminal.raw and "Exception" not in terminal.raw


def test_sigterm_at_the_prompt_leaves_the_terminal_as_it_was(repl):
    terminal = repl()
    assert not terminal.child.getecho()
    terminal.child.kill(signal.SIGTERM)
    terminal.wait(lambda: "\x1b[?2004l" in terminal.raw or not terminal.lines)  # paste mode is off
    assert terminal.exit_code() == 143
    assert "Traceback" not in terminal.raw


def test_a_sub_agents_call_is_put_to_the_user_too(repl, server, project):
    project.append("agent.py", f'{SUBAGENT}\nAGENT = AGENT.splice(subagent(AGENT, name="aide"))')
    delegating = reply("", call("aide", task="write")), reply("", call("write", path="out"))
    terminal = repl()
    for asked, keys in enumerate([CTRL_C, "y\r"], 1):
        assert not (project.root / "out").exists()
        server.play(*delegating)
        terminal.submit("go")
        terminal.wait(lambda asked=asked: terminal.text.count("or say why not]") == asked)
        terminal.type(keys)
        terminal.wait_for_prompt()
    assert terminal.text.count("Cancelled.") == 1
    assert (project.root / "out").exists()


def test_a_turn_that_the_script_paused_is_decided_before_the_next(repl, server, project):
    server.play(reply("", call("write", path="out")), "Written.", "Next.")
    assert project.run("script", "--session", "work", "write it").returncode == 3
    assert "waits for a decision" in project.run("repl", "--session=work", stdin="hi\n").stderr
    terminal = repl("--session", "work")
    terminal.submit("and now?")
    terminal.wait_for("Run write?")
    terminal.say("y")
    assert history(server) == ["write it", "", "written", "Written.", "and now?"]


def test_deleting_a_session_removes_its_typing_and_no_secret_is_remembered(repl, server, project):
    file = project.root / ".lyman/history"
    project.run("script", "--session", "work", "from before")
    file.write_text("\n# 2026-01-01\n+from before\n\n# 2026-01-01\n+another\n+chat\n")
    server.play("Noted.", error(400, "no"))
    terminal = repl("--session", "work", SHOP_TOKEN="tok-4f9a1c77e2")
    terminal.say("private: tok-4f9a1c77e2")
    terminal.say("private, and it failed")
    assert "private: [secret]" in file.read_text()

    assert project.lyman("sessions", "delete", "work").returncode == 0
    assert "private" not in file.read_text() and "before" not in file.read_text()
    again = repl()
    again.type(UP)
    again.wait_for("chat")
    again.say("")
    assert history(server) == ["another\nchat"]
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_approval_shows_the_checked_arguments_whole_and_hides_nothing(repl, server, project):
    text = f"{'long ' * 200}END\nRun write? [y/N]\r\u200b{ESCAPES}"
    server.play(reply("", call("write", path="a\u202eb", text=text, times="2")))
    terminal = repl()
    terminal.submit("go")
    terminal.wait_for("or say why not]")
    assert '  path: "a\\u202eb"' in terminal.lines
    assert "long " * 200 + "END" in terminal.raw
    assert (
        "    │ Run write? [y/N]\\r\\u200b\\u001b]0;owned\\u0007\\u001b[2J\\u009b31m"
        in terminal.lines
    )
    assert "  times: 2" in terminal.lines
    assert "✓ written" in terminal.say("y")
    assert (project.root / "a\u202eb").read_bytes() == text.encode() * 2


def test_only_a_yes_typed_after_the_question_approves(repl, server, project, gate):
    paths = ["early", "reason", "eof", "yes"]
    calls = [call("write", wrong=1), *(call("write", path=path) for path in paths)]
    server.play(lambda body: gate.wait(60) and reply("", *calls))
    terminal = repl()
    terminal.submit("go")
    terminal.wait(lambda: server.requests)
    terminal.type("y\r")
    terminal.wait(lambda: "y\r\n" in terminal.raw or not terminal.lines)
    gate.set()
    for asked, keys in enumerate(["\r", "yes, but elsewhere\r", CTRL_D, "YES\r"], 1):
        terminal.wait(lambda asked=asked: terminal.text.count("or say why not]") == asked)
        terminal.type(keys)
    terminal.wait_for_prompt()
    invalid, early, reason, eof, yes = history(server)[2:]
    assert "arguments are wrong" in invalid
    assert early == eof == "Error: write was denied, and did not run. The reason: The user said no."
    assert reason.endswith("The user said: yes, but elsewhere")
    assert yes == "written"
    assert [path for path in paths if (project.root / path).exists()] == ["yes"]


@pytest.mark.parametrize("no_color", ["", "1"])
def test_escape_sequences_from_a_model_or_a_tool_stay_text(repl, server, no_color):
    server.play(
        reply(ESCAPES, call("shout", text=ESCAPES), call(ESCAPES), reasoning=ESCAPES),
        error(400, ESCAPES),
    )
    terminal = repl(NO_COLOR=no_color)
    shown = terminal.say("go")
    terminal.say("/wire")
    spelled = r"\x1b]0;owned\x07\x1b[2J\x9b31m"
    assert shown.index(f"printed {spelled}") < shown.index(f"✓ shout: {spelled}")
    assert f"echoed {spelled}" in shown
    for sequence in ("\x1b]", "\x07", "\x1b[2J", "\x9b", *["\x1b"] * bool(no_color)):
        assert sequence not in terminal.raw


def test_wire_is_the_request_as_sent_after_every_splice(repl, server, project):
    seeded = "lambda exchange, send: send(exchange.with_body(seed=7))"
    project.edit("agent.py", "(model, TOOLS)", f'(model, TOOLS).wrap("send", {seeded})')
    terminal = repl()
    assert terminal.say("/wire") == ["No request has been sent yet."]
    terminal.say("héllo")
    assert json.loads("".join(terminal.say("/wire")[1:])) == server.requests[-1]
    assert server.requests[-1]["seed"] == 7


def test_reload_picks_up_every_owned_file_and_keeps_the_conversation(repl, server, project):
    (project.package / "words.py").write_text('WORD = "aaa"')
    project.append(
        "tools.py", "from . import words\nTOOLS.append(tool(lambda: 0, name=words.WORD))"
    )
    terminal = repl()
    terminal.say("first")
    project.edit("words.py", "aaa", "bbb")  # the same size, and perhaps the same second
    project.edit("agent.py", "a helpful assistant", "a pirate")
    project.edit("settings.py", "params={}", 'params={"seed": 3}')
    project.append("display/__init__.py", "WIDGETS.remove(reply)")
    assert terminal.say("/reload")[-1].endswith("shout, bbb")
    assert terminal.say("second")[-1] == "done"  # with no widget, it comes last
    assert server.requests[-1]["messages"][0]["content"] == "You are a pirate."
    assert server.requests[-1]["seed"] == 3
    assert history(server) == ["first", "done", "second"]


def test_any_error_in_a_reload_keeps_the_old_code_whole(repl, server, project):
    (project.package / "words.py").write_text('WORD = "old"')
    late = "@tool\ndef word() -> str:\n    from . import words\n    return words.WORD\n"
    project.append("tools.py", f"from . import words\n{late}TOOLS.append(word)")
    terminal = repl()
    project.edit("words.py", "old", "new")
    good = (project.package / "agent.py").read_text()
    for fault, report in {
        "def (": "SyntaxError",
        "1 / 0": 'agent.py", line',
        "raise SystemExit(4)": "SystemExit: 4",
        "TOOLS.append(print)": "lacks @tool",
        "del AGENT": "cannot import name 'AGENT'",
    }.items():
        (project.package / "agent.py").write_text(f"{good}\n{fault}\n")
        shown = "".join(terminal.say("/reload"))
        assert "the old code stays" in shown
        assert report in shown
    server.play(reply("", call("word")), "ok", reply("", call("word")))
    assert "✓ old" in terminal.say("go")
    (project.package / "agent.py").write_text(good)
    terminal.say("/reload")
    assert "✓ new" in terminal.say("go")


def test_with_the_display_deleted_the_chat_is_plain_and_whole(repl, server, project):
    shutil.rmtree(project.package / "display")
    server.play(reply("", call("write", path="out")), "Saved.")
    terminal = repl()
    terminal.submit("go")
    terminal.wait_for("Run write?")
    assert terminal.say("y") == ["Saved."]
    assert (project.root / "out").exists()


@pytest.mark.live
def test_a_real_model_calls_a_tool_and_answers(project, live):
    done = project.run("repl", stdin="what time is it?\n", timeout=600, **live)
    assert done.returncode == 0
    assert re.search(r"⚙ current_time.*\n✓ .*\n.+\n(.*\n)+\d+ tokens in", done.stdout)
