"""A call that needs approval, in the script and the webhook. The REPL's are in test_repl.py."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.daemons import WRITING_TOOLS, Daemon, Gate, Webhook, refunds
from support.server import call, error, reply


def refund(order):
    return {**call("refund", order=order), "id": f"r{order}"}


@pytest.fixture
def shop(project):
    project.append("tools.py", WRITING_TOOLS)
    return project


def script(project, *arguments):
    return project.run("script", "--session", "ada", *arguments)


def last_history(server):
    return [message["content"] for message in server.requests[-1]["messages"][1:]]


def test_with_no_session_there_is_nobody_to_ask(shop, server):
    server.default = reply("", refund(1))
    done = shop.run("script", "--json", "go")
    with Webhook(shop) as hook, Daemon(shop) as daemon:
        response = hook.post("go")
        assert daemon.ask(b"go\n").startswith("error: unapproved: refund ")
    assert (done.returncode, response.status_code, refunds(shop)) == (3, 422, [])
    for result in (json.loads(done.stdout), response.json()):
        assert result["outcome"] == "unapproved"
        assert result["tools"] == [{"name": "refund", "status": "denied"}]


def test_the_script_pauses_takes_decisions_one_by_one_and_runs_nothing_twice(shop, server):
    server.play(reply("", refund(1), refund(2)), "One refunded.", "Welcome.")
    paused = script(shop, "refund both")
    assert (paused.returncode, paused.stdout) == (3, "")
    assert "r1: refund {" in paused.stderr and "--approve ID" in paused.stderr
    assert "Waiting for a decision: refund (r2)" in shop.lyman("sessions", "show", "ada").stdout

    for arguments, told in [(["hello?"], "waits for a decision"), (["--approve", "r9"], "'r9'")]:
        refused = script(shop, *arguments)
        assert (refused.returncode, told in refused.stderr) == (2, True)
    half = json.loads(script(shop, "--approve", "r1", "--json").stdout)
    assert ([each["id"] for each in half["waiting"]], refunds(shop)) == (["r2"], [])

    assert script(shop, "--deny", "r2=too old").stdout == "One refunded.\n"
    again = script(shop, "--approve", "r1")
    assert (again.returncode, "decided already" in again.stderr) == (2, True)
    assert refunds(shop) == ["1"]
    script(shop, "thanks")
    asked, _, first, second, *rest = last_history(server)
    assert (asked, first, rest) == ("refund both", "refunded 1", ["One refunded.", "thanks"])
    assert second.endswith("The reason: too old")


def test_an_approved_call_stays_on_record_if_the_turn_then_fails_or_dies(shop, server):
    server.play(reply("", refund(1)), error(400, "no"), reply("", refund(2)), gate := Gate())
    script(shop, "first")
    assert script(shop, "--approve", "r1").returncode == 1
    script(shop, "second")
    with shop.start("script", "--session", "ada", "--approve", "r2") as process:
        gate.wait_for(1)
        process.kill()
    gate.open()
    assert [script(shop, "--approve", each).returncode for each in ("r1", "r2")] == [2, 2]
    script(shop, "third")
    assert refunds(shop) == ["1", "2"]
    assert "refunded 1" in last_history(server)
    assert "may or may not have run" in str(last_history(server))


def test_the_webhook_pauses_and_after_a_restart_one_of_many_decisions_counts(shop, server):
    server.play(reply("", refund(1)), "Refunded.")
    with Webhook(shop) as hook:
        paused = hook.send_event(input="refund it", session="ada")
    assert (paused.status_code, paused.json()["outcome"]) == (422, "paused")
    assert [(each["id"], each["name"]) for each in paused.json()["waiting"]] == [("r1", "refund")]

    with Webhook(shop) as one, Webhook(shop) as other, ThreadPoolExecutor(8) as clients:
        for fields, status in [
            ({"session": "ada", "input": "hello?"}, 409),
            ({"session": "ada", "decisions": {"r9": True}}, 409),
            ({"session": "bob", "decisions": {"r1": True}}, 409),
            ({"session": "ada", "decisions": {"r1": 1}}, 400),
            ({"session": "ada", "decisions": {}}, 400),
            ({"session": "ada", "decisions": ["r1"]}, 400),
            ({"session": "ada", "decisions": {"r1": True}, "input": "hi"}, 400),
            ({"session": None, "input": "hi"}, 400),
            ({"decisions": {"r1": True}}, 400),
        ]:
            response = one.send_event(**fields)
            assert (response.status_code, response.json()["outcome"]) == (status, "refused"), fields
        sent = [
            clients.submit(hook.send_event, session="ada", decisions={"r1": True})
            for hook in [one, other] * 4
        ]
        assert sorted(each.result().status_code for each in sent) == [200] + [409] * 7
        other.send_event(input="thanks", session="ada")
    assert refunds(shop) == ["1"]
    assert last_history(server) == ["refund it", "", "refunded 1", "Refunded.", "thanks"]


def test_decisions_that_are_told_busy_can_be_sent_again(shop, server):
    server.play(reply("", refund(1)), gate := Gate())
    with Webhook(shop, LYMAN_JOBS=1, LYMAN_QUEUE=0) as hook, ThreadPoolExecutor(1) as client:
        hook.send_event(input="refund it", session="ada")
        blocker = client.submit(hook.post, "slow")
        gate.wait_for(1)
        assert hook.send_event(session="ada", decisions={"r1": True}).status_code == 429
        gate.open()
        blocker.result()
        assert hook.send_event(session="ada", decisions={"r1": True}).status_code == 200
    assert refunds(shop) == ["1"]
