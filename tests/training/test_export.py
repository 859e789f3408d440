"""`lyman export` writes what goes on the wire, and nothing that should not be learned."""

import json

import pytest
from support.parts import splice_into
from support.server import call, error, reply

LABELS = "input,team\n" + "".join(f"ticket {n},{['billing', 'tech'][n % 2]}\n" for n in range(20))
TRIAGE = [
    "from dataclasses import dataclass",
    "from typing import Literal",
    "from .lyman.parts.context import fit_context",
    "from .lyman.parts.structured import structured_output",
    "@dataclass",
    "class Triage:",
    "    team: Literal['billing', 'tech']",
]


def rows_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def export(project, *arguments, **environment):
    done = project.lyman("export", *arguments, **environment)
    assert done.returncode == 0, done.stderr
    return rows_in(project.root / "train.jsonl"), done.stderr


def as_sent(request):
    return {"messages": request["messages"], "tools": request["tools"]}


def without_reply(row):
    return {**row, "messages": row["messages"][:-1]}


def test_exported_requests_equal_those_on_the_wire(project, server):
    """With tools, structured output and a history that context fitting has to cut."""
    splice_into(project, "structured_output(Triage), fit_context(1500)", *TRIAGE)
    history = [
        {"role": role, "content": f"{role} {n} " + "and so on " * 40}
        for n in range(12)
        for role in ("user", "assistant")
    ]
    asked = [*history, {"role": "user", "content": "My bill is late."}]
    made = {**call("current_time"), "id": "call1"}
    server.play(reply("", made), '{"team":"billing"}')
    (project.root / "chat.jsonl").write_text(json.dumps({"messages": asked}))
    done = project.run("batch", "chat.jsonl", "--out", "out.jsonl", LYMAN_TRACE="run.jsonl")
    assert done.returncode == 0, done.stderr
    last = server.requests[-1]
    assert len(last["messages"]) < len(history) and "schema" in last["messages"][0]["content"]

    [from_trace], _ = export(project, "run.jsonl")
    answer = {"role": "assistant", "content": '{"team":"billing"}'}
    labelled = {"messages": [*asked, *last["messages"][-2:], answer]}
    (project.root / "labelled.jsonl").write_text(json.dumps(labelled))
    [from_file], _ = export(project, "labelled.jsonl")

    assert from_trace == from_file == {**as_sent(last), "messages": [*last["messages"], answer]}
    assert len(server.requests) == 2


def test_a_labelled_file_is_split_and_cleaned_with_no_model(project, server):
    splice_into(project, "structured_output(Triage)", *TRIAGE)
    more = (
        "ticket 1,tech\nticket 1,billing\nno label,\nTICKET  2,billing\nkey sk-made-up-123,tech\n"
    )
    (project.root / "cases.csv").write_text(LABELS + more)

    rows, said = export(project, "cases.csv", "--held-out", "20%", LYMAN_API_KEY="sk-made-up-123")

    apart = rows_in(project.root / "train.held-out.jsonl")
    sides = [
        {" ".join(r["messages"][1]["content"].lower().split()) for r in s} for s in (rows, apart)
    ]
    assert (len(sides[1]), len(rows + apart), sides[0] & sides[1]) == (4, 22, set())
    assert "key [api key]" in sides[0] | sides[1]
    assert {row["messages"][-1]["content"] for row in rows} == {
        '{"team":"billing"}',
        '{"team":"tech"}',
    }
    for reason in ("1: a duplicate", "1: the same request", "1: no answer"):
        assert f"Dropped {reason}" in said
    assert server.requests == []

    server.play('{"team":"tech"}')
    project.run("script", rows[0]["messages"][1]["content"])
    assert as_sent(server.requests[0]) == without_reply(rows[0])


def test_only_turns_that_went_well_are_taken_from_a_trace(project, server):
    cases = "input,equals\nright,yes\nwrong,yes\nbroken,yes\nfumbled,yes\n"
    (project.root / "cases.csv").write_text(cases)

    def respond(body):
        asked = body["messages"][-1]["content"]
        planned = {"wrong": "no", "broken": error(400, "no"), "fumbled": reply("", call("nothing"))}
        return planned.get(asked, "yes")

    server.default = respond
    project.lyman("eval", "cases.csv", LYMAN_TRACE="run.jsonl")

    def questions(*options):
        rows, said = export(project, "run.jsonl", "--held-out", "0", *options)
        assert "ended as error" in said and "had to correct itself" in said
        return sorted(row["messages"][1]["content"] for row in rows)

    assert questions() == ["right", "wrong"]
    assert questions("--passed") == ["right"]


def test_no_cache_keeps_a_label_as_if_a_model_had_given_it(project, server):
    cache = 'lambda circuit: circuit.wrap("send", cached("replies.sqlite"))'
    splice_into(project, cache, "from .lyman.parts.cache import cached")
    (project.root / "cases.csv").write_text("input,label\nfirst,one\nsecond,two\n")
    assert project.run("script", "first").stdout == "done\n"

    rows, _ = export(project, "cases.csv")

    assert [row["messages"][-1]["content"] for row in rows] == ["one", "two"]
    assert project.run("script", "second").stdout == "done\n"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["cases.jsonl", "--out", "cases.jsonl"], "a .jsonl file of its own"),
        (["cases.jsonl", "--passed"], "is no trace"),
        (["cases.jsonl"], "does not fit today's tools"),
    ],
)
def test_what_cannot_be_exported_is_refused(project, arguments, said):
    wrong_call = {"role": "assistant", "tool_calls": [call("current_time", zone="UTC")]}
    text = json.dumps({"messages": [{"role": "user", "content": "Time?"}, wrong_call]})
    (project.root / "cases.jsonl").write_text(text)
    done = project.lyman("export", *arguments)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr
    assert (project.root / "cases.jsonl").read_text() == text
    assert not (project.root / "train.jsonl").exists()
