"""BANKING77: a bank's customer messages, each with one of 77 labels."""

import csv

CLIENTS = [
    *("lyman", "lyman_examples", "lyman_vote", "lyman_unsure", "lyman_tuned"),
    *("pydantic_ai", "openai_agents", "dspy"),
]


def read(file):
    with file.open(encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines))


def tasks(data, split):
    labelled = data.resolve() / "banking77" / "labelled.csv"
    labels = sorted({row["label"] for row in read(labelled)})
    shared = {"kind": "banking77", "labelled": str(labelled), "labels": labels}
    return [
        {**shared, "id": f"{split}_{number}", "input": row["input"], "right": row["label"]}
        for number, row in enumerate(read(labelled.with_stem(split)))
    ]


def is_right(task, result):
    return result["outcome"] == "answered" and result["answer"] == task["right"]
