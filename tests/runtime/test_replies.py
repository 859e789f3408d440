"""Other members of each kind of fault in wire/cases.json."""

import json

import pytest
from my_agent.lyman.model import on_delta, thinking_of
from my_agent.lyman.pipeline import side_worker
from support.agents import runner_with
from support.parts import Display
from support.server import Raw, call, event, reply, stream
from support.wire_tools import recording_tools

both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["blocking", "streamed"])
ONE, TWO = '{"a":1,"b":2}', '{"a":3,"b":4}'
ADD_ONE, ADD_TWO, PING = ["add", json.loads(ONE)], ["add", json.loads(TWO)], ["ping", {}]


def ask(server, *replies, prompt="go", **settings):
    server.play(*replies)
    tools, ran = recording_tools()
    return runner_with(server.url, tools, **settings).ask(prompt), sorted(ran, key=str)


# Each fragment is an index, an id, a name and arguments.
@pytest.mark.parametrize(
    ("fragments", "expected"),
    [
        ([(0, "x", "add", ONE), (0, "y", "add", ONE)], [ADD_ONE, ADD_ONE]),
        ([(None, None, "add", ONE), (None, None, "add", TWO)], [ADD_ONE, ADD_TWO]),
        ([(0, "x", "add", ONE), (0, "x", "add", TWO)], [ADD_ONE, ADD_TWO]),
        ([(0, "x", "ping", ""), (0, "y", "ping", "")], [PING, PING]),
        ([(0, None, "ping", "{}"), (0, None, "add", ONE)], [ADD_ONE, PING]),
        ([(0, None, "ping", ""), (0, None, "add", ONE)], [ADD_ONE, PING]),
        ([(0, "x", "a", ""), (0, None, "dd", ""), (0, None, None, ONE)], [ADD_ONE]),
        ([(0, "x", "a", ""), (0, None, "dd", ONE)], [ADD_ONE]),
        ([(0, "x", "ad", None), (0, "x", "add", ONE)], [ADD_ONE]),
        ([(0, "x", None, ONE[:4]), (0, None, "add", ONE[4:])], [ADD_ONE]),
        ([(0, "x", "add", ONE[:4]), (0, "y", "add", ONE[4:])], [ADD_ONE]),
        ([(1, "x", "add", ""), (2, None, None, ONE[:4]), (3, None, None, ONE[4:])], [ADD_ONE]),
        ([(0, "x", "add", ONE[:4]), (0, None, None, ONE[4:]), (0, "x", "add", ONE)], [ADD_ONE]),
        ([(0, "x", "add", ONE), (0, "x", "add", "")], [ADD_ONE]),
        ([(0, None, "add", ONE), (0, None, "add", "")], [ADD_ONE]),
        ([(0, "x", "add", "{}"), (0, "x", "add", ONE)], [ADD_ONE]),
        ([(0, "x", "add", {}), (0, None, None, json.loads(ONE))], [ADD_ONE]),
        ([(0, "x", "add", ONE), (1, None, "", "")], [ADD_ONE]),
        ([(0, "x", "add", ONE), (0, "y", "", "")], [ADD_ONE]),
        ([(0, "x", "add", ""), (0, "y", "add", ONE[:4]), (0, "z", "add", ONE[4:])], [ADD_ONE]),
        ([(0, "x", "add", ""), (1, "x", "add", ONE[:4]), (2, "x", "add", ONE[4:])], [ADD_ONE]),
        ([part for i in "xy" for part in [(0, i, "", ""), (0, None, "ping", "{}")]], [PING, PING]),
        ([(0, None, "add", ONE), (0, None, "add", ""), (0, None, None, TWO)], [ADD_ONE, ADD_TWO]),
        *[
            (
                [
                    (i, x, "add", ONE[:4]),
                    (j, y, "add", TWO[:4]),
                    (i, x, None, ONE[4:]),
                    (j, y, None, TWO[4:]),
                ],
                [ADD_ONE, ADD_TWO],
            )
            for i, j, x, y in [
                (0, 1, None, None),
                (0, 0, "x", "y"),
                (None, None, "x", "y"),
                (5, 2, "x", "x"),
            ]
        ],
    ],
)
def test_streamed_calls_assemble(server, fragments, expected):
    deltas = [
        {"tool_calls": [{"index": index, "id": id_, "function": {"name": name, "arguments": text}}]}
        for index, id_, name, text in fragments
    ]
    turn, ran = ask(server, stream(*deltas), stream=True)
    assert (turn.answer, ran) == ("done", expected)
    assert len(turn.messages[1]["tool_calls"]) == len(expected)


def test_an_id_repeated_in_a_later_round_is_replaced_with_nine_letters_or_digits(server):
    turn, ran = ask(server, *[reply("", {"id": "call_0", **call("ping")})] * 2)
    first, second = (m["tool_call_id"] for m in turn.messages if m["role"] == "tool")
    assert (first, len(second), second.isalnum(), ran) == ("call_0", 9, True, [PING, PING])


@both_ways
@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("ping", "null", [PING]),
        ("ping", " \n", [PING]),
        ("add", "{} " + ONE, [ADD_ONE]),
        ("add", '{"a": 1.0, "b": " 2"}', [ADD_ONE]),
        ("total", '{"values": "[1, \\"2\\"]"}', [["total", {"values": [1, 2]}]]),
        ("note", '{"text": "[1]"}', [["note", {"text": "[1]"}]]),
        *[
            ("add", text, [])
            for text in (ONE + TWO, ONE + " ok", "[1, 2]", "{'a': 1, 'b': 2}", "7", "[" * 50_000)
        ],
        *[("add", f'{{"a": {a}, "b": 2}}', []) for a in ("1.5", "true", "null", '"one"', "NaN")],
        ("ping", '{"', []),
        ("total", '{"values": "1, 2"}', []),
        ("total", '{"values": 1}', []),
    ],
    ids=lambda value: str(value)[:30],
)
def test_arguments_are_mended_only_where_there_is_one_reading(
    server, streamed, name, arguments, expected
):
    asked = reply("", {"function": {"name": name, "arguments": arguments}})
    turn, ran = ask(server, asked, stream=streamed)
    assert (turn.answer, ran) == ("done", expected)
    assert turn.messages[2]["content"].startswith("Error") == (not expected)


@both_ways
@pytest.mark.parametrize(
    ("content", "thinking", "answer"),
    [
        ("\n<think>\nhm\n</think>\n\nParis", "hm", "Paris"),
        ("<thinking>hm</thinking>Paris", "hm", "Paris"),
        ("[THINK]hm[/THINK]Paris", "hm", "Paris"),
        ("<think></think><think>hm</think>Paris", "hm", "Paris"),
        ("hm.</think>Paris", "hm.", "Paris"),
        ("hm. </think>\n\nParis", "hm.", "Paris"),
        ("a stray ` mark\n</think>\n\nParis", "a stray ` mark", "Paris"),
        ("</think>Paris", "", "Paris"),
        ("hm</think>Paris", "hm", "Paris"),
        ("it is **Paris**</think>\nParis", "it is **Paris**", "Paris"),
        ("no ```json block\n</think>\n\nParis", "no ```json block", "Paris"),
        ("◁think▷hm◁/think▷Paris", "hm", "Paris"),
        (
            "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>4",
            "hm",
            "4",
        ),
        ("<think>hm</think>Close with\n</think>", "hm", "Close with\n</think>"),
        ("<acme:thinking>hm</acme:thinking>\nParis", "hm", "Paris"),
        ("<reasoning>hm</reasoning>Paris", "hm", "Paris"),
        (
            "<|begin_of_thought|>hm<|end_of_thought|>\n<|begin_of_solution|>4",
            "hm",
            "4",
        ),
        ("hm<|END_THINKING|><|START_RESPONSE|>Paris<|END_RESPONSE|>", "hm", "Paris"),
        ("<|think|>hm<|end|><|begin|>assistant<|content|>Paris", "hm", "Paris"),
        ("<|channel>thought\nhm\n<channel|>Paris<turn|>", "hm", "Paris"),
        ("<|channel|>final<|message|>Paris<|return|>", "", "Paris"),
        ("<|channel|>analysis<|message|>hm<|end|>", "hm", None),
        (
            "They ask about <think> tags.\n</think>\n\nParis",
            "They ask about <think> tags.",
            "Paris",
        ),
        ("So `</think>` ends it.</think>Paris", "So `</think>` ends it.", "Paris"),
        ("<think>never closed", "never closed", None),
        *[
            (text, "", text)
            for text in (
                "Models wrap it in <think>…</think> tags.",
                "The `</think>` tag ends it.",
                'Split on "</think>" first.',
                "The </think> tag ends it.",
                "It ends with **</think>** and then answers.",
                "Split on sep=</think> first.",
                "模型用</think>标签结束思考。",
                "```\n</think>\n```",
                "The closing tag is:\n</think>\n\nIt stands alone.",
                "Write <think>notes</think> first.",
                "The form is\n<think>\nnotes\n</think>\n\nanswer",
                "ChatML ends a turn with <|im_end|>",
                "<thinker>Kant</thinker> [THINKER]",
                "thought\nbought",
                "  indented, and 1 < 2 <thin",
            )
        ],
    ],
)
def test_thinking_is_kept_apart_and_quoted_tags_stay(server, streamed, content, thinking, answer):
    shown = {"text": "", "thinking": ""}

    def display(delta):
        if delta.kind == "retract":
            shown["thinking"], shown["text"] = shown["text"], ""
        else:
            shown[delta.kind] += delta.text

    server.play(content)
    runner = runner_with(
        server.url, [], lambda c: c.after("request", on_delta(display)), stream=streamed
    )
    turn = runner.ask("go")

    assert (thinking_of(turn.messages[1]), turn.answer) == (thinking, answer)
    assert (shown["thinking"].strip(), shown["text"]) == (thinking, answer or "")


TEXT = event({"content": "Pa"})


@pytest.mark.parametrize(
    "body",
    [
        TEXT + 'event: error\ndata: {"message": "out of memory"}\n\n',
        TEXT + "event: error\ndata: out of memory\n\ndata: [DONE]\n\n",
        TEXT + 'error: {"code": 500, "message": "out of memory"}\n\ndata: [DONE]\n\n',
        TEXT + '{"error": "out of memory"}\n',
        TEXT + 'data: {"object": "error", "message": "out of memory"}\n\ndata: [DONE]\n\n',
        TEXT + 'data: {"choices": [{"error": {"message": "out of memory"}}]}\n\ndata: [DONE]\n\n',
        TEXT + 'data: {"error":\ndata: "out of memory"}\n\n',
        TEXT + "data: out of memory\n\ndata: [DONE]\n\n",
        TEXT + "out of memory\n",
        TEXT + "panic: out of memory\n",
        TEXT + "out of memory\n\ndata: [DONE]\n\n",
        TEXT + '{\n  "error": "out of memory"\n}\n',
        TEXT + 'data: {"errors": [{"message": "out of memory"}]}\n\ndata: [DONE]\n\n',
        TEXT + 'data: {"choices": [], "msg": "out of memory"}\n\ndata: [DONE]\n\n',
        TEXT + event(finish="stop") + 'data: {"error": "out of memory"}\n\n',
        '{"detail": [{"msg": "out of memory"}]}',
        '[{"error": {"message": "out of memory"}}]',
        '{"choices": [], "message": "out of memory"}',
        '{"status": "out of memory"}',
        "<html>out of memory</html>",
    ],
)
def test_an_error_inside_a_200_is_reported_in_the_server_s_words(server, waits, body):
    turn, _ = ask(server, *[Raw(body)] * 3, stream=True)
    assert (turn.outcome, turn.answer) == ("error", None)
    assert "out of memory" in turn.error


@pytest.mark.parametrize(
    "body",
    [
        *("", "null", "data: [DONE]\n\n", '{"choices": []}', '{"choices": [{}]}', '{"choices": 3}'),
        TEXT + "event: error\n\ndata: [DONE]\n\n",
        *(TEXT, TEXT + 'data: {"choi', 'data: {"choices": [7]}\n\n', b"\xff\xfe"),
        *(json.dumps(reply("Pa", finish=why)) for why in ("content_filter", "abort", "tool_calls")),
    ],
)
def test_a_reply_that_is_not_whole_is_an_error(server, waits, body):
    turn, _ = ask(server, *[Raw(body)] * 3)
    assert (turn.outcome, turn.answer) == ("error", None)
    assert "in worker" not in turn.error


@both_ways
def test_calls_in_a_cut_reply_do_not_run(server, streamed):
    turn, ran = ask(server, reply("", call("ping"), finish="length"), stream=streamed)
    assert (turn.outcome, ran, turn.pending_tool_calls) == ("truncated", [], [])


def test_the_last_round_s_calls_do_not_run(server):
    server.default = reply("", call("ping"))
    turn, ran = ask(server, max_rounds=3)
    assert (turn.outcome, turn.rounds, len(ran), len(server.requests)) == ("runaway", 3, 2, 3)


CALL = '{"name": "add", "arguments": {"a": 1, "b": 2}}'


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        *[
            (text, "unparsed_call")
            for text in (
                CALL,
                f"[{CALL}]",
                f"```json\n{CALL}\n```",
                f"Let me add.\n<tool_call>{CALL}</tool_call>",
                f"[TOOL_CALLS][{CALL}]",
                '<function=add>{"a": 1, "b": 2}</function>',
                '{"name": "add", "parameters": {"a": 1',
                "[add(a=1, b=2)]",
                "```tool_code\nprint(add(1, 2))\n```",
                f"Let me add them. {CALL}",
                f"I will add them.\n```json\n{CALL}\n```",
                f"<tool_call>\n```json\n{CALL}\n```\n</tool_call>",
                f"<TOOLCALL>[{CALL}]</TOOLCALL>",
                f"functools[{CALL}]",
                "<|tool_call_start|>[add(a=1, b=2)]<|tool_call_end|>",
                CALL.replace('"', "'"),
            )
        ],
        ('{"name": "Ada", "age": 36}', "answered"),
        (f"Qwen writes `<tool_call>{CALL}</tool_call>` to call.", "answered"),
        ("A <tool_call> tag opens a call.", "answered"),
        ("print(1)", "answered"),
        ("Use functools.partial(f, 1) when x < 3.", "answered"),
        ('{"code": "use <function=add> here"}', "answered"),
        ("add(1, 2) gives 3 (as it should)", "answered"),
        (" \n", "empty"),
    ],
)
def test_a_call_written_as_text_is_no_answer(server, text, outcome):
    turn, ran = ask(server, text)
    assert (turn.outcome, ran) == (outcome, [])


@pytest.mark.parametrize(
    ("prompt", "counted", "outcome"),
    [
        ("word " * 5000, 4096, "overflow"),
        ("word " * 1500, 34, "overflow"),
        ("天气很好" * 1500, 34, "overflow"),
        ("word " * 4000, 4096, "answered"),
        ("word " * 5000, 0, "answered"),
        ("word " * 5000, None, "answered"),
        ("a" + " " * 50_000 + "b", 40, "answered"),
        ("किताबें पढ़ना अच्छा है " * 500, 2500, "answered"),
        ("=" * 50_000, 800, "answered"),
        ("                return value\n" * 500, 2000, "answered"),
        ("今天天气很好，我们去公园散步吧。" * 200, 1600, "answered"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_token_count_too_low_to_be_true_is_an_overflow(server, prompt, counted, outcome):
    turn, _ = ask(server, reply("ok", usage=(counted, 1)), prompt=prompt)
    assert turn.outcome == outcome


@both_ways
@pytest.mark.parametrize(
    ("counted", "kept", "outcome"),
    [(1000, 0, "overflow"), (900, 1, "overflow"), (900, 0, "answered")],
    ids=["one-message-cut", "old-messages-dropped", "fits"],
)
def test_ollama_is_asked_about_a_cut_too_small_to_count(server, streamed, counted, kept, outcome):
    def render(body):
        prompt = "".join(message["content"] for message in body["messages"][kept:])
        return Raw(json.dumps({"_debug_info": {"rendered_template": prompt}}))

    server.routes["/api/ps"] = {"models": [{"name": "m:latest", "context_length": 1000}]}
    answer = {**reply("ok", usage=(counted, 1)), "system_fingerprint": "fp_ollama"}
    server.play(Raw(json.dumps(answer)), render)
    runner = runner_with(server.url, stream=streamed)
    history = runner.agent.new_conversation().with_user_message("3.14159265," * 100)

    turn = runner.run(history.with_assistant_message("Noted.").with_user_message("And?"))

    assert turn.outcome == outcome
    assert outcome == "answered" or "window of 1000 tokens" in turn.error


@pytest.mark.parametrize(("second", "repeats"), [("a", True), ("b", False)])
def test_a_runaway_says_whether_the_model_is_repeating_itself(server, second, repeats):
    server.play(reply("", call("look", at="a")), reply("", call("look", at=second)))
    turn = runner_with(server.url, max_rounds=2).ask("go")
    assert (turn.outcome, "They repeat" in turn.error) == ("runaway", repeats)


@pytest.mark.parametrize(
    "noise", ["event: ping\ndata: 09:00\n\n", "data: null\n\n", ": hi\n\n", "seq: 7\n"]
)
def test_heartbeats_are_no_part_of_a_reply(server, noise):
    turn, _ = ask(server, Raw(TEXT + noise + TEXT + event(finish="stop")), stream=True)
    assert turn.answer == "PaPa"


def test_a_connection_that_drops_after_the_finish_reason_has_lost_nothing(server):
    def dropping():
        yield TEXT + event(finish="stop")
        server.stop()
        yield "unsent"

    turn, _ = ask(server, Raw(dropping()), stream=True)
    assert (turn.answer, len(server.requests)) == ("Pa", 1)


@both_ways
def test_arguments_are_found_under_the_name_parameters(server, streamed):
    asked = {"tool_calls": [{"name": "add", "parameters": json.loads(ONE)}]}
    whole = Raw(json.dumps({"choices": [{"message": asked}]}))
    assert ask(server, stream(asked) if streamed else whole, stream=streamed)[1] == [ADD_ONE]


@both_ways
@pytest.mark.parametrize(
    ("reason", "outcome"),
    [
        *[(reason, "answered") for reason in ("stop", "STOP", "eos_token", "end_turn")],
        *[(reason, "truncated") for reason in ("length", "MAX_TOKENS", "max_new_tokens")],
        *[(reason, "error") for reason in ("preempted", "unload", "other", "stopped_by_admin")],
    ],
)
def test_only_a_finish_reason_known_to_be_good_gives_an_answer(server, streamed, reason, outcome):
    assert ask(server, reply("Pa", finish=reason), stream=streamed)[0].outcome == outcome


def with_no_reason(streamed, message, **fields):
    choice = {"delta" if streamed else "message": message, "finish_reason": None}
    body = json.dumps({"choices": [choice], **fields})
    return Raw(f"data: {body}\n\ndata: [DONE]\n\n" if streamed else body)


@both_ways
def test_no_finish_reason_fails_only_on_a_server_that_gives_them(server, streamed, monkeypatch):
    monkeypatch.setattr("my_agent.lyman.model.wire.server._servers", {})
    silent = with_no_reason(streamed, {"content": "Pa"})
    known = with_no_reason(streamed, {"content": "Pa"}, system_fingerprint="b9222")
    turns = [ask(server, each, stream=streamed)[0] for each in (silent, known, "Paris", silent)]
    assert [turn.outcome for turn in turns] == ["answered", "error", "answered", "error"]
    assert "no finish reason" in turns[3].error


def test_done_alone_does_not_let_a_call_run_on_its_defaults(server):
    header = {"tool_calls": [{"index": 0, "id": "x", "function": {"name": "ping"}}]}
    turn, ran = ask(server, with_no_reason(True, header), stream=True)
    assert (turn.outcome, ran) == ("error", [])


def test_arguments_with_no_address_go_to_the_calls_in_order(server):
    names = [{"index": at, "id": f"c{at}", "function": {"name": "add"}} for at in range(3)]
    pieces = [
        {"function": {"arguments": text}} for text in (ONE[:3], ONE[3:], TWO, '{"a":5,"b":6}')
    ]
    turn, _ = ask(server, stream(*({"tool_calls": [each]} for each in names + pieces)), stream=True)
    assert [m["content"] for m in turn.messages if m["role"] == "tool"] == ["3", "7", "11"]


@both_ways
def test_arguments_sent_as_an_object_keep_a_repeated_key(server, streamed):
    asked = reply("", {"function": {"name": "add", "arguments": "HERE"}})
    body = event(asked["choices"][0]["message"], "tool_calls") if streamed else json.dumps(asked)
    written = '{"a": 1, "b": {"c": "}"}, "a": 2}'
    turn, _ = ask(server, Raw(body.replace('"HERE"', written)))
    assert turn.tool_calls[0]["arguments"] == written


def test_a_character_split_between_deltas_is_joined(server):
    def escaped(delta):
        return f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n"

    pieces = ['{"text": "\ud83d', "\ude42\ud83d", '\ude00"}']
    calls = [{"tool_calls": [{"function": {"name": "note", "arguments": p}}]} for p in pieces]
    words = [{"content": "Hi \ud83d"}, {"content": "\ude42!"}]
    bodies = [Raw([*map(escaped, deltas), event(finish="stop")]) for deltas in (calls, words)]
    turn, ran = ask(server, *bodies, stream=True)
    assert (turn.answer, ran) == ("Hi 🙂!", [["note", {"text": "🙂😀"}]])


def test_a_log_probability_of_minus_infinity_is_no_error(server):
    answer = reply("-Infinity")
    answer["choices"][0]["logprobs"] = {"content": [{"token": "x", "logprob": float("-inf")}]}
    assert ask(server, answer)[0].answer == "-Infinity"


@both_ways
def test_a_lone_closing_tag_is_quoted_once_the_server_has_set_the_thinking_apart(server, streamed):
    text = "It ends with this line.\n</think>\n\nThen comes the answer."
    assert ask(server, reply(text, reasoning="Hm."), stream=streamed)[0].answer == text


@both_ways
def test_the_turn_names_the_model_that_the_server_says_answered(server, streamed):
    body = {"model": "b.gguf", **reply("Hi")}
    if streamed:
        body["choices"][0]["delta"] = body["choices"][0].pop("message")
    turn, _ = ask(server, Raw(f"data: {json.dumps(body)}\n\n" if streamed else json.dumps(body)))
    assert (turn.model, turn.model_asked, ask(server, "Hi")[0].model) == ("b.gguf", "m", "m")


@pytest.mark.parametrize(
    "fields",
    [
        {"metadata": {"raw": "CUDA out of memory", "provider_name": "x"}},
        {"innererror": {"message": "CUDA out of memory"}},
        {"details": [{"reason": "CUDA out of memory"}]},
    ],
)
def test_a_failure_tells_of_its_cause_and_keeps_the_body_without_the_key(server, fields):
    body = json.dumps({"error": {"message": "Provider error", **fields}, "key": "sk-secret"})
    sent = []
    server.play(Raw(body, 400))
    runner = runner_with(
        server.url, [], lambda c: c.before("reply", side_worker(sent.append)), api_key="sk-secret"
    )
    assert "Provider error: CUDA out of memory" in runner.ask("go").error
    assert json.loads(sent[0].failure.body) == json.loads(body.replace("sk-secret", "[API key]"))


def ollama(counted, written=1):
    return Raw(
        json.dumps({**reply("ok", usage=(counted, written)), "system_fingerprint": "fp_ollama"})
    )


@pytest.mark.parametrize(
    ("replies", "kind", "outcome"),
    [
        ([ollama(1026), ollama(1026)], "gguf", "overflow"),
        ([ollama(1027), ollama(1027)], "gguf", "overflow"),
        ([ollama(1026), ollama(1035)], "gguf", "answered"),
        ([ollama(1030)], "gguf", "answered"),
        ([ollama(1500, 549)], "gguf", "overflow"),
        ([ollama(1500, 548)], "gguf", "answered"),
        ([ollama(1500, 900)], "safetensors", "answered"),
        ([ollama(2100)], "", "answered"),
    ],
    ids=["halved", "with-bos", "by-chance", "fits", "shifted", "just-fits", "mlx", "soft"],
)
def test_ollama_s_counts_show_whether_it_lost_the_start(server, replies, kind, outcome):
    loaded = {"name": "m:latest", "context_length": 2048, "details": {"format": kind}}
    server.routes["/api/ps"] = {"models": [loaded]}
    assert ask(server, *replies, prompt="(7,-1);" * 500)[0].outcome == outcome
    assert not server.replies


@pytest.mark.parametrize(
    ("words", "usage", "outcome"),
    [(2200, (1900, 5), "overflow"), (1500, (1800, 400), "overflow"), (1500, (1800, 9), "answered")],
)
def test_lm_studio_s_window_shows_a_cut_middle(server, words, usage, outcome):
    server.routes["/api/v0/models"] = {"data": [{"id": "m", "loaded_context_length": 2048}]}
    answer = {**reply("ok", usage=usage), "model": "m", "system_fingerprint": "m"}
    assert ask(server, answer, prompt="word " * words)[0].outcome == outcome


@both_ways
@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("analysisThey want a city.assistantfinalParis", "Paris"),
        ("thought\nThey want a city.", None),
    ],
)
def test_channels_whose_tokens_were_stripped_are_no_answer(server, streamed, text, answer):
    display = Display()
    server.play(text)
    turn = runner_with(server.url, [], display, stream=streamed).ask("go")
    assert (turn.answer, display.text) == (answer, answer or "")
    assert thinking_of(turn.messages[1]) == "They want a city."
