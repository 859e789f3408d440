"""The commands that read a file of items or of labelled cases."""

import json
import random
import shutil
from functools import partial

import openpyxl

WORDS = [f"w{number}" for number in range(3000)]
FREQUENCIES = [1 / rank for rank in range(1, len(WORDS) + 1)]
LABELS = ["done", "waiting", "lost"]  # the scripted model always gives the first


def made_up(n):
    draw = random.Random(0)
    return [(" ".join(draw.choices(WORDS, FREQUENCIES, k=15)), LABELS[at % 3]) for at in range(n)]


def as_csv(bench, n):
    lines = [f"{text},{label}\n" for text, label in [("input", "label"), *made_up(n)]]
    (bench.root / "labelled.csv").write_text("".join(lines))
    return "labelled.csv"


def as_workbook(bench, n):
    book = openpyxl.Workbook()
    for row in [("input", "label"), *made_up(n)]:
        book.active.append(row)
    book.save(bench.root / "labelled.xlsx")
    return "labelled.xlsx"


def as_folder(bench, n):
    shutil.rmtree(folder := bench.root / "items", ignore_errors=True)
    folder.mkdir()
    for at, (text, _) in enumerate(made_up(n)):
        (folder / f"{at}.txt").write_text(text)
    return "items"


def batch_to_csv(bench, write, n):
    arguments = [write(bench, n), "--out", bench.fresh("out.csv"), "--jobs", 8]
    cost, _ = bench.run("python", "-m", "my_agent.batch", *arguments)
    assert (bench.root / "out.csv").read_text().count("answered") == n
    return cost


def eval_with_page(bench, n):
    cost, out = bench.run("lyman", "eval", as_csv(bench, n), "--html", "eval.html", "--json")
    assert json.loads(out)["variants"][0]["passed"] == (n + 2) // 3
    return cost


def tune(bench, n):
    cache = bench.fresh("tune.sqlite")
    cost, out = bench.run("lyman", "tune", as_csv(bench, n), "--cache", cache, "--json")
    assert json.loads(out)["chosen"]
    return cost


def export(bench, data, n):
    cost, _ = bench.run("lyman", "export", data(n), "--held-out", 0, "--out", "train.jsonl")
    assert len((bench.root / "train.jsonl").read_text().splitlines()) == n
    return cost


def labelled_rows(bench):
    batch = partial(batch_to_csv, bench)
    return [
        ("Batch from CSV to CSV, items", 1_000, partial(batch, as_csv)),
        ("The same from a workbook", 1_000, partial(batch, as_workbook)),
        ("The same from a folder", 1_000, partial(batch, as_folder)),
        ("`lyman eval --html`, cases", 500, partial(eval_with_page, bench)),
        ("`lyman tune`, rows", 1_000, partial(tune, bench)),
        ("`lyman export`, rows", 1_000, partial(export, bench, partial(as_csv, bench))),
        ("The same from a trace, turns", 500, partial(export, bench, "trace{}.jsonl".format)),
    ]
