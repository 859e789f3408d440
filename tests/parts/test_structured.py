import json
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal, TypedDict

import msgspec
import pydantic
import pytest
from my_agent.lyman.host import SetupError
from my_agent.lyman.parts.structured import structured_output, value_of
from support.agents import runner_with
from support.parts import Display, splice_into, turn_of
from support.server import call, error, reply
from support.wire_tools import recording_tools


@dataclass
class Ticket:
    label: Literal["bug", "question"]
    urgency: int


class TicketDict(TypedDict):
    label: Literal["bug", "question"]
    urgency: int


class TicketStruct(msgspec.Struct):
    label: Literal["bug", "question"]
    urgency: int


class TicketModel(pydantic.BaseModel):
    label: Literal["bug", "question"]
    urgency: int


VALUE = {"label": "bug", "urgency": 2}
GOOD, BAD = json.dumps(VALUE), '{"label": "rant", "urgency": 2}'
IMPORTS = (
    "from typing import TypedDict",
    "from .lyman.parts.structured import structured_output",
    "class City(TypedDict):\n    name: str\n    is_capital: bool",
)


@pytest.mark.parametrize("kind", [Ticket, TicketDict, TicketStruct, TicketModel])
def test_each_kind_of_type_is_checked_repaired_and_built(kind, server):
    server.play(BAD, GOOD)

    turn = runner_with(server.url, (), structured_output(kind)).ask("It crashes.")

    assert (turn.value, json.loads(turn.answer), turn.rounds) == (VALUE, VALUE, 2)
    assert value_of(turn, kind) == kind(**VALUE)
    first, second = server.requests
    assert "urgency" in first["response_format"]["json_schema"]["schema"]["properties"]
    assert "urgency" in first["messages"][0]["content"]
    assert "rant" in second["messages"][-1]["content"]


@pytest.mark.parametrize(
    "text",
    [
        f"```json\n{GOOD}\n```",
        f"```\r\n{GOOD}\r\n```",
        f"```JSON{GOOD}```",
        f"Here it is:\n```json\n{GOOD}\n```\nAnything else?",
        f"<think>Perhaps {BAD}</think>{GOOD}",
        '{"label": "bug", "urgency": "2"}',
    ],
)
def test_json_is_accepted_as_models_write_it(text, server):
    server.play(text)
    turn = runner_with(server.url, (), structured_output(Ticket)).ask("go")
    assert (turn.value, turn.rounds) == (VALUE, 1)


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (list[date], '["2020-01-02"]', ["2020-01-02"]),
        (bool, "```\nfalse\n```", False),
        (list[str], '```json\n["```py\\nx\\n```"]\n```', ["```py\nx\n```"]),
        ({"type": "array", "items": {"type": "integer"}}, "[]", []),
    ],
)
def test_the_value_is_plain_json(kind, text, value, server):
    server.play(text)
    assert runner_with(server.url, (), structured_output(kind)).ask("go").value == value


@pytest.mark.parametrize("wrong", [BAD, "Sure!", "", f"```{GOOD}``` or ```{BAD}```"])
@pytest.mark.parametrize(("repairs", "limit", "rounds"), [(2, 10, 3), (0, 10, 1), (9, 2, 2)])
def test_repairs_are_bounded_and_count_as_rounds(wrong, repairs, limit, rounds, server):
    server.default = wrong
    part = structured_output(Ticket, repairs=repairs)

    turn = runner_with(server.url, (), part, max_rounds=limit).ask("go")

    assert (turn.outcome, turn.answer, turn.value) == ("invalid", None, None)
    assert turn.rounds == len(server.requests) == rounds
    with pytest.raises(ValueError, match="invalid"):
        value_of(turn, Ticket)


def test_an_agent_with_tools_gets_both_in_every_turn(server):
    def like_a_real_server(body):
        if "response_format" in body:
            return GOOD
        return "It is 3." if body["messages"][-1]["role"] == "tool" else reply("", call("ping"))

    server.default = like_a_real_server
    tools, ran = recording_tools()
    runner = runner_with(server.url, tools, structured_output(Ticket, repairs=1))

    first = runner.ask("one")
    second = runner.run(first.with_user_message("two"))

    assert (first.value, second.value, len(ran)) == (VALUE, VALUE, 2)


@pytest.mark.parametrize(
    "refusal", [error(400, "unknown field"), error(422, "extra"), error(500, "bad grammar")]
)
def test_a_server_that_refuses_response_format_still_works(refusal, server, waits):
    server.default = lambda body: refusal if "response_format" in body else GOOD
    turn = runner_with(server.url, (), structured_output(Ticket)).ask("go")
    assert (turn.value, turn.rounds) == (VALUE, 1)


def test_other_failures_are_not_sent_again(server):
    server.default = error(401, "who are you?")
    turn = runner_with(server.url, (), structured_output(Ticket)).ask("go")
    assert (turn.outcome, len(server.requests)) == ("error", 1)


def test_params_can_switch_response_format_off(server):
    server.play(GOOD)
    runner_with(server.url, (), structured_output(Ticket), params={"response_format": None}).ask(
        "a"
    )
    assert "response_format" not in server.requests[0]


def test_valid_json_that_was_cut_short_is_no_answer(server):
    server.play(reply("12", finish="length"))
    turn = runner_with(server.url, (), structured_output(int)).ask("go")
    assert (turn.outcome, turn.value) == ("truncated", None)


def test_a_display_is_told_of_a_repair(server):
    server.play(BAD, GOOD)
    display = Display()
    runner_with(server.url, (), structured_output(Ticket), display, stream=True).ask("go")
    assert len(display.notices) == 1


def test_a_type_with_no_json_form_is_refused_at_once():
    with pytest.raises(SetupError, match="no JSON form"):
        structured_output(complex)


def test_the_script_prints_the_value_or_nothing(project, server):
    splice_into(project, "structured_output(City)", *IMPORTS)
    server.play('```json\n{"name": "Paris", "is_capital": true}\n```')

    good, bad = project.run("script", "Paris"), project.run("script", "Lyon")

    assert json.loads(good.stdout) == {"name": "Paris", "is_capital": True}
    assert (bad.returncode, bad.stdout) == (3, "")
    assert "invalid" in bad.stderr


@pytest.mark.live
def test_a_real_model_gives_a_value(project, live):
    splice_into(project, "structured_output(City)", *IMPORTS)
    project.edit("tools.py", "= [current_time]", "= []")
    turn = turn_of(project, "What is the capital of France?", **live)
    assert turn["value"].keys() == {"name", "is_capital"}


def test_a_validator_is_applied_once(server):
    class Price(pydantic.BaseModel):
        cents: Annotated[int, pydantic.AfterValidator(lambda whole: whole * 100)]

    server.play('{"cents": 1}')
    turn = runner_with(server.url, (), structured_output(Price)).ask("How much?")
    assert turn.value["cents"] == value_of(turn, Price).cents == 100


def test_json_quoted_in_a_sentence_is_no_value(server):
    server.default = f"The form is ```{GOOD}``` but I cannot tell."
    assert runner_with(server.url, (), structured_output(Ticket)).ask("go").outcome == "invalid"
