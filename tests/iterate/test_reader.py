import csv
import json
import random
from datetime import datetime

import openpyxl
import pytest
from my_agent.lyman.bulk import lines
from my_agent.lyman.bulk.rows import Reading, read_rows
from my_agent.lyman.host import SetupError
from my_agent.lyman.model import Model
from my_agent.lyman.runner import Agent

CLEAN = 'id,input\n007,"Hello, wörld"\n1.0,"two\nlines"\n'
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
AGENT = Agent(print, Model("demo", "m"), "Be kind.")
PAIRS = [("007", "Hello, wörld"), ("1.0", "two\nlines")]


@pytest.fixture
def read(tmp_path):
    def read(content, name="rows.csv", **columns):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_rows(tmp_path / name, Reading(**columns)))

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
        ("a.csv", CLEAN.encode("utf-16"), "not UTF-8.*--encoding"),
        ("a.txt", CLEAN.encode("utf-16-le"), "not UTF-8"),
        ("a.ods", b"PK\x03\x04\x14\x00\nmore", "CSV UTF-8"),
        ("a.xlsx", b"PK\x03\x04\x14\x00\nmore", "opens in a spreadsheet"),
        ("a.json", '[\n{"input": "a"},\n{"input": "b"\n]', "one JSON array"),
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


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    "content",
    [
        'id,input\n1,"Broken screen\n2,Printer jam\n3,A monitor of 27"\n4,fine',
        'id,input\n1,"Best\n2,15"\n4,fine',
        'id,input\nT-9,"Broken\n\nT-4,Jam\nT-71,27"\nT-2,fine',
        'id,input\nann,"Broken\nbob,He said stop"\ncy,fine',
        'input,id,kind\n"Broken,1,a\nJam,2,b\n27",3,c\nfine,4,d',
        'id,input,size\n1,"Broken,a\n2,Jam,b\n3,Monitor,27"\n4,fine,d',
        'input,kind\n"Broken,a\nJam,b\n27",c\nfine,d',
    ],
)
def test_a_stray_quote_never_joins_rows_in_silence(read, content, separator):
    bad, good = read(content.replace(",", separator))
    assert "line 2 opens a quote" in bad.problem
    assert (good.input, good.problem) == ("fine", "")


@pytest.mark.parametrize(
    "text",
    [
        "Dear team,\nmy order, 12, is late.\nThanks, Bob",
        "Amount due:\n1,250.00 EUR",
        "Summe\n12,50",
        "Steps:\n1, open it\n2, close it",
        "n,kind\n1,a\n2,b",
        'It is 27"\nwide',
    ],
)
def test_a_cell_of_several_lines_is_no_stray_quote(read, text):
    quoted = text.replace('"', '""')
    assert pairs(read(f'id,input\n7,"{quoted}"\n')) == [("7", text)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "mac_roman"])
def test_an_encoding_is_named_and_never_guessed(read, encoding):
    assert pairs(read(CLEAN.encode(encoding), encoding=encoding)) == PAIRS
    with pytest.raises(SetupError, match="--encoding"):
        read("id,input\n1,wörld".encode(encoding))


def test_a_wrong_encoding_is_refused(read):
    with pytest.raises(SetupError, match="'klingon' is not a text encoding"):
        read(CLEAN, encoding="klingon")
    for saved in ("utf-8-sig", "utf-16"):
        with pytest.raises(SetupError, match="is not CP1252 text"):
            read(CLEAN.encode(saved), encoding="cp1252")


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", ["rows.json", "piped"])
def test_a_json_array_holds_rows(read, name, indent):
    records = [{"id": key, "input": text} for key, text in PAIRS]
    *good, bad = read(json.dumps([*records, 3], indent=indent), name)
    assert pairs(good) == PAIRS
    assert "item 3 is not an object" in bad.problem


def test_a_workbook_is_read_as_it_is_shown(tmp_path, capsys):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("March")
    for row in (["Tickets"], [], ["ID", "Input", "Due", "Total", "Paid"]):
        sheet.append(row)
    sheet.append([7, " two_x000D_\nlines ", datetime(2024, 4, 3), 0.1 + 0.2, True])
    sheet["A4"].number_format = "000"
    sheet.append([])
    sheet.append([8.0, 0])
    book.create_sheet("April").append(["input"])
    book.save(tmp_path / "rows.xlsx")
    first, second = rows = list(read_rows(tmp_path / "rows.xlsx"))
    assert pairs(rows) == [("007", "two\nlines"), (8, "0")]
    assert [first.fields[name] for name in ("due", "total", "paid")] == ["2024-04-03", 0.3, True]
    assert second.place.endswith("rows.xlsx, row 6")
    assert "'March', and not 'April'" in capsys.readouterr().err


@pytest.fixture
def folder(tmp_path):
    files = {"a.txt": b"one\r\ntwo\n", "sub/b.md": b"three", "sub/c.png": PNG, "scan": PNG}
    files |= {"d.pdf": b"%PDF-1.7", "e.txt": b"caf\xe9", "f.txt": b"", "g.jpg": b"not one"}
    for name, content in {**files, ".env": b"KEY=1", ".git/HEAD": b"x"}.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(content)
    return tmp_path / "in"


def test_each_file_of_a_folder_is_an_item_and_a_bad_one_fails_alone(folder):
    rows = {row.id: row for row in read_rows(folder)}
    good = [row for row in rows.values() if not row.problem]
    assert pairs(good) == [
        ("a.txt", "one\ntwo"),
        ("scan", ""),
        ("sub/b.md", "three"),
        ("sub/c.png", ""),
    ]
    causes = {"d.pdf": "a document", "e.txt": "--encoding", "f.txt": "empty", "g.jpg": "not a PNG"}
    assert len(rows) == len(good) + len(causes)
    for name, cause in causes.items():
        assert name in rows[name].problem
        assert cause in rows[name].problem
    image = rows["sub/c.png"].conversation(AGENT).messages[-1]["content"][-1]
    assert image["image_url"]["url"].startswith("data:image/png;base64,")
    assert rows["scan"].digest == rows["sub/c.png"].digest != rows["a.txt"].digest


def test_a_pattern_names_the_same_items_whoever_expands_it(folder):
    expected = [("a.txt", "one\ntwo"), ("sub/b.md", "three")]
    assert pairs(list(read_rows(folder / "**" / "[ab].*"))) == expected
    assert pairs(list(read_rows([folder / "a.txt", folder / "sub" / "b.md"]))) == expected
    with pytest.raises(SetupError, match="No file matches"):
        list(read_rows(folder / "*.doc"))
    with pytest.raises(SetupError, match="one file of rows at a time"):
        list(read_rows([folder / "a.csv", folder / "b.csv"]))


def test_a_file_column_stands_in_for_the_input(read, folder):
    text, image, gone = read("File;Total\nin/a.txt;1\nin/sub/c.png;2\nin/gone.txt;3\n")
    assert pairs([text, image]) == [("in/a.txt", "one\ntwo"), ("in/sub/c.png", "")]
    assert image.images == [str(folder / "sub" / "c.png")]
    assert "line 4: Cannot read" in gone.problem
    assert pairs(read("input,file\nhello,in/a.txt\n")) == [(1, "hello")]
    assert pairs(read("file\nin/a.txt\n", input_column="file")) == [(1, "in/a.txt")]


def said(role, content, **more):
    return {"role": role, "content": content, **more}


CHAT = [said("system", "One word."), said("user", "Sweden?"), said("assistant", "Stockholm")]
CHAT += [said("user", "Norway?"), said("assistant", "Oslo")]
SHARED = [
    {"from": {"user": "human", "assistant": "gpt"}.get(m["role"], "system"), "value": m["content"]}
    for m in CHAT
]


@pytest.mark.parametrize(
    ("record", "column"),
    [
        ({"messages": CHAT, "tools": [{"type": "function"}]}, "input"),
        ({"messages": CHAT}, "messages"),
        ({"messages": json.dumps(CHAT)}, "input"),
        ({"input": CHAT}, "input"),
        ({"body": {"model": "m", "messages": CHAT}}, "body"),
        ({"conversations": SHARED}, "conversations"),
    ],
)
def test_a_chat_is_sent_as_messages_without_its_answer(read, record, column):
    [row] = read(json.dumps(record), "rows.jsonl", input_column=column)
    turn = row.conversation(AGENT)
    assert turn.messages == [said("system", "Be kind.\n\nOne word."), *CHAT[1:4]]
    assert (turn.turn_start, row.input, row.expected) == (3, "Norway?", "Oslo")
    assert "tools" not in row.fields


def test_a_chats_calls_are_sent_as_history_but_never_those_of_its_answer(read):
    calls = [{"function": {"name": "look", "arguments": {"at": 1}}}]
    looked = [
        said("assistant", None, tool_calls=calls),
        said("tool", "seen"),
        said("assistant", "ok"),
    ]
    chat = [
        said("user", "first"),
        *looked,
        said("user", [{"type": "text", "text": "again"}]),
        *looked,
    ]
    [row] = read(json.dumps({"messages": chat}), "rows.jsonl")
    _, _, asked, result, _, question = row.conversation(AGENT).messages
    assert asked["tool_calls"][0]["function"]["arguments"] == '{"at":1}'
    assert asked["tool_calls"][0]["id"] == result["tool_call_id"]
    assert (question, row.expected, len(row.reference)) == (said("user", "again"), "ok", 3)


@pytest.mark.parametrize(
    "chat",
    [[said("assistant", "Oslo")], [{"role": "user"}], [said("user", [3])], [said("user", " ")]],
)
def test_a_broken_chat_fails_alone(read, chat):
    bad, good = read(json.dumps({"messages": chat}) + '\n{"input": "fine"}', "rows.jsonl")
    assert "chat" in bad.problem
    assert (bad.input, good.problem) == ("", "")
