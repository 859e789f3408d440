import pytest
from my_agent.lyman.model import Model
from my_agent.lyman.parts.fallback import fallback
from my_agent.lyman.parts.layers import layer
from support.agents import runner_with
from support.parts import Display, splice_into, turn_of
from support.server import HANG_UP, Raw, Server, call, error, event, reply
from support.wire_tools import recording_tools


@pytest.fixture
def backup():
    with Server(default="from the backup") as backup:
        yield backup
    assert not backup.refused


@pytest.mark.parametrize(
    "failure", [HANG_UP, error(500, "oom"), error(404, "gone"), error(400, "prompt too long")]
)
def test_the_backup_answers_and_is_recorded(failure, server, backup, waits):
    server.default, display = failure, Display()
    part = fallback(Model(backup.url, "b", {"seed": 1}))

    turn = runner_with(server.url, (), part, display, stream=True, params={"top_k": 5}).ask("go")

    assert (turn.model, turn.data["model_url"], turn.rounds) == ("b", backup.url, 1)
    assert turn.answer == display.text == "from the backup"
    assert "Falling back to b" in display.notices[-1]
    body = backup.requests[0]
    assert (body["model"], body["seed"], body["stream"], "top_k" in body) == ("b", 1, True, False)


def test_a_reply_that_the_server_broke_off_is_a_failure_too(server, backup):
    server.play(reply("Half", finish="error"))
    turn = runner_with(server.url, (), fallback(Model(backup.url, "b"))).ask("go")
    assert [message["content"] for message in turn.messages] == ["go", "from the backup"]


def test_a_healthy_first_model_is_all_that_is_asked(server, backup):
    turn = runner_with(server.url, (), fallback(Model(backup.url, "b"))).ask("go")
    assert (turn.model, turn.data["model_url"], backup.requests) == ("m", server.url, [])


@pytest.mark.parametrize(("key", "sent"), [("", None), ("first", None), ("own", "Bearer own")])
def test_the_first_key_goes_to_no_other_endpoint(key, sent, server, backup):
    server.default = error(401, "bad key first")
    part = fallback("sibling", Model(backup.url, "b", api_key=key))

    runner_with(server.url, (), part, api_key="first").ask("go")

    assert [body["model"] for body in server.requests] == ["m", "sibling"]
    assert [headers["Authorization"] for headers in server.headers] == ["Bearer first"] * 2
    assert backup.headers[0]["Authorization"] == sent


def test_when_all_fail_the_error_tells_of_each_and_of_no_key(server, backup):
    server.default, backup.default = error(401, "not sk-1"), error(403, "nor sk-2")
    part = fallback(Model(backup.url, "b", api_key="sk-2"))
    turn = runner_with(server.url, (), part, api_key="sk-1").ask("go")
    assert turn.outcome == "error"
    assert "401" in turn.error and "403" in turn.error and "sk-" not in turn.error


@pytest.mark.parametrize("watched", [True, False])
def test_two_replies_never_mix_on_a_display(watched, server, backup, waits):
    server.default, display = Raw([event({"content": "Half"})], type="text/event-stream"), Display()
    splices = [fallback(Model(backup.url, "b")), *[display] * watched]

    turn = runner_with(server.url, (), *splices, stream=True).ask("go")

    assert (turn.answer, display.text) == ((None, "Half") if watched else ("from the backup", ""))


def test_a_turn_stays_with_the_backup_and_the_next_starts_afresh(server, backup):
    server.play(reply("", call("ping"), reasoning_content="hm"), error(400, "no"))
    backup.play(reply("", call("add", a=1, b=2)))
    tools, ran = recording_tools()
    runner = runner_with(server.url, tools, fallback(Model(backup.url, "m", send_thinking="never")))

    first = runner.ask("one")

    assert (first.answer, len(ran), len(server.requests)) == ("from the backup", 2, 2)
    assert "reasoning" not in str(backup.requests)
    assert runner.run(first.with_user_message("two")).answer == "done"


def test_the_script_says_which_model_answered(project, server):
    splice_into(project, 'fallback("spare")', "from .lyman.parts.fallback import fallback")
    server.play(error(404, "no such model"))
    turn = turn_of(project, "go")
    assert (turn["answer"], turn["model"]) == ("done", "spare")


def doubting(asked):
    def doubt(exchange, send):
        asked.append(exchange.unsure)
        sent = send(exchange)
        return sent.replace(unsure=bool(sent.reply) and "Maybe" in sent.reply.message["content"])

    return layer(doubt, order=55)


@pytest.mark.parametrize(
    ("second", "answer", "model"),
    [
        ("Surely.", "Surely.", "b"),
        ("Maybe not.", "Maybe not.", "b"),
        (error(400, "no"), "Maybe.", "m"),
    ],
)
def test_an_unsure_reply_gets_a_second_opinion(server, second, answer, model):
    server.play(reply("Maybe.", usage=(9, 1)), second)
    asked = []
    turn = runner_with(server.url, (), fallback("b"), doubting(asked)).ask("go")
    assert (turn.answer, turn.model, asked) == (answer, model, [False, True])
    assert (turn.usage.prompt_tokens, turn.rounds) == (9, 1)
