"""A real Redis on a loopback port, Celery workers on it, and a way to send them events."""

import json
import shutil
import subprocess
from contextlib import ExitStack, suppress

import pytest
import redis

from .daemons import Process
from .planting import free_port, wait_until

PASSWORD = "pa55word-of-redis"

SEND = """
import json, sys
from my_agent.worker import handle
print(json.dumps([handle.delay(text).id for text in json.load(sys.stdin)]))
"""


class Cluster(ExitStack):
    """Leaving it ends Redis and every worker."""

    def __init__(self, project):
        super().__init__()
        if not shutil.which("redis-server"):
            pytest.skip("redis-server is not installed")
        self.project, self.port = project, free_port()
        self.redis = redis.Redis("127.0.0.1", self.port, password=PASSWORD, retry=None)
        self.env = {"LYMAN_BROKER_URL": f"redis://:{PASSWORD}@127.0.0.1:{self.port}/0"}
        self.callback(self.stop_redis)
        self.callback(self.redis.close)
        self.start_redis()

    def start_redis(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--requirepass", PASSWORD]
        self._redis = subprocess.Popen(
            ["redis-server", *options, "--save", ""],
            cwd=self.project.root,
            stdout=subprocess.DEVNULL,
        )

        def is_up():
            with suppress(redis.ConnectionError):
                return self.redis.ping()

        wait_until(is_up)

    def stop_redis(self):
        self._redis.kill()
        self._redis.wait()

    def start_workers(self, count=1, **variables):
        # Not looking for other workers saves a second, and changes nothing that is tested.
        command = ["celery", "-A", "my_agent.worker", "worker", "--without-mingle", "-l", "INFO"]
        workers = [
            self.enter_context(Process(self.project, *command, **self.env | variables))
            for _ in range(count)
        ]
        for worker in workers:
            worker.logged(r" ready\.")
        return workers

    def send(self, *texts):
        """`handle.delay(text)` for each, from a process of its own. Returns the tasks' ids."""
        done = self.project.python("-c", SEND, stdin=json.dumps(texts), **self.env)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def result(self, task_id):
        def finished():
            stored = json.loads(self.redis.get(f"celery-task-meta-{task_id}") or "{}")
            assert stored.get("status") != "FAILURE", stored
            return stored.get("status") == "SUCCESS" and stored["result"]

        return wait_until(finished)

    def queued(self):
        return self.redis.lrange("my_agent.worker", 0, -1)
