import json
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Literal, TypedDict

import msgspec
import pydantic
import pytest
from my_agent.lyman.host import SetupError
from my_agent.lyman.parts.layers import layer
from my_agent.lyman.parts.structured import (
    structure_of,
    structured_output,
    value_of,
)
from support.agents import agent_with, runner_with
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
        f"The user cannot log in [1], so:\n{GOOD}\nI hope that helps!",
        f"Result:\n\n{json.dumps(VALUE, indent=2)}\n\n[1]\n2",
        f"```json\n{GOOD}",
        f"```json\n{GOOD}\n```\nFor example, you could now run:\n```sh\ntriage add\n```",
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
        (int, "The total is:\n42", 42),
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


@pytest.mark.parametrize(
    "text",
    [
        f"The form is ```{GOOD}``` but I cannot tell.",
        f"I can’t classify this. The format:\n```json\n{GOOD}\n```",
        f"I'm unable to see the ticket.\n{GOOD}",
        f"Please send the ticket. An answer would look like this:\n{GOOD}",
        f"There is no ticket here. For example:\n{GOOD}",
        f"{GOOD}\nThat is only an example, as the ticket is empty.",
        f"Usually I give\n{GOOD}\nbut this is no ticket.",
        f"{GOOD}\nor\n{BAD}",
        f"{GOOD}\nOn second thought, {BAD} is better.",
        f'{{"tickets": [\n{GOOD}\n',
        f"> {GOOD}",
        '{"label": "question", "label": "bug", "urgency": 2}',
        'Here:\n{"label": "bug", "urgency": 1, "urgency": 2}',
    ],
)
def test_json_that_is_not_plainly_the_answer_is_no_value(text, server):
    server.default = text
    assert runner_with(server.url, (), structured_output(Ticket)).ask("go").outcome == "invalid"


def test_the_words_of_a_request_stay_as_traces_have_them(server):
    @dataclass
    class Count:
        n: int

    server.play('{"n": "x"}', '{"n": 1}')
    runner_with(server.url, (), structured_output(Count)).ask("go")

    wanted = (
        'only JSON that fits this schema: {"title":"Count","type":"object",'
        '"properties":{"n":{"type":"integer"}},"required":["n"]}'
    )
    system, *_, repair = (message["content"] for message in server.requests[1]["messages"])
    assert system == f"Give your final answer as {wanted}"
    assert repair == (
        "That reply cannot be used: Expected `int`, got `str` - at `$.n`. "
        f"Answer again, with {wanted}"
    )


def test_the_server_is_given_a_schema_that_it_can_enforce(server):
    @dataclass
    class Pair:
        both: Annotated[tuple[int, str], "A number and its name."]

    server.play('{"both": [1, "one"]}')
    runner_with(server.url, (), structured_output(Pair)).ask("go")

    (request,) = server.requests
    assert "items" not in request["response_format"]["json_schema"]["schema"]["properties"]["both"]
    assert "A number and its name." in request["messages"][0]["content"]


def test_the_structure_can_be_found_without_running(server):
    plain = agent_with(server.url)
    typed = plain.replace(circuit=lambda *a: plain.circuit(*a).splice(structured_output(Ticket)))
    found = structure_of(typed)
    assert (found.kind, list(found.fields), structure_of(plain)) == (Ticket, list(VALUE), None)


def test_a_layer_can_narrow_the_schema_for_one_request(server):
    def narrow(exchange, send):
        fields = {**exchange.schema["properties"], "label": {"enum": ["bug"]}}
        return send(exchange.replace(schema={**exchange.schema, "properties": fields}))

    server.play(GOOD)
    runner_with(server.url, (), layer(narrow, order=10), structured_output(Ticket)).ask("go")
    assert "response_format" in server.requests[0]
    assert "question" not in json.dumps(server.requests[0])


def test_the_schema_can_be_kept_out_of_the_prompt(server):
    def without_schema_text(circuit):
        return circuit.without("schema-text")

    server.play(GOOD)
    turn = runner_with(server.url, (), structured_output(Ticket), without_schema_text).ask("go")
    assert (turn.value, server.requests[0]["messages"]) == (VALUE, turn.messages[:1])
    assert "response_format" in server.requests[0]
