"""Plants the projects on which `lyman train` is measured. docs/results.md gives the commands."""

import argparse
import csv
import json
import shutil
import sys
from pathlib import Path

import rental_tasks

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parents[1]))

from support.planting import plant, snapshot  # noqa: E402

RENTAL_PROMPT = "You run a bicycle rental. Use the tools. If a detail is missing, ask for it."
BANKING_AGENT = """
from typing import Literal

from .lyman.parts.structured import structured_output

TOOLS.clear()
AGENT = AGENT.replace(system_prompt="Classify.").splice(structured_output(Literal[{labels}]))
"""


def add_to_agent(project, text):
    with (project / "src/my_agent/agent.py").open("a", encoding="utf-8") as file:
        file.write(text)


def banking77(project, data):
    with (data / "banking77/labelled.csv").open(encoding="utf-8") as file:
        labels = sorted({row["label"] for row in csv.DictReader(file)})
    add_to_agent(project, BANKING_AGENT.format(labels=", ".join(map(repr, labels))))


def rental(project):
    add_to_agent(project, f"AGENT = AGENT.replace(system_prompt={RENTAL_PROMPT!r})\n")
    shutil.copy(HERE / "rental_tools.py", project / "src/my_agent/tools.py")
    shutil.copy(HERE / "rental_scorer.py", project / "scorer.py")
    shutil.copy(HERE / "rental_test.jsonl", project / "test.jsonl")
    lines = [f"{json.dumps(task)}\n" for task in rental_tasks.tasks(320)]
    (project / "tasks.jsonl").write_text("".join(lines), encoding="utf-8")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("work", type=Path, help="a new folder")
parser.add_argument("--data", type=Path, help="the folder with banking77/; without it, the rental")
options = parser.parse_args()

project = options.work / "my-agent"
plant(snapshot(options.work / "template"), project, archetype="script", extras=["learn"])
if options.data:
    banking77(project, options.data)
else:
    rental(project)
print(f"Planted {project}.")
