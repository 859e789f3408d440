import csv
import json
import random
from datetime import date, timedelta

import pytest
from my_agent.lyman.bulk.labels import label_columns, read_labels
from my_agent.lyman.bulk.rows import read_rows
from my_agent.lyman.host import SetupError

NUMBER, WHOLE, TEXT = {"type": "number"}, {"type": "integer"}, {"type": "string"}
DATE, FLAG = {"type": "string", "format": "date"}, {"type": "boolean"}
KIND = {"enum": ["card_fee", "cash"]}


def schema_of(**fields):
    return {"type": "object", "properties": fields}


@pytest.fixture
def labels(tmp_path):
    def labels(field, cells, separator=","):
        with (tmp_path / "rows.csv").open("w", newline="", encoding="utf-8") as file:
            rows = [("input", "The Value"), *(("text", cell) for cell in cells)]
            csv.writer(file, delimiter=separator).writerows(rows)
        found = read_labels(list(read_rows(tmp_path / "rows.csv")), schema_of(the_value=field))
        return [each.get("the_value", "unlabelled") for each in found]

    return labels


@pytest.mark.parametrize(
    ("field", "cells", "separator", "expected"),
    [
        (
            NUMBER,
            ["2,50", "1.234,5", "1.234", "", "-3"],
            ";",
            [2.5, 1234.5, 1234, "unlabelled", -3],
        ),
        (NUMBER, ["2.50", "1.234", "5-"], ";", [2.5, 1.234, -5]),
        (NUMBER, ["1.234", "1E+03"], ",", [1.234, 1000.0]),
        (NUMBER, ["$1,234.50", "(2.00)", "1,234", "12 EUR"], ",", [1234.5, -2.0, 1234, 12]),
        (NUMBER, ["1\u202f234,5 €", "\u22120,125", "1'000"], ";", [1234.5, -0.125, 1000]),
        ({"type": "string", "format": "decimal"}, ["2,50"], ";", [2.5]),
        (WHOLE, ["1,234", "7.0", "12345678901234567890"], ",", [1234, 7, 12345678901234567890]),
        (FLAG, ["TRUE", "no", "WAHR", "0"], ",", [True, False, True, False]),
        (DATE, ["03/04/2024", "13/04/2024"], ",", ["2024-04-03", "2024-04-13"]),
        (DATE, ["3/4/24", "4/13/24 0:00"], ",", ["2024-03-04", "2024-04-13"]),
        (DATE, ["03.04.2024", "3-Apr-24", "April 3, 2024", "2024-04-03"], ";", ["2024-04-03"] * 4),
        ({**TEXT, "format": "date-time"}, ["4/13/2024 2:30 PM"], ",", ["2024-04-13T14:30:00"]),
        ({**TEXT, "format": "time"}, ["9:05"], ",", ["09:05:00"]),
        (TEXT, ["007", "1.10", "null"], ",", ["007", "1.10", "null"]),
        (KIND, ["Card fee", "cash"], ",", ["card_fee", "cash"]),
        ({"enum": [1, 2]}, ["2"], ",", [2]),
        ({"anyOf": [NUMBER, {"type": "null"}]}, ["null", "2,5"], ";", [None, 2.5]),
        (
            {"type": "array", "items": KIND},
            ["Cash; card_fee", "[]"],
            ",",
            [["cash", "card_fee"], []],
        ),
        ({"type": "object"}, ['{"a": 1}'], ",", [{"a": 1}]),
    ],
)
def test_a_cell_is_read_by_its_fields_type(labels, field, cells, separator, expected):
    assert repr(labels(field, cells, separator)) == repr(expected)


@pytest.mark.parametrize(
    ("field", "cells", "separator", "message"),
    [
        (NUMBER, ["1.234"], ";", "could be 1.234 or 1234"),
        (NUMBER, ["1,234"], ",", "could be 1234 or 1.234"),
        (NUMBER, ["1.234", "2,5", "2.5"], ",", "could be"),
        (NUMBER, ["19%"], ",", "percentage"),
        (NUMBER, ["NaN"], ",", "is not a number"),
        (NUMBER, ["1,2,3"], ",", "is not a number"),
        (WHOLE, ["2.5"], ",", "is not a whole number"),
        (DATE, ["03/04/2024", "2024-01-01"], ",", "2024-04-03 or 2024-03-04.*YYYY-MM-DD"),
        (DATE, ["03/04/2024", "13/04/2024", "04/13/2024"], ",", "could be"),
        (DATE, ["45385"], ",", "is not a date"),
        (FLAG, ["maybe"], ",", "is not true or false"),
        (KIND, ["cheque"], ",", "is not one of card_fee, cash"),
    ],
)
def test_a_doubtful_cell_gets_a_message_and_no_guess(labels, field, cells, separator, message):
    with pytest.raises(SetupError, match=f"line 2: 'the value' is .*{message}"):
        labels(field, cells, separator)


def test_whatever_a_spreadsheet_writes_is_read_rightly_or_refused(labels):
    rng, read = random.Random(17), 0
    for _ in range(150):
        count, separator = rng.randint(1, 3), rng.choice(",;")
        if rng.random() < 0.5:
            values = [round(rng.uniform(-1e5, 1e5), rng.choice([0, 2, 3])) for _ in range(count)]
            marks = str.maketrans(",.", ".," if separator == ";" else ",.")
            field, cells = NUMBER, [f"{value:,.15g}".translate(marks) for value in values]
        else:
            days = [date(2024, 1, 1) + timedelta(rng.randrange(366)) for _ in range(count)]
            layout = rng.choice(["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y"])
            field, cells, values = DATE, [f"{day:{layout}}" for day in days], list(map(str, days))
        try:
            found = labels(field, cells, separator)
        except SetupError as error:
            found = str(error)
        assert found == values or "could be" in found
        read += found == values
    assert read > 100


def test_json_keeps_its_types_and_an_expected_object_gives_labels(tmp_path):
    chat = [{"role": "user", "content": "b"}, {"role": "assistant", "content": '{"total": 2}'}]
    records = [{"id": 1, "input": "a", "total": 1.234, "note": None}, {"id": 2, "messages": chat}]
    (tmp_path / "rows.json").write_text(json.dumps(records))
    schema = schema_of(id=TEXT, total=NUMBER, note=TEXT)
    found = read_labels(list(read_rows(tmp_path / "rows.json")), schema)
    assert found == [{"total": 1.234, "note": None}, {"total": 2}]
    assert label_columns(schema, ["total", "other"]) == {"total": "total"}


def test_punctuation_in_a_heading_counts_only_where_it_tells_columns_apart():
    schema = schema_of(needs_receipt=bool, total=float, rate=float)
    names = ["needs receipt?", "total", "total %", "rate ($)", "rate (%)"]
    assert label_columns(schema, names) == {"needs receipt?": "needs_receipt", "total": "total"}
