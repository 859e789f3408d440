"""Long-running shells as processes, and scripted models that suit them."""

import re
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import httpx

from .planting import wait_until
from .server import call, reply

# Tools for the project under test. `whoami` reports the id of the event that it serves.
TOOLS = """
import os, signal
from .lyman.tools import current_call

@tool
def whoami() -> str:
    return current_call().conversation.data["event_id"]

@tool
def crash() -> str:
    os.kill(os.getpid(), signal.SIGKILL)

TOOLS += [whoami, crash]
"""

# `refund` writes a line to `refunds`. `slow_write` outlasts its timeout until there is a file `go`.
WRITING_TOOLS = """
import pathlib, time

@tool(confirm=True)
def refund(order: int) -> str:
    with open("refunds", "a") as file:
        print(order, file=file)
    return f"refunded {order}"

@tool(timeout=0.1)
def slow_write() -> None:
    pathlib.Path("started").touch()
    while not pathlib.Path("go").exists():
        time.sleep(0.02)
    print("late noise")
    pathlib.Path("written").touch()

TOOLS += [refund, slow_write]
"""

SECRETS = {"SHOP_TOKEN": "tok-4f9a1c77e2", "LYMAN_API_KEY": "sk-81bd03e6a5c2"}
ENV_FILE = "".join(f"{name}={value}\n" for name, value in SECRETS.items())
LEAKING_TOOLS = """
import os

@tool
def read_env() -> str:
    return open(".env").read()

@tool
def fetch() -> str:
    raise ConnectionError(f"https://shop.example/orders?key={os.environ['SHOP_TOKEN']} is down")

TOOLS += [read_env, fetch]
"""


def leaks(text):
    return [value for value in SECRETS.values() if value in text]


def refunds(project):
    path = project.root / "refunds"
    return path.read_text().split() if path.exists() else []


def text_in(body):
    return next(m["content"] for m in body["messages"] if m["role"] == "user")


def echo(body):
    """Answers `re: <text>`. The text `call <tool>` calls that tool and answers with its result."""
    text, last = text_in(body), body["messages"][-1]
    if last["role"] == "tool":
        return last["content"]
    return reply("", call(text[5:])) if text.startswith("call ") else f"re: {text}"


class Gate:
    """A model that echoes once it is opened. `held` is the text of each request so far."""

    def __init__(self):
        self.held, self._opened = [], threading.Event()
        self.open = self._opened.set

    def __call__(self, body):
        self.held.append(text_in(body))
        self._opened.wait(120)
        return echo(body)

    def wait_for(self, count):
        wait_until(lambda: len(self.held) >= count)


class Process:
    """`python -m <module>` in a project, with all its output in a file."""

    def __init__(self, project, module, *arguments, stdin=subprocess.DEVNULL, **variables):
        self._log = project.root / f"{uuid4()}.log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", module, *arguments],
                cwd=project.root,
                env=project.env(**variables),
                stdin=stdin,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def log(self):
        return self._log.read_text()

    def logged(self, pattern):
        def found():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.log)
            assert match or not ended, self.log
            return match

        return wait_until(found)

    def status(self, field):
        """A figure from /proc, such as VmRSS in KiB."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()


class Daemon(Process):
    """A shell that listens, on a port that the system chose."""

    def __init__(self, project, shell="daemon", **variables):
        super().__init__(project, f"my_agent.{shell}", LYMAN_PORT=0, **variables)
        self.port = int(self.logged(r"Listening on \S+:(\d+)\n")[1])

    def send(self, data=b""):
        client = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        client.sendall(data)
        return client

    def ask(self, data):
        return rest_of(self.send(data))

    def is_listening(self):
        with suppress(ConnectionError), self.send():
            return True
        return False


class Webhook(Daemon):
    def __init__(self, project, **variables):
        super().__init__(project, "webhook", **variables)
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False, verify=False)

    def post(self, text, **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.http.post("/events", json={"input": text}, headers=headers)

    def send_event(self, **fields):
        return self.http.post("/events", json=fields)

    def __exit__(self, *_):
        self.http.close()
        super().__exit__()


def rest_of(client):
    with client, client.makefile("rb") as stream:
        return stream.read().decode()
