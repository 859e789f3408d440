"""A project planted from the first release updates to today's, and keeps all that it has."""

import io
import json
import shutil
import subprocess
import tarfile
from dataclasses import dataclass

import httpx
import pytest
import yaml
from support.daemons import Daemon
from support.planting import PACKAGE, ROOT, Site, commit_all, git, plant, snapshot
from support.server import Server, call, reply
from support.terminal import Terminal

RELEASE = "f7bc9af"
MANAGED = "template/src/{{ package_name }}/lyman/"
BATCH = ("batch", "items.csv", "--out", "results.jsonl")
CACHED = """
from my_agent.agent import AGENT
from my_agent.lyman.parts.cache import cached
from my_agent.lyman.runner import Runner

def with_cache(circuit):
    return circuit.wrap("send", cached("replies.sqlite"))

print(Runner(AGENT.from_env(), with_cache).ask("Remember this.").answer)
"""


def tells_the_time(body):
    return (
        "It is late." if body["messages"][-1]["role"] == "tool" else reply("", call("current_time"))
    )


def passes(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def owned_files(site):
    paths = git(site.root, "ls-files", "--", ":!src/my_agent/lyman", ":!.copier-answers.yml")
    return {path: (site.root / path).read_bytes() for path in paths.splitlines()}


@dataclass
class Released:
    site: Site  # as the release left it, with its stored files
    server: Server


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A project of the release, in use. Its template has since moved on to today's files."""
    folder = tmp_path_factory.mktemp("release")
    template, root = folder / "template", folder / "my-agent"
    archive = ["git", "archive", RELEASE, "copier.yml", "extensions", "template"]
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(archive, cwd=ROOT))) as files:
        files.extractall(template, filter="data")
    commit_all(template, "The release")
    plant(template, root, archetype="repl", extras=["script", "daemon", "webhook", "batch"])
    for name in ("extensions", "template"):
        shutil.rmtree(template / name)
    snapshot(template)

    with Server(default=tells_the_time) as server:
        site = Site(root, server.url)
        (root / "items.csv").write_text("id,input\nT-1,What time is it?\n")
        passes(site.run("script", "--session", "work", "First.", LYMAN_TRACE="old.jsonl"))
        passes(site.run(*BATCH))
        passes(site.python("-c", CACHED))
        site.commit()
        yield Released(site, server)


def copy_of(site, folder):
    return Site(shutil.copytree(site.root, folder / "my-agent"), site.base_url)


@pytest.fixture(scope="module")
def updated(released, tmp_path_factory):
    """The project after its own, old `lyman update`."""
    site = copy_of(released.site, tmp_path_factory.mktemp("updated"))
    site.said = site.ok("update")
    return site


@pytest.fixture
def requests(released):
    """What the model is sent during this test."""
    released.server.requests.clear()
    return released.server.requests


def test_its_own_command_updates_it_cleanly(released, updated):
    states = updated.states()

    assert "Updated." in updated.said and "UU" not in updated.status()
    assert "uv add 'filelock>=4.7' 'openpyxl>=3.1'" in updated.said
    assert 'set requires-python = ">=3.15"' in updated.said
    assert {state for _, state in states.values()} == {"pristine", "available"}
    assert "retired" not in {role for role, _ in states.values()}
    assert states["lab"] == states["bulk/rows"] == ("managed", "pristine")
    assert owned_files(updated) == owned_files(released.site)
    assert len((updated.root / ".copier-answers.yml").read_text().splitlines()) < 80


def test_it_passes_its_own_checks(updated):
    passes(updated.python("-m", "pytest", "-q", PYTEST_DISABLE_PLUGIN_AUTOLOAD=1))
    passes(updated.python("-m", "ruff", "check"))
    passes(updated.python("-m", "mypy", PYTHONPATH=""))


def test_its_turns_and_tests_need_no_new_package(updated, tmp_path):
    for name in ("filelock", "numpy", "openpyxl"):
        (tmp_path / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})\n")
    lacking = {"PYTHONPATH": f"{updated.root / 'src'}:{tmp_path}"}

    assert passes(updated.run("script", "Hello.", **lacking)) == "It is late.\n"
    passes(updated.python("-m", "pytest", "-q", PYTEST_DISABLE_PLUGIN_AUTOLOAD=1, **lacking))


def test_its_trace_replays_and_shows(updated, requests):
    assert "Nothing differs" in updated.ok("replay", "old.jsonl")
    assert "1 turn" in updated.ok("view", "old.jsonl")
    assert not requests


def test_its_session_goes_on(updated, requests):
    passes(updated.run("script", "--session", "work", "Second."))

    said = [message["content"] for message in requests[0]["messages"]]
    assert said.index("First.") < said.index("It is late.") < said.index("Second.")


def test_its_cache_still_answers(updated, requests):
    assert passes(updated.python("-c", CACHED)) == "It is late.\n"

    # The second round's request holds the time, so only the first can be the same again.
    assert all(request["messages"][-1]["role"] == "tool" for request in requests)


def test_its_batch_does_only_what_is_new(updated, requests):
    with (updated.root / "items.csv").open("a") as items:
        items.write("T-2,And now?\n")

    passes(updated.run(*BATCH))

    rows = [json.loads(line) for line in (updated.root / "results.jsonl").read_text().splitlines()]
    assert [(row["id"], row["answer"]) for row in rows] == [(f"T-{n}", "It is late.") for n in "12"]
    assert {request["messages"][1]["content"] for request in requests} == {"And now?"}


def test_its_repl_shows_a_turn_through_its_own_display(updated):
    terminal = Terminal(updated)
    try:
        terminal.say("What time is it?")
        shown = terminal.text
    finally:
        terminal.close()

    assert "current_time" in shown and "It is late." in shown
    assert "display" not in shown.lower() and "Error" not in shown


def test_its_daemon_and_webhook_answer(updated):
    with Daemon(updated) as daemon:
        assert daemon.ask(b"What time is it?\n") == "It is late.\n"
    with Daemon(updated, "webhook") as webhook:
        url = f"http://127.0.0.1:{webhook.port}/events"
        response = httpx.post(url, json={"input": "What time is it?"}, trust_env=False, timeout=60)
        assert response.json()["answer"] == "It is late."


def test_plain_copier_migrates_it_and_a_moved_edit_is_never_passed_over(released, tmp_path):
    site = copy_of(released.site, tmp_path)
    site.append("lyman/model/transport.py", "MINE = 1")
    site.append("lyman/database.py", "MINE = 1")
    site.ok("eject", "database")
    site.commit()
    first = site.answers()["ledger"]

    said = site.update("HEAD")

    assert "UU" not in site.status() and owned_files(site) == owned_files(released.site)
    assert "model/transport.py. Its code is now in lyman/model/wire/transport.py" in said
    assert "no longer uses it. Its code is now in lyman/host/database.py" in said
    passes(site.python("-m", "pytest", "-q", PYTEST_DISABLE_PLUGIN_AUTOLOAD=1))
    assert site.refused("doctor", code=1).count("no longer runs: that code is now in") == 2
    assert "+MINE = 1" in site.ok("diff", "src/my_agent/lyman/model/transport.py")

    site.commit()
    assert site.refused("update", code=1).count("no longer runs") == 2
    ledger = site.answers()["ledger"]
    assert ledger["format"] == 2 and ledger["answers"] == first["answers"]
    assert [*ledger["retired"]] == ["src/my_agent/lyman/model/transport.py"]
    for role in ("owned", "ejected"):
        for path, fork in first[role].items():
            assert ledger[role][path] == {key: fork[key] for key in ("version", "checksum")}


def test_every_released_file_that_has_gone_has_its_new_place_on_record():
    moved = yaml.safe_load((ROOT / "extensions/moved.yml").read_text())
    listed = git(ROOT, "ls-tree", "-r", "--name-only", RELEASE, "--", MANAGED).splitlines()
    released = {path.removeprefix(MANAGED) for path in listed}
    gone = {path for path in released if not (PACKAGE / "lyman" / path).is_file()}
    places = {place for each in moved.values() for place in each}

    assert len(released) > 100
    assert gone - moved.keys() == set(), "Add these to extensions/moved.yml"
    assert not [path for path in moved if (PACKAGE / "lyman" / path).exists()]
    assert not [place for place in places if not (PACKAGE / "lyman" / place).is_file()]
    # A folder that an update leaves behind would hide a new module of its name.
    folders = {path.removesuffix("/__init__.py") for path in gone}
    assert not [folder for folder in folders if (PACKAGE / "lyman" / f"{folder}.py").exists()]
