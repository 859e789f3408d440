"""The receipt-reader example, with the commands of its README, on a scripted server."""

import csv
import json
import re
import shlex
import shutil

from support.planting import ROOT

EXAMPLE = ROOT / "docs" / "examples" / "receipt-reader"


def rows_of(path, **dialect):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, **dialect))


def test_a_folder_and_a_sheet_become_a_csv_and_accuracy_by_field(project, server):
    shutil.copytree(EXAMPLE, project.root, dirs_exist_ok=True)
    sheet = {row["shop"]: row for row in rows_of(EXAMPLE / "labels.csv", delimiter=";")}

    def model(body):
        """Reads every receipt rightly, except that it thinks that everybody pays by card."""
        row = sheet[body["messages"][-1]["content"].splitlines()[0]]
        date = "-".join(reversed(row["date"].split(".")))
        total = float(row["total"].replace(",", "."))
        read = {"shop": row["shop"], "date": date, "total": total, "currency": row["currency"]}
        return json.dumps({**read, "paid_by": "card"})

    server.default = model
    readme = (EXAMPLE / "README.md").read_text(encoding="utf-8")
    [batch] = re.findall(r"^uv run python (.*)", readme, re.MULTILINE)
    [evaluation] = re.findall(r"^uv run lyman (.*)", readme, re.MULTILINE)

    done = project.python(*shlex.split(batch))
    assert done.returncode == 0, done.stderr
    results = {row["id"]: row for row in rows_of(project.root / "receipts.csv")}
    assert len(results) == len(sheet)
    hotel = results["09.txt"]
    assert (hotel["outcome"], hotel["date"], float(hotel["total"])) == (
        "answered",
        "2024-09-14",
        1248,
    )

    done = project.lyman(*shlex.split(evaluation))
    assert done.returncode == 0, done.stderr
    fields = dict(re.findall(r"^(\w+) +(\d+)/16 +\d+% ", done.stdout, re.MULTILINE))
    assert fields == {"shop": "16", "date": "16", "total": "16", "currency": "16", "paid_by": "10"}
    assert "Confused in paid_by: cash taken for card (6)" in done.stdout
    assert "Not checked" not in done.stderr
