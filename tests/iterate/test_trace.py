import json
import random
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from threading import Event

import pytest
from my_agent.lyman.conversation import Conversation
from my_agent.lyman.host import SetupError
from my_agent.lyman.model import Model, completion, send_with
from my_agent.lyman.parts.context import fit_context
from my_agent.lyman.parts.fallback import fallback
from my_agent.lyman.parts.subagent import consult, subagent
from my_agent.lyman.pipeline import relay_worker
from my_agent.lyman.replay import assert_replays
from my_agent.lyman.roles import RETRY, SEND, TOOL_CALLS
from my_agent.lyman.testing import Scripted
from my_agent.lyman.testing import call as scripted_call
from my_agent.lyman.tools import tool
from my_agent.lyman.trace.reader import Trace
from my_agent.lyman.trace.recording import noting
from support.agents import agent_with
from support.daemons import Daemon
from support.planting import wait_until
from support.server import call, error, reply
from support.traces import RELEASED, chat, echo, echoing, first, recording, spliced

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


def size_of(path):
    """Without the times of slow workers, which depend on how busy the machine is."""
    return sum(len(line) for line in path.read_bytes().splitlines() if b'"worker"' not in line[:20])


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
    asked, used, _ = trace.turns[0].steps
    assert asked["retried"] == ["The server answered 503: busy"]
    assert asked["response"] == thought
    assert trace.values[asked["reply"]["message"]]["reasoning_content"] == "Hm."
    assert used["name"] == "current_time" and used["result"] in str(server.requests[2])
    assert 0 < asked["at"] < asked["ended"] < used["ended"] < trace.turns[0].end["at"]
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
        return size_of(path)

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
        sizes.append(size_of(path))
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
    assert recording(agent, path, fallback(backup)).run(asked).answer == "[API key]"
    assert "secret" not in path.read_text().replace("secrets", "").replace(path.parent.name, "")
    assert requests_in(path)[0]["messages"][0]["content"] == "The key is [API key]."


def test_a_placeholder_key_garbles_nothing(server, path):
    recording(echoing(server.url, api_key="e"), path).ask("hello")
    assert requests_in(path) == server.requests


def test_a_sub_agent_is_recorded_once_inside_its_call(server, path):
    helper = echoing(server.url).replace(trace=str(path))
    server.play(reply("", call("helper", task="t")), "inner", "outer")
    recording(echoing(server.url), path, subagent(helper, name="helper")).ask("q")
    [turn] = Trace(path).turns
    assert [step.get("result") for step in turn.steps] == [None, "inner", None]
    [nested] = turn.nested
    assert nested.start["call"] == turn.steps[1]["id"] and nested.end["answer"] == "inner"
    assert Trace(path).requests(nested) == [server.requests[1]]


def test_a_turn_that_a_sub_agents_worker_takes_belongs_to_that_worker(server, path):
    inner = spliced(echoing(server.url), first(consult(echoing(server.url), "view")))
    server.play(reply("", call("helper", task="t")), "innermost", "inner", "outer")
    recording(echoing(server.url), path, subagent(inner, name="helper")).ask("q")
    [turn] = Trace(path).turns
    found = [(each.end["answer"], bool(each.start.get("call"))) for each in turn.with_nested()]
    assert found == [("outer", False), ("inner", True), ("innermost", False)]


def test_notes_go_with_the_first_turn_of_their_block(server, path):
    runner = recording(echoing(server.url), path)
    with noting(case=7) as notes:
        runner.ask("the case")
        runner.ask("a judge")
        notes["verdict"] = "passed"
    runner.ask("another")
    assert [turn.notes for turn in Trace(path).turns] == [{"case": 7, "verdict": "passed"}, {}, {}]


def test_the_rounds_of_a_turn_leave_out_summaries_and_failed_requests(server, path):
    server.default = lambda body: error(400, "no") if body["model"] == "m" else "Yes."
    parts = fit_context(1000, summarise=True), fallback("big")
    chat(recording(echoing(server.url), path, *parts), *["word " * 150] * 6)
    trace = Trace(path)
    turn = next(t for t in trace.turns if any(step["purpose"] for step in t.steps))
    [(body, message)] = trace.rounds(turn)
    assert len(turn.steps) > 2 and body == trace.requests(turn)[-1] and message["content"] == "Yes."


def test_a_released_trace_is_added_to_under_a_new_header(path):
    path.write_bytes(RELEASED.read_bytes())
    chat(recording(echoing("demo"), path, Scripted("A", "B")), "a", "b")
    lines = list(map(json.loads, path.read_text().splitlines()))
    assert [line["version"] for line in lines if "format" in line] == [1, 2]
    assert path.read_bytes().startswith(RELEASED.read_bytes())
    assert outcomes_in(path) == ["answered"] * 4 and len(requests_in(path)) == 6


def test_workers_may_have_the_names_of_stock_stages(server, path):
    mine = [relay_worker(lambda item: item, name=name) for name in ("reply", "send", "execute")]
    agent = spliced(echoing(server.url), *map(first, mine))
    server.play(reply("", call("echo", text="a")))
    assert recording(agent, path).ask("q").answer == "done"
    assert requests_in(path) == server.requests
    assert_replays(agent, path)


@pytest.mark.parametrize(
    "rewire",
    [
        lambda circuit: circuit.replace(RETRY, send_with(lambda body: completion("Mine."))),
        lambda circuit: circuit.replace(
            RETRY, relay_worker(lambda sent: sent.with_response(completion("Mine.")), role=SEND)
        ).remove(TOOL_CALLS),
    ],
    ids=["in place of retry", "with no tools"],
)
def test_a_rewired_model_call_is_recorded_and_replays(path, rewire):
    agent = spliced(echoing("demo"), rewire)
    assert recording(agent, path).ask("q").answer == "Mine."
    assert len(requests_in(path)) == 1
    assert_replays(agent, path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"id": 1, "input": "a case"}\n{"half', "not a lyman trace"),
        (b"\n\x00\xff notes", "not a lyman trace"),
        (b'{"format":"lyman-trace","version":3}\n{"half', "version 3"),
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


def test_without_filelock_a_trace_can_be_read_and_recording_says_what_to_add(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "filelock", None)
    assert outcomes_in(RELEASED) == ["answered", "answered"]
    with pytest.raises(SetupError, match="uv add"):
        recording(echoing("demo"), path)
