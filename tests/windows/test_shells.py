"""A turn through each shell, with text that fits no code page."""

import csv
import io
import json
import re
import shutil
import socket

import httpx
import pytest
from support.daemons import echo, rest_of
from support.server import call, error, reply

TEXT = "Grüße, 東京 🙂"
# Python's handler runs as it does on Ctrl-Break, which Wine cannot send to one process.
STOPPING_TOOL = """
import signal

@tool
def stop() -> str:
    signal.raise_signal(getattr(signal, "SIGBREAK", signal.SIGTERM))
    return "stopping"

TOOLS.append(stop)
"""


@pytest.fixture(autouse=True)
def echoing(server):
    server.default = echo


def said(request):
    return [each["content"] for each in request["messages"] if each["role"] == "user"]


def port_of(child):
    log = ""
    for line in child.stderr:
        if found := re.search(r"Listening on \S+:(\d+)", line):
            return int(found[1])
        log += line
    pytest.fail(log)


def test_the_script_keeps_a_session_and_a_trace_that_replays(checkout, server):
    server.play(reply("", call("current_time")), f"re: {TEXT}")
    options = {"LYMAN_TRACE": "spür.jsonl"}
    assert checkout.ok("script", "--session=東京", TEXT, **options) == f"re: {TEXT}\n"
    checkout.ok("script", "--session=東京", stdin=f"\ufeffpiped {TEXT}", **options)
    assert said(server.requests[-1]) == [TEXT, f"piped {TEXT}"]

    assert TEXT in checkout.ok("lyman.cli", "sessions", "show", "東京")
    checkout.ok("lyman.cli", "replay", "spür.jsonl")
    checkout.ok("lyman.cli", "view", "spür.jsonl", "-o", "page.html")
    assert len(server.requests) == 3 and "<html" in checkout.read("page.html")
    assert "Deleted" in checkout.ok("lyman.cli", "sessions", "delete", "東京")


def test_the_piped_repl_takes_a_turn_for_each_line(checkout, server):
    shown = checkout.ok("repl", stdin=f"{TEXT}\r\nagain\r\n")
    assert f"re: {TEXT}" in shown and said(server.requests[-1]) == [TEXT, "again"]


def test_the_daemon_answers_and_finishes_its_event_when_told_to_stop(checkout):
    checkout.append("tools.py", STOPPING_TOOL)

    def ask(text):
        client = socket.create_connection(("127.0.0.1", port), timeout=120)
        client.sendall(f"{text}\r\n".encode())
        return rest_of(client)

    with checkout.running("-m", "my_agent.daemon", LYMAN_PORT=0) as daemon:
        port = port_of(daemon)
        assert ask(TEXT) == f"re: {TEXT}\n"
        second = checkout.run("daemon", LYMAN_PORT=port)
        assert second.returncode == 2 and "already in use" in second.stderr
        assert ask("call stop") == "stopping\n"
        assert daemon.wait(120) == 0


def test_the_webhook_answers_and_finishes_its_event_when_told_to_stop(checkout):
    checkout.append("tools.py", STOPPING_TOOL)

    def ask(text):
        url = f"http://127.0.0.1:{port}/events"
        return httpx.post(url, json={"input": text}, timeout=120, trust_env=False).json()["answer"]

    with checkout.running("-m", "my_agent.webhook", LYMAN_PORT=0) as webhook:
        port = port_of(webhook)
        assert ask(TEXT) == f"re: {TEXT}"
        assert ask("call stop") == "stopping"
        assert webhook.wait(120) == 0


@pytest.mark.parametrize("out", ["results.csv", "results.jsonl"])
def test_a_batch_resumes_with_what_is_left(checkout, server, out):
    checkout.write("items.csv", f'id,input\nä,first\nö,"{TEXT}"\n', "utf-8-sig")
    server.play(error(400, "not now"))
    assert checkout.run("batch", "items.csv", "--out", out, "--jobs=1").returncode == 1
    checkout.ok("batch", "items.csv", "--out", out)

    text = io.StringIO(checkout.read(out))
    rows = csv.DictReader(text) if out.endswith(".csv") else map(json.loads, text)
    assert [(row["id"], row["answer"]) for row in rows] == [
        ("ä", "re: first"),
        ("ö", f"re: {TEXT}"),
    ]
    assert len(server.requests) == 3 and not list(checkout.root.glob(".results*"))


def test_one_agent_uses_another_over_mcp(checkout, server):
    shutil.copy(checkout.package / "agent.py", checkout.package / "plain.py")
    checkout.edit("mcp_server.py", ".agent import", ".plain import")
    checkout.append(
        "agent.py",
        """
import os, sys
from .lyman.parts.mcp import mcp_tools

passed_on = {name: os.environ[name] for name in ("PYTHONPATH", "LYMAN_BASE_URL", "LYMAN_MODEL")}
command = f'"{sys.executable}" -m my_agent.mcp_server'
AGENT = AGENT.splice(mcp_tools(command, env=passed_on, confirm=False, timeout=200))
""",
    )
    server.play(reply("", call("ask", task=TEXT)))
    assert checkout.ok("script", "ask the other") == f"re: {TEXT}\n"


def test_an_installed_copy_shares_the_state_of_its_project(checkout, tmp_path):
    shutil.copytree(checkout.package, tmp_path / "site/my_agent")
    (record := tmp_path / "site/my_agent-0.1.0.dist-info").mkdir()
    (record / "RECORD").write_text("my_agent/__init__.py,,\nmy_agent/Á.txt,,\n", "utf-8")
    url = checkout.python("-c", "import pathlib; print(pathlib.Path.cwd().as_uri())").stdout
    (record / "direct_url.json").write_text(json.dumps({"url": url.strip()}))

    checkout.ok("script", "--session=work", "hello", PYTHONPATH=tmp_path / "site")
    assert (checkout.root / ".lyman/sessions.sqlite").exists()
