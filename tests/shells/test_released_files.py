"""The owned shells and display/ of the first release, on today's managed code."""

import json

import pytest
from support.daemons import WRITING_TOOLS, Webhook
from support.planting import PACKAGE, ROOT, git
from support.server import call, reply

RELEASE = "f7bc9af"


@pytest.fixture
def released(project):
    folder = PACKAGE.relative_to(ROOT).as_posix()
    owned = [f"{folder}/{name}" for name in ("display/", "repl.py", "script.py", "webhook.py")]
    for path in git(ROOT, "ls-tree", "-r", "--name-only", RELEASE, *owned).splitlines():
        source = git(ROOT, "show", f"{RELEASE}:{path}")
        (project.package / path.removeprefix(f"{folder}/")).write_text(source, encoding="utf-8")
    project.append("tools.py", WRITING_TOOLS)
    return project


def test_they_show_a_turn_and_share_a_session(released, server):
    server.play(reply("", call("current_time"), reasoning="hm"), reply("A", usage=(7, 3)), "B")
    shown = released.run("repl", "--session=work", stdin="a\n").stdout
    assert all(each in shown for each in ("\nhm\n⚙ current_time", "\nm\nA\n", "7 tokens in"))
    assert released.run("script", "--session=work", "b").stdout == "B\n"
    with Webhook(released) as hook:
        hook.send_event(session="work", input="c")
    said = [message["content"] for message in server.requests[-1]["messages"]]
    assert said[-4:] == ["A", "b", "B", "c"]


def test_a_script_that_cannot_take_decisions_does_not_pause(released, server):
    server.play(reply("", call("refund", order=1)))
    done = released.run("script", "--session=work", "--json", "go")
    assert json.loads(done.stdout)["outcome"] == "unapproved"
    assert released.run("script", "--session=work", "again").returncode == 0
