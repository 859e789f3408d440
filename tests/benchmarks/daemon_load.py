"""CPU for each event in the daemon and the webhook, and how Celery's throughput grows with workers.

Run it with: pytest -s tests/benchmarks/daemon_load.py
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from support.daemons import Daemon, echo
from support.workers import Cluster


def cpu_seconds(daemon):
    fields = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.parametrize("shell", ["daemon", "webhook"])
def test_cpu_for_each_event(project, server, shell):
    server.default, events, runs = echo, 2000, []

    def ask(n):
        if shell == "daemon":
            return daemon.ask(b"%d\n" % n).strip()
        url = f"http://127.0.0.1:{daemon.port}/events"
        return http.post(url, json={"input": str(n)}).json()["answer"]

    with Daemon(project, shell) as daemon, httpx.Client(trust_env=False) as http:
        for _ in range(3):
            before = cpu_seconds(daemon)
            with ThreadPoolExecutor(8) as clients:
                assert list(clients.map(ask, range(events))) == [f"re: {n}" for n in range(events)]
            runs.append((cpu_seconds(daemon) - before) / events)
        print(f"\n{shell}: {min(runs) * 1000:.2f} ms, {daemon.status('VmHWM') / 1024:.0f} MB")


def test_throughput_with_1_2_and_4_workers(project, server):
    slots, seconds, rates = 2, 0.5, {}
    started = []

    def slow(body):
        started.append(time.monotonic())
        time.sleep(seconds)
        return echo(body)

    server.default = slow
    with Cluster(project) as cluster:
        for workers, added in [(1, 1), (2, 1), (4, 2)]:
            cluster.start_workers(added, LYMAN_JOBS=slots)
            texts = [f"event {n}" for n in range(30 * slots * workers)]
            started.clear()
            results = [cluster.result(each)["answer"] for each in cluster.send(*texts)]
            rates[workers] = len(texts) / (time.monotonic() - started[0])
            assert results == [f"re: {text}" for text in texts]
    for workers, rate in rates.items():
        ideal = workers * slots / seconds
        print(f"\n{workers} workers: {rate:.2f} events/s of {ideal:g}, {rate / rates[1]:.2f}x")
