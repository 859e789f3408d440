"""SOAK_EVENTS=10000 pytest -s tests/shells/test_daemon_soak.py runs this at full size."""

import os
import socket
import struct
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.daemons import Daemon, echo, rest_of
from support.planting import wait_until

EVENTS = int(os.environ.get("SOAK_EVENTS", 1200))


def test_32_clients_get_their_own_answers_through_stalls_resets_and_a_restart(project, server):
    server.default = echo
    outcomes, memory, stalled = [], [], []

    def client(n):
        if n % 100 == 0:
            stalled.append(daemon.send(b"stall"))
        if n % 25 == 0:
            with daemon.send(b"reset\n" if n % 2 else b"rese") as rude:
                rude.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if n % (EVENTS // 4) == 0:
            memory.append(daemon.status("VmRSS"))
        if n == EVENTS // 2:
            server.stop()
            wait_until(lambda: "error" in outcomes)  # of the other clients
            server.start()
        text = f"event {n} {'x' * 2000}"
        said = daemon.ask(f"{text}\n".encode())
        assert said == f"re: {text}\n" or said.startswith(("error: busy: ", "error: error: "))
        outcomes.append(said.split(": ")[1] if said.startswith("error: ") else "answered")

    def open_files():
        return len(list(Path(f"/proc/{daemon.process.pid}/fd").iterdir()))

    with Daemon(project, LYMAN_CLIENT_TIMEOUT=2) as daemon, ThreadPoolExecutor(32) as clients:
        list(clients.map(client, range(EVENTS)))
        assert all(rest_of(each).startswith("error: refused: Waited") for each in stalled)
        memory.append(daemon.status("VmRSS"))
        wait_until(lambda: open_files() < 16)
        assert daemon.ask(b"last\n") == "re: last\n"
        daemon.process.terminate()
        assert daemon.process.wait(60) == 0

    print(Counter(outcomes), "KiB at each quarter:", memory)
    assert len(outcomes) == EVENTS
    assert outcomes.count("answered") > EVENTS * 0.9
    assert memory[-1] - memory[1] < 1500  # less than the text of the events in between
    assert "Traceback" not in daemon.log
