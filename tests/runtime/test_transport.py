import itertools
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest
from my_agent.lyman.host import SetupError
from my_agent.lyman.model import Model, on_delta, send_with
from my_agent.lyman.pipeline import side_worker
from support.agents import runner_with
from support.server import HANG_UP, Raw, Server, call, error, event, reply, stream
from support.wire_tools import recording_tools

CROWDED = error(500, "Context size has been exceeded.")


def listening(listener):
    return lambda circuit: circuit.after("request", on_delta(listener))


def test_blocking_and_streamed_give_one_conversation_on_one_connection(server):
    turns = []
    for streamed in (False, True):
        server.play(reply("So:", call("add", a=1, b=2), reasoning="hm", usage=(9, 2)), "3")
        turns.append(runner_with(server.url, recording_tools()[0], stream=streamed).ask("go"))
    assert turns[0] == turns[1]
    assert (turns[0].answer, turns[0].usage.prompt_tokens, server.connections) == ("3", 9, 1)


def test_parameters_and_the_key_are_sent_and_the_key_is_never_shown(server):
    server.play(error(401, "Bad key: sk-secret"))
    runner = runner_with(server.url, params={"seed": 1, "top_k": 5}, api_key="sk-secret")
    turn = runner.ask("go")
    messages = [{"role": "user", "content": "go"}]
    assert server.requests == [{"model": "m", "messages": messages, "seed": 1, "top_k": 5}]
    assert server.headers[0]["Authorization"] == "Bearer sk-secret"
    assert "LYMAN_API_KEY" in turn.error
    assert "sk-secret" not in repr(turn) + repr(runner.agent)


@pytest.mark.parametrize(
    "url", ["localhost:11434", "ftp://host", "http://", "http://host:port", "http://me:secret@host"]
)
def test_a_wrong_base_url_is_refused_without_showing_a_secret(url):
    with pytest.raises(SetupError, match="base URL") as raised:
        Model(url, "m")
    assert "secret" not in str(raised.value)


def test_another_transport_keeps_the_round_count():
    swapped = send_with(lambda body: reply("", call("ping")))
    runner = runner_with("demo", recording_tools()[0], lambda c: c.replace("send", swapped))
    turn = runner.ask("go")
    assert (turn.outcome, turn.rounds) == ("runaway", 10)


@pytest.mark.parametrize("fault", [HANG_UP, *[error(code, "no") for code in (408, 429, 500, 502)]])
def test_a_passing_fault_is_tried_twice_more_and_no_tool_runs_again(server, waits, fault):
    tools, ran = recording_tools()
    server.play(reply("", call("ping")), fault, fault, "ok", fault, fault, fault)
    runner = runner_with(server.url, tools)
    assert (runner.ask("go").answer, len(ran)) == ("ok", 1)
    assert waits[0] < waits[1]
    assert (runner.ask("go").outcome, len(server.requests)) == ("error", 7)


def test_retry_after_is_honoured_up_to_a_cap(server, waits):
    for value in ("7", "9999", formatdate(time.time() + 3600, usegmt=True), "soon", "nan"):
        server.play(error(429, "slow down", Retry_After=value), "ok")
        assert runner_with(server.url).ask("go").answer == "ok"
    assert waits[:3] == [7, 30, 30]
    assert all(0 < wait < 1 for wait in waits[3:])


def test_a_loading_model_is_waited_for_but_one_that_failed_to_load_is_not(server, waits):
    notices = []
    server.play(*[error(503, "Loading model")] * 20, "ok", *[error(503, "error loading model")] * 3)
    runner = runner_with(server.url, [], listening(notices.append))
    assert runner.ask("go").answer == "ok"
    assert "Loading model" in notices[0].text
    assert runner.ask("go").outcome == "error"


def test_no_retry_after_text_was_shown(server, waits):
    server.play(Raw([event({"content": "Pa"})]))
    turn = runner_with(server.url, [], listening(lambda _: None), stream=True).ask("go")
    assert (turn.outcome, len(server.requests)) == ("error", 1)


def test_silence_past_the_timeout_says_what_to_raise(server, waits):
    release = threading.Event()
    server.play(lambda _: release.wait(60) and "late")
    turn = runner_with(server.url, timeout=0.3).ask("go")
    release.set()
    assert ("LYMAN_TIMEOUT" in turn.error, waits) == (True, [])


def test_ctrl_c_closes_the_request_and_the_next_turn_works(server):
    def interrupt(delta):
        if delta.text == "more":
            raise KeyboardInterrupt

    server.play(Raw(itertools.repeat(event({"content": "more"}))))
    runner = runner_with(server.url, [], listening(interrupt), stream=True)
    with pytest.raises(KeyboardInterrupt):
        runner.ask("go")
    assert server.abandoned.wait(60)
    assert runner.ask("again").answer == "done"


@pytest.mark.parametrize(
    "chunk",
    [event({"content": "x" * 2**20}), ": " + "x" * 2**20, "x" * 2**20],
    ids=["text", "comment", "blocking"],
)
def test_a_reply_that_never_ends_is_cut(server, chunk):
    server.play(Raw(itertools.repeat(chunk)))
    turn = runner_with(server.url, stream=True).ask("go")
    assert ("128 MiB" in turn.error, len(server.requests)) == (True, 1)


def test_a_response_left_open_after_done_does_not_hold_up_the_answer(server):
    release, ended = threading.Event(), threading.Event()

    def body():
        yield from stream({"content": "ok"}).body
        release.wait(60)
        ended.set()

    server.play(Raw(body()))
    runner = runner_with(server.url, stream=True)
    assert [runner.ask("go").answer, runner.ask("go").answer] == ["ok", "done"]
    assert server.connections == 2 and not ended.is_set()
    release.set()


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_proxy_never_catches_loopback(server, monkeypatch, host):
    with Server() as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url.removesuffix("/v1"))
        turn = runner_with(server.url.replace("127.0.0.1", host)).ask("go")
    assert (turn.answer, proxy.connections) == ("done", 0)


def test_a_worker_s_exception_is_an_error_that_names_it(server):
    def audit(conversation):
        raise KeyError("user")

    turn = runner_with(server.url, [], lambda c: c.after("requeue", side_worker(audit))).ask("go")
    assert (turn.outcome, turn.error) == ("error", "KeyError in worker 'audit': 'user'")


@pytest.mark.parametrize(
    ("key", "shown"),
    [
        ("x", "Key [API key] expired; run ollama signin"),
        ("ollama", "Key x expired; run ollama signin"),
    ],
)
def test_a_short_key_or_a_placeholder_does_not_garble_an_error(server, key, shown):
    server.play(error(400, "Key x expired; run ollama signin"))
    assert shown in runner_with(server.url, api_key=key).ask("go").error


@pytest.mark.parametrize("filler", [0, 950])
def test_a_key_is_hidden_even_if_the_error_escapes_it_or_is_cut_within_it(server, filler):
    key = "sk-" + "Ab3/x" * 20
    quoted = key if filler else key.replace("/", "\\/")
    server.play(Raw(f"{'.' * filler} denied: {quoted}", 401))
    failed = runner_with(server.url, api_key=key).ask("go").error
    assert ("denied: [API key]" in failed, "Ab3" in failed) == (True, False)


@pytest.mark.parametrize(
    "path", ["", "/api", "/api/chat", "/api/generate", "/chat/completions", "/v1/models/", "/v1/v1"]
)
def test_a_base_url_with_the_wrong_end_is_told_the_right_one(server, path):
    failed = runner_with(server.url.removesuffix("/v1") + path).ask("go").error
    assert failed.endswith(f"LYMAN_BASE_URL={server.url}")


@pytest.mark.parametrize("written", ['"sk-secret"', "'sk-secret'", "Bearer sk-secret"])
def test_a_key_is_read_as_it_was_meant(monkeypatch, written):
    monkeypatch.setenv("LYMAN_API_KEY", written)
    assert Model("demo", "m").from_env().api_key == "sk-secret"


def test_a_refused_gif_says_what_to_convert_it_to(server, tmp_path):
    (image := tmp_path / "dot.gif").write_bytes(b"GIF89a")
    server.play(error(400, "invalid image input"))
    assert "PNG or JPEG" in runner_with(server.url).ask("What?", [image]).error


def test_a_kept_connection_that_the_server_closed_is_replaced_with_no_notice(server):
    notices = []
    server.play("one", HANG_UP, "two")
    runner = runner_with(server.url, [], listening(notices.append))
    assert [runner.ask("go").answer for _ in range(2)] == ["one", "two"]
    assert [delta.kind for delta in notices] == ["text", "text"]


def test_requests_that_crowd_each_other_out_go_again_with_fewer_at_once(server):
    everyone, room = threading.Barrier(8), threading.Semaphore(1)

    def first_wave(_):
        everyone.wait(60)
        return CROWDED

    def one_fits(_):
        if not room.acquire(blocking=False):
            return CROWDED
        time.sleep(0.02)
        room.release()
        return "fits"

    server.play(*[first_wave] * 8)
    server.default, runner = one_fits, runner_with(server.url)
    with ThreadPoolExecutor(8) as pool:
        assert [turn.answer for turn in pool.map(runner.ask, "abcdefgh")] == ["fits"] * 8


def test_a_request_that_finds_no_room_even_alone_is_an_overflow(server, waits):
    server.default = CROWDED
    assert (runner_with(server.url).ask("go").outcome, len(server.requests)) == ("overflow", 4)


def test_importing_and_asking_leave_httpx_whole(server):
    assert runner_with(server.url).ask("go").answer == "done"
    assert sys.modules.get("httpx._main", "untouched") is not None
