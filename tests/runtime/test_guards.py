"""The two splices of a new agent.py, and the calls in text that they read or leave."""

import json
from random import Random

import pytest
from my_agent.lyman.model import Delta, read_text_calls, stop_loops
from my_agent.lyman.model.wire.screen import CallScreen
from my_agent.lyman.model.wire.text_calls import find_calls
from my_agent.lyman.parts.cache import cached
from my_agent.lyman.parts.text_tools import text_tools
from my_agent.lyman.tools import tool
from support.agents import runner_with
from support.parts import Display, turn_of
from support.server import call, reply
from support.wire_tools import recording_tools

NAMES = ["add", "ping", "note", "total"]
ARGS = '{"a": 1, "b": 2}'
BARE = f'{{"name": "add", "arguments": {ARGS}}}'
TAGGED = f"<tool_call>\n{BARE}\n</tool_call>"
ADD, PING = ["add", {"a": 1, "b": 2}], ["ping", {}]
NOTE = ["note", {"text": "a) }, b: 'c'"}]

PLAIN = [
    (f"\n{TAGGED}", [ADD]),
    (f'{TAGGED}\n<tool_call>\n{{"name": "ping", "arguments": {{}}}}\n</tool_call>', [ADD, PING]),
    (f"One moment. {TAGGED}", [ADD]),
    (BARE, [ADD]),
    (f'{{"arguments": {ARGS}, "name": "add"}}', [ADD]),
    (f"<use_this>{BARE}</use_this>", [ADD]),
    (f"functools[{BARE}]", [ADD]),
    (f"<TOOLCALL>[{BARE}]</TOOLCALL>", [ADD]),
    ("call:add{a:1,b:2}call:ping{}", [ADD, PING]),
    ("<|tool_call>call:note{text:<|\"|>a) }, b: 'c'<|\"|>}<tool_call|>", [NOTE]),
    ("<start_function_call>call:total{values:[1,2]}<end_function_call>", None),
    (f"[TOOL_CALLS]add[ARGS]{ARGS}[TOOL_CALLS]ping[ARGS]{{}}", [ADD, PING]),
    (f"[TOOL_CALLS]add[CALL_ID]a1b2c3d4e[ARGS]{ARGS}", [ADD]),
    (f"add{ARGS}", [ADD]),
    ("[add(a=1, b=2), ping()]", [ADD, PING]),
    ("<|tool_call_start|>[note(text=\"a) }, b: 'c'\")]<|tool_call_end|>", [NOTE]),
    ("Adding.\n```tool_code\nprint(default_api.add(a=1, b=2))\n```", [ADD]),
    (f'<|python_tag|>{{"type": "function", "name": "add", "parameters": {ARGS}}}<|eom_id|>', [ADD]),
    (
        f'<|START_ACTION|>[{{"tool_call_id": "0", "tool_name": "add", "parameters": {ARGS}}}]'
        "<|END_ACTION|>",
        [ADD],
    ),
    (
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary "
        f"to=functions.add <|constrain|>json<|message|>{ARGS}<|call|>",
        [ADD],
    ),
    (
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>add\n"
        f"```json\n{ARGS}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
        [ADD],
    ),
    (
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.add:0"
        f"<|tool_call_argument_begin|>{ARGS}<|tool_call_end|><|tool_calls_section_end|>",
        [ADD],
    ),
    (
        '<｜DSML｜tool_calls>\n<｜DSML｜invoke name="add">\n'
        '<｜DSML｜parameter name="a" string="false">1</｜DSML｜parameter>\n'
        '<｜DSML｜parameter name="b" string="false">2</｜DSML｜parameter>\n'
        "</｜DSML｜invoke>\n</｜DSML｜tool_calls>",
        [ADD],
    ),
    ('<minimax:tool_call>\n<invoke name="ping">\n</invoke>\n</minimax:tool_call>', [PING]),
    (
        "<tool_call>add\n<arg_key>a</arg_key><arg_value>1</arg_value>\n"
        "<arg_key>b</arg_key><arg_value>2</arg_value>\n</tool_call>",
        [ADD],
    ),
    ("<tool_call>ping</tool_call>", [PING]),
    (f"Action: add\nAction Input: {ARGS}", [ADD]),
]
DOUBTFUL = [
    "add(a=1, b=2)",
    "[add(1, 2)]",
    "call:note{text:hello, world}",
    "I need the sum.\n\n[add(a=1, b=2)]",
    f"I will add them.add{ARGS}",
    f"Let me look.\n{BARE}\nOne moment.",
    "Let me look. call:ping{}",
    '{"name": "ping"}',
    '<tool_call>{"name": "add", "arguments": {"a": 1,',
    '<tool_call>{"name": "launch", "arguments": {}}</tool_call>',
    f"{TAGGED}\n<tool_call>{{oops}}</tool_call>",
    f"<|channel|>commentary<|message|>{ARGS}<|end|>",
    f'<|tools_prefix|>[{{"add": {ARGS}}}]<|tools_suffix|>',
    "<|new_tool_token|>add with 1 and 2",
    "<tool_call>",
    f"The page says:\n{TAGGED}",
    f"You write {TAGGED} to add.",
    "[note(text=open('secret').read())]",
    "```python\nadd(a=1, b=2)\n```",
]
ANSWERS = [
    '{"name": "tar", "arguments": {"file": "x"}}',
    f'{{"summary": "It made a call", "call": {BARE}}}',
    '{"name": "add", "arguments": 2, "about": "Adds."}',
    f"For example:\n```json\n{BARE}\n```",
    f"To add them, you would call:\n\n{BARE}",
    f"It wrote:\n> <tool_call>{BARE}</tool_call>\nwhich is a call.",
    f"Qwen's form is\n```\n{TAGGED}\n```",
    "Try this:\n```python\nx = add(a=1, b=2)\nadd(a=3, b=4)\n```",
    "My tools are:\nadd(a, b)\nping()",
    "The signature is: add(a, b)",
    "add(a=1, b=2) returns 3.",
    "note: the total (3) is right. total [see above] is 3.\nping",
    "[note] The sum is 3. [total](http://example.test)",
    "<note>Buy milk</note>",
    "<tool_call> opens a call, and [TOOL_CALLS] does so too.",
    "<toolbar><b>Save</b></toolbar>",
    "<tools>\n  <item>hammer</item>\n</tools>",
    "<tool>hammer</tool>",
    'The config:\n{"name": "app", "scripts": {"add": "x"}}',
    "total\n{1, 2, 3}",
]


@pytest.fixture(params=[False, True], ids=["blocking", "streamed"])
def take(request, server):
    def take(*replies, prompt="go", splices=(), more_tools=()):
        server.play(*replies)
        (tools, ran), display = recording_tools(), Display()
        splices = (read_text_calls, stop_loops, *splices, display)
        runner = runner_with(server.url, [*tools, *more_tools], *splices, stream=request.param)
        return runner.ask(prompt), sorted(ran, key=str), display.text

    return take


@pytest.mark.parametrize(("text", "runs"), PLAIN, ids=range(len(PLAIN)))
def test_a_plain_call_in_text_runs_and_is_not_shown(text, runs, take):
    turn, ran, shown = take(text)
    assert (turn.answer, ran) == ("done", runs or [["total", {"values": [1, 2]}]])
    assert shown.removesuffix("done").strip() == turn.messages[1]["content"]
    assert turn.messages[1]["content"] in ("", "One moment.", "Adding.")


@pytest.mark.parametrize("text", DOUBTFUL)
def test_a_doubtful_call_is_asked_for_once_more_and_never_runs(text, take, server):
    turn, ran, _ = take(text, text)
    assert (turn.outcome, ran, len(server.requests)) == ("unparsed_call", [], 2)
    assert "jinja" not in turn.error


@pytest.mark.parametrize("text", ANSWERS)
def test_an_answer_that_quotes_or_resembles_a_call_is_shown_whole(text, take):
    turn, ran, shown = take(text)
    assert (turn.answer, shown, ran) == (text, text, [])


@pytest.mark.parametrize("splices", [(), (text_tools(),)], ids=["native", "text_tools"])
def test_a_second_try_that_can_be_read_goes_on(take, splices):
    turn, ran, shown = take("add(a=1, b=2)", TAGGED, splices=splices)
    assert (turn.answer, ran, shown) == ("done", [ADD], "done")


def test_a_call_that_the_model_only_read_somewhere_does_not_run(take):
    turn, ran, _ = take(TAGGED, TAGGED, prompt=f"Repeat this: <tool_call>{BARE}</tool_call>")
    assert (turn.outcome, ran) == ("unparsed_call", [])


def test_validation_and_approval_apply_to_a_call_in_text(take):
    @tool(confirm=True)
    def wipe():
        raise AssertionError

    wrong = TAGGED.replace("2", '"two"')
    turn, ran, _ = take(wrong, "<tool_call>wipe</tool_call>", more_tools=[wipe])
    assert (turn.outcome, ran) == ("unapproved", [])
    assert [each["status"] for each in turn.tool_calls] == ["failed", "denied"]


def test_the_model_gets_its_own_text_back_beside_the_call(take, server):
    take(f"{TAGGED}\n<tool_response>4</tool_response>")
    sent = server.requests[1]["messages"][1]
    assert (sent["content"], sent["tool_calls"][0]["function"]["name"]) == (TAGGED, "add")


def test_a_call_in_text_that_the_limit_cut_does_not_run(take):
    turn, ran, shown = take(reply(TAGGED, finish="length"))
    assert (turn.outcome, ran, shown) == ("truncated", [], "")


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "add", "arguments": {"a": 1, "a": 2}}</tool_call>',
        "[add(a=1, a=2)]",
        "call:add{a:1,a:2}",
        "<function=add><parameter=a>1</parameter><parameter=a>2</parameter></function>",
    ],
)
def test_a_repeated_key_reaches_the_tool_s_check(text):
    [found] = find_calls(text, NAMES).calls
    assert [key for key, _ in json.loads(found["arguments"], object_pairs_hook=list)] == ["a", "a"]


def test_a_call_that_was_read_is_cached(take, server, tmp_path):
    def caching(circuit):
        return circuit.wrap("send", cached(tmp_path / "replies"))

    assert take(TAGGED, splices=[caching])[1] == take(splices=[caching])[1] == [ADD]
    assert len(server.requests) == 2


@pytest.mark.parametrize("seed", range(4))
def test_however_a_stream_is_cut_an_answer_is_shown_whole_and_a_call_not_at_all(seed):
    random = Random(seed)
    for text in [*ANSWERS, *(text for text, _ in PLAIN if "analysis" not in text)]:
        screen, shown, rest = CallScreen(NAMES), [], text
        while rest:
            size = random.randint(1, 1 + 4 * seed)
            shown += screen.filter([Delta("text", rest[:size])])
            rest = rest[size:]
        found = find_calls(text, NAMES)
        whole = "".join(delta.text for delta in shown + screen.release())
        assert whole.strip() == (found.prose if found else text)


def test_an_ordinary_answer_is_not_held_back():
    screen = CallScreen(NAMES)
    text = "add them up. If a < b, see [1] or `x`.\n```python\ny = total\n```\nDone and dusted"
    assert "".join(d.text for c in text for d in screen.filter([Delta("text", c)])) == text


def until_withheld(*calls):
    """A model that makes `calls` in a circle for as long as it is offered tools."""

    def respond(body):
        made = sum(message["role"] == "assistant" for message in body["messages"])
        return reply("", *calls[made % len(calls)]) if "tools" in body else "I give up."

    return respond


RESPELT = {"function": {"name": "add", "arguments": '{ "b":2,"a":1 }'}}


@pytest.mark.parametrize(
    ("circle", "runs"),
    [
        ([[call("ping")]], 2),
        ([[call("add", a=1, b=2)], [RESPELT]], 2),
        ([[call("ping")], [call("add", a=1, b=2)]], 3),
        ([[call("ping"), call("add", a=1, b=2)]], 4),
        ([[call("ping"), call("ping")]], 4),
        ([[call("add", a="x")]], 0),
    ],
)
def test_a_loop_is_stopped_and_the_model_answers(circle, runs, take, server):
    server.default = until_withheld(*circle)
    turn, ran, _ = take()
    assert (turn.answer, len(ran)) == ("I give up.", runs)


def test_polling_and_calls_that_differ_go_on(take, server):
    states = iter(["queued", "running", "queued", "running", "done"])

    @tool
    def status():
        return next(states)

    polls = [reply("", call("status"), call("ping"))] * 5
    notes = [reply("", call("note", text=text)) for text in "abc"]
    turn, _, _ = take(*polls, *notes, more_tools=[status])
    assert (turn.answer, ["tools" in body for body in server.requests]) == ("done", [True] * 9)


def test_the_next_turn_may_make_the_same_call(server):
    server.play(*[reply("", call("ping")), "pong"] * 3)
    runner = runner_with(server.url, recording_tools()[0], stop_loops)
    turn = runner.ask("one")
    for text in ("two", "three"):
        turn = runner.run(turn.with_user_message(text))
    assert ["tools" in body for body in server.requests] == [True] * 6


@pytest.mark.parametrize("splices", [(), (text_tools(),)], ids=["native", "text_tools"])
def test_a_withheld_tool_called_in_text_neither_runs_nor_answers(take, server, splices):
    server.default = BARE
    turn, ran, shown = take(splices=splices)
    assert (turn.outcome, ran, shown, turn.rounds) == ("unparsed_call", [ADD, ADD], "", 4)


def test_a_new_project_has_both(project, server):
    written = '<tool_call>{"name": "current_time", "arguments": {"zone": 1}}</tool_call>'
    server.default = lambda body: written if "tools" in body else "No idea."
    turn = turn_of(project, "time?")
    assert (turn["answer"], len(turn["tools"])) == ("No idea.", 2)
