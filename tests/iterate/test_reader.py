import csv
import json
import random

import pytest
from my_agent.lyman.bulk import lines
from my_agent.lyman.bulk.rows import read_rows
from my_agent.lyman.host import SetupError

CLEAN = 'id,input\n007,"Hello, wörld"\n1.0,"two\nlines"\n'
PAIRS = [("007", "Hello, wörld"), ("1.0", "two\nlines")]


@pytest.fixture
def read(tmp_path):
    def read(content, name="rows.csv", **columns):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_rows(tmp_path / name, **columns))

    return read


def pairs(rows):
    assert [row.problem for row in rows if row.problem] == []
    return [(row.id, row.input) for row in rows]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "Tickets, March\n\nExported,today\n" + CLEAN + ",,\n  \n",
        "Input\n" + CLEAN,
        f"```csv\n{CLEAN}```\n",
        'sep=;\n ID ; Input \n007;Hello, wörld\n;\n1.0; "two\nlines"',
        'INPUT\tnote\tId\t\nHello, wörld\ta,b,c\t007\t\n"two\nlines"\t\t1.0\t\n',
        ',"a\nname",id,input\n0,,007,"Hello, wörld"\n1,,1.0,"two\nlines"\n',
        'id,input\n007,"Hello, wörld"\n\ufeffid,input\n1.0,"two\nlines"\n',
    ],
)
@pytest.mark.parametrize("name", ["rows.CSV", "rows.txt"])
def test_a_table_reads_the_same_however_it_was_saved(read, content, name):
    assert pairs(read(content, name)) == PAIRS


def test_whatever_the_csv_module_writes_is_read_back(tmp_path):
    rng, path = random.Random(6), tmp_path / "rows.csv"
    for _ in range(200):
        texts = ["".join(rng.choices("a,;\t|\"'\n \u2028é", k=rng.randint(0, 9))) for _ in range(4)]
        written = [(str(at), f"<{text}>") for at, text in enumerate(texts)]
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=rng.choice(",;\t|")).writerows([("id", "input"), *written])
        assert pairs(list(read_rows(path))) == written


def test_json_lines_keep_their_ids_and_text_exactly(read):
    records = [{"ID": 7, "Input": " a\u2028b "}, {"id": "007", "input": {"k": 1}}]
    records += [{"id": 7.0, "input": 0}, {"id": 0, "input": "zero"}, {"input": "none"}]
    content = "\r\n\r\n".join(json.dumps(each, ensure_ascii=False) for each in records)
    expected = [(7, " a\u2028b "), ("007", '{"k":1}'), (7.0, "0"), (0, "zero"), ("line 9", "none")]
    assert repr(pairs(read(content, "rows.jsonl"))) == repr(expected)
    assert pairs(read(content, "no-suffix")) == expected


def test_rows_without_ids_are_numbered(read):
    expected = [(1, "a, b"), (2, "c")]
    assert pairs(read("a, b\r\n\r\nc", "rows.txt")) == expected
    assert pairs(read('Title\ninput\na, b\n\n"c"\n')) == expected
    assert pairs(read('{"input": "a, b"}\n"c"\n', "rows.jsonl")) == expected


@pytest.mark.parametrize("first", ["check the sensor, input, and output", '{"level": "warn"}'])
def test_plain_lines_that_look_like_something_else_stay_lines(read, first):
    assert pairs(read(f"{first}\ninput\n", "rows.log")) == [(1, first), (2, "input")]


def test_a_later_sentence_is_no_header_and_a_header_may_have_spaces(read):
    lines = ["What is a list?", "Explain these: len, id, input, print", "Compare a, b, c"]
    assert [row.input for row in read("\n".join(lines), "rows.txt")] == lines
    assert pairs(read("Input\tCustomer Name\nHelp\tA\n", "rows.txt")) == [(1, "Help")]


def test_columns_can_be_named_and_others_may_share_a_name(read):
    [row] = read("Key,Body,Label,Label\nT-1,help,a,b\n", input_column="body", id_column="KEY")
    assert (row.id, row.input, row.fields["label"]) == ("T-1", "help", ("a", "b"))


def test_a_very_long_cell_is_read_and_an_endless_line_is_refused(read, monkeypatch):
    assert pairs(read(f"id,input\n1,{'x' * 2_000_000}\n")) == [("1", "x" * 2_000_000)]
    monkeypatch.setattr(lines, "MAX_CHARACTERS", 1000)
    with pytest.raises(SetupError, match="line 2: it has over 1,000 characters"):
        read("a\n" + "x" * 5000, "rows.txt")


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.csv", b"id,input\n1,a, b\n2,fine", "line 2 has more cells"),
        ("a.csv", b"id,input,\n1,a, b,\n2,fine,", "line 2 has more cells"),
        ("a.tsv", b'id\tinput\n1\t"Best\n2\t15"\n3\tfine', "line 2 opens a quote"),
        ("a.csv", b"id,input\n1,\n2,fine", "line 2 has an empty 'input'"),
        ("a.csv", b"id,input\n1,caf\xe9\n2,fine", "line 2 is not UTF-8"),
        ("a.csv", b"id,input,equals\n1,a,caf\xe9\n2,fine", "line 2 is not UTF-8"),
        ("a.jsonl", b'{"input": "caf\xe9"}\n{"input": "fine"}', "line 1 is not UTF-8"),
        ("a.jsonl", b'{"id": 2, "inp\n{"id": 1, "input": "fine"}', "line 1 is not JSON"),
        ("a.jsonl", b'{"text": "a"}\n{"id": 1, "input": "fine"}', "line 1 has no 'input'"),
        ("a.jsonl", b'3\n{"input": "fine"}', "line 1 is not an object"),
        ("a.jsonl", b'{"a":' * 100_000 + b'\n{"input": "fine"}', "nested too deeply"),
    ],
    ids=range(11),
)
def test_a_bad_row_says_why_and_spoils_no_other(read, name, content, problem):
    bad, good = read(content, name)
    assert problem in bad.problem
    assert (good.input, good.problem) == ("fine", "")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,text\n1,a\n", "no header with a column called 'input'.*id,text"),
        ("a.csv", "n,text,kind\n1,a,b\n2,c,input\n3,d,e\n", "no header"),
        ("a.jsonl", '{"id": 1, "text": "a"}', "It has: id, text.*--input-column"),
        ("a.csv", "id,input\n1,a\n2,b\n1,c\n", "lines 2 and 4 have the same id, 1"),
        ("a.csv", "id,input,Input\n1,a,b\n", "two columns called 'input'"),
        ("a.csv", 'id,input\n1,a\n2,"open\n3,c\n', "line 3: a quoted cell"),
        ("a.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("a.txt", CLEAN.encode("utf-16-le"), "not UTF-8"),
        ("a.xlsx", b"PK\x03\x04\x14\x00\nmore", "CSV UTF-8"),
        ("a.json", '[\n{"input": "a"},\n{"input": "b"}\n]', "JSON array"),
        ("a.csv", "", "holds no rows"),
        ("a.csv", "id,input\n", "holds no rows"),
    ],
)
def test_an_unfit_file_is_refused_with_the_cause(read, name, content, message):
    with pytest.raises(SetupError, match=message):
        read(content, name)


def test_a_missing_file_or_id_column_is_named(read, tmp_path):
    with pytest.raises(SetupError, match=r"Cannot read .*gone\.csv: No such file"):
        list(read_rows(tmp_path / "gone.csv"))
    with pytest.raises(SetupError, match="no column called 'key'"):
        read(CLEAN, id_column="key")
