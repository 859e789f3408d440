import json
import random
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest
from my_agent.lyman.bulk.rows import Reading, read_rows
from my_agent.lyman.host import SetupError
from my_agent.lyman.parts.cache import Attempt, attempt, cached
from my_agent.lyman.parts.confidence import confidence
from my_agent.lyman.parts.examples import examples, replies_of
from my_agent.lyman.parts.examples.labelled import Labelled
from my_agent.lyman.parts.examples.vote import Vote
from my_agent.lyman.parts.structured import structure_of, structured_output
from my_agent.lyman.replay import assert_replays
from my_agent.lyman.roles import SEND
from my_agent.lyman.runner import Runner
from my_agent.lyman.tools import tool
from support.agents import agent_with, runner_with
from support.embeddings import Embeddings
from support.parts import Display, splice_into, turn_of
from support.planting import free_port
from support.server import call, error, reply

ROWS = [
    ("Refund my invoice", "billing", "no"),
    ("Wrong invoice total", "billing", "no"),
    ("Second invoice refund missing", "billing", "no"),
    ("Invoice refund overdue", "billing", "no"),
    ("App crash at start", "bug", "yes"),
    ("Crash when saving", "bug", "yes"),
    ("Saving makes app crash", "bug", "yes"),
    ("Another app crash", "bug", "yes"),
    ("Forgot password", "login", "no"),
    ("Password reset fails", "login", "no"),
    ("Reset password link", "login", "no"),
    ("Forgot password again", "login", "no"),
]
TOPICS = ("refund invoice money", "crash saving freezes", "password reset locked")


@dataclass
class Ticket:
    team: Literal["billing", "bug", "login"]
    urgent: bool


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LYMAN_STATE_DIR", str(tmp_path))
    write("plain.csv", "input,expected", [row[:2] for row in ROWS])
    write("fields.csv", "input,team,urgent", ROWS)


@pytest.fixture
def embeddings(monkeypatch):
    with Embeddings(*TOPICS) as embeddings:
        monkeypatch.setenv("LYMAN_EMBED_BASE_URL", embeddings.url)
        monkeypatch.setenv("LYMAN_EMBED_MODEL", "e")
        yield embeddings


def write(name, header, rows):
    with open(name, "w", encoding="utf-8") as file:
        print(header, *(",".join(row) for row in rows), sep="\n", file=file)


def ask(server, text, *splices):
    return runner_with(server.url, (), *splices).ask(text)


def shown(request):
    return re.findall(r"Input: (.*)", request["messages"][0]["content"])


def enforced(request):
    return request["response_format"]["json_schema"]["schema"]


def under_eval(function, *arguments):
    context = copy_context()
    context.run(attempt.set, Attempt())
    return context.run(function, *arguments)


def test_the_nearest_cases_go_in_the_request_and_not_in_the_history(server):
    server.play('"bug"')
    turn = ask(server, "The app had a crash", examples("plain.csv", k=3))
    (request,) = server.requests
    assert len(shown(request)) == 3 and all("crash" in text.lower() for text in shown(request))
    assert enforced(request)["enum"] == ["bug"]
    assert turn.answer == "bug"
    assert [message["content"] for message in turn.messages] == ["The app had a crash", "bug"]


@pytest.mark.parametrize("step", [1, -1])
def test_each_label_narrows_in_the_prompt_and_in_the_enforced_schema(server, step):
    server.play('{"team": "login", "urgent": false}')
    parts = [structured_output(Ticket), examples("fields.csv")][::step]
    turn = ask(server, "I forgot the password", *parts)
    (request,) = server.requests
    fields = enforced(request)["properties"]
    assert (fields["team"]["enum"], fields["urgent"]["enum"]) == (["login"], [False])
    assert "billing" not in json.dumps(request)
    assert 'Answer: {"team":"login","urgent":false}' in request["messages"][0]["content"]
    assert turn.value == {"team": "login", "urgent": False}


def test_an_input_between_two_labels_leaves_the_model_both(server):
    ask(server, "invoice crash", examples("plain.csv", k=2))
    assert sorted(enforced(server.requests[0])["enum"]) == ["billing", "bug"]


def test_a_value_that_no_row_has_stays_allowed(server):
    server.play('"other"')
    kind = Literal["billing", "bug", "login", "other"]
    turn = ask(server, "crash", structured_output(kind), examples("plain.csv"))
    assert enforced(server.requests[0])["enum"] == ["bug", "other"]
    assert turn.value == "other"


@pytest.mark.parametrize(("text", "narrow"), [("crash", False), ("nothing in common", True)])
def test_every_label_is_allowed_without_narrowing_or_without_a_neighbour(server, text, narrow):
    ask(server, text, examples("plain.csv", narrow=narrow))
    assert sorted(enforced(server.requests[0])["enum"]) == ["billing", "bug", "login"]


def test_answers_that_are_not_labels_are_shown_and_never_enforced(server):
    write("free.csv", "input,expected", [(text, text.upper()) for text, *_ in ROWS])
    turn = ask(server, "crash", examples("free.csv"))
    assert "Answer: CRASH WHEN SAVING" in server.requests[0]["messages"][0]["content"]
    assert "response_format" not in server.requests[0]
    assert (turn.answer, turn.confidence) == ("done", None)
    assert "only on labels" in ask(server, "crash", examples("free.csv", vote=0)).error


def test_long_cases_are_cut_if_their_answers_are_labels_and_otherwise_fewer_are_shown(server):
    long = [(f"{text} {'word ' * 500}end", team) for text, team, _ in ROWS]
    write("labels.csv", "input,expected", long)
    write("free.csv", "input,expected", [(text, text[:20]) for text, _ in long])
    for name in ("labels.csv", "free.csv"):
        ask(server, "crash", examples(name))
    labels, free = map(shown, server.requests)
    assert [len(text) for text in labels] == [1200] * 4
    assert [text[-3:] for text in free] == ["end"] * 2


def test_a_plain_label_works_on_a_server_that_enforces_nothing(server):
    server.play(error(400, "response_format is not supported"), "bug")
    assert ask(server, "crash", examples("plain.csv")).answer == "bug"
    assert "only one of these: bug" in server.requests[1]["messages"][0]["content"]


def test_a_streaming_display_shows_a_plain_label_without_its_quotes(server):
    server.play('"bug"')
    runner_with(server.url, (), examples("plain.csv"), display := Display(), stream=True).ask(
        "crash"
    )
    assert display.text == "bug"


def test_tools_can_still_be_called_and_the_prompt_stays_the_same_between_rounds(server):
    @tool
    def version() -> str:
        """The app's version."""
        return "1.2"

    server.play(reply("", call("version")), "bug")
    turn = runner_with(server.url, [version], examples("plain.csv")).ask("crash")
    first, second = server.requests
    assert turn.answer == "bug" and "response_format" not in first
    assert shown(first) and second["messages"][:2] == first["messages"]


def test_each_turn_of_a_conversation_gets_examples_for_its_own_input(server):
    runner = runner_with(server.url, (), examples("plain.csv", k=1))
    runner.run(runner.ask("crash").with_user_message("invoice"))
    assert [enforced(request)["enum"] for request in server.requests] == [["bug"], ["billing"]]


def test_the_vote_answers_with_no_request(server):
    turn = ask(server, "app crash", structured_output(Ticket), examples("fields.csv", vote=0))
    assert (turn.value, turn.model) == ({"team": "bug", "urgent": True}, "vote")
    assert ask(server, "nothing in common", examples("plain.csv", vote=0)).outcome == "answered"
    assert not server.requests


def test_a_later_splice_takes_the_place_of_an_earlier_one(server):
    earlier = examples("plain.csv"), confidence(at_least=1)
    turn = ask(server, "app crash", *earlier, examples("plain.csv", vote=0), confidence())
    assert (turn.answer, server.requests) == ("bug", [])


def test_the_model_is_asked_only_where_the_vote_is_not_sure(server):
    server.play('"login"')
    runner = runner_with(server.url, (), examples("plain.csv", vote=0.9))
    sure, torn = runner.ask("app crash"), runner.ask("nothing in common")
    assert (sure.answer, sure.model, torn.answer) == ("bug", "vote", "login")
    assert sure.confidence > 0.9 > torn.confidence and len(server.requests) == 1


def test_the_vote_is_not_sure_where_the_labels_have_nothing_to_do_with_the_text(server):
    draw = random.Random(1)
    texts = [" ".join(f"w{draw.randrange(30)}" for _ in range(5)) for _ in range(140)]
    write("noise.csv", "input,expected", [(text, draw.choice("ab")) for text in texts[:120]])
    runner = runner_with(server.url, (), examples("noise.csv", vote=0))
    assert max(runner.ask(text).confidence for text in texts[120:]) < 0.8


@pytest.mark.parametrize("ranking", ["words", "embeddings"])
def test_under_eval_a_case_sees_neither_its_row_nor_a_copy(server, request, ranking):
    if ranking == "embeddings":
        request.getfixturevalue("embeddings")
    copies = ["Crash when saving", "crash  WHEN saving!", "Ｃrash when saving"]
    write("copies.csv", "input,expected", [*(r[:2] for r in ROWS), *((c, "bug") for c in copies)])
    runner = runner_with(server.url, (), examples("copies.csv", k=20))
    runner.ask("Crash when saving")
    under_eval(runner.ask, "Crash when saving")
    outside, inside = (set(shown(each)) for each in server.requests)
    assert outside >= set(copies)
    assert inside and inside.isdisjoint(copies)


def test_text_without_spaces_is_ranked_too(server):
    rows = [
        ("我要退款", "billing"),
        ("退款没到", "billing"),
        ("忘记密码", "login"),
        ("重置密码", "login"),
    ]
    write("chinese.csv", "input,expected", rows)
    assert ask(server, "密码不对", examples("chinese.csv", vote=0)).answer == "login"


def test_embeddings_find_cases_that_share_no_word(server, embeddings):
    assert ask(server, "locked out", examples("plain.csv", vote=0)).answer == "login"
    assert ask(server, "it freezes", examples("plain.csv", vote=0)).answer == "bug"


def test_only_new_rows_are_embedded_again(server, embeddings):
    ask(server, "money", examples("plain.csv"))
    embeddings.texts.clear()
    write("more.csv", "input,expected", [*(row[:2] for row in ROWS), ("No money", "billing")])
    ask(server, "money", examples("more.csv"))
    assert set(embeddings.texts) & {"No money", *(row[0] for row in ROWS)} == {"No money"}


def test_threads_share_one_index(server, embeddings):
    def take_turn(_):
        return ask(server, "money", examples("plain.csv", vote=0)).answer

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(take_turn, range(8))) == {"billing"}
    assert embeddings.texts.count("Forgot password") == 1


def test_another_model_under_the_same_name_is_noticed(server, embeddings):
    ask(server, "money", examples("plain.csv"))
    embeddings.topics = ("same model", *TOPICS[:0:-1])
    write("again.csv", "input,expected", [row[:2] for row in ROWS])
    assert ask(server, "locked", examples("again.csv", vote=0)).answer == "login"
    assert embeddings.texts.count("Forgot password") == 2


def test_a_store_in_a_later_format_is_refused(server, embeddings):
    ask(server, "money", examples("plain.csv"))
    with closing(sqlite3.connect(".lyman/embeddings.sqlite")) as store:
        store.execute("PRAGMA user_version = 2")
    turn = ask(server, "money", structured_output(Ticket), examples("fields.csv"))
    assert "in format 2" in turn.error


def test_a_text_or_a_batch_that_is_too_large_to_embed_is_cut_down(server, embeddings):
    embeddings.refuse = lambda texts: (len(texts) > 5 or max(map(len, texts)) > 300) and 500
    turn = ask(server, "money " + "and so on " * 1000, examples("plain.csv", vote=0))
    assert turn.answer == "billing"


def test_a_failing_embeddings_server_names_its_own_settings(server, embeddings, monkeypatch, waits):
    embeddings.refuse = lambda texts: 404
    assert "refused by the test" in ask(server, "x", examples("plain.csv")).error
    monkeypatch.setenv("LYMAN_EMBED_BASE_URL", f"http://127.0.0.1:{free_port()}/v1")
    turn = ask(server, "x", examples("plain.csv"))
    assert "set LYMAN_EMBED_BASE_URL" in turn.error and not server.requests


def test_the_agents_key_does_not_go_to_another_server(server, embeddings):
    runner_with(server.url, (), examples("plain.csv"), api_key="chat-secret-1").ask("money")
    assert set(embeddings.keys) == {None}


def test_a_trace_replays_with_no_embeddings_server_and_notices_a_changed_label(
    server, embeddings, monkeypatch
):
    def agent():
        return agent_with(server.url).splice(examples("plain.csv", vote=0.9))

    runner = Runner(agent().replace(trace="trace.jsonl"))
    runner.ask("it freezes")
    runner.ask("money locked")
    assert len(server.requests) == 1
    embeddings.refuse = lambda texts: 404
    monkeypatch.delenv("LYMAN_EMBED_MODEL")
    monkeypatch.delenv("LYMAN_EMBED_BASE_URL")
    assert [turn["answer"] for turn in assert_replays(agent(), "trace.jsonl")] == ["bug", "done"]
    write("plain.csv", "input,expected", [(text, team + "s") for text, team, _ in ROWS])
    with pytest.raises(AssertionError, match="no longer replays"):
        assert_replays(agent(), "trace.jsonl")


def test_a_cached_reply_serves_the_same_input_again(server, embeddings):
    def with_cache(circuit):
        return circuit.wrap(SEND, cached("replies.sqlite"))

    server.play('"billing"')
    turns = [ask(server, "money", examples("plain.csv"), with_cache) for _ in range(2)]
    assert [turn.answer for turn in turns] == ["billing"] * 2 and len(server.requests) == 1


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (None, {}, "finds no file called bad.csv"),
        ("input,colour\na,red", {}, "columns called: team, urgent"),
        ("input,team\na,sales", {}, "line 2: 'team' is \"sales\""),
        ("input,team\na,bug\n,bug", {}, "line 3"),
        ("input,team\na,bug", {"vote": 0.5}, "only on labels"),
        ("input,team\na,bug", {"vote": 80}, "from 0 to 1"),
        ("input,team\na,bug", {"k": 0}, "1 or more"),
    ],
)
def test_an_unfit_file_or_setting_is_refused_at_start(server, content, options, message):
    if content:
        write("bad.csv", content, [])
    with pytest.raises(SetupError, match=message):
        runner_with(server.url, (), structured_output(Ticket), examples("bad.csv", **options))


def test_in_a_project_eval_scores_the_file_that_the_examples_come_from(project):
    rows = [*(row[:2] for row in ROWS), ("App crash invoice", "odd"), ("Quite alone", "odd")]
    write(project.root / "labelled.csv", "input,equals", rows)
    splice_into(
        project, 'examples("labelled.csv", vote=0)', "from .lyman.parts.examples import examples"
    )
    assert turn_of(project, "Quite alone")["answer"] == "odd"
    (variant,) = json.loads(project.lyman("eval", "labelled.csv", "--json").stdout)["variants"]
    assert (variant["passed"], variant["failed"]) == (12, 2)


def test_the_vote_gives_no_combination_of_labels_that_the_rows_rule_out():
    schema = structure_of(agent_with("demo").splice(structured_output(Ticket))).schema
    labelled = Labelled(list(read_rows(Path("fields.csv"), Reading())), schema)
    key = {case.answer["team"]: case.key for case in labelled.cases.values()}

    # Field by field, "bug" wins, and so does "not urgent", which no bug is.
    vote = Vote(labelled, [[key["bug"], 3], [key["billing"], 1.6], [key["login"], 1.6]])

    assert vote.winner() == {"team": "bug", "urgent": True}


def test_a_blank_cell_is_exported_as_null_where_the_field_is_required():
    @dataclass
    class Expense:
        shop: str | None
        team: str
        note: str | None = None

    write("blanks.csv", "input,shop,team,note", [("A bank fee", "", "fees", "")])
    schema = structure_of(agent_with("demo").splice(structured_output(Expense))).schema
    rows = list(read_rows(Path("blanks.csv"), Reading()))
    assert replies_of(rows, schema) == ['{"shop":null,"team":"fees"}']
