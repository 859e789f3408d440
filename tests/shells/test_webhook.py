import json
import re
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest
from support.daemons import TOOLS, Gate, Webhook, echo, rest_of
from support.planting import wait_until
from support.server import error, reply

JSON = {"Content-Type": "application/json"}
HEAD = b"POST /events HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"


@pytest.fixture
def start(project, server):
    server.default = echo
    project.append("tools.py", TOOLS)
    with ExitStack() as stack:
        yield lambda **variables: stack.enter_context(Webhook(project, **variables))


def test_an_event_of_several_lines_gets_the_result_object(start, server):
    hook = start()
    server.play(reply("Two\nlines.", usage=(7, 3)))
    response = hook.post("first\nsécond")
    assert response.status_code == 200
    assert response.json() == {
        "outcome": "answered",
        "answer": "Two\nlines.",
        "error": None,
        "rounds": 1,
        "usage": {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10},
        "model": "m",
        "tools": [],
    }
    assert server.requests[0]["messages"][-1]["content"] == "first\nsécond"
    assert hook.http.get("/health").json() == {"status": "ok"}
    assert "Listening on http://127.0.0.1:" in hook.log


def test_tools_see_the_id_that_the_sender_chose_or_is_told(start):
    hook = start()
    assert hook.post("call whoami", X_Event_Id="ticket-7").json()["answer"] == "ticket-7"
    response = hook.post("call whoami")
    assert response.json()["answer"] == response.headers["X-Event-Id"] != "ticket-7"


def test_only_an_answer_is_2xx(start, server):
    hook = start()
    server.play(error(404, "no such model"), reply("half", finish="length"))
    for status, outcome in [(502, "error"), (422, "truncated")]:
        response = hook.post("hi")
        assert (response.status_code, response.json()["outcome"]) == (status, outcome)
        assert response.json()["answer"] is None and response.json()["error"]


def test_400_names_what_is_wrong_with_a_body(start, server):
    hook = start()
    for body, why in [
        (b"", "not JSON"),
        (b'{"input": "a"', "not JSON"),
        (b'{"input": "\\ud800"}', "not JSON"),
        (b"[" * 200_000, "nested too deeply"),
        (b'{"input": "caf\xe9"}', "Byte 15 is not UTF-8"),
        (b'["hi"]', "not a JSON object"),
        (b'{"text": "hi"}', 'no field "input"'),
        (b'{"input": "hi", "image": "a.png"}', '"image" is not known'),
        (b'{"input": 7}', "must be a string"),
        (b'{"input": " \\n"}', "empty"),
    ]:
        response = hook.http.post("/events", content=body, headers=JSON)
        assert (response.status_code, response.json()["outcome"]) == (400, "refused")
        assert why in response.json()["error"]
    assert not server.requests
    headers = {"Content-Type": "Application/JSON; charset=utf-8"}
    saved = hook.http.post("/events", content=b'\xef\xbb\xbf{"input": "hi"}\r\n', headers=headers)
    assert saved.json()["answer"] == "re: hi"


def test_413_comes_before_a_large_body_is_read(start, server):
    hook = start()
    with hook.send(HEAD + b"Content-Length: 5000000000\r\n\r\n") as client:
        assert client.recv(99).startswith(b"HTTP/1.1 413")
    before = hook.status("VmHWM")
    chunked = hook.http.post("/events", content=(b" " * 2**20 for _ in range(60)), headers=JSON)
    assert chunked.status_code == 413 and "1 MiB" in chunked.json()["error"]
    assert hook.status("VmHWM") - before < 20_000
    assert not server.requests


def test_with_no_token_a_web_page_cannot_drive_it(start, server):
    hook = start()
    for headers, status in [
        ({"Content_Type": "text/plain"}, 415),
        ({"Content_Type": "text/plain; application/json"}, 415),
        ({"Content_Type": "application/x-www-form-urlencoded"}, 415),
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Host": f"page.example:{hook.port}"}, 403),
        ({"Host": "localhost.page.example"}, 403),
        ({"Host": "127.0.0.1.page.example"}, 403),
        ({"Host": "[bad"}, 403),
    ]:
        assert hook.post("hi", **headers).status_code == status, headers
    preflight = hook.http.options("/events", headers={"Origin": "https://page.example"})
    assert preflight.status_code == 405 and "access-control-allow-origin" not in preflight.headers
    assert not server.requests
    for host in ("localhost", f"LOCALHOST:{hook.port}", f"[::1]:{hook.port}"):
        assert hook.post("hi", Host=host).status_code == 200


def test_with_a_token_only_its_bearer_is_served_and_it_is_never_shown(start, server):
    hook = start(LYMAN_TOKEN="s3cret-token")
    for given in ("", "Bearer", "Bearer s3cret", "Basic s3cret-token", "Bearer é".encode()):
        response = hook.post("hi", Authorization=given)
        assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert "s3cret" not in response.text
    assert hook.post("hi").status_code == 401
    assert not server.requests
    assert hook.post("hi", Authorization="bearer s3cret-token", Host="agent.example").is_success
    assert hook.http.get("/health").is_success
    assert "s3cret" not in hook.log


def test_it_will_not_leave_loopback_without_a_token(project, server):
    # The port is taken, so that even a broken check could not expose anything.
    done = project.run("webhook", LYMAN_HOST="0.0.0.0", LYMAN_PORT=server.port)
    assert done.returncode == 2
    assert re.fullmatch("error: On 0.0.0.0, .*Set LYMAN_TOKEN.*\n", done.stderr)
    done = project.run("webhook", LYMAN_HOST="0.0.0.0", LYMAN_PORT=server.port, LYMAN_TOKEN="t")
    assert "is already in use" in done.stderr


def test_a_full_queue_is_429_and_sigterm_drains(start, server):
    hook = start(LYMAN_JOBS=1, LYMAN_QUEUE=1, LYMAN_CLIENT_TIMEOUT=600)
    server.default = gate = Gate()
    half_a_header, half_a_body = hook.send(HEAD), hook.send(HEAD + b"Content-Length: 9\r\n\r\n{")
    with ThreadPoolExecutor(3) as clients:
        sent = {clients.submit(hook.post, text): text for text in "abc"}
        del sent[(first := next(as_completed(sent)))]
        busy = first.result()
        assert (busy.status_code, busy.json()["outcome"]) == (429, "busy")
        assert int(busy.headers["Retry-After"]) > 0
        assert hook.http.get("/health").is_success
        hook.process.terminate()
        wait_until(lambda: not hook.is_listening())
        assert rest_of(half_a_body).startswith("HTTP/1.1 503")
        assert rest_of(half_a_header) == ""
        gate.open()
        assert all(done.result().json()["answer"] == f"re: {t}" for done, t in sent.items())
    assert hook.process.wait(60) == 0
    assert "Traceback" not in hook.log


def test_stalled_clients_time_out_but_a_slow_turn_does_not(start, server):
    hook, server.default = start(LYMAN_CLIENT_TIMEOUT=1), (gate := Gate())
    slow = hook.send(HEAD + b'Connection: close\r\nContent-Length: 14\r\n\r\n{"input": "a"}')
    gate.wait_for(1)
    hook.send(HEAD + b"Content-Length: 9\r\n\r\n{").close()
    half_a_body = hook.send(HEAD + b"Content-Length: 9\r\n\r\n{")
    assert hook.ask(HEAD) == ""
    assert rest_of(half_a_body).startswith("HTTP/1.1 408")
    gate.open()
    assert json.loads(rest_of(slow).partition("\r\n\r\n")[2])["answer"] == "re: a"
    assert "Traceback" not in hook.log


def test_no_answer_is_crossed_among_many_clients(start):
    hook = start()
    with ThreadPoolExecutor(16) as clients:
        answers = clients.map(lambda n: hook.post(str(n)).json()["answer"], range(200))
    assert list(answers) == [f"re: {n}" for n in range(200)]


def test_a_client_that_sends_everything_before_it_reads_gets_its_413(project):
    with Webhook(project) as hook, closing(HTTPConnection("127.0.0.1", hook.port)) as client:
        headers = {"Content-Type": "application/json", "Connection": "close"}  # as urllib does
        client.request("POST", "/events", b" " * 8_000_000, headers)
        assert client.getresponse().status == 413


@pytest.mark.live
def test_a_real_model_answers(project, live):
    with Webhook(project, **live) as hook:
        assert hook.post("what time is it?").json()["outcome"] == "answered"
