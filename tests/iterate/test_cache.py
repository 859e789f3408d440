import os
import sqlite3
from contextlib import closing

import pytest
from my_agent.lyman.host import SetupError
from my_agent.lyman.model import on_delta
from my_agent.lyman.parts.cache import cached, open_cache
from support.agents import runner_with
from support.server import Server, call, error, reply
from support.wire_tools import recording_tools


@pytest.fixture
def file(tmp_path):
    return tmp_path / "replies.sqlite"


@pytest.fixture
def runner(server, file):
    def runner(tools=(), *splices, url=server.url, **settings):
        return runner_with(url, tools, lambda c: c.wrap("send", cached(file)), *splices, **settings)

    return runner


def test_a_repeated_turn_sends_nothing_but_still_runs_its_tools(server, runner):
    tools, ran = recording_tools()
    server.play(reply("", call("add", a=1, b=2)), reply("3", usage=(9, 1)))
    assert runner(tools).ask("sum") == runner(tools).ask("sum")
    assert (len(server.requests), len(ran)) == (2, 2)


def test_any_change_to_the_request_is_sent(server, runner):
    runner().ask("a")
    runner().ask("b")
    runner(system_prompt="Be brief.").ask("a")
    runner(params={"temperature": 0}).ask("a")
    runner(recording_tools()[0]).ask("a")
    assert len(server.requests) == 5
    with Server("another server's") as other:
        assert runner(url=other.url).ask("a").answer == "another server's"


def test_a_stored_reply_reaches_a_streaming_display(server, runner):
    deltas = []
    server.play("stored text")
    shown = runner((), lambda c: c.after("request", on_delta(deltas.append)), stream=True)
    assert shown.ask("a").answer == shown.ask("a").answer == runner().ask("a").answer
    assert "".join(delta.text for delta in deltas) == "stored text" * 2
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "failure",
    [
        error(400, "no"),
        reply("cut sh", finish="length"),
        reply("bro", finish="abort"),
        reply(""),
        reply('<tool_call>{"name": "ping", "arguments": {}}</tool_call>'),
    ],
)
def test_no_failure_is_stored(server, runner, failure):
    server.play(failure, "mended")
    agent = runner(recording_tools()[0])
    assert agent.ask("a").outcome != "answered"
    assert agent.ask("a").answer == "mended"


def test_the_file_is_made_on_first_use_and_is_private_and_holds_no_key(runner, file):
    agent = runner(api_key="sk-secret")
    assert not file.exists()
    agent.ask("a")
    assert file.exists()
    for each in file.parent.iterdir():  # with its write-ahead log
        assert each.stat().st_mode & 0o777 == 0o600
        assert b"sk-secret" not in each.read_bytes()


def test_a_foreign_or_newer_file_is_refused_untouched(tmp_path):
    text, other, newer = (tmp_path / name for name in ("text", "other", "newer"))
    text.write_text("id,input\n")
    open_cache.__wrapped__(newer).close()
    for path, statement in [(other, "CREATE TABLE t (a)"), (newer, "PRAGMA user_version = 2")]:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute(statement)
    for path, message in [(text, "not a lyman cache"), (other, "not a lyman"), (newer, "format 2")]:
        before = path.read_bytes()
        with pytest.raises(SetupError, match=message):
            open_cache(path)
        assert path.read_bytes() == before


def serve(server, name, **entry):
    """Has `server` hold one model, which answers to any name as llama-server's does."""
    server.routes["/v1/models"] = {"data": [{"id": name, "owned_by": "llamacpp", **entry}]}
    server.default = {**reply(f"from {name} {entry}"), "model": name}


@pytest.mark.parametrize("other", [("b.gguf", {}), ("a.gguf", {"meta": {"size": 2}})], ids=str)
def test_each_model_behind_one_url_and_name_has_its_own_replies(server, runner, other):
    turns = []
    for name, entry in [("a.gguf", {}), other] * 2:
        serve(server, name, **entry)
        turns.append(runner().ask("a"))
    assert turns[0].answer != turns[1].answer
    assert (turns[2:], turns[1].model, len(server.requests)) == (turns[:2], other[0], 2)


def test_a_run_can_be_made_from_the_cache_with_no_server(runner):
    with Server() as gone:
        serve(gone, "a.gguf")
        first = runner(url=gone.url).ask("a")
    assert runner(url=gone.url).ask("a") == first


@pytest.mark.parametrize(("now", "requests"), [("a.gguf", 1), ("b.gguf", 2)])
def test_a_reply_under_the_request_s_key_alone_is_served_for_its_model(
    server, runner, file, now, requests
):
    serve(server, "a.gguf")
    runner().ask("a")
    open_cache(file).query("UPDATE replies SET key = substr(key, 1, 32)")  # as first released
    serve(server, now)
    assert (runner().ask("a").model, len(server.requests)) == (now, requests)


def test_a_reply_that_cannot_be_stored_is_still_the_answer(server, runner, file, caplog):
    agent = runner()
    agent.ask("a")
    open_cache(file).query("PRAGMA query_only = 1")
    assert [agent.ask(text).answer for text in "abc"] == ["done"] * 3
    assert (len(server.requests), caplog.text.count("not being cached")) == (3, 1)


def test_a_model_retrained_at_the_same_path_is_asked_afresh(server, runner, tmp_path):
    (weights := tmp_path / "tuned.gguf").touch()
    serve(server, "tuned")
    server.routes["/props"] = {"model_path": str(weights)}
    for written in (1000, 1000, 2000):
        os.utime(weights, (written, written))
        runner().ask("a")
    assert len(server.requests) == 2
