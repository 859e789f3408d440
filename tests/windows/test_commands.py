"""The `lyman` commands, on a checkout with CRLF line ends."""

import json

from support.daemons import echo

TEXT = "Grüße 東京 🙂"


def test_line_ends_are_no_edit_but_an_edit_is(checkout):
    assert checkout.ok("lyman.cli", "doctor")
    checkout.append("lyman/turn.py", "EDITED = True")
    listed = json.loads(checkout.ok("lyman.cli", "list", "--json"))
    assert [each["name"] for each in listed if each["state"] == "modified"] == ["turn"]


def test_the_diagram_reaches_a_pipe_whole(checkout):
    assert "└" in checkout.ok("lyman.cli", "diagram", "--shell", "script")


def test_eval_scores_cases_and_caches_replies(checkout, server):
    server.default = echo
    checkout.write("cases.csv", f"input,contains\n{TEXT},東京\nhello,absent\n")
    checkout.write("prompt.txt", f"{TEXT}\nBe brief.\n", "utf-8-sig")
    arguments = ["eval", "cases.csv", "--prompt=prompt.txt", "--cache=replies.sqlite"]

    assert "50.0%" in checkout.ok("lyman.cli", *arguments, "--html=report.html")
    assert TEXT in checkout.ok("lyman.cli", *arguments, "--json")
    assert [each["messages"][0]["content"] for each in server.requests] == [
        f"{TEXT}\nBe brief."
    ] * 2


def test_export_writes_rows_in_utf8(checkout):
    rows = "".join(f"{TEXT} {number},ja\n" for number in range(12))
    checkout.write("cases.csv", f"input,label\n{rows}")
    checkout.ok("lyman.cli", "export", "cases.csv", "--out=train.jsonl")

    first = json.loads(checkout.read("train.jsonl").splitlines()[0])
    assert first["messages"][1]["content"].startswith(TEXT)
