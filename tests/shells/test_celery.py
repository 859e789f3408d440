"""CELERY_EVENTS=1000 runs the test that kills a worker at full size."""

import json
import os
import time
from collections import Counter

import pytest
from support.daemons import (
    ENV_FILE,
    LEAKING_TOOLS,
    SECRETS,
    TOOLS,
    WRITING_TOOLS,
    Gate,
    echo,
    leaks,
    text_in,
)
from support.planting import wait_until
from support.server import Server, call, error, reply
from support.workers import PASSWORD, Cluster

EVENTS = int(os.environ.get("CELERY_EVENTS", 150))
WORKER = ("-m", "celery", "-A", "my_agent.worker", "worker")


@pytest.fixture
def cluster(project, server):
    server.default = echo
    project.append("tools.py", TOOLS)
    with Cluster(project) as cluster:
        yield cluster


def asked(server):
    return Counter(text_in(body) for body in server.requests)


def test_delay_takes_only_json_gives_the_result_object_and_tells_tools_the_id(
    cluster, project, server
):
    (worker,) = cluster.start_workers()
    server.play(reply("Hello.", usage=(7, 3)), error(404, "no such model"))
    program = """
import json
from my_agent.worker import handle
for arguments in [["a\\nb"], ["c"], ["call whoami"], ["call whoami", "ticket-7"], [7]]:
    task = handle.delay(*arguments)
    print(json.dumps([task.id, task.get(timeout=60)]))
"""
    lines = project.python("-c", program, **cluster.env).stdout.splitlines()
    ids, (answered, failed, unnamed, named, refused) = zip(*map(json.loads, lines), strict=True)
    assert answered == {
        "outcome": "answered",
        "answer": "Hello.",
        "error": None,
        "rounds": 1,
        "usage": {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10},
        "model": "m",
        "tools": [],
    }
    assert (failed["outcome"], asked(server)["c"]) == ("error", 1)  # a 404 will not pass
    assert (unnamed["answer"], named["answer"]) == (ids[2], "ticket-7")
    assert (refused["outcome"], refused["error"]) == ("refused", "The input must be a string.")
    assert "[ticket-7] whoami returned: ticket-7" in worker.log
    assert PASSWORD not in worker.log

    program = "from my_agent.worker import handle; handle.apply_async(['a'], serializer='pickle')"
    project.python("-c", program, **cluster.env)
    worker.logged("ContentDisallowed")
    assert "a" not in asked(server)


def test_every_event_gets_its_own_answer_although_a_worker_is_killed(cluster, server):
    gate, texts = Gate(), [f"event {n}" for n in range(EVENTS)]
    settings = {"LYMAN_JOBS": 2, "LYMAN_VISIBILITY_TIMEOUT": 2}
    with Server(*[echo] * 5, default=gate) as own_server:
        (doomed,) = cluster.start_workers(LYMAN_BASE_URL=own_server.url, **settings)
        ids = cluster.send(*texts)
        gate.wait_for(2)
        assert len(cluster.queued()) == EVENTS - 5 - 2  # it holds one event for each slot
        cluster.start_workers(2, **settings)
        wait_until(lambda: len(server.requests) > EVENTS // 2)
        doomed.process.kill()
        assert [cluster.result(each)["answer"] for each in ids] == [f"re: {t}" for t in texts]
        gate.open()
    assert set(gate.held) <= asked(server).keys()


def test_a_turn_longer_than_the_visibility_timeout_runs_once_even_through_sigterm(cluster, server):
    server.default = gate = Gate()
    settings = {"LYMAN_JOBS": 1, "LYMAN_VISIBILITY_TIMEOUT": 3}
    (worker,) = cluster.start_workers(**settings)
    (task,) = cluster.send("long")
    gate.wait_for(1)
    worker.process.terminate()
    time_out = time.monotonic() + 4.5
    cluster.start_workers(**settings)  # it would take the event, were that handed out again
    time.sleep(max(time_out - time.monotonic(), 1))
    gate.open()
    assert cluster.result(task)["answer"] == "re: long"
    assert worker.process.wait(60) == 0
    assert gate.held == ["long"]


def test_an_event_outlasts_outages_of_the_model_server_and_of_redis(cluster, server):
    server.default = gate = Gate()
    server.stop()
    (task,) = cluster.send("patient")
    (worker,) = cluster.start_workers(LYMAN_JOBS=1, LYMAN_TRIES=2)
    worker.logged(r"\] waiting: .* is down")  # which does not use up its last try
    server.start()
    gate.wait_for(1)
    cluster.stop_redis()
    worker.logged("Cannot connect to redis")
    gate.open()
    worker.logged("(?s)answered in.*(Failed operation|raised error)")
    cluster.start_redis()
    assert cluster.result(task)["answer"] == "re: patient"
    assert cluster.result(*cluster.send("next"))["answer"] == "re: next"
    assert PASSWORD not in worker.log


def test_poison_events_are_given_up_on_visibly_and_the_worker_goes_on(cluster, server):
    server.default = lambda body: error(500, "oom") if text_in(body) == "bad" else echo(body)
    ids = cluster.send("bad", "call crash", "good")
    (worker,) = cluster.start_workers(LYMAN_JOBS=2, LYMAN_TRIES=2)
    bad, crash, good = map(cluster.result, ids)
    assert bad["outcome"] == crash["outcome"] == "error"
    assert bad["error"] == "Given up after 2 tries. The server answered 500: oom"
    assert crash["error"].startswith("Given up after 2 tries. The worker died")
    assert good["answer"] == "re: good"
    assert asked(server) == {"bad": 2 * 3, "call crash": 2, "good": 1}
    assert all(f"ERROR [{each}] Given up" in worker.log for each in ids[:2])


def test_spawned_processes_answer_and_another_apps_variables_are_ignored(cluster, project):
    project.append("worker.py", 'app.conf.worker_pool_start_method = "spawn"')
    elsewhere = f"redis://:{PASSWORD}@127.0.0.1:{cluster.port}/5"
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        cluster.env[f"CELERY_{name}"] = elsewhere
    (task,) = cluster.send("call whoami")
    assert len(cluster.queued()) == 1
    (worker,) = cluster.start_workers(LYMAN_JOBS=1)
    assert cluster.result(task)["answer"] == task
    assert "whoami returned" in worker.log
    assert list(cluster.redis.info("keyspace")) == ["db0"]


def test_a_worker_hides_secrets_and_stops_only_once_its_tools_have(cluster, project, server):
    project.append("tools.py", WRITING_TOOLS + LEAKING_TOOLS)
    (project.root / ".env").write_text(ENV_FILE)
    server.play(reply("", call("read_env"), call("fetch"), call("slow_write")), "Done.")
    (worker,) = cluster.start_workers(LYMAN_JOBS=1, **SECRETS)
    result = cluster.result(*cluster.send(f"use {SECRETS['SHOP_TOKEN']}"))
    assert [each["status"] for each in result["tools"]] == ["ran", "failed", "timed_out"]
    worker.process.terminate()
    worker.logged("Waiting for slow_write")
    (project.root / "go").touch()
    assert worker.process.wait(60) == 0
    assert (project.root / "written").exists()
    assert "SHOP_TOKEN=[secret]" in worker.log and not leaks(worker.log)


def test_a_worker_that_would_fail_every_event_does_not_start(cluster, project):
    done = project.python(*WORKER, LYMAN_BASE_URL="nowhere", **cluster.env)
    assert done.returncode == 2
    assert "error: 'nowhere' is not a base URL" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "url",
    [
        "",
        "127.0.0.1:1",
        f"redis://:{PASSWORD}/x@127.0.0.1:1/0",
        f"redis://:12#{PASSWORD}@127.0.0.1:1/0",
        f"redis://127.0.0.1:1/0?password={PASSWORD}",
    ],
)
def test_a_missing_or_malformed_broker_url_is_refused_and_not_quoted(url, monkeypatch):
    from my_agent.lyman.host import SetupError
    from my_agent.lyman.shells.celery import event_task, make_app

    monkeypatch.setenv("LYMAN_BROKER_URL", url)
    handle = event_task(make_app("unsent"), make_runner=pytest.fail)
    with pytest.raises(SetupError, match="Set LYMAN_BROKER_URL") as refusal:
        handle.delay("hi")
    assert PASSWORD not in str(refusal.value)


@pytest.mark.live
def test_a_real_model_answers(cluster, live):
    cluster.start_workers(**live)
    assert cluster.result(*cluster.send("what time is it?"))["outcome"] == "answered"
