import itertools
import json
import random

import pytest
from my_agent.lyman.conversation import Conversation
from my_agent.lyman.parts.context import fit_context
from my_agent.lyman.parts.context.tokens import shortened, tokens_in
from my_agent.lyman.testing import Scripted
from my_agent.lyman.testing import call as scripted_call
from my_agent.lyman.tools import tool
from support.agents import runner_with
from support.parts import Display, splice_into, turn_of
from support.server import call, error, refusal, reply
from support.wire_tools import recording_tools

WORDS = "the quick brown fox jumps over the lazy dog "
IMPORT = "from .lyman.parts.context import fit_context"


def history(turns, text=WORDS * 3):
    conversation = Conversation.start("Be brief.")
    for n in range(turns):
        conversation = conversation.with_user_message(f"Q{n} {text}").with_assistant_message("ok")
    return conversation.with_user_message("And now?")


def size(body):
    return sum(tokens_in(m["content"]) + 4 for m in body["messages"])


def is_summary(body):
    return "Summarise the conversation" in body["messages"][-1]["content"]


@pytest.mark.parametrize("seed", range(5))
def test_every_request_fits_is_valid_and_holds_the_whole_turn(seed):
    rng, (tools, _) = random.Random(seed), recording_tools()
    conversation = Conversation.start("Be brief.")
    for n in range(60):
        note = scripted_call("note", text=WORDS * rng.randrange(8))
        model = Scripted(*[[note] * rng.randint(1, 2)] * rng.randrange(3), "ok")
        asked = conversation.with_user_message(f"Q{n} " + WORDS * rng.randrange(20))

        conversation = runner_with("demo", tools, fit_context(2500), model).run(asked)

        assert conversation.answer == "ok"
        assert conversation.messages[: len(asked.messages)] == asked.messages
        for body in model.requests:
            assert refusal(body) is None
            assert size(body) + tokens_in(json.dumps(body["tools"])) <= 2000
            assert [m["role"] for m in body["messages"][:2]] == ["system", "user"]
            assert asked.messages[-1] in body["messages"]
    assert len(body["messages"]) < len(conversation.messages) / 3


def test_cuts_are_rare_and_the_same_in_a_new_runner():
    model = Scripted(*["ok"] * 200)
    runner = runner_with("demo", (), fit_context(4096), model)
    for turns in range(200):
        runner.run(history(turns))
    sent = [body["messages"] for body in model.requests]

    cuts = sum(new[: len(old) - 1] != old[:-1] for old, new in itertools.pairwise(sent))
    assert 3 <= cuts <= 8
    assert min(map(size, model.requests[100:])) > 4096 / 4
    fresh = Scripted("ok")
    runner_with("demo", (), fit_context(4096), fresh).run(history(150))
    assert fresh.requests[0]["messages"] == sent[150]


def test_the_turn_before_is_kept_whenever_it_fits():
    for turns in range(30):
        long = history(turns).with_assistant_message(WORDS * 45).with_user_message("Why?")
        model = Scripted("ok")
        runner_with("demo", (), fit_context(1000), model).run(long)
        assert model.requests[0]["messages"][-3:] == long.messages[-3:]


def test_tools_and_max_tokens_take_room_from_the_history(server):
    big = tool(lambda: "", name="big", description=WORDS * 120)
    for tools, params in [((), {}), ([big], {}), ((), {"max_tokens": 2000})]:
        runner_with(server.url, tools, fit_context(4096), params=params).run(history(40))
    plain, with_tools, long_reply = (len(body["messages"]) for body in server.requests)
    assert plain == 82 > max(with_tools, long_reply)


@pytest.mark.parametrize("summarise", [False, True])
def test_a_turn_that_cannot_fit_is_an_overflow_and_the_next_one_works(summarise, server):
    runner = runner_with(server.url, (), fit_context(1000, summarise=summarise))

    turn = runner.ask(WORDS * 1000)

    assert (turn.outcome, server.requests) == ("overflow", [])
    assert "fit_context(1000)" in turn.error
    assert runner.run(turn.with_user_message("Hello?")).answer == "done"
    assert max(map(size, server.requests)) < 1000
    assert server.requests[-1]["messages"][-1]["content"].endswith("Hello?")


# Counted by SmolLM2's tokenizer, whose small vocabulary makes it one of the least thrifty.
@pytest.mark.parametrize(
    ("text", "real"),
    [
        (
            "The server keeps the start of the last prompt, "
            "so a request that begins the same way is cheap.",
            21,
        ),
        ("def f(xs):\n    return {k: v[0] for k, v in zip(xs[::2], xs[1::2]) if v != -1}\n", 39),
        ("2024-03-09 17:45:01 10.0.3.77 500 1834 0.0271 9 8 7", 51),
        ("3f9a1c0e-77b2-4d5a-9e1f-0c8b6a2d4e7f", 36),
        ("服务器会保留上一次提示的开头，所以相同开头的请求很便宜。", 51),
        ("서버는 마지막 프롬프트의 시작 부분을 유지합니다.", 59),
        ("Сервер хранит начало последнего запроса, поэтому это дёшево.", 53),
        ("🙂🚀🎉🧪👩\u200d🔬", 19),
    ],
)
def test_the_estimate_errs_on_the_safe_side(text, real):
    assert real <= tokens_in(text) <= 2 * real


def test_a_turn_that_fits_only_a_multilingual_tokenizer_is_sent_alone(server):
    asked = history(3).with_assistant_message("ok").with_user_message("語" * 600)
    assert runner_with(server.url, (), fit_context(1000)).run(asked).answer == "done"
    assert [m["role"] for m in server.requests[0]["messages"]] == ["system", "user"]


def test_shortened_text_fits_wherever_its_weight_lies():
    for text in ("7" * 999 + "a" * 9999, "a" * 5000 + "語" * 999 + "a" * 5000):
        assert 20 < tokens_in(shortened(text, 100)) <= 100


def test_each_step_is_summarised_once_even_across_processes(server):
    numbers = itertools.count()

    def respond(body):
        if is_summary(body):
            return reply(f"Summary {next(numbers)}.", usage=(0, 1000))
        return "ok" if body["messages"][-1]["role"] == "tool" else reply("", call("ping"))

    server.default, (tools, _), display = respond, recording_tools(), Display()
    saved, summary_tokens = Conversation.start("Be brief.").to_json(), 0
    for n in range(30):
        part = fit_context(2500, summarise=True)
        runner = runner_with(server.url, tools, part, display, stream=True)
        turn = runner.run(Conversation.from_json(saved).with_user_message(f"Q{n}: {WORDS * 4}"))
        saved, summary_tokens = turn.to_json(), summary_tokens + turn.usage.completion_tokens

    summaries = [body["messages"][0]["content"] for body in server.requests if is_summary(body)]
    assert 3 <= len(summaries) == summary_tokens / 1000 <= 8
    assert all(f"Summary {n}." in text for n, text in enumerate(summaries[1:]))
    last = server.requests[-1]["messages"]
    assert f"Summary {len(summaries) - 1}." in last[1]["content"]
    assert all(("".join(summaries) + str(last)).count(f"Q{n}:") == 1 for n in range(30))
    assert display.text == "ok" * 30
    assert "Summary" not in str(turn.messages)


@pytest.mark.parametrize(
    "failure",
    [error(400, "no"), reply(reasoning="Hm"), reply("The user first", finish="length")],
)
def test_a_failed_summary_is_tried_again_and_a_long_one_is_cut(server, failure):
    server.play(failure, "ok", WORDS * 999)
    runner = runner_with(server.url, (), fit_context(1000, summarise=True))

    second = runner.run(runner.run(history(300)).with_user_message("More?"))

    assert second.answer == "done"
    assert list(map(is_summary, server.requests)) == [True, False, True, False]
    assert max(map(size, server.requests)) <= 800


def test_the_summary_of_another_history_is_not_used(server):
    server.play("A secret.", "ok", "Fresh.")
    runner = runner_with(server.url, (), fit_context(1000, summarise=True))
    data = runner.run(history(30)).data
    runner.run(history(30, WORDS.replace("fox", "cat") * 3).replace(data=data))
    assert "secret" not in str(server.requests[2:])


LONG_CHAT = """
from my_agent.agent import AGENT
from my_agent.lyman.runner import Runner
agent = AGENT.from_env()
chat = agent.new_conversation()
for n in range(400):
    chat = chat.with_user_message(f"Remember the number {n * 7919}.").with_assistant_message("Yes.")
model = agent.model.replace(params={**agent.model.params, "max_tokens": 60})
turn = Runner(agent.replace(model=model)).run(chat.with_user_message("Say hello."))
print(turn.outcome, len(turn.messages))
"""


def test_a_planted_agent_outgrows_its_window(project, server):
    splice_into(project, "fit_context(1024)", IMPORT)
    assert project.python("-c", LONG_CHAT).stdout == "answered 803\n"
    assert size(server.requests[0]) < 1024
    assert turn_of(project, WORDS * 200)["outcome"] == "overflow"


@pytest.mark.live
def test_a_real_server_takes_a_chat_that_would_overflow(project, live):
    splice_into(project, "fit_context(1024, summarise=True)", IMPORT)
    outcome, messages = project.python("-c", LONG_CHAT, timeout=400, **live).stdout.split()
    assert (outcome in ("answered", "truncated"), messages) == (True, "803")
