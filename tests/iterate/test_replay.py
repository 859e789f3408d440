from dataclasses import dataclass

import pytest
from my_agent.lyman.host import SetupError
from my_agent.lyman.parts.approval import approval
from my_agent.lyman.parts.cache import cached
from my_agent.lyman.parts.context import fit_context
from my_agent.lyman.parts.fallback import fallback
from my_agent.lyman.parts.structured import structured_output
from my_agent.lyman.parts.subagent import subagent
from my_agent.lyman.parts.text_tools import text_tools
from my_agent.lyman.pipeline import relay_worker, side_worker
from my_agent.lyman.replay import assert_replays, fork
from my_agent.lyman.tools import tool
from my_agent.lyman.trace.reader import Trace
from my_agent.lyman.turn import is_finished
from support.agents import agent_with
from support.server import call, error, reply
from support.traces import chat, echo, echoing, recording, spliced


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def ran():
    return []


@pytest.fixture
def agent(server, ran):
    @tool
    def note(text: str) -> str:
        """Keep a note."""
        ran.append(text)
        return f"Note {len(ran)} is kept."

    tools = [note, tool(note.fn, name="post", confirm=True)]
    return agent_with(server.url, tools, "Be brief.\nBe kind.", params={"seed": 1})


@pytest.fixture
def recorded(agent, server, path):
    server.play(reply("", call("note", text="a")), reply("", call("note", text="b")), "Noted.")
    recording(agent, path).ask("Take notes.")
    return path


@pytest.fixture
def replays(server, ran, path):
    def replays(agent):
        before = len(server.requests), len(ran), path.read_bytes()
        try:
            assert_replays(agent.replace(trace=str(path)), path)
        finally:
            if (len(server.requests), len(ran), path.read_bytes()) != before:
                pytest.fail("The replay called the server, ran a tool or was recorded.")

    return replays


def test_the_command_replays_a_streamed_chat_elsewhere_and_shows_a_diff(project, server, path):
    server.play(
        reply("<think>Hm.</think>", call("current_time")), "Noon.", error(400, "no"), "Bye."
    )
    then = {"LYMAN_MODEL": "big", "LYMAN_TEMPERATURE": "0.5", "LYMAN_MAX_ROUNDS": "3"}
    project.run("repl", stdin="time?\nfail\nbye\n", LYMAN_TRACE=path, **then)
    done = project.lyman("replay", path, LYMAN_MODEL="")
    assert (done.returncode, done.stdout) == (0, "Nothing differs in 3 turns, 4 requests.\n")
    done = project.lyman("replay", path, "--turn", 2, LYMAN_MODEL="other")
    assert done.returncode == 1 and '-model: "big"\n+model: "other"' in done.stdout
    project.edit("agent.py", "a helpful assistant", "a \\x1b[2Jpirate")
    done = project.lyman("replay", path, LYMAN_MODEL="")
    assert done.returncode == 1 and done.stdout.startswith("Turn 1, round 1: the request differs.")
    assert '-messages[system].content: "You are a helpful assistant."' in done.stdout
    assert "pirate" in done.stdout and "\x1b" not in done.stdout
    assert len(server.requests) == 4


def test_the_command_forks_with_todays_prompt_and_another_model(project, server, path):
    server.play(reply("", call("current_time")), "Noon.", "Arr, noon.")
    project.run("script", "time?", LYMAN_TRACE=path, LYMAN_TEMPERATURE=0)
    project.edit("agent.py", "a helpful assistant", "a pirate")
    project.edit("tools.py", "datetime.now()", "1 / 0 or datetime.now()")
    forked = path.with_name("fork.jsonl")
    done = project.lyman("replay", path, "--from-round", 2, "--model", "big", LYMAN_TRACE=forked)
    assert (done.returncode, done.stdout) == (0, "Arr, noon.\n")
    assert "and not now: LYMAN_TEMPERATURE." in done.stderr
    _, old, new = server.requests
    assert new["model"] == "big" and new["messages"][0]["content"] == "You are a pirate."
    assert new["messages"][1:] == old["messages"][1:]
    assert project.lyman("replay", forked, LYMAN_MODEL="").returncode == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--from-round", 9], "between 1 and 3"),
        (["--turn", 2], "has no turn 2"),
        (["--model", "big"], "--from-round"),
    ],
)
def test_wrong_usage_is_refused(project, recorded, options, message):
    done = project.lyman("replay", recorded, *options)
    assert done.returncode == 2 and message in done.stderr


def after(name, change, **options):
    return lambda agent: spliced(agent, lambda c: c.after(name, relay_worker(change, **options)))


def crash(conversation):
    raise ValueError("a new bug")


CHANGES = {
    " +Be brief.\n- +Be kind.\n\\+ +Be rude.": lambda a: a.replace(
        system_prompt="Be brief.\nBe rude."
    ),
    "-messages.system..role": lambda a: a.replace(system_prompt=""),
    r"\+tools.echo..function.description": lambda a: a.replace(circuit=echoing("demo").circuit),
    r"-seed: 1\n\+seed: 2": lambda a: a.replace(model=a.model.replace(params={"seed": 2})),
    '-model: "m"': lambda a: a.replace(model=a.model.replace(name="n")),
    "round 2: .* ends before": lambda a: a.replace(max_rounds=1),
    r'\+answer: "NOTED."': after("finish_if_done", lambda c: c.replace(answer="NOTED.")),
    "round 4: .* does not have": after(
        "reply",
        lambda c: c if c.pending_tool_calls else c.with_user_message("More").replace(rounds=3),
    ),
    "a tool call differs": after("split", lambda c: c.replace(arguments="{}")),
    r"(?s)round 1.*runs: false.*Error: Forbidden": after(
        "split", lambda c: c.with_error("Forbidden.")
    ),
    r"(?s)round 2.*KEPT": after("execute", lambda c: c.with_result(c.result.upper())),
    "a new bug": after("finish_if_done", crash, when=is_finished),
    r"\+top_k: 5": lambda a: spliced(
        a, lambda c: c.before("send", relay_worker(lambda e: e.with_body(top_k=5)))
    ),
    "cannot keep it from running": lambda a: spliced(
        a, lambda c: c.replace("tool_execution", relay_worker(crash, when=lambda c: not c.outcome))
    ),
}


@pytest.mark.parametrize("expected", CHANGES)
def test_a_change_is_noticed(agent, recorded, replays, expected):
    replays(agent)
    with pytest.raises(AssertionError, match=expected):
        replays(CHANGES[expected](agent))


def test_a_small_change_in_a_long_line_is_in_view(server, path, replays):
    agent = echoing(server.url, system_prompt=f"{'a' * 5000} old {'z' * 5000}")
    recording(agent, path).ask("q")
    with pytest.raises(AssertionError, match=r"a old z.*\n.*a new z") as failure:
        replays(agent.replace(system_prompt=agent.system_prompt.replace("old", "new")))
    assert len(str(failure.value)) < 1500


def test_workers_around_send_and_execute_apply_once(agent, server, path, replays, tmp_path):
    def exclaim(exchange, send):
        sent = send(exchange.with_body(stop=["!"]))
        message = {**sent.reply.message, "content": sent.reply.message["content"] + "!"}
        return sent.replace(reply=sent.reply.replace(message=message))

    quote = relay_worker(lambda call: call.with_result(f"> {call.result}"))
    store = cached(tmp_path / "cache.sqlite")
    agent = spliced(agent, lambda c: c.wrap("send", exclaim).wrap("send", store))
    agent = spliced(agent, lambda c: c.after("execute", quote))
    server.play(reply("", call("note", text="a")), "Noted")
    assert recording(agent, path).ask("q").answer == "Noted!"
    recording(agent, path).ask("q")  # its first reply comes from the cache
    replays(agent)


def test_nobody_is_asked_again_and_a_live_worker_is_left_out(agent, server, ran, path, replays):
    verdicts = [True, "Not that one."]
    ask = approval(lambda call: verdicts.pop(0))
    tell = side_worker(lambda turn: ran.append("told"), name="tell", tags=["live"])
    agent = spliced(agent, lambda c: c.before("approve", ask).after("is_finished", tell))
    server.play(reply("", call("post", text="a"), call("post", text="b"), call("nope")))
    recording(agent, path).ask("q")
    assert ran == ["a", "told"] and "Not that one." in path.read_text()
    replays(agent)


@dataclass
class Verdict:
    score: int


def test_the_stock_parts_replay_together(agent, server, path, replays, waits):
    def respond(body):
        last = body["messages"][-1]["content"]
        if body["model"] == "m":
            return error(503, "down")
        if "Summarise the conversation" in last:
            return f"Summary {len(server.requests)}."
        if "response_format" in body:
            return error(400, "response_format is not supported")
        if "cannot be used" in last:
            return '{"score": 1}'
        if "tool_response" in last:
            return "One, I think."
        return '<tool_call>{"name": "note", "arguments": {"text": "a"}}</tool_call>'

    server.default = respond
    parts = fit_context(1500, summarise=True), fallback("big"), text_tools()
    agent = spliced(agent, structured_output(Verdict), *parts)
    last = chat(recording(agent, path), *[f"Question {n}. {'word ' * 100}" for n in range(6)])
    assert last.value == {"score": 1} and "summary_of_history" in last.data
    waits.clear()
    replays(agent)
    assert not waits


def test_failures_and_a_sub_agent_replay(agent, server, path, replays, waits):
    agent = spliced(agent, subagent(echoing(server.url), name="helper"))
    server.play(*[error(500, "down")] * 3, reply("cut", finish="length"), error(400, "too long"))
    server.play(reply("", call("helper", task="t")), "inner", "outer")
    assert chat(recording(agent, path), "a", "b", "c", "d").answer == "outer"
    replays(agent)


def test_a_trace_cut_after_any_line_replays_as_far_as_it_goes(agent, recorded, replays):
    lines = recorded.read_bytes().splitlines(keepends=True)
    first = next(at for at, line in enumerate(lines) if b'"type":"request"' in line)
    for size in range(first + 1, len(lines)):
        recorded.write_bytes(b"".join(lines[:size]))
        replays(agent)
        with pytest.raises(AssertionError):
            replays(agent.replace(system_prompt="New."))


def test_a_trace_in_which_nothing_can_be_checked_does_not_pass(project, agent, recorded):
    recorded.write_bytes(recorded.read_bytes().partition(b'{"type":"request"')[0])
    with pytest.raises(SetupError, match="Nothing could be checked"):
        assert_replays(agent, recorded)
    done = project.lyman("replay", recorded)
    assert done.returncode == 2 and "Nothing could be checked" in done.stderr


def test_a_redacted_key_is_no_difference(server, path, replays):
    agent = agent_with(server.url, [echo], "Use sk-secret.", api_key="sk-secret")
    server.play(reply("", call("echo", text="sk-secret")), "sk-secret")
    recording(agent, path).ask("q")
    replays(agent)


def test_a_fork_runs_only_the_tools_from_its_round_on(agent, server, ran, recorded):
    server.play(reply("", call("note", text="c"), call("post", text="d")))
    trace = Trace(recorded)
    assert fork(agent, trace, trace.turns[0], 2).outcome == "unapproved"
    assert ran == ["a", "b", "c"] and len(server.requests) == 4


def test_a_fork_asks_its_own_model_although_a_fallback_had_answered(agent, server, path):
    agent = spliced(agent, fallback("spare"))
    server.play(error(400, "no"), reply("", call("note", text="a")))
    assert recording(agent, path).ask("go").model == "spare"
    trace = Trace(path)
    forked = path.with_name("fork.jsonl")
    assert fork(agent.replace(trace=str(forked)), trace, trace.turns[0], 2).model == "m"
    assert_replays(agent, forked)


def test_one_turn_of_a_trace_can_be_asserted(agent, recorded):
    recording(agent, recorded).ask("And now?")
    assert [turn["answer"] for turn in assert_replays(agent, recorded)] == ["Noted.", "done"]
    assert [turn["rounds"] for turn in assert_replays(agent, recorded, turn=2)] == [1]
    with pytest.raises(SetupError, match="has no turn 0"):
        assert_replays(agent, recorded, turn=0)


def test_a_damaged_or_empty_trace_cannot_pass(agent, recorded):
    header, *lines = recorded.read_text().splitlines(keepends=True)
    for rest, message in [([], "no turns"), (lines[1:], "damaged"), (["?\n", *lines], "Line 2")]:
        recorded.write_text("".join([header, *rest]))
        with pytest.raises(SetupError, match=message):
            assert_replays(agent, recorded)


def test_a_circuit_with_no_seam_is_refused(agent, recorded):
    own = relay_worker(lambda conversation: conversation, name="own_model")
    with pytest.raises(SetupError, match="no stage with the role RETRY or SEND"):
        assert_replays(spliced(agent, lambda c: c.replace("chat_completion", own)), recorded)
