"""How a shell ends: never in the middle of a tool, unless it is told twice."""

import signal
import subprocess
from contextlib import contextmanager

import pytest
from support.daemons import WRITING_TOOLS, Daemon, Gate, Process, Webhook
from support.planting import wait_until
from support.server import call, reply


@contextmanager
def ending(project, shell):
    """The shell, which has answered one turn and has been asked to end."""
    if shell == "daemon":
        with Daemon(project) as running:
            running.ask(b"go\n")
            running.process.terminate()
            yield running
    elif shell == "webhook":
        with Webhook(project) as running:
            running.post("go")
            running.process.terminate()
            yield running
    else:
        with Process(project, f"my_agent.{shell}", stdin=subprocess.PIPE) as running:
            with running.process.stdin as stdin:
                stdin.write(b"go\n")
            yield running


@pytest.fixture
def overdue(project, server):
    project.append("tools.py", WRITING_TOOLS)
    server.play(reply("", call("slow_write")), "Gave up on it.")
    return project


@pytest.mark.parametrize("shell", ["script", "repl", "daemon", "webhook"])
def test_an_overdue_tool_is_waited_for_aloud(overdue, shell):
    with ending(overdue, shell) as running:
        running.logged("(?s)Gave up on it.*Waiting for slow_write to finish")
        running.process.terminate()  # which does not cut the wait short
        (overdue.root / "go").touch()
        assert running.process.wait(60) == 0
    assert (overdue.root / "written").exists()


def test_what_an_overdue_tool_prints_stays_out_of_the_answer(overdue):
    with overdue.start("script", "go") as process:
        process.stdin.close()
        assert "Waiting for slow_write" in process.stderr.readline()
        (overdue.root / "go").touch()
        assert process.stdout.read() == "Gave up on it.\n"


@pytest.mark.parametrize("shell", ["script", "repl", "daemon"])
def test_the_first_ctrl_c_waits_for_a_tool_and_the_second_gives_up(overdue, shell):
    overdue.edit("tools.py", "timeout=0.1", "timeout=600" if shell != "daemon" else "timeout=0.1")
    with ending(overdue, shell) as running:
        wait_until((overdue.root / "started").exists)
        if shell != "daemon":  # which has had its signal
            running.process.send_signal(signal.SIGINT)
        running.logged("Waiting for slow_write")
        running.process.send_signal(signal.SIGINT)
        assert running.process.wait(60) in (130, -signal.SIGINT)
    assert "Traceback" not in running.log


@pytest.mark.parametrize(
    ("shell", "stop"), [("script", "SIGTERM"), ("script", "SIGHUP"), ("repl", "SIGTERM")]
)
def test_a_signal_to_stop_lets_finally_blocks_run(project, server, shell, stop):
    project.append(
        "agent.py",
        """
def tidy(exchange, send):
    try:
        return send(exchange)
    finally:
        open("tidied", "w").close()

AGENT = AGENT.replace(circuit=lambda *given: circuit(*given).wrap("send", tidy))
""",
    )
    server.default = gate = Gate()
    with ending(project, shell) as running:
        gate.wait_for(1)
        running.process.send_signal(getattr(signal, stop))
        assert running.process.wait(60) == 143
    gate.open()
    assert (project.root / "tidied").exists()
    assert "Traceback" not in running.log
