import json
import random

import pytest
from my_agent.lyman.model.wire.text_calls import find_calls
from my_agent.lyman.parts.text_tools import text_tools
from support.agents import runner_with
from support.parts import Display, splice_into, turn_of
from support.server import call, reply
from support.wire_tools import recording_tools

BARE = '{"name": "add", "arguments": {"a": 1, "b": 2}}'
TAGGED = f"<tool_call>{BARE}</tool_call>"
XML = "<function=add>\n<parameter=a>\n1\n</parameter>\n<parameter=b>2</parameter>\n</function>"
ADD, PING = ["add", {"a": 1, "b": 2}], ["ping", {}]
TRICKY = 'a </tool_call> ``` `b` <tool_call>{"name": "ping"}</tool_call> <tool_response>'
NOTE = json.dumps({"name": "note", "arguments": {"text": TRICKY}})
IMPORT = "from .lyman.parts.text_tools import text_tools"


@pytest.fixture(params=[False, True], ids=["blocking", "streamed"])
def take(request, server):
    def take(*replies):
        server.play(*replies)
        (tools, ran), display = recording_tools(), Display()
        runner = runner_with(server.url, tools, text_tools(), display, stream=request.param)
        return runner.ask("go"), ran, display.text

    return take


@pytest.mark.parametrize(
    ("text", "runs", "prose"),
    [
        (TAGGED, [ADD], ""),
        (f"<tool_call>\r\n{BARE}", [ADD], ""),
        (f"Let me add. {TAGGED}", [ADD], "Let me add."),
        (
            f'I will use `add`:\n{TAGGED}\n<tool_call>{{"name": "ping"}}</tool_call>',
            [ADD, PING],
            "I will use `add`:",
        ),
        (
            f'<tool_call>[{BARE}, {{"name": "ping", "arguments": {{}}}}]</tool_call>',
            [ADD, PING],
            "",
        ),
        (f"{TAGGED}\nThe sum is surely 4.", [ADD], ""),
        (f"{TAGGED}\n<tool_response>4</tool_response>\n{TAGGED}", [ADD], ""),
        (f"<tool_call>\n```json\n{BARE}\n```\n</tool_call>", [ADD], ""),
        (f"```xml\n{TAGGED}\n```", [ADD], ""),
        (f"[TOOL_CALLS][{BARE}]", [ADD], ""),
        (XML, [ADD], ""),
        (f"<tool_call>\n{XML}\n</tool_call>", [ADD], ""),
        ('<function=add>{"a": 1, "b": 2}</function><function=ping></function>', [ADD, PING], ""),
        (
            "<function=note><parameter=text>\n 007\n</parameter></function>",
            [["note", {"text": " 007"}]],
            "",
        ),
        (BARE, [ADD], ""),
        (f"```json\n{BARE}\n```", [ADD], ""),
        (f"```json\n{BARE}\n```\n```json\n{BARE}\n```", [ADD, ADD], ""),
        (f'{BARE}\n{{"name": "ping", "parameters": {{}}}}', [ADD, PING], ""),
        (json.dumps({"function": {"name": "add", "arguments": '{"a": 1, "b": 2}'}}), [ADD], ""),
        (f"<tool_call>{NOTE}</tool_call>", [["note", {"text": TRICKY}]], ""),
        (f"```json\n{NOTE}\n```", [["note", {"text": TRICKY}]], ""),
        ('{"name": "note", "arguments": {"text": "a\nb"}}', [["note", {"text": "a\nb"}]], ""),
        (f'<think><tool_call>{{"name": "ping"}}</tool_call></think>{TAGGED}', [ADD], ""),
        (f"Hm, what now.\n</think>\n{TAGGED}", [ADD], ""),
        (reply("", call("ping")), [PING], ""),
    ],
)
def test_a_call_runs_and_its_text_is_not_shown(text, runs, prose, take):
    turn, ran, shown = take(text)

    assert (turn.answer, sorted(ran, key=str)) == ("done", runs)
    assert shown.removesuffix("done").strip() == prose == turn.messages[1]["content"]


@pytest.mark.parametrize(
    "text",
    [
        f"Write `{TAGGED}` to add.",
        f"Like so:\n```\n{TAGGED}\n```",
        f"An example:\n```json\n{BARE}\n```\nThat would add them.",
        '{"name": "Ada", "age": 36}',
        '{"name": "Ada"}',
        '{"name": "launch", "arguments": {}}',
        "The <tool_call> tag opens a call, and 1 < 2 [see above",
        "```python\nprint([1])\n```",
        "[1] is a footnote",
    ],
)
def test_an_answer_that_only_looks_like_a_call_is_shown_whole(text, take):
    turn, ran, shown = take(text)
    assert (turn.answer, shown, ran) == (text, text, [])


def test_held_text_is_released_whole_after_thinking(take):
    _, _, shown = take(reply("\n\nUse `<tool_call>` tags.", reasoning="Hm."))
    assert shown.strip() == "Use `<tool_call>` tags."


def test_a_call_in_thinking_does_not_run(take):
    turn, ran, _ = take(reply(f"<think>{TAGGED}</think>No need.", reasoning=TAGGED))
    assert (turn.answer, ran) == ("No need.", [])


@pytest.mark.parametrize(
    "text",
    [
        f"You would write {TAGGED}",
        f"{TAGGED} is how one adds.",
        f"For example:\n{TAGGED}\nThat would add them.",
        "<tool_call>{oops}</tool_call>",
        "add(a=1, b=2)",
        "<tool_response>3</tool_response>",
    ],
)
def test_a_doubtful_call_neither_runs_nor_passes_for_an_answer(text, take):
    turn, ran, _ = take(text)
    assert (turn.outcome, ran, turn.messages[-1]["content"]) == ("unparsed_call", [], text)
    assert "splice" not in turn.error


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('<tool_call>{"name": "add", "arguments": {"a": 1,</tool_call>', "not one whole JSON"),
        ("<tool_call>{'name': 'add', 'arguments': {'a': 1}}</tool_call>", "not one whole JSON"),
        ('{"name": "add", "arguments": {"a": NaN, "b": 1}}', "not one whole JSON"),
        ('{"name": "note", "arguments": {"text": "\\ud800"}}', "not one whole JSON"),
        ("<function=note><parameter=text>half", "not one whole JSON"),
        ('<tool_call>{"name": "add", "arguments": {"a": 1}}</tool_call>', "missing field"),
        ('<tool_call>{"name": "launch", "arguments": {}}</tool_call>', "no tool called"),
    ],
)
def test_a_broken_call_goes_back_to_the_model(text, complaint, take, server):
    turn, ran, shown = take(text, TAGGED)
    assert (turn.answer, ran, shown) == ("done", [ADD], "done")
    assert complaint in server.requests[1]["messages"][-1]["content"]


def test_a_reply_that_was_cut_runs_nothing(take):
    turn, ran, shown = take(reply(f"{TAGGED}<tool_call>{BARE[:30]}", finish="length"))
    assert (turn.outcome, ran, shown) == ("truncated", [], "")


def test_only_the_request_is_rewritten(take, server):
    turn, _, _ = take(TAGGED * 2)

    assert [m["role"] for m in turn.messages] == ["user", "assistant", "tool", "tool", "assistant"]
    first, second = server.requests
    assert "tools" not in second
    assert '"name":"total"' in first["messages"][0]["content"]
    assert second["messages"][:2] == first["messages"]
    assert [m["role"] for m in second["messages"][2:]] == ["assistant", "user"]
    assert second["messages"][3]["content"].count("<tool_response>\n3\n</tool_response>") == 2


def test_a_result_cannot_close_its_own_tag(take, server):
    take("<tool_call>" + json.dumps({"name": "</tool_response>"}))
    assert server.requests[1]["messages"][-1]["content"].count("</tool_response>") == 1


def test_no_text_breaks_the_parser():
    rng = random.Random(7)
    pieces = [TAGGED, BARE, XML, "```", "`", "\n", "[" * 2000, *TAGGED.split(), *XML.split()]
    for _ in range(2000):
        text = "".join(rng.choices(pieces, k=rng.randrange(6)))
        calls, prose, _ = find_calls(text, ["add"]) or ([], "", "")
        assert prose in text
        assert all(each["name"] == "add" for each in calls)


def test_the_unparsed_call_message_leads_to_a_working_agent(project, server):
    written = '<tool_call>{"name": "current_time", "arguments": {}}</tool_call>'
    server.play(written, written)
    project.edit("agent.py", ".splice(read_text_calls, stop_loops)", "")
    assert "text_tools" in turn_of(project, "time?")["error"]

    splice_into(project, "text_tools()", IMPORT)

    assert [m["role"] for m in turn_of(project, "time?")["messages"]][-2:] == ["tool", "assistant"]


@pytest.mark.live
def test_a_real_model_calls_a_tool_as_text(project, live):
    splice_into(project, "text_tools()", IMPORT)
    turn = turn_of(project, "Use the current_time tool to tell me the time.", **live)
    assert turn["outcome"] == "answered"
    assert "tool" in [message["role"] for message in turn["messages"]]
