import json

import pytest
from my_agent.lyman.cli.eval.cases import load_cases
from my_agent.lyman.conversation import Conversation
from my_agent.lyman.host import SetupError


@pytest.fixture
def load(tmp_path):
    def load(content):
        table = isinstance(content, str)
        path = tmp_path / ("cases.csv" if table else "cases.jsonl")
        path.write_text(content if table else json.dumps({"input": "q", **content}), "utf-8")
        return load_cases(path, "input", "id", None)

    return load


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
    assert case.faults(answered(right)) == ""
    assert case.faults(answered(wrong))


@pytest.mark.parametrize("cell", [["a", "b"], "b, a", "a;b", '["a", "b"]'])
def test_tools_are_exactly_those_called_in_any_order(load, cell):
    [case] = load({"tools": cell})
    assert case.faults(answered("ok", "b", "a", "b")) == ""
    assert case.faults(answered("ok", "a")) == "called a instead of a, b"
    assert case.faults(answered("ok", "a", "b", "c"))


def test_in_a_table_a_blank_cell_is_no_check_and_columns_may_repeat(load):
    first, second = load("Input;Contains;Contains;Tools;Equals\nq;a;b;;\nq;;;[];\n")
    assert first.faults(answered("ab", "any")) == ""
    assert first.faults(answered("a")) == 'does not contain "b"'
    assert second.faults(answered("x")) == ""
    assert second.faults(answered("x", "a")) == "called a instead of no tool"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("input,regex,Contians\nq,a,b\n", "'contians' is not a check. Rename it to 'contains'"),
        ({"equals": "a", "tool": "b"}, "'tool' is not a check"),
        ("input,expected\nq,a\n", "line 2: this case has no check"),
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
