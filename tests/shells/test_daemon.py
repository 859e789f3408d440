import re
import select
import signal
import socket
import struct
from contextlib import ExitStack

import pytest
from support.daemons import TOOLS, Daemon, Gate, Process, echo, rest_of
from support.parts import splice_into
from support.planting import ROOT, wait_until
from support.server import call, error, reply

MIB = 2**20


@pytest.fixture
def start(project, server):
    server.default = echo
    project.append("tools.py", TOOLS)
    with ExitStack() as stack:
        yield lambda **variables: stack.enter_context(Daemon(project, **variables))


def reset(client):
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()


def test_each_line_gets_a_reply_from_a_fresh_conversation(start, server):
    daemon = start()
    for line in ("one", "twö"):
        assert daemon.ask(f"{line}\n".encode()) == f"re: {line}\n"
    assert [len(body["messages"]) for body in server.requests] == [2, 2]
    assert "Listening on 127.0.0.1:" in daemon.log


def test_a_line_is_the_same_however_it_is_saved_or_split(start):
    daemon = start()
    assert daemon.ask(b"\xef\xbb\xbfhi\r\n\r\n") == "re: hi\n"
    client = daemon.send(b"h\xc3")
    assert daemon.ask(b"another\n") == "re: another\n"
    client.sendall(b"\xa9")
    client.shutdown(socket.SHUT_WR)  # with no newline
    assert rest_of(client) == "re: hé\n"


def test_events_calls_and_outcomes_are_logged_under_the_id_that_tools_see(start):
    daemon = start()
    first, second = (daemon.ask(b"call whoami\n").strip() for _ in range(2))
    assert first != second
    lines = [line.partition("] ")[2] for line in daemon.log.splitlines() if f"[{first}]" in line]
    assert lines[:3] == ["event: call whoami", "whoami called: {}", f"whoami returned: {first}"]
    assert lines[3].startswith("answered in ")


def test_the_log_tells_of_a_fallback_and_holds_no_key(start, project, server):
    splice_into(project, 'fallback("spare")', "from .lyman.parts.fallback import fallback")
    server.play(error(400, "no"), "It is sk-0123456789.")
    daemon = start(LYMAN_API_KEY="sk-0123456789")
    daemon.ask(b"hi\n")
    daemon.logged(r"fell back to spare\n.*It is \[API key\]")
    assert "sk-0123456789" not in daemon.log


def test_a_server_with_its_own_name_for_the_model_is_no_fallback(start, server):
    server.play({**reply("Hello."), "model": "weights.gguf"})
    daemon = start()
    daemon.ask(b"hi\n")
    daemon.logged("answered")
    assert "fell back" not in daemon.log


def test_escape_sequences_reach_neither_the_client_nor_the_log(start, server):
    daemon = start()
    server.play("a\x1b[2J\nb")
    assert daemon.ask(b"\x1b]0;x\x07\n") == "a\\x1b[2J\nb\n"
    assert "\x1b" not in daemon.log
    assert all(re.match(r"\d{4}-", line) for line in daemon.log.splitlines())


def test_what_is_not_an_event_is_refused_and_never_reaches_the_model(start, server):
    daemon = start()
    for data, why in [
        (b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\ndelete everything\n", "HTTP request"),
        (b"GET /delete%20it HTTP/1.0\r\n\r\n", "HTTP request"),
        (b"caf\xe9\n", "Byte 4 is not UTF-8"),
        ("hi\n".encode("utf-16-le"), "UTF-16"),
        (b" \n", "empty"),
        (b"x" * (MIB + 1) + b"\n", "longer than 1 MiB"),
    ]:
        assert re.fullmatch(f"error: refused: .*{why}.*\n", daemon.ask(data))
    assert not server.requests
    assert daemon.ask(b"why GET / HTTP/1.1\n") == "re: why GET / HTTP/1.1\n"
    assert daemon.ask(b"x" * MIB + b"\r\n") == f"re: {'x' * MIB}\n"


def test_an_endless_line_is_refused_without_being_kept(start):
    daemon = start()
    before, client = daemon.status("VmHWM"), daemon.send()
    for _ in range(100):
        client.sendall(b"x" * MIB)
    assert "longer than 1 MiB" in rest_of(client)
    assert daemon.status("VmHWM") - before < 20_000


def test_further_lines_are_never_dropped_in_silence(start, server):
    daemon, server.default = start(), (gate := Gate())
    together, apart = daemon.send(b"a\nb\n"), daemon.send(b"a\n")
    gate.wait_for(2)
    apart.sendall(b"b\n" * 1000)
    gate.open()
    for client in (together, apart):
        assert re.fullmatch("re: a\nerror: refused: Only the first line .*\n", rest_of(client))
    assert gate.held == ["a", "a"]


def test_an_unanswered_turn_replies_with_its_outcome_and_the_daemon_goes_on(start, server, project):
    project.append(
        "agent.py",
        "import sys\n"
        "leave = relay_worker(lambda c: sys.exit(4) if 'exit' in str(c.messages) else c)\n"
        "AGENT = AGENT.replace(circuit=lambda *a: circuit(*a).after('source', leave))",
    )
    daemon = start(LYMAN_MAX_ROUNDS=2)
    server.play(*[error(500, "out of\nmemory")] * 3, *[reply("", call("whoami"))] * 2)
    server.play(reply("half an ans", finish="length"))
    assert daemon.ask(b"a\n") == "error: error: The server answered 500: out of memory\n"
    assert daemon.ask(b"b\n").startswith("error: runaway: ")
    assert daemon.ask(b"c\n").startswith("error: truncated: ")
    assert daemon.ask(b"exit\n") == "error: error: SystemExit: 4\n"
    assert daemon.ask(b"d\n") == "re: d\n"


def test_four_run_at_once_a_bounded_number_wait_and_the_rest_are_told_busy(start, server):
    daemon, server.default = start(LYMAN_QUEUE=2), (gate := Gate())
    clients = {daemon.send(b"%d\n" % n): n for n in range(7)}
    (last,), _, _ = select.select(list(clients), [], [], 60)
    del clients[last]
    assert re.match("error: busy: .*4 running and 2 waiting", rest_of(last))
    gate.wait_for(4)
    assert len(gate.held) == 4
    gate.open()
    assert all(rest_of(client) == f"re: {n}\n" for client, n in clients.items())


def test_stalled_clients_hold_no_slot_however_many_there_are(start):
    daemon = start(LYMAN_JOBS=1, LYMAN_QUEUE=0, LYMAN_CLIENT_TIMEOUT=600)
    with ExitStack() as stack:
        stalled = [stack.enter_context(daemon.send(b"never fini")) for _ in range(520)]
        assert daemon.ask(b"hi\n") == "re: hi\n"
        assert rest_of(stalled[0]).startswith("error: busy: Too many connections")


def test_a_stalled_client_times_out(start, server):
    daemon = start(LYMAN_CLIENT_TIMEOUT=0.2)
    assert daemon.ask(b"no newline").startswith("error: refused: Waited 0.2 seconds for a line")
    assert not server.requests


def test_clients_that_reset_or_do_not_read_harm_nobody(start, server):
    daemon, server.default = start(LYMAN_JOBS=1), (gate := Gate())
    server.play("x" * 20 * MIB)
    with daemon.send(b"never reads\n"):
        daemon.logged("answered")
        reset(daemon.send(b"half a li"))
        client = daemon.send(b"gone\n")
        gate.wait_for(1)
        reset(client)
        gate.open()
        assert daemon.ask(b"hi\n") == "re: hi\n"
    assert gate.held == ["gone", "hi"]
    assert "Traceback" not in daemon.log


def test_a_long_reply_arrives_whole(start, server):
    server.play("x" * 8 * MIB)
    assert len(start().ask(b"hi\n")) == 8 * MIB + 1


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_accepting_finishes_the_events_in_hand_and_exits_0(start, server, stop):
    daemon = start(LYMAN_JOBS=1, LYMAN_QUEUE=1, LYMAN_CLIENT_TIMEOUT=600)
    server.default = gate = Gate()
    stalled, running = daemon.send(b"sta"), daemon.send(b"a\n")
    gate.wait_for(1)
    waiting = daemon.send(b"b\n")
    assert "busy" in daemon.ask(b"c\n")
    daemon.process.send_signal(stop)
    assert rest_of(stalled).startswith("error: busy: The server is stopping")
    # Only now, as asyncio logs a traceback for a client that connects just as it closes.
    wait_until(lambda: not daemon.is_listening())
    daemon.process.terminate()  # a second SIGTERM changes nothing
    gate.open()
    assert (rest_of(running), rest_of(waiting)) == ("re: a\n", "re: b\n")
    assert daemon.process.wait(60) == 0
    assert "Traceback" not in daemon.log


def test_a_second_ctrl_c_does_not_wait(start, server):
    daemon, server.default = start(), (gate := Gate())
    with daemon.send(b"a\n"):
        gate.wait_for(1)
        daemon.process.send_signal(signal.SIGINT)
        daemon.logged("Stopping")
        daemon.process.send_signal(signal.SIGINT)
        assert daemon.process.wait(60) == -signal.SIGINT
    gate.open()


def test_a_port_in_use_or_a_bad_setting_is_one_clear_line(project, server):
    for variables, message in [
        ({"LYMAN_PORT": server.port}, f"Port {server.port} on 127.0.0.1 is already in use"),
        ({"LYMAN_PORT": "http"}, "LYMAN_PORT must be a whole number"),
        ({"LYMAN_PORT": 0, "LYMAN_JOBS": 0}, "LYMAN_JOBS must be a whole number of 1 or more"),
    ]:
        done = project.run("daemon", **variables)
        assert done.returncode == 2
        assert re.fullmatch(f"error: {message}.*\n", done.stderr)


def test_the_folder_watcher_in_the_docs_answers_every_file(project, server):
    page = (ROOT / "docs" / "daemon.md").read_text()
    source = re.search(r"```python\n(# src/my_agent/watcher.py\n.*?)```", page, re.S)[1]
    (project.package / "watcher.py").write_text(source)
    (inbox := project.root / "inbox").mkdir()
    for n in range(20):
        (inbox / f"{n}.txt").write_text(f"ticket\n{n}")
    (inbox / "latin.txt").write_bytes(b"caf\xe9")
    server.default = echo
    with Process(project, "my_agent.watcher", LYMAN_QUEUE=1) as watcher:
        wait_until(lambda: not list(inbox.glob("*.txt")))
        watcher.process.terminate()
        assert watcher.process.wait(60) == 0
    assert all((inbox / f"{n}.answer").read_text() == f"re: ticket\n{n}\n" for n in range(20))
    assert "not UTF-8" in (inbox / "latin.answer").read_text()


@pytest.mark.live
def test_a_real_model_answers(project, live):
    with Daemon(project, **live) as daemon:
        assert not daemon.ask(b"what time is it?\n").startswith("error:")
