import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from my_agent.lyman.host import SetupError, secrets
from my_agent.lyman.parts.approval import approval
from my_agent.lyman.parts.mcp import mcp_tools
from my_agent.lyman.parts.mcp.address import address_of
from support.agents import runner_with
from support.parts import splice_into, turn_of
from support.planting import ROOT, free_port, wait_until
from support.server import call, reply
from support.wire_tools import recording_tools

SERVER = [sys.executable, str(ROOT / "tests" / "support" / "mcp_server.py")]
IMPORT = "from .lyman.parts.mcp import mcp_tools"


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    """The tests that use the same command share one process, as circuits do."""
    return [*SERVER, str(tmp_path_factory.mktemp("mcp") / "pids")]


@pytest.fixture(autouse=True)
def own_secrets(monkeypatch):
    """What a test makes known is forgotten after it."""
    monkeypatch.setattr(secrets, "_secrets", list(secrets._known()))


def results(server, part, *calls, tools=(), then=lambda circuit: circuit):
    server.play(reply("", *calls))
    turn = runner_with(server.url, tools, part, then).ask("go")
    assert turn.outcome in ("answered", "unapproved"), turn.error
    return [message["content"] for message in turn.messages if message["role"] == "tool"]


def offered(server):
    return [each["function"]["name"] for each in server.requests[-1]["tools"]]


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return bool(state.strip()) and b"Z" not in state


def test_every_page_of_tools_works_beside_the_local_ones(command, server):
    calls = [call("x_add", a="1", b=2), call("ping"), call("x_fail"), call("x_picture")]
    calls += [call("x_add", a="one", b=2), call("x_files_read_me")]

    got = results(server, mcp_tools(command, prefix="x_"), *calls, tools=recording_tools()[0])

    assert got[:4] == ["3", "pong", "Error: fail got {}", "[Not text, so not shown: image/png]"]
    assert "did not run" in got[4]
    assert got[5] == "files/read me got {}"
    assert (len(offered(server)), offered(server)[-1]) == (17, "x_remote")


def test_schemas_that_cannot_be_enforced_are_left_to_the_server(command, server):
    calls = [call("tree", root={"child": {}}), call("odd", x=1), call("remote", x=[], n="2")]
    assert results(server, mcp_tools(command), *calls) == [
        'tree got {"root": {"child": {}}}',
        'odd got {"x": 1}',
        'remote got {"x": [], "n": 2}',
    ]


OLD_SERVER = """
import json, sys
print("A banner.", flush=True)
schemas = {"bare": {}, "either": {"anyOf": [{"required": ["x"]}], "properties": {"x": {}}}}
results = {
    "initialize": {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}},
                   "serverInfo": {"name": "old", "version": "1"}},
    "tools/list": {"tools": [{"name": n, "inputSchema": s} for n, s in schemas.items()]},
    "tools/call": {"content": [{"type": "text", "text": "hi"}]},
}
for message in map(json.loads, sys.stdin):
    if "id" in message:
        result = results.get(message["method"])
        outcome = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome}), flush=True)
"""


def test_an_old_server_with_careless_schemas_works(server):
    part = mcp_tools([sys.executable, "-c", OLD_SERVER], confirm=False)
    assert results(server, part, call("bare"), call("either", x=1)) == ["hi", "hi"]
    shown = [each["function"]["parameters"] for each in server.requests[0]["tools"]]
    assert [schema["type"] for schema in shown] == ["object", "object"]


@pytest.mark.parametrize(
    ("texts", "data", "seen"),
    [
        (["Two boats."], {"boats": 2}, 'Two boats.\n{"boats":2}'),
        (["", ""], {"boats": 2}, '{"boats":2}'),
        (['{ "boats": 2 }'], {"boats": 2}, '{ "boats": 2 }'),
        (["42"], {"result": 42}, "42"),
        (["a", "b"], {"result": ["a", "b"]}, "a\nb"),
        (["Done."], {"result": "id 7"}, 'Done.\n{"result":"id 7"}'),
    ],
)
def test_structured_content_reaches_the_model_once(texts, data, seen, command, server):
    assert results(server, mcp_tools(command), call("echo", texts=texts, data=data)) == [seen]


def test_calls_work_from_the_callers_event_loop(command, server):
    runner = runner_with(server.url, (), mcp_tools(command))
    for _ in range(2):  # each has a loop of its own
        server.play(reply("", call("add", a=1, b=2)))
        assert asyncio.run(runner.ask_async("go")).messages[-2]["content"] == "3"


SECRET = "zq81Lm4Xw72Pd90Ks35Tb"


@pytest.mark.parametrize(
    ("where", "options"),
    [
        ("run", {"env": {"GITHUB_TOKEN": SECRET}}),
        ("run", {"env": {"DATABASE": f"postgres://me:{SECRET}@db/main"}}),
        (f"run --token {SECRET}", {}),
        (f"run --key={SECRET}", {}),
        (f"docker run -e DB_PASSWORD={SECRET} image", {}),
        (f"proxy --header 'Authorization: Bearer {SECRET}'", {}),
        (f"proxy https://host.test/mcp?apiKey={SECRET}", {}),
        (f"https://host.test/s/{SECRET}/mcp", {}),
        (f"https://me:{SECRET}@host.test/mcp", {}),
        ("https://host.test/mcp", {"headers": {"X-Api-Key": SECRET}}),
        ("https://host.test/mcp", {"headers": {"Cookie": f"session={SECRET}; a=b"}}),
    ],
)
def test_what_a_server_is_given_becomes_a_known_secret(where, options):
    mcp_tools(where, **options)  # which connects to nothing yet
    assert SECRET not in secrets.hide(f"It said {SECRET}.")


def test_ordinary_arguments_are_no_secret():
    command = "uvx mcp-server-git --repository /srv/project-2027 --log-level=warning"
    mcp_tools(command, env={"REGION": "eu-north-1"})
    assert secrets.hide(f"{command} eu-north-1") == f"{command} eu-north-1"


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (r'C:\bin\run.exe "D:\My files\a.py" #1', (r"C:\bin\run.exe", r"D:\My files\a.py", "#1")),
        (r"run \\host\share", ("run", r"\\host\share")),
        ("run 'two words'", ("run", "two words")),
    ],
)
def test_a_command_keeps_its_backslashes(command, words):
    assert address_of(command, {}, {}).words == words


@pytest.mark.parametrize(
    ("where", "options"),
    [("", {}), ("run 'open", {}), ("run", {"timeout": 0}), ("run", {"env": {"TOKEN": None}})],
)
def test_senseless_options_are_refused(where, options):
    with pytest.raises(SetupError, match="mcp_tools"):
        mcp_tools(where, **options)


def test_a_tool_that_is_not_allowed_is_neither_offered_nor_run(command, server):
    (got,) = results(server, mcp_tools(command, allow=["add"], confirm=False), call("erase"))
    assert ("no tool called 'erase'" in got, offered(server)) == (True, ["add"])


@pytest.mark.parametrize(
    ("confirm", "denied"),
    [
        (None, [False, True]),
        (True, [True, True]),
        (False, [False, False]),
        (["add"], [True, True]),
        ([], [False, True]),
    ],
)
def test_what_needs_approval(confirm, denied, command, server):
    got = results(server, mcp_tools(command, confirm=confirm), call("add", a=1, b=2), call("erase"))
    assert ["needs approval" in each for each in got] == denied


def test_an_approver_lets_a_write_through(command, server):
    def approve_all(circuit):
        return circuit.before("approve", approval(lambda call: True))

    assert results(server, mcp_tools(command), call("erase"), then=approve_all) == ["erase got {}"]


@pytest.mark.parametrize("option", ["allow", "confirm"])
def test_a_misspelt_name_is_an_error(option, command, server):
    turn = runner_with(server.url, (), mcp_tools(command, **{option: ["erse"]})).ask("go")
    assert "no tool called 'erse'" in turn.error and "erase" in turn.error


def test_threads_share_one_process_which_is_restarted_if_it_dies(command, server):
    def started():
        return len(Path(command[-1]).read_text().split())

    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: runner_with(server.url, (), mcp_tools(command)).ask("a"), range(4)))
    assert started() == 1

    assert "may or may not" in results(server, mcp_tools(command), call("crash"))[0]
    assert results(server, mcp_tools(command), call("add", a=1, b=2)) == ["3"]
    assert started() == 2


def test_a_server_that_does_not_start_gives_a_plain_error_without_its_secrets(server):
    nobody = f"http://127.0.0.1:{free_port()}/mcp?key=secret"
    for where in ("no-such-program --key secret", [sys.executable, "-c", "'secret'"], nobody):
        turn = runner_with(server.url, (), mcp_tools(where)).ask("go")
        assert turn.error.startswith("The MCP server") and "secret" not in turn.error


def test_streamable_http_with_headers_goes_straight_to_loopback(server, tmp_path, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{free_port()}")
    for name in ("NO_PROXY", "no_proxy", "http_proxy"):
        monkeypatch.delenv(name, raising=False)

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    port = free_port()
    part = mcp_tools(f"http://127.0.0.1:{port}/mcp", headers={"Authorization": "Bearer t0ken-91x"})
    with subprocess.Popen([*SERVER, tmp_path / "pids", str(port)]) as process:
        try:
            wait_until(listening)
            assert results(server, part, call("add", a=1, b=2), call("header")) == [
                "3",
                "Bearer [secret]",
            ]
        finally:
            process.kill()
    assert results(server, part, call("add", a=1, b=2))[0].startswith("Error: ")


def test_a_planted_agent_starts_it_late_keeps_its_key_and_stops_it(project, server, tmp_path):
    pids = tmp_path / "pids"
    splice_into(project, f"mcp_tools({[*SERVER, str(pids)]}, env={{'GIVEN': 'yes'}})", IMPORT)
    assert "mcp_tools" in project.lyman("diagram").stdout
    assert "ok    circuit() completes" in project.lyman("doctor").stdout
    assert not pids.exists()
    server.play(reply("", call("environment")))

    turn = turn_of(project, "go", LYMAN_API_KEY="sk-secret")

    assert json.loads(turn["messages"][-2]["content"])["GIVEN"] == "yes"
    assert "sk-secret" not in str(turn)
    assert not is_running(pids.read_text().strip())


def test_ctrl_c_stops_a_server_that_is_stuck(project, server, tmp_path):
    pids = tmp_path / "pids"
    splice_into(project, f"mcp_tools({[*SERVER, str(pids)]}, timeout=1)", IMPORT)
    server.play(reply("", call("hang")), lambda body: os.kill(agent.pid, signal.SIGINT) or "late")

    with project.start("script", "go") as agent:
        _, errors = agent.communicate("", timeout=120)

    assert (agent.returncode, errors) == (130, "")
    assert not is_running(pids.read_text().strip())
