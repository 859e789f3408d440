import json

import pytest
from support.daemons import Gate, Process, echo, text_in
from support.planting import wait_until
from support.server import error
from support.workers import PASSWORD, Cluster

BATCH = ("items.txt", "--out", "out.jsonl", "--jobs", "8")
TEXTS = [f"item {n}" for n in range(40)]
NOBODY = "demo"  # the batch's own model, whose answers would show


@pytest.fixture
def cluster(project):
    (project.root / "items.txt").write_text("\n".join(TEXTS))
    with Cluster(project) as cluster:
        yield cluster


def answers(project):
    lines = (project.root / "out.jsonl").read_text().splitlines()
    return sorted(json.loads(line)["answer"] or "" for line in lines)


def test_batch_spreads_its_items_over_the_workers_and_resumes(cluster, project, server):
    workers = cluster.start_workers(2, LYMAN_JOBS=2)
    server.default = lambda body: error(400, "no") if text_in(body) == "item 7" else echo(body)
    done = project.run("batch", *BATCH, LYMAN_BASE_URL=NOBODY, **cluster.env)
    assert (done.returncode, len(server.requests)) == (1, 40), done.stderr
    assert all("answered in" in worker.log for worker in workers)

    server.default = echo
    done = project.run("batch", *BATCH, LYMAN_BASE_URL=NOBODY, **cluster.env)
    assert (done.returncode, len(server.requests)) == (0, 41), done.stderr
    assert answers(project) == sorted(f"re: {text}" for text in TEXTS)
    assert max(map(cluster.redis.ttl, cluster.redis.keys("celery-task-meta-*"))) <= 3600


def test_batch_stops_with_a_message_when_the_workers_are_gone(cluster, project, server):
    cluster.env["LYMAN_VISIBILITY_TIMEOUT"] = 2
    server.play(*[echo] * 10)
    server.default = gate = Gate()
    (worker,) = cluster.start_workers(LYMAN_JOBS=1)
    with Process(project, "my_agent.batch", *BATCH, **cluster.env) as batch:
        gate.wait_for(1)
        wait_until(lambda: len(answers(project)) == 10)
        worker.process.kill()
        assert batch.process.wait(60) == 2
    gate.open()
    assert "Start one with: celery -A my_agent.worker worker" in batch.log
    assert "Traceback" not in batch.log


def test_batch_says_when_redis_cannot_be_used_and_keeps_the_password_to_itself(cluster, project):
    wrong = cluster.env["LYMAN_BROKER_URL"].replace(PASSWORD, f"{PASSWORD}-not")
    refused = project.run("batch", *BATCH, LYMAN_BROKER_URL=wrong)
    cluster.stop_redis()
    for done in (refused, project.run("batch", *BATCH, **cluster.env)):
        assert done.returncode == 2
        assert done.stderr.startswith(f"error: Redis at 127.0.0.1:{cluster.port} cannot be used")
        assert PASSWORD not in done.stderr


def test_rows_are_done_only_for_the_workers_agent_and_may_be_chats(cluster, project, server):
    chat = [{"role": role, "content": role} for role in ("user", "assistant", "user", "assistant")]
    (project.root / "chat.jsonl").write_text(json.dumps({"messages": chat}))
    arguments = ("chat.jsonl", "--out", "out.jsonl")
    server.default = "ok"
    assert project.run("batch", *arguments).returncode == 0
    cluster.start_workers(LYMAN_JOBS=1, LYMAN_TEMPERATURE=0.5)
    done = project.run("batch", *arguments, **cluster.env)
    assert (done.returncode, "changed: parameters." in done.stderr) == (2, True), done.stderr
    assert project.run("batch", *arguments, "--redo", **cluster.env).returncode == 0
    assert [request["messages"][1:] for request in server.requests] == [chat[:3]] * 2
