import json

import pytest
from my_agent.lyman.bulk.rows import read_rows
from my_agent.lyman.cli.eval.cases import cases_of, sample
from my_agent.lyman.cli.eval.fields import Fields
from my_agent.lyman.conversation import Conversation
from my_agent.lyman.host import SetupError


@pytest.fixture
def load(tmp_path):
    def load(content, *schemas):
        table = isinstance(content, str)
        path = tmp_path / ("cases.csv" if table else "cases.jsonl")
        path.write_text(content if table else json.dumps({"input": "q", **content}), "utf-8")
        return cases_of(list(read_rows(path)), Fields(schemas))

    return load


def faults(case, turn):
    return str(case.judge(turn))


def answered(answer, *called):
    turn = Conversation().with_user_message("q")
    for at, name in enumerate(called):
        calls = [{"id": str(at), "function": {"name": name, "arguments": "{}"}}]
        turn = turn.with_assistant_message({"tool_calls": calls}).with_tool_result(str(at), "ok")
    return turn.with_assistant_message(answer).finish()


@pytest.mark.parametrize(
    ("check", "right", "wrong"),
    [
        ({"equals": "café"}, " cafe\u0301\n", "Café"),
        ({"equals": "1.10"}, "1.10", "1.1"),
        ({"equals": 0}, "0.0", "false"),
        ({"equals": False}, "false", "0"),
        ({"equals": '{"a": 1}'}, '{ "a":1 }', '{"a": 1, "b": 2}'),
        ({"contains": ["a", 42]}, "a is 42", "a is 4"),
        ({"contains": '["a", "b"]'}, "b a", "a"),
        ({"contains": "[1]"}, "see [1]", "see 1"),
        ({"contains": "a, b"}, "a, b", "b, a"),
        ({"regex": r"(?i)^yes\b"}, "Yes, it is", "eyes"),
        ({"contains": " no "}, "I say no to it", "I do not know"),
        ({"regex": "1\xa00"}, "1\xa00", "1 0"),
        ({"regex": ["a", "b$"]}, "ab\n", "ba"),
        ({"json": {"a": {"b": 1}}}, '```json\n{"a": {"b": 1, "c": 2}, "d": 3}\n```', '{"a": {}}'),
        ({"json": '{"ok": true}'}, '{"ok": true}', '{"ok": 1}'),
        ({"json": {"a": None}}, '{"a": null}', "{}"),
        ({"json": {"tags": []}}, '{"tags": []}', '{"tags": ["x"]}'),
        ({"json": {}}, '{"a": 1}', "prose"),
        ({"contains": "a", "regex": "b"}, "ab", "a"),
    ],
)
def test_a_check_passes_the_right_answer_only(load, check, right, wrong):
    [case] = load(check)
    assert faults(case, answered(right)) == ""
    assert faults(case, answered(wrong))


@pytest.mark.parametrize("cell", [["a", "b"], "b, a", "a;b", '["a", "b"]'])
def test_tools_are_exactly_those_called_in_any_order(load, cell):
    [case] = load({"tools": cell})
    assert faults(case, answered("ok", "b", "a", "b")) == ""
    assert faults(case, answered("ok", "a")) == "called a instead of a, b"
    assert faults(case, answered("ok", "a", "b", "c"))


def test_in_a_table_a_blank_cell_is_no_check_and_columns_may_repeat(load):
    first, second = load("Input;Contains;Contains;Tools;Equals\nq;a;b;;\nq;;;[];\n")
    assert faults(first, answered("ab", "any")) == ""
    assert faults(first, answered("a")) == 'does not contain "b"'
    assert faults(second, answered("x")) == ""
    assert faults(second, answered("x", "a")) == "called a instead of no tool"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("input,regex,Contians\nq,a,b\n", "'contians' is not a check. Rename it to 'contains'"),
        ({"equals": "a", "tool": "b"}, "'tool' is not a check"),
        ("input,notes\nq,a\n", "line 2: this case has no check"),
        ("input,equals\nq,a\n\nq,\n", "line 4: this case has no check"),
        ({"contains": [], "regex": [""], "equals": None}, "no check"),
        ("input,regex\nq,a\nq,(\n", "line 3: 'regex' is not a regular expression"),
        ("input,json\nq,{a: 1}\n", "line 2: 'json' is not JSON"),
        ("input,tools\nq,['a']\n", "line 2: 'tools' is not a list"),
        ("input,equals,equals\nq,a,b\n", "several columns"),
        ("input,equals\nq,a\n,b\n", "line 3 has an empty 'input'"),
    ],
)
def test_a_case_that_could_not_be_judged_is_refused(load, content, message):
    with pytest.raises(SetupError, match=message):
        load(content)


def test_a_column_that_checks_nothing_is_mentioned(load, capsys):
    load("input,contains,expected\nq,a,b\n")
    assert "Not checked, as no check has that name: expected." in capsys.readouterr().err


@pytest.mark.parametrize("status", ["denied", "failed", "timed_out", "not_run"])
def test_a_tools_check_needs_a_call_that_ran(load, status):
    [case] = load({"tools": ["a"]})
    assert faults(case, answered("ok", "a").with_statuses({"0": status})).endswith(status)
    assert faults(case, answered("ok", "a", "a").with_statuses({"0": status})) == ""


def test_a_call_that_was_denied_still_breaks_a_ban(load):
    [case] = load({"tools": []})
    assert faults(case, answered("ok", "a").with_statuses({"0": "denied"}))


def with_field(schema, name="f"):
    return {"type": "object", "properties": {name: schema, "other": {"type": "string"}}}


@pytest.mark.parametrize(
    ("schema", "cell", "right", "wrong"),
    [
        ({"type": "number"}, "2,50", 2.5, 250),
        ({"type": "string", "format": "decimal"}, "2,5", "2.50", "2.51"),
        ({"anyOf": [{"type": "number"}, {"type": "string"}]}, "2,5", "2.50", "NaN"),
        ({"type": "string"}, "1.10", " 1.10", "1.1"),
        ({"type": "string"}, "caf\xe9", "cafe\u0301", "Caf\xe9"),
        ({"type": "boolean"}, "TRUE", True, 1),
        ({"type": "string", "format": "date"}, "31.03.2024", "2024-03-31", "2024-03-30"),
        (
            {"type": "string", "format": "date-time"},
            "2024-03-31T12:00:00Z",
            "2024-03-31T14:00:00+02:00",
            "2024-03-31T12:00:00+02:00",
        ),
        ({"enum": ["in_stock", "gone"]}, "In stock", "in_stock", "gone"),
        ({"type": "array", "items": {"type": "integer"}}, "1|2", [1, 2], [2, 1]),
        ({"type": "array", "items": {"type": "integer"}, "uniqueItems": True}, "1|2", [2, 1], [1]),
        ({"type": ["integer", "null"]}, "null", None, 0),
    ],
)
def test_a_column_named_like_a_field_is_compared_by_its_type(load, schema, cell, right, wrong):
    [case] = load(f"input;F;other\nq;{cell};\n", with_field(schema))
    assert faults(case, answered(json.dumps({"f": right, "other": "any"}))) == ""
    assert list(case.judge(answered(json.dumps({"f": wrong}))).fields) == ["f"]
    assert faults(case, answered("{}")) == "lacks f"


def test_a_field_that_is_named_like_a_check_is_a_field(load):
    schema = {"type": "object", "properties": {"regex": {"type": "string"}, "tool": {}}}
    [case] = load("input,regex,tool\nq,(,saw\n", schema)
    assert faults(case, answered('{"regex": "(", "tool": "saw"}')) == ""


def test_an_agent_is_held_to_the_fields_of_the_others(load):
    [case] = load("input,a,b\nq,1,2\n", *(with_field({"type": "integer"}, name) for name in "ab"))
    assert faults(case, answered('{"a": 1}')) == "lacks b"


@pytest.mark.parametrize("schemas", [[], [with_field({"enum": ["bug", "billing"]}, "label")]])
def test_a_label_column_serves_an_agent_that_answers_in_plain_text(load, schemas, capsys):
    [case] = load("input,label\nq,bug\n", *schemas)
    assert faults(case, answered("bug")) == ""
    assert faults(case, answered("billing"))
    assert not capsys.readouterr().err


def test_a_chat_is_checked_against_its_last_answer_and_its_calls(load):
    calls = [{"id": "1", "type": "function", "function": {"name": "a", "arguments": "{}"}}]
    messages = [
        {"role": "user", "content": "q"},
        {"role": "assistant", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "1", "content": "ok"},
        {"role": "assistant", "content": "yes"},
    ]
    [case] = load({"input": None, "messages": messages})
    assert faults(case, answered("yes", "a")) == ""
    assert list(case.judge(answered("no")).checks) == ["equals", "tools"]


def test_a_sample_is_spread_over_a_sorted_file_and_grows_without_changing(load):
    cases = load("input,equals\n" + "".join(f"q{n},{n // 100}\n" for n in range(400)))
    small, large = ([case.row.id for case in sample(cases, size)] for size in (40, 80))
    assert {case.cells["equals"] for case in sample(cases, 40)} == set("0123")
    assert (len(small), small) == (40, sorted(small))
    assert set(small) < set(large)
