"""The model gets the whole of what a tool returned."""

import json
import os
import sqlite3
from collections import namedtuple
from dataclasses import dataclass
from datetime import date
from ipaddress import ip_network
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import pydantic
import pytest
from my_agent.lyman.tools import tool
from my_agent.lyman.tools.results import as_text
from support.agents import runner_with
from support.server import call, reply

Boat = namedtuple("Boat", "name berth")


@dataclass
class Harbour:
    boats: list


class Report(pydantic.BaseModel, arbitrary_types_allowed=True):
    counts: np.ndarray


class Plain:
    def __init__(self):
        self.size, self._private = 2, 3


def row():
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    return database.execute("select 1 as id").fetchone()


def table(columns, *rows):
    return {"columns": columns, "rows": list(rows)}


@pytest.mark.parametrize(
    ("value", "seen"),
    [
        (Harbour([Boat("Tern", 4)]), {"boats": [{"name": "Tern", "berth": 4}]}),
        ([row()], [{"id": 1}]),
        ({np.int64(1): np.bool_(True), (2, 3): np.float32(0.5)}, {"1": True, "[2,3]": 0.5}),
        ({1: "a", "1": "b"}, [["1", "a"], ["1", "b"]]),
        ([float("inf"), b"ok", "\udcff", 1j], ["inf", "ok", "?", "1j"]),
        ([date(2027, 1, 2), PurePosixPath("a/b")], ["2027-01-02", "a/b"]),
        ([ip_network("10.0.0.0/8")], ["10.0.0.0/8"]),
        (np.array(["2027-01-02"], dtype="datetime64[ns]"), ["2027-01-02T00:00:00.000000000"]),
        (np.array([(1, 2.0)], dtype=[("a", int), ("b", float)]), {"a": [1], "b": [2.0]}),
        (Report(counts=np.arange(3)), {"counts": [0, 1, 2]}),
        (Plain(), {"size": 2}),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), table(["a", "a"], [1, 2])),
        (pd.Series([1, 2], index=["x", "x"]), table(["index", "value"], ["x", 1], ["x", 2])),
        (
            pd.DataFrame({"town": ["a"], "day": [1], "n": [2]}).groupby(["town", "day"]).sum(),
            table(["town", "day", "n"], ["a", 1, 2]),
        ),
    ],
)
def test_values_keep_their_names_and_contents(value, seen):
    assert json.loads(as_text(value)) == seen


def test_odd_values_are_still_a_result():
    loop = []
    loop.append(loop)
    frame = pd.DataFrame({"at": pd.to_datetime(["2027-01-02", None]), "n": pd.array([1, None])})
    assert as_text(loop) == "[[...]]"
    assert "2027-01-02" in as_text(frame)
    assert "st_size" in json.loads(as_text(os.stat(".")))


def test_every_row_of_a_data_frame_reaches_the_model(server):
    frame = pd.DataFrame({"n": range(100), "text": ["long " * 20] * 100})
    server.play(reply("", call("sales")))
    runner_with(server.url, [tool(lambda: {"sales": frame}, name="sales")]).ask("go")
    seen = json.loads(server.requests[-1]["messages"][-1]["content"])
    assert seen["sales"]["rows"] == frame.to_numpy().tolist()
