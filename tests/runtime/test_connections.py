"""HTTPS, proxies, redirects, and hanging up on a server when a turn is cancelled."""

import os
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme
from my_agent.lyman.model import on_delta
from my_agent.lyman.model.wire import transport
from my_agent.lyman.scope import Cancellation, Cancelled
from support.agents import runner_with
from support.server import Raw, Server, event

FAR = "model.test"


@pytest.fixture(autouse=True)
def closed_network(monkeypatch):
    """No proxy is set, and the one name that is not local leads to loopback too."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: resolve("127.0.0.1", *rest))
    monkeypatch.setattr(transport, "_idle", [])
    transport._tls.cache_clear()
    yield
    transport._tls.cache_clear()


@pytest.fixture
def secure(monkeypatch, tmp_path):
    """An HTTPS server, whose authority is trusted through SSL_CERT_FILE."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", FAR).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with Server(tls=context) as secure:
        yield secure


def far(server):
    return server.url.replace("127.0.0.1", FAR)


def test_https_works_blocking_and_streamed_on_one_connection(secure):
    answers = [runner_with(secure.url, stream=each).ask("go").answer for each in (False, True)]
    assert (answers, secure.connections) == (["done", "done"], 1)


@pytest.mark.parametrize("fault", ["authority", "name"])
def test_a_wrong_certificate_gets_no_request(secure, monkeypatch, fault):
    if fault == "authority":
        monkeypatch.delenv("SSL_CERT_FILE")
    url = secure.url.replace("127.0.0.1", "other.test") if fault == "name" else secure.url
    assert "No secure connection" in runner_with(url).ask("go").error
    assert secure.requests == []


def test_https_to_a_plain_server_says_to_use_http(server):
    assert (
        "use http://" in runner_with(server.url.replace("http", "https"), timeout=5).ask("go").error
    )


@pytest.mark.parametrize("scheme", ["http://", ""])
@pytest.mark.parametrize("variable", ["HTTP_PROXY", "all_proxy"])
def test_a_far_server_is_reached_through_the_proxy(server, monkeypatch, variable, scheme):
    with Server("by proxy") as proxy:
        monkeypatch.setenv(variable, f"{scheme}127.0.0.1:{proxy.port}")
        assert runner_with(far(server)).ask("go").answer == "by proxy"
    assert proxy.targets == [f"{far(server)}/chat/completions"]


def test_https_is_tunnelled_so_that_the_proxy_sees_no_key(secure, monkeypatch):
    with Server() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{proxy.port}")
        assert runner_with(far(secure), api_key="sk-secret").ask("go").answer == "done"
    assert (proxy.targets, proxy.headers) == ([f"{FAR}:{secure.port}"], [])


def test_no_proxy_is_honoured(server, monkeypatch):
    with Server() as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"127.0.0.1:{proxy.port}")
        monkeypatch.setenv("NO_PROXY", f"elsewhere.test,{FAR}")
        assert (runner_with(far(server)).ask("go").answer, proxy.connections) == ("done", 0)


@pytest.mark.parametrize("scheme", ["http", "gopher"])
def test_a_proxy_that_is_down_or_miswritten_is_named_as_the_cause(
    server, monkeypatch, waits, scheme
):
    with Server() as gone:
        monkeypatch.setenv("HTTP_PROXY", f"{scheme}://me:hunter22@127.0.0.1:{gone.port}")
    failed = runner_with(far(server)).ask("go").error
    assert ("proxy" in failed, "hunter22" in failed) == (True, False)


@pytest.mark.parametrize("status", [301, 307])
def test_a_redirect_is_reported_and_not_followed(server, status):
    with Server() as other:
        server.play(Raw("", status, headers={"Location": f"{other.url}/chat/completions"}))
        failed = runner_with(server.url, api_key="sk-secret").ask("go").error
    assert (other.url in failed, "LYMAN_BASE_URL" in failed, other.connections) == (True, True, 0)


@pytest.mark.parametrize("in_steps", [False, True], ids=["posix", "windows"])
@pytest.mark.parametrize("reused", [False, True], ids=["new", "reused"])
@pytest.mark.parametrize("moment", ["headers", "body", "stream"])
@pytest.mark.parametrize("kind", ["server", "secure"])
def test_a_cancelled_turn_closes_its_request(request, monkeypatch, kind, moment, reused, in_steps):
    monkeypatch.setattr(transport, "READS_IN_STEPS", in_steps)
    server = request.getfixturevalue(kind)
    waiting, hung_up, cancellation = threading.Event(), threading.Event(), Cancellation()

    def stall():
        [connection] = server._sockets
        waiting.set()
        try:
            connection.recv(1)
        finally:
            hung_up.set()

    def body():
        yield event({"content": "Pa"}) if moment == "stream" else '{"choices": ['
        stall()

    deltas = []
    runner = runner_with(
        server.url,
        [],
        lambda circuit: circuit.after("request", on_delta(deltas.append)),
        stream=moment == "stream",
    )
    if reused:
        runner.ask("first")
    server.play((lambda _: stall() or "late") if moment == "headers" else Raw(body()))
    begun = runner.agent.new_conversation().with_user_message("go")
    with ThreadPoolExecutor(1) as pool:
        turn = pool.submit(runner.run, begun, cancellation=cancellation)
        assert waiting.wait(60)
        cancellation.cancel()
        assert hung_up.wait(60)
        assert isinstance(turn.exception(60), Cancelled)
    assert (server.connections, "notice" in [delta.kind for delta in deltas]) == (1, False)
    assert runner.ask("again").answer == "done"


def test_reading_in_steps_waits_out_a_slow_reply_and_keeps_the_timeout(server, monkeypatch):
    monkeypatch.setattr(transport, "READS_IN_STEPS", True)
    release = threading.Event()
    server.play(lambda _: release.wait(0.5) or "slow", lambda _: release.wait(60) and "late")
    assert runner_with(server.url).ask("go").answer == "slow"
    assert "LYMAN_TIMEOUT" in runner_with(server.url, timeout=0.3).ask("go").error
    release.set()


def test_after_a_burst_only_a_few_connections_stay_open(server, monkeypatch):
    monkeypatch.setattr(transport, "MAX_IDLE", 2)
    together, runner = threading.Barrier(5, timeout=60), runner_with(server.url)

    def answer_together(body):
        together.wait()
        return "done"

    server.default = answer_together
    with ThreadPoolExecutor(5) as threads:
        for _ in range(2):
            assert [turn.answer for turn in threads.map(runner.ask, "abcde")] == ["done"] * 5

    assert server.connections == 5 + 3
