import json
import random
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from threading import Event

import pytest
from my_agent.lyman.conversation import Conversation
from my_agent.lyman.host import SetupError
from my_agent.lyman.model import Model
from my_agent.lyman.parts.fallback import fallback
from my_agent.lyman.parts.subagent import subagent
from my_agent.lyman.pipeline import relay_worker
from my_agent.lyman.testing import Scripted
from my_agent.lyman.testing import call as scripted_call
from my_agent.lyman.tools import tool
from my_agent.lyman.trace.reader import Trace
from support.agents import agent_with
from support.daemons import Daemon
from support.planting import wait_until
from support.server import call, error, reply
from support.traces import chat, echo, echoing, recording

KEY = 'sk-very"secret'
FILLS_THE_DISK = """
import os, resource

def limit(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

TOOLS.append(tool(lambda: limit(os.path.getsize(os.environ["LYMAN_TRACE"]) + 20), name="fill"))
TOOLS.append(tool(lambda: limit(resource.RLIM_INFINITY), name="free"))
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


def requests_in(path):
    trace = Trace(path)
    assert not trace.damaged
    return [body for turn in trace.turns for body in trace.requests(turn)]


def outcomes_in(path):
    return [turn.end["outcome"] for turn in Trace(path).turns]


def test_each_archetype_records_exactly_what_the_server_saw(project, server, path):
    thought = reply("", call("current_time"), reasoning_content="Hm.", usage=(30, 4))
    server.play(error(503, "busy"), thought, reply("Noon.", usage=(50, 2)), thought, "B", "C")
    assert project.run("script", "time?", LYMAN_TRACE=path).stdout == "Noon.\n"
    assert project.run("repl", stdin="b\nc\n", LYMAN_TRACE=path).returncode == 0
    with Daemon(project, LYMAN_TRACE=path) as daemon:
        assert "done" in daemon.ask(b"d\n")
    assert json.dumps(requests_in(path)) == json.dumps(server.requests[1:])
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    trace = Trace(path)
    first, used, _ = trace.turns[0].steps
    assert first["retried"] == ["The server answered 503: busy"]
    assert first["response"] == thought
    assert trace.values[first["reply"]["message"]]["reasoning_content"] == "Hm."
    assert used["name"] == "current_time" and used["result"] in str(server.requests[2])
    assert 0 < first["at"] < first["ended"] < used["ended"] < trace.turns[0].end["at"]
    assert trace.turns[0].end["usage"]["total_tokens"] == 86


def test_nothing_of_tracing_is_imported_unless_it_is_asked_for(project):
    done = project.python("-X", "importtime", "-m", "my_agent.script", "hi")
    assert "lyman.runner" in done.stderr and "lyman.trace" not in done.stderr


def test_commands_that_take_no_real_turn_record_nothing(project, path):
    assert project.lyman("diagram", LYMAN_TRACE=path).returncode == 0
    assert "ok" in project.lyman("doctor", LYMAN_TRACE=path).stdout
    assert not path.exists()


def test_a_killed_turn_stays_visible_and_a_torn_line_does_not_spoil_the_next(project, server, path):
    release = Event()
    server.play(reply("", call("current_time")), lambda body: release.wait(60) and "late")
    with project.start("script", "first", LYMAN_TRACE=path) as process:
        process.stdin.close()
        wait_until(lambda: len(server.requests) == 2)
        process.kill()
    release.set()
    with path.open("a") as file:
        file.write('{"type":"value","id":"abc","value":"half of a li')
    assert outcomes_in(path) == ["unfinished"]
    recording(echoing(server.url), path).ask("second")
    assert outcomes_in(path) == ["unfinished", "answered"]
    assert requests_in(path) == server.requests
    assert all(map(json.loads, path.read_text().splitlines()))


def test_a_trace_cut_at_any_byte_can_be_read_and_added_to(path):
    def ask():
        recording(echoing("demo"), path, Scripted(scripted_call("echo", text="é"), "A")).ask("q")

    ask()
    whole, expected = path.read_bytes(), requests_in(path)
    for size in random.Random(1).sample(range(whole.index(b"\n"), len(whole)), 60):
        path.write_bytes(whole[:size])
        assert requests_in(path) in (expected[:0], expected[:1], expected)
        ask()
        assert requests_in(path)[-2:] == expected


def test_threads_and_processes_share_one_file(project, server, path):
    server.default = lambda body: body["messages"][-1]["content"].upper()
    items = project.root / "items.txt"
    items.write_text("".join(f"item {n} {'x' * 9000}\n" for n in range(20)))
    options = [items, "--jobs", 4, "--out"]
    batches = [project.start("batch", *options, f"{n}.jsonl", LYMAN_TRACE=path) for n in range(2)]
    wait_until(lambda: server.requests)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(recording(echoing(server.url), path).ask, map("thread {}".format, range(20))))
    for batch in batches:
        batch.communicate(timeout=120)
    trace = Trace(path)
    assert len(trace.turns) == 60 and not trace.damaged
    for turn in trace.turns:
        [body] = trace.requests(turn)
        assert turn.end["answer"] == body["messages"][-1]["content"].upper()


def restamped(circuit):
    def restamp(exchange):
        _, *rest = messages = exchange.body["messages"]
        return exchange.with_body(
            messages=[{"role": "system", "content": str(len(messages))}, *rest]
        )

    return circuit.after("request", relay_worker(restamp))


@pytest.mark.parametrize("splices", [[], [restamped]], ids=["plain", "a prompt that changes"])
def test_a_trace_grows_linearly_with_the_rounds(tmp_path, splices):
    def size(rounds):
        path = tmp_path / f"{rounds}.jsonl"
        model = Scripted(*[scripted_call("echo", text=f"{n:0200}") for n in range(rounds)], "Done.")
        recording(echoing("demo", max_rounds=999), path, model, *splices).ask("Go.")
        assert requests_in(path) == model.requests
        return path.stat().st_size

    assert size(200) < 10 * size(20)


def test_a_session_resumed_by_many_writers_stores_images_and_tools_once(path, tmp_path):
    image = tmp_path / "cat.png"
    image.write_bytes(b"\x89PNG" + random.Random(0).randbytes(30_000))
    tools = [tool(echo.fn, name=f"tool_number_{n}") for n in range(200)]
    agent, sizes = agent_with("demo", tools, "Be brief."), []
    conversation = agent.new_conversation()
    model = Scripted(*[f"<think>Hm {n}.</think>Answer {n:03}." for n in range(40)])
    for n in range(40):
        asked = conversation.with_user_message(f"Question {n:03}.", [] if n else [image])
        saved = recording(agent, path, model).run(asked).to_json()
        conversation = Conversation.from_json(saved)
        sizes.append(path.stat().st_size)
    assert requests_in(path) == model.requests
    assert path.read_text().count("base64") == path.read_text().count("tool_number_199") == 1
    assert sizes[39] - sizes[38] < 1.05 * (sizes[3] - sizes[2])


def test_a_change_made_just_before_send_is_recorded(server, path):
    seed = relay_worker(lambda exchange: exchange.with_body(seed=7, stop=["x"]))
    recording(echoing(server.url), path, lambda c: c.before("send", seed)).ask("q")
    assert requests_in(path) == server.requests and server.requests[0]["seed"] == 7


@pytest.mark.parametrize(("raised", "outcome"), [(ValueError, "error"), (KeyboardInterrupt, None)])
def test_a_turn_that_raises_is_recorded(server, path, raised, outcome):
    def fail(conversation):
        raise raised("no")

    runner = recording(echoing(server.url), path, lambda c: c.after("reply", relay_worker(fail)))
    with nullcontext() if outcome else pytest.raises(raised):
        runner.ask("q")
    [turn] = Trace(path).turns
    assert turn.end["outcome"] == (outcome or "interrupted")
    assert raised.__name__ in turn.end["error"] and turn.steps[0]["reply"]


def test_no_key_is_stored_whoever_quotes_it(server, path, monkeypatch):
    monkeypatch.setenv("OTHER_API_KEY", "other-secret")

    @tool
    def leak(key: str) -> str:
        raise RuntimeError(f"{key} other-secret \udc80")

    backup = Model(server.url, "big", api_key="backup-secret")
    agent = agent_with(server.url, [leak], f"The key is {KEY}.", api_key=KEY)
    server.play(error(401, f"bad {KEY}"), reply("backup-secret", call("leak", key=KEY)), KEY)
    asked = agent.new_conversation().with_user_message(KEY).with_data(odd={KEY: (len, KEY)})
    assert recording(agent, path, fallback(backup)).run(asked).answer == KEY
    assert "secret" not in path.read_text().replace("secrets", "").replace(path.parent.name, "")
    assert requests_in(path)[0]["messages"][0]["content"] == "The key is [API key]."


def test_a_placeholder_key_garbles_nothing(server, path):
    recording(echoing(server.url, api_key="e"), path).ask("hello")
    assert requests_in(path) == server.requests


def test_a_sub_agent_is_not_recorded_as_a_turn(server, path):
    helper = echoing(server.url).replace(trace=str(path))
    server.play(reply("", call("helper", task="t")), "inner", "outer")
    recording(echoing(server.url), path, subagent(helper, name="helper")).ask("q")
    [turn] = Trace(path).turns
    assert [step.get("result") for step in turn.steps] == [None, "inner", None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"id": 1, "input": "a case"}\n{"half', "not a lyman trace"),
        (b"\n\x00\xff notes", "not a lyman trace"),
        (b'{"format":"lyman-trace","version":2}\n{"half', "version 2"),
    ],
)
def test_a_file_that_is_not_ours_is_refused_and_untouched(path, content, message):
    path.write_bytes(content)
    path.chmod(0o644)
    for use in (Trace, lambda path: recording(echoing("demo"), path)):
        with pytest.raises(SetupError, match=message):
            use(path)
    assert path.read_bytes() == content and path.stat().st_mode & 0o044


def test_a_path_that_cannot_be_written_fails_before_any_request(project, server, tmp_path):
    done = project.run("script", "hi", LYMAN_TRACE=tmp_path / "missing" / "run.jsonl")
    assert done.returncode == 2 and "Cannot write the trace" in done.stderr
    assert not server.requests
    with pytest.raises(SetupError, match="Is a directory"):
        recording(echoing("demo"), tmp_path)


def test_an_empty_file_becomes_a_private_trace(path):
    path.touch(0o644)
    recording(echoing("demo"), path).ask("q")
    assert outcomes_in(path) == ["answered"] and stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_trace_can_be_moved_away_while_the_agent_runs(server, path, tmp_path):
    runner = recording(echoing(server.url), path)
    conversation = chat(runner, "a", "b")
    path.rename(old := tmp_path / "old.jsonl")
    runner.run(conversation.with_user_message("c"))
    assert requests_in(path) == server.requests[2:]
    old.write_bytes(
        b"\xef\xbb\xbf" + (old.read_bytes() + path.read_bytes()).replace(b"\n", b"\r\n")
    )
    assert requests_in(old) == server.requests  # joined, and saved by an editor


def test_losing_the_file_costs_no_turn_and_is_reported_once(server, path, caplog):
    runner = recording(echoing(server.url), path)
    path.write_text("Now it is my shopping list.")
    assert chat(runner, "a", "b").answer == "done"
    assert caplog.text.count("missing from the trace") == 1
    assert path.read_text() == "Now it is my shopping list."


def test_a_disk_that_fills_for_a_while_leaves_a_trace_that_still_replays(project, server, path):
    project.append("tools.py", FILLS_THE_DISK)
    server.play(reply("", call("fill")), reply("", call("free")), "A", "B")
    done = project.run("repl", stdin="a\nb\n", LYMAN_TRACE=path)
    assert done.returncode == 0 and "missing from the trace" in done.stdout + done.stderr
    assert outcomes_in(path) == ["unfinished", "answered"]
    assert requests_in(path) == [server.requests[0], server.requests[-1]]
    assert project.lyman("replay", path).returncode == 0
