"""A batch's files: CSV, privacy, a full disk, and which agent made a row."""

import csv
import json
import random
import shutil
import sys

import pytest
from my_agent.lyman.bulk.rows import Row
from my_agent.lyman.host import SetupError
from my_agent.lyman.shells.batch.items import Item
from my_agent.lyman.shells.batch.results import open_results
from support.parts import splice_into
from support.server import call, error, reply

# As the first release wrote it, for the items of the fixture below.
RELEASED = (
    '{"lyman_batch":1,"id":"007","outcome":"answered","answer":"old","error":null,"rounds":1,'
    '"usage":{"prompt_tokens":1,"completion_tokens":1,"total_tokens":2},"model":"m",'
    '"event_id":"341504f170e467d68f077aa6d2f0c509"}\n'
)
RECEIPT = """
from dataclasses import dataclass
from decimal import Decimal
from .lyman.parts.structured import structured_output

@dataclass
class Receipt:
    shop: str
    total: float
    tip: Decimal
    model: str | None
    items: list[str]
"""
SHOUT = """
from .lyman.parts.fallback import fallback
LIMIT = 3

def add_shout(circuit):
    return circuit.after("reply", relay_worker(shout))

def shout(turn):
    return turn.with_data(limit=LIMIT)
"""


@pytest.fixture
def batch(project, server):
    server.default = "new"
    (project.root / "items.csv").write_text("id,input\n007,a\n=B,b\n")

    def batch(*options, out="out.jsonl", items="items.csv", **variables):
        server.requests.clear()
        return project.run("batch", items, "--out", out, "--jobs", 1, *options, **variables)

    return batch


def sheet(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def rows(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_a_csv_has_a_column_for_each_field_and_runs_no_formula(project, server, batch):
    splice_into(project, "structured_output(Receipt)", RECEIPT)
    value = {"shop": "=1+1", "total": -2.5, "tip": "-0.50", "model": None, "items": ["é\n"]}
    server.play(json.dumps(value), error(400, "no"))
    assert batch(out="out.csv").returncode == 1
    out = project.root / "out.csv"
    header = b"\xef\xbb\xbfid,outcome,input,shop,total,tip,value.model,items,"
    assert out.read_bytes().startswith(header)
    first, second = sheet(out)
    assert list(first.values())[:3] == ["007", "answered", "a"]
    assert list(first.values())[3:8] == ["'=1+1", "-2.5", "-0.50", "", '["é\\n"]']
    assert (second["id"], second["outcome"], second["total"]) == ("'=B", "error", "")

    server.default = json.dumps({**value, "shop": "two\nlines"})
    assert (batch(out="out.csv").returncode, len(server.requests)) == (0, 1)
    assert sheet(out)[0] == first
    assert sheet(out)[1]["shop"] == "two\nlines"


def answered(number, text):
    return Item(f"{number:032x}", Row(id=number)), {"outcome": "answered", "answer": text}


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_a_file_cut_at_any_byte_keeps_its_whole_rows(tmp_path, name):
    rng, path = random.Random(3), tmp_path / name
    texts = ["x" + "".join(rng.choices('a,"\n\r{é', k=12)) for _ in range(3)]
    done, ends = [answered(number, text) for number, text in enumerate(texts)], []
    with open_results(path, None) as results:
        for item, result in done:
            results.add(item, result)
            ends.append(len(path.read_bytes().rstrip()))
    whole = path.read_bytes()
    for cut in range(len(whole)):
        path.write_bytes(whole[:cut])
        with open_results(path, None) as results:
            assert len(results.answered) == sum(end <= cut for end in ends)
            if cut % 10 == 0:
                results.tidy(item for item, _ in done)
                for item, result in done[len(results.answered) :]:
                    results.add(item, result)
                assert path.read_bytes() == whole


def test_a_column_added_by_hand_stays_and_a_foreign_csv_is_left_alone(tmp_path):
    path, (item, result) = tmp_path / "out.csv", answered(1, "a")
    with open_results(path, None) as results:
        results.add(item, result)
    header, row = path.read_text("utf-8-sig").splitlines()
    path.write_text(f"note,{header}\nchecked,{row}")
    with open_results(path, None) as results:
        results.tidy([item])
    assert [(row["answer"], row["note"]) for row in sheet(path)] == [("a", "checked")]

    for content in ("id,outcome,note", f'{header}\n"{row}\n{row}\n'):
        path.write_text(content)
        with pytest.raises(SetupError, match="not a batch's output"), open_results(path, None):
            pass
        assert path.read_text() == content


@pytest.mark.parametrize("out", ["out.jsonl", "out.csv"])
def test_released_rows_are_kept_and_made_private(project, server, batch, out):
    path = project.root / out
    path.write_text(RELEASED)
    path.chmod(0o644)
    assert "Keeping 1 answers" in batch(out=out).stderr
    read = sheet if out == "out.csv" else rows
    assert [row["answer"] for row in read(path)] == ["old", "new"]
    assert sys.platform == "win32" or path.stat().st_mode & 0o777 == 0o600

    assert (batch("--redo", out=out).returncode, len(server.requests)) == (0, 1)
    outdated = path.with_name(f"{out}.outdated")
    assert [row["answer"] for row in read(outdated)] == ["old"]
    assert sys.platform == "win32" or outdated.stat().st_mode & 0o777 == 0o600


def test_rows_name_their_tools_and_hold_no_secret(project, server, batch):
    project.append(
        "tools.py",
        "@tool(confirm=True)\ndef refund() -> str:\n    return 'done'\nTOOLS.append(refund)",
    )
    key = "sk-4f9a7c2e81d3"
    server.play(reply("", call("current_time")), f"It is {key}", reply("", call("refund")))
    done = batch(SHOP_TOKEN=key)
    first, second = rows(project.root / "out.jsonl")
    assert first["tools"] == [{"name": "current_time", "status": "ran"}]
    assert second["tools"] == [{"name": "refund", "status": "denied"}]
    assert (done.returncode, second["outcome"]) == (3, "unapproved")
    assert key not in (project.root / "out.jsonl").read_text() + done.stderr


def test_a_folder_is_answered_with_its_images_and_without_the_output(project, server, batch):
    (folder := project.root / "in").mkdir()
    (folder / "a.txt").write_bytes(b"caf\xe9")
    (folder / "b.png").write_bytes(b"\x89PNG one")
    (folder / "c.pdf").write_bytes(b"%PDF-1.7")
    arguments = {"items": "in", "out": "in/out.csv"}
    assert batch("--encoding", "cp1252", **arguments).returncode == 1
    text, image = (request["messages"][-1]["content"] for request in server.requests)
    assert (text, image[-1]["type"]) == ("café", "image_url")

    (folder / "b.png").write_bytes(b"\x89PNG two")
    batch("--encoding", "cp1252", **arguments)
    assert len(server.requests) == 1
    outcomes = [(row["id"], row["outcome"]) for row in sheet(folder / "out.csv")]
    assert outcomes == [("a.txt", "answered"), ("b.png", "answered"), ("c.pdf", "error")]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_tears_no_file(project, server, batch):
    server.default = "x" * 3000
    batch()
    (project.root / "items.csv").write_text("id,input\n007,a\n")
    batch()
    out, outdated = project.root / "out.jsonl", project.root / "out.jsonl.outdated"
    before = out.read_bytes(), outdated.read_bytes()
    (project.root / "items.csv").write_text("id,input\n007,changed\n")
    limited = (
        "from my_agent.batch import main; import resource;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)); main()"
    )
    done = project.python("-B", "-c", limited, "items.csv", "--out", "out.jsonl")
    assert (done.returncode, "Cannot write out.jsonl" in done.stderr) == (2, True)
    assert (out.read_bytes(), outdated.read_bytes()) == before
    assert not list(project.root.glob(".out*"))

    outdated.write_bytes(before[1] + before[1][:100])  # as the first release could leave it
    assert batch().returncode == 0
    assert [row["id"] for row in rows(outdated)] == ["=B", "007"]


def test_the_demos_rows_are_not_taken_for_a_real_models(project, server, batch):
    batch(LYMAN_BASE_URL="demo")
    out = project.root / "out.jsonl"
    before = out.read_bytes()
    done = batch()
    assert (done.returncode, server.requests, out.read_bytes()) == (2, [], before)
    assert "What has changed: model (demo, now m)." in done.stderr

    with (project.root / "items.csv").open("a") as file:
        file.write("3,c\n")
    assert (batch("--keep").returncode, len(server.requests)) == (0, 1)
    assert out.read_bytes().startswith(before)
    assert (batch("--redo").returncode, len(server.requests)) == (0, 2)
    assert (project.root / "out.jsonl.outdated").read_bytes() == before
    assert (batch().returncode, server.requests) == (0, [])


def test_each_change_of_the_agent_is_named_and_an_update_is_none(project, server, batch):
    splice_into(project, "add_shout", SHOUT)
    batch(out="out.csv")
    pristine = shutil.copytree(project.package, project.root / "pristine")
    for name, old, new, changed in [
        ("agent.py", "helpful", "terse", "prompt"),
        ("agent.py", "max_rounds=10", "max_rounds=3", "parameters"),
        ("agent.py", "LIMIT = 3", "LIMIT = 4", "circuit"),
        ("agent.py", "splice(add_shout)", "splice(add_shout, fallback('b'))", "circuit"),
        ("agent.py", "max_rounds=10)", "max_rounds=10).splice(fallback('b'))", "circuit"),
        ("tools.py", "@tool", "@tool(alone=True)", "tools"),
    ]:
        project.edit(name, old, new)
        assert f"What has changed: {changed}." in batch(out="out.csv").stderr
        shutil.copy(pristine / name, project.package / name)
    assert "changed: parameters." in batch(out="out.csv", LYMAN_TEMPERATURE=0.3).stderr

    project.edit("agent.py", "limit=LIMIT)", "\n        limit=LIMIT,  # a comment\n    )")
    project.edit("lyman/turn.py", "def requeue(conversation", "def again(conversation")
    project.edit("lyman/turn.py", "side_worker(requeue,", "side_worker(again,")
    done = batch(out="out.csv", LYMAN_TIMEOUT=5, LYMAN_API_KEY="another-key")
    assert (done.returncode, server.requests) == (0, [])


def test_another_model_behind_the_same_name_is_another_agent(server, batch):
    server.routes["/v1/models"] = {"data": [{"id": "granite.gguf"}]}
    batch()
    server.routes["/v1/models"] = {"data": [{"id": "qwen.gguf"}]}
    assert "model (granite.gguf, now qwen.gguf)" in batch().stderr
    server.routes["/v1/models"] = {"data": [{"id": "granite.gguf", "root": "/tuned"}]}
    assert "model (its file" in batch().stderr


def test_what_is_spliced_into_an_agent_is_part_of_its_circuit(project, batch):
    project.append("agent.py", f"{SHOUT}\nSPARE = fallback('a')\nAGENT = AGENT.splice(SPARE)")
    batch()
    assert batch().returncode == 0
    project.edit("agent.py", "fallback('a')", "fallback('b')")
    assert "changed: circuit." in batch().stderr


def test_an_unsure_row_has_its_input_and_guess_and_asks_for_no_rerun(project, batch):
    (project.root / "labelled.csv").write_text("input,label\nx y,no\nx z,no\nv w,yes\nv u,yes\n")
    imports = "from .lyman.parts.confidence import confidence\n"
    imports += "from .lyman.parts.examples import examples"
    splice_into(project, 'examples("labelled.csv", vote=0), confidence(0.99)', imports)

    done = batch(out="out.csv")

    written = sheet(project.root / "out.csv")
    assert [(row["outcome"], row["input"], row["answer"]) for row in written] == [
        ("unsure", "a", ""),
        ("unsure", "b", ""),
    ]
    assert all(row["guess"] in ("yes", "no") for row in written)
    assert done.returncode == 3 and "for a person" in done.stderr and "again" not in done.stderr
