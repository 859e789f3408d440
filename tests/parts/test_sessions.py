import json
import shutil
import sqlite3
import stat
from contextlib import closing
from threading import Barrier, Event

import pytest
from my_agent.lyman.host import SetupError
from my_agent.lyman.parts.sessions import Session, SessionConflict, keep_sessions
from my_agent.lyman.runner import Runner
from my_agent.lyman.testing import Scripted
from my_agent.lyman.tools import tool
from support.agents import agent_with
from support.planting import git, wait_until
from support.server import call, error, reply

AGENT = agent_with("demo", system_prompt="Be brief.")
RUNNER = Runner(AGENT, keep_sessions)


@pytest.fixture
def file(tmp_path, monkeypatch):
    """Where the sessions of this process go."""
    monkeypatch.setenv("LYMAN_STATE_DIR", str(tmp_path))
    return tmp_path / ".lyman/sessions.sqlite"


def answered(conversation, text, **data):
    turn = conversation.with_user_message(text).with_data(**data)
    return turn.with_assistant_message(text.upper()).finish()


def add(session, text, **data):
    session.save(answered(session.resume(AGENT), text, **data))


def contents(messages):
    return [message["content"] for message in messages]


def stored(project, *options):
    shown = project.lyman("sessions", "show", "work", "--json", *options)
    return contents(json.loads(shown.stdout)["messages"])


def test_the_script_and_the_repl_resume_each_other_under_todays_prompt(project, server):
    server.play(reply("", call("current_time")), "A", error(400, "no"))
    assert project.run("script", "--session", "work", "a").stdout == "A\n"
    assert project.run("script", "--session", "work", "lost").returncode == 1
    project.edit("agent.py", "a helpful assistant", "a pirate")
    assert "work (resumed after 1 turn)" in project.run("repl", "--session=work", stdin="b").stdout
    system, *messages = server.requests[-1]["messages"]
    assert system["content"] == "You are a pirate."
    assert messages[:3] == server.requests[1]["messages"][1:]
    assert contents(messages[3:]) == ["A", "b"]


def test_a_crash_loses_no_finished_turn(project, server):
    gate = Event()
    server.play("A", lambda body: gate.wait(60) and "late")
    with project.start("repl", "--session", "work") as process:
        process.stdin.write("a\nb\n")
        process.stdin.flush()
        wait_until(lambda: len(server.requests) == 2)
        process.kill()
    gate.set()
    assert stored(project) == ["a", "A"]


def test_processes_that_share_a_new_session_all_keep_their_turns(project, server):
    together = Barrier(3)
    server.default = lambda body: (together.wait(60), body["messages"][-1]["content"].upper())[1]
    processes = [project.start("repl", "--session", "work") for _ in "abc"]
    for name, process in zip("abc", processes, strict=True):
        process.stdin.write("".join(f"{name}{n}\n" for n in range(5)))
        process.stdin.flush()
    assert [process.communicate(timeout=60)[1] for process in processes] == ["", "", ""]
    messages = stored(project)
    assert sorted(messages[::2]) == [f"{name}{n}" for name in "abc" for n in range(5)]
    assert messages[1::2] == [text.upper() for text in messages[::2]]


def test_undo_and_retry_reach_the_file_and_destroy_nothing(project, server):
    server.play("A", "B", "C", error(400, "no"), "B2", error(400, "no"))
    project.run("repl", "--session", "work", stdin="a\nb\nc\n/undo\n/retry\n")
    project.run("repl", "--session", "work", stdin="/retry\n/retry\n")
    assert stored(project) == ["a", "A", "b", "B2"]
    assert stored(project, "--undone") == ["b", "B", "c", "C"]


def test_undo_takes_back_only_a_turn_that_its_own_process_has_seen(file):
    mine, theirs = Session("work"), Session("work")
    add(mine, "mine")
    add(theirs, "theirs")
    mine.undo()
    assert contents(Session("work").resume(AGENT).messages) == ["Be brief.", "theirs", "THEIRS"]


def test_data_is_resumed_and_undone_with_its_turn(file):
    session = Session("work")
    add(session, "a", seen=1)
    add(session, "b")
    add(session, "c", seen=2)
    assert Session("work").resume(AGENT).data == {"seen": 2}
    session.undo()
    assert Session("work").resume(AGENT).data == {"seen": 1}


def test_a_turn_is_saved_even_if_a_worker_cut_the_history_before_it(file):
    session = Session("work")
    add(session, "a")
    turn = answered(session.resume(AGENT), "b")
    session.save(turn.replace(messages=turn.messages[-2:]))
    assert contents(Session("work").resume(AGENT).messages[1:]) == ["a", "A", "b", "B"]


def test_the_file_grows_in_step_with_the_turns(file):
    session, sizes = Session("work"), []
    for _ in range(2):
        for _ in range(30):
            add(session, "x" * 3000, notes="y" * 50_000)
        sizes.append(file.stat().st_size)
    assert sizes[1] < 2 * sizes[0] < 60 * 6000 * 2


def test_a_turn_that_cannot_be_saved_is_an_error_that_still_gives_the_answer(project, server):
    odd = "relay_worker(lambda c: c.with_data(odd={1, 2}))"
    project.edit("agent.py", "source_worker(rounds)", f"source_worker(rounds) | {odd}")
    server.play("The answer.")
    done = project.run("script", "--session", "work", "a")
    assert (done.returncode, done.stdout) == (1, "")
    assert "data['odd'] is not plain JSON" in done.stderr
    assert done.stderr.endswith("The answer.\n")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 99", "format 99"),
        ("PRAGMA application_id = 7", "not a lyman sessions file"),
        ("UPDATE turns SET turn = '{\"format\": 99}'", "cannot be read"),
    ],
)
def test_a_newer_or_foreign_file_is_refused_and_left_as_it_is(file, change, message):
    add(Session("work"), "a")
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        connection.execute(change)
    before = file.read_bytes()
    with pytest.raises(SetupError, match=message):
        Session("work")
    assert file.read_bytes() == before


@pytest.mark.parametrize("name", ["", " ", "a\x1b[2J", "a\udcff", "x" * 201])
def test_a_name_must_be_printable(file, name):
    with pytest.raises(SetupError, match="name"):
        Session(name)


def test_the_file_is_private_and_stays_out_of_git_by_itself(project):
    (project.root / ".gitignore").unlink()
    git(project.root, "init", "-q")
    project.run("script", "--session", "work", "a")
    paths = [project.root / ".lyman", project.root / ".lyman/sessions.sqlite"]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600]
    assert ".lyman/" not in git(project.root, "status", "--porcelain", "-uall")


def test_an_installed_copy_finds_its_sessions_from_any_folder(project, server, tmp_path):
    site = tmp_path / "site-packages"
    shutil.copytree(project.package, site / "my_agent")
    elsewhere = type(project)(tmp_path, server.url)

    def ask(text):
        elsewhere.run("script", "--session=work", text, PYTHONPATH=site, HOME=tmp_path / "home")
        return contents(server.requests[-1]["messages"][1::2])

    ask("a")
    assert ask("b") == ["a", "b"]
    assert (tmp_path / "home/.lyman/my_agent/sessions.sqlite").exists()

    # What an installer leaves when the wheel came from the project.
    (record := site / "my_agent-0.1.0.dist-info").mkdir()
    (record / "RECORD").write_text("my_agent/__init__.py,,\n")
    wheel = project.root / "dist/my_agent-0.1.0-py3-none-any.whl"
    (record / "direct_url.json").write_text(json.dumps({"url": wheel.as_uri()}))
    ask("c")
    assert stored(project) == ["c", "done"]


def test_the_command_lists_shows_and_deletes(project, server):
    assert "no sessions" in project.lyman("sessions").stdout
    assert not (project.root / ".lyman").exists()
    odd = "'; DROP TABLE turns; ../x"
    server.play(reply("", call("current_time")), "secret\x1b[2J\nuser: forged")
    project.run("script", "--session", "work", "a")
    project.run("script", "--session", odd, "b")

    rows = project.lyman("sessions").stdout.splitlines()
    assert [row.rsplit(maxsplit=3)[:2] for row in rows[1:]] == [[odd, "1"], ["work", "1"]]
    shown = project.lyman("sessions", "show", "work").stdout
    assert shown.startswith("user: a\nassistant: ⚙ current_time {}\ntool: ")
    assert shown.endswith("assistant: secret\\x1b[2J\n  user: forged\n")

    refused = project.lyman("sessions", "delete", odd, "wrok")
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "no session 'wrok'" in refused.stderr
    project.lyman("sessions", "delete", "work")
    assert [s["name"] for s in json.loads(project.lyman("sessions", "list", "--json").stdout)] == [
        odd
    ]
    assert b"secret" not in (project.root / ".lyman/sessions.sqlite").read_bytes()


@pytest.fixture
def shop(file):
    """`run(conversation, *replies)` on an agent whose `refund` needs approval, and its refunds."""
    refunds = []

    @tool(confirm=True)
    def refund(order: int) -> str:
        refunds.append(order)
        return "refunded"

    def run(conversation, *replies):
        runner = Runner(agent_with("demo", [refund]), Scripted(*replies), keep_sessions)
        return runner.run(conversation)

    return run, refunds


REFUND = {"name": "refund", "arguments": {"order": 1}}


def test_of_two_that_have_both_read_the_pause_only_one_may_decide(shop):
    run, refunds = shop
    run(Session("ada").begin(RUNNER, "refund it").with_data(tier="gold"), REFUND)
    first, second = Session("ada"), Session("ada")
    decisions = {first.waiting[0]["id"]: True}
    going_on = first.decide(RUNNER, decisions)
    with pytest.raises(SessionConflict, match="decided"):
        second.decide(RUNNER, decisions)
    turn = run(going_on, "Done.")
    assert (turn.answer, turn.rounds, turn.data, refunds) == ("Done.", 2, {"tier": "gold"}, [1])
    resumed = Session("ada").resume(AGENT)
    assert (resumed.messages, resumed.data) == (turn.messages, turn.data)


def test_turns_that_overlap_a_pause_are_kept_but_cannot_inherit_its_decision(shop):
    run, refunds = shop
    first, second, third = (Session("ada").begin(RUNNER, text) for text in "abc")
    (waiting,) = run(first.with_data(seen=1), REFUND).pending_tool_calls
    run(second, "B")
    assert Session("ada").resume(AGENT).data == {"seen": 1}
    run(Session("ada").decide(RUNNER, {waiting["id"]: True}), "A")
    assert "Another turn" in run(third, REFUND).error  # whose call has the same id
    with pytest.raises(SessionConflict):
        Session("ada").decide(RUNNER, {waiting["id"]: True})
    history = contents(Session("ada").resume(AGENT).messages[1:])
    assert (history, refunds) == (["b", "B", "a", "", "refunded", "A"], [1])


def test_a_runner_that_would_not_save_is_refused_before_a_decision_is_used_up(shop):
    run, refunds = shop
    with pytest.raises(SetupError, match="keep_sessions"):
        Session("ada").begin(Runner(AGENT), "refund it")
    (waiting,) = run(Session("ada").begin(RUNNER, "refund it"), REFUND).pending_tool_calls
    decisions = {waiting["id"]: True}

    with pytest.raises(SetupError, match="keep_sessions"):
        Session("ada").decide(Runner(AGENT), decisions)
    with pytest.raises(SessionConflict, match="under its call's id"):
        Session("ada").decide(RUNNER, True)
    with pytest.raises(SessionConflict, match="'adda' has no turns"):
        Session("adda").decide(RUNNER, decisions)

    assert (run(Session("ada").decide(RUNNER, decisions), "Done.").answer, refunds) == (
        "Done.",
        [1],
    )
