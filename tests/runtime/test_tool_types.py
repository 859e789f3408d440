"""A tool runs only on what its types allow, and its schema suits every server."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, NewType, TypedDict, TypeVar

import msgspec
import pydantic
import pytest
from msgspec import Meta
from my_agent.lyman.codec.portable import for_tool
from my_agent.lyman.host import SetupError
from my_agent.lyman.runner import Runner
from my_agent.lyman.tools import ToolError, tool, toolbox
from pydantic import BaseModel, Field
from support.agents import agent_with, runner_with
from support.server import call, reply

T = TypeVar("T")
Positive = Annotated[int, Field(gt=0)]


def taking(kind, **options):
    """A tool with the one parameter `x`, of a type or a hand-written schema."""

    def take(x): ...

    if isinstance(kind, dict):
        definitions = {"$defs": kind.get("$defs", {})}
        return tool(take, parameters={"properties": {"x": kind}, **definitions}, **options)
    take.__annotations__ = {"x": kind}
    return tool(take, **options)


def given(kind, value):
    return taking(kind).check(json.dumps({"x": value}))["x"]


def shown(kind):
    return taking(kind).definition["function"]["parameters"]["properties"]["x"]


@dataclass
class Wipe:
    path: str
    dry_run: bool = False


@dataclass
class Look:
    path: str


class Sell(msgspec.Struct, tag="sell", rename="camel"):
    unit_price: Decimal
    lots: Positive = 1


class Hold(msgspec.Struct, tag="hold"):
    days: int = 1


class Narrow(BaseModel):
    path: str


class Wide(BaseModel):
    path: str
    dry_run: bool = False
    retries: int = Field(0, ge=0)


class Job(BaseModel):
    step: Narrow | Wide


class Loose(BaseModel, extra="allow"):
    path: str


class LooseJob(BaseModel):
    step: Narrow | Wide
    more: Loose | None = None


@dataclass
class Payment:
    amount: Annotated[int, Meta(ge=1)]
    memo: Annotated[str, Field(max_length=4)] = ""
    receipt: Path = Path("receipt.txt")
    tags: list[str] = field(default_factory=list)


class Point(NamedTuple):
    x: Annotated[int, "Across."]
    y: Positive = 1


class Line(TypedDict, total=False):
    price: Decimal


@dataclass
class Box(Generic[T]):  # noqa: UP046 (users' classes are written both ways)
    content: T
    label: Annotated[str, "Its label."] = ""


@dataclass
class Crate(Box[Positive]): ...


class Form(BaseModel):
    age: Annotated[int, "In years."] | None = None
    fee: Decimal = Decimal(0)


@pytest.mark.parametrize(
    ("kind", "value", "built"),
    [
        (str | Path, "a.txt", "a.txt"),
        (list[Path | str], ["a.txt"], [Path("a.txt")]),
        (date | Literal["today"], "today", "today"),
        (date | Literal["today"], "2027-01-02", date(2027, 1, 2)),
        (Annotated[int, "A count."] | str, "3", "3"),
        (list[int] | list[str], ["1"], ["1"]),
        (list[int] | list[bool], ["true"], [True]),
        (Look | Wipe, {"path": "a"}, Look("a")),
        (Look | Wipe, {"path": "a", "dry_run": "true"}, Wipe("a", True)),
        (Narrow | Wide | None, {"path": "a", "dry_run": True}, Wide(path="a", dry_run=True)),
        (Sell | Hold, {"type": "sell", "unitPrice": 1.5}, Sell(Decimal("1.5"))),
        (Sell | Hold, {"type": "hold"}, Hold()),
        (Payment, {"amount": 5, "receipt": "r"}, Payment(5, receipt=Path("r"))),
        (
            Annotated[Narrow | dict[str, date], Field()],
            {"path": "2027-01-02", "b": "2027-01-02"},
            dict.fromkeys(["path", "b"], date(2027, 1, 2)),
        ),
        (Point, [3], Point(3)),
        (Crate, {"content": 2}, Crate(2)),
        (Decimal | None, 0.1, Decimal("0.1")),
        (tuple[Path, int], ["a", "2"], (Path("a"), 2)),
        (frozenset[Path], ["a"], frozenset([Path("a")])),
        (Sequence[Decimal], ["1"], [Decimal(1)]),
        (Mapping[int, Decimal], {"1": "2"}, {1: Decimal(2)}),
        (Annotated[int | None, Meta(ge=1)], 1, 1),
        (LooseJob, {"step": {"path": "a"}, "more": {"path": "b", "x": 1}}, None),
    ],
)
def test_ordinary_types_arrive_as_declared(kind, value, built):
    built = kind(**value) if built is None else built
    got = given(kind, value)
    assert (got, type(got)) == (built, type(built))


@pytest.mark.parametrize(
    ("kind", "value", "told"),
    [
        (Look | Wipe, {"path": "a", "dryRun": True}, "dryRun"),
        (list[Look | Wipe | None], [{"path": "a", "dry_run": "perhaps"}], "dry_run"),
        (dict[str, Sell | Hold], {"a": {"type": "hold", "lots": 2}}, "lots"),
        (Job, {"step": {"path": "a", "dryRun": True}}, "dryRun"),
        (Job, {"step": {"path": "a", "dry_run": True, "retries": -1}}, "retries"),
        (LooseJob, {"step": {"path": "a", "dry_run": True, "retries": -1}}, "retries"),
        (Payment, {"amount": -5000}, ">= 1"),
        (Payment, {"amount": 1, "memo": "too long"}, "at most 4"),
        (Annotated[list[Payment], Field(min_length=1)], [{"amount": 0}], ">= 1"),
        (Annotated[list[Path], Meta(max_length=1)], ["a", "b"], "<= 1"),
        (Annotated[int, Meta(ge=1), Field(le=5)], 0, ">= 1"),
        (Annotated[int, Meta(ge=1), Field(le=5)], 6, "equal to 5"),
        (Annotated[int | None, Meta(ge=1)], 0, ">= 1"),
        (NewType("Count", Positive), 0, "greater than 0"),
        (Sell, {"type": "sell", "unitPrice": "1", "lots": 0}, "greater than 0"),
        (Point, [1, 0], "greater than 0"),
        (Box[Positive], {"content": 0}, "greater than 0"),
        (Crate, {"content": 0}, "greater than 0"),
        (Decimal, "NaN", "finite"),
        (list[Line], [{"price": "-Infinity"}], "finite"),
        (dict[Decimal, int], {"sNaN": 1}, "finite"),
        (dict[Decimal, int], {"1": 1, "1.0": 2}, "same"),
        (Annotated[float, Field(description="A rate.")], "NaN", "number"),
        (Annotated[float | date, Field(description="A rate.")], "inf", "finite"),
        (Annotated[Positive | bool, Field()], 0, "not allowed"),
        (Positive, True, "integer"),
        (Form, {"fee": "NaN"}, "finite"),
    ],
)
def test_what_a_type_does_not_allow_is_refused(kind, value, told):
    with pytest.raises(ToolError) as raised:
        given(kind, value)
    assert told in str(raised.value).partition("Call it again")[0]


def test_a_limit_that_pydantic_would_ignore_stops_the_agent():
    class Mixed(BaseModel):
        amount: Annotated[int, Meta(ge=1)]

    with pytest.raises(SetupError, match=r"Mixed would ignore msgspec\.Meta"):
        toolbox([taking(Mixed)])
    with pytest.raises(SetupError, match="HttpUrl would ignore"):
        toolbox([taking(Annotated[pydantic.HttpUrl, Meta(max_length=20)])])


@pytest.mark.parametrize(
    "arguments",
    [
        '{"x": {}, "x": {}}',
        '{"x": {"a": [{"b": 1, "\\u0062": 2}]}}',
        json.dumps({"x": '{"a": 1, "a": 2}'}),
    ],
)
def test_a_key_given_twice_is_refused(arguments):
    with pytest.raises(ToolError, match="did not run"):
        taking(dict[str, Any]).check(arguments)


def test_a_key_given_twice_on_the_wire_runs_nothing(server):
    ran = []

    def pay(amount: int):
        ran.append(amount)

    twice = call("pay")
    twice["function"]["arguments"] = '{"amount": 1, "amount": 900}'
    server.play(reply("", twice))
    turn = runner_with(server.url, [tool(pay)]).ask("go")
    assert (ran, "did not run" in turn.messages[-2]["content"]) == ([], True)


def test_text_in_annotated_reaches_the_model_from_any_depth():
    assert shown(Annotated[int, "How many."] | None)["description"] == "How many."
    assert shown(list[Annotated[str, "A tag."]])["items"]["description"] == "A tag."
    assert "Its label." in shown(Box[int])["properties"]["label"]["description"]
    assert shown(list[Form])["items"]["properties"]["age"]["description"] == "In years."


def test_a_decimal_has_a_pattern():
    assert shown(Decimal)["pattern"] == shown(Form)["properties"]["fee"]["anyOf"][1]["pattern"]


class Shop:
    def __init__(self, town):
        self.town = town

    @tool(alone=True)
    def stock(self, item: str) -> str:
        """Count an item."""
        return f"{item} in {self.town}"

    @tool
    @classmethod
    def kind(cls) -> str:
        return cls.__name__


def test_a_method_is_a_tool_of_its_instance(server):
    server.play(reply("", call("stock", item="rope"), call("kind")))
    turn = runner_with(server.url, [Shop("Oslo").stock, Shop.kind]).ask("go")
    assert [message["content"] for message in turn.messages[-3:-1]] == ["rope in Oslo", "Shop"]
    assert (Shop("Moss").stock("tar"), Shop("Moss").stock.alone) == ("tar in Moss", True)
    with pytest.raises(SetupError, match=r"instance\.method"):
        toolbox([Shop.stock])


@pytest.mark.parametrize(
    "option",
    [
        *({"timeout": each} for each in (0, -1, float("nan"), "5", True)),
        *({"max_result": each} for each in (0, None, 1.5)),
        {"confirm": "no"},
        {"description": 5},
        {"parameters": "{}"},
    ],
)
def test_a_senseless_option_stops_the_agent_by_name(option):
    with pytest.raises(SetupError, match=f"Tool 'f': .*{next(iter(option))}"):
        toolbox([tool(lambda: 1, name="f", **option)])


SMALL = {"small": {"type": "integer", "maximum": 9}, "a/b": {"properties": {"a": {"const": 1}}}}


@pytest.mark.parametrize(
    ("schema", "right", "wrong"),
    [
        ({"type": "object", "properties": {}}, {"any": 1}, []),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, 0.5, 0),
        ({"type": "number", "maximum": 1, "exclusiveMaximum": False}, 1, 2),
        ({"$ref": "#/$defs/small", "maximum": 100, "$defs": SMALL}, 9, 10),
        ({"$ref": "#/$defs/small", "minimum": 5, "$defs": SMALL}, 5, 4),
        ({"$ref": "#/$defs/a~1b", "properties": {"b": {}}, "$defs": SMALL}, {"b": 2}, {"a": 2}),
        ({"allOf": [{"properties": {"a": {}}}], "properties": {"b": {}}}, {"a": 1}, {"c": 1}),
        ({"anyOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]}, {"a": 1}, {"c": 1}),
        ({"type": "string", "format": "uri"}, "git+ssh://host/a.git", "no scheme"),
        ({"type": "string", "pattern": "^[#$%]+$"}, "$#", "Z"),
        ({"type": "string", "format": "email"}, "root@localhost", "root"),
        ({"type": "string", "contentEncoding": "base64", "maxLength": 4}, "", "AAAAAAAA"),
    ],
)
def test_a_hand_written_schema_means_what_the_specification_says(schema, right, wrong):
    assert given(schema, right) == right
    with pytest.raises(ToolError):
        given(schema, wrong)


def test_a_function_with_no_parameters_takes_none():
    with pytest.raises(ToolError, match="unknown field `x`"):
        tool(lambda: 1, name="f").check('{"x": 1}')


def text(**keywords):
    return {"type": "string", **keywords}


# Each with what must not be shown, and a value that must still be refused.
AWKWARD = [
    (tuple[int, str], "items", [1, "a", 2]),
    ({"type": "array", "items": False}, "items", [1]),
    (text(pattern="[a-z]+"), "pattern", "1"),
    (text(pattern=r"^\w+\s\w+$"), "pattern", "a"),
    (text(pattern="^é+$"), "pattern", "e"),
    (text(minLength=5, maxLength=2), "minLength", "abc"),
    (text(pattern="^a|b$"), "pattern", "c"),
    (text(pattern="^(?!x).*$"), "pattern", "x"),
    (text(pattern="^[0-9]{1,5000}$"), "pattern", "x"),
    (Annotated[str, Meta(max_length=5000)], "maxLength", "x" * 5001),
    (Annotated[list[int], Meta(max_length=3000)], "maxItems", [1] * 3001),
    ({"type": "integer", "maximum": 2**64}, "maximum", 2**65),
    ({"allOf": [text(), {"minLength": 2}]}, "allOf", "a"),
    ({"type": "object", "properties": {"a": True, "b": False}}, "nothing", {"b": 1}),
]


@pytest.mark.parametrize(("kind", "keyword", "wrong"), AWKWARD)
def test_what_llama_server_refuses_is_not_shown_and_still_enforced(kind, keyword, wrong):
    assert keyword not in shown(kind)
    assert all(isinstance(each, dict) for each in shown(kind).get("properties", {}).values())
    with pytest.raises(ToolError):
        given(kind, wrong)


def test_a_simple_pattern_still_constrains_the_model():
    assert shown(text(pattern=r"^\d{3}\.[a-f\d]+(?:-x|-y)?$"))["pattern"] == (
        "^[0-9]{3}[.][a-f0-9]+(?:-x|-y)?$"
    )


def test_a_free_object_is_shown_as_open():
    assert shown(dict[str, Any])["additionalProperties"] is True


def test_what_ollama_strips_is_said_in_the_description():
    def plan(day: date, seats: Annotated[int, "How many", Meta(ge=1, le=9)] = 2): ...

    schema = tool(plan).definition["function"]["parameters"]
    assert [each["description"] for each in schema["properties"].values()] == [
        "Format: date",
        "How many. Minimum: 1. Maximum: 9. Default: 2",
    ]
    assert for_tool(schema) == schema


@pytest.mark.live
def test_a_real_server_takes_every_awkward_schema(live):
    kinds = [*(each[0] for each in AWKWARD), Decimal, Any, Sell | Hold, Form, pydantic.HttpUrl]
    tools = [taking(kind, name=f"t{at}") for at, kind in enumerate(kinds)]
    params = {"max_tokens": 1, "tool_choice": "required"}
    agent = agent_with(live["LYMAN_BASE_URL"], tools, params=params)
    runner = Runner(agent.replace(model=agent.model.replace(name=live["LYMAN_MODEL"])))
    assert runner.ask("Call a tool.").outcome == "truncated"


def documented(docstring, **options):
    def find(db: object, term: str, limit: int = 5): ...

    find.__doc__ = docstring
    function = tool(partial(find, None), **options).definition["function"]
    fields = function["parameters"]["properties"]
    return function["description"], fields["term"].get("description")


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    db: Ours.\n    term (str, optional): A word,\n\n        or two.",
        "Keyword Args:\n  term -- A word, or two.",
        "## Parameters\n* `term` (str): A word, or two.",
        "Parameters\n----------\nterm, limit\n    A word,\n    or two.",
        ":param str term: A word,\n    or two.\n:type term: str",
        "@param term: A word, or two.",
    ],
)
def test_each_docstring_style_explains_a_parameter(section):
    assert documented(f"Find.\n\n{section}") == ("Find.", "A word, or two.")


@pytest.mark.parametrize(
    "docstring",
    [
        "Find.\n\nArgs:\n    term: Alpha.\n\nNever use it on Sundays.\n\nNote:\n    limit: bravo.",
        "Find.\n\nArgs:\n    trem: Alpha.\n    term (lowercase): Bravo.\n\nRaises:\n    Charlie.",
        "Find.\n\nParameters\n----------\nterm : {'alpha', 'bravo'}\n\nNotes\n-----\nCharlie.",
        "Find.\n\n:param term: Alpha.\n:returns: Bravo.\n\nCharlie.",
        "Args: term is alpha, and limit is bravo.",
    ],
)
def test_no_word_of_a_docstring_is_lost(docstring):
    said = str(documented(docstring)).lower()
    words = ("alpha", "bravo", "charlie", "sundays", "lowercase")
    assert [word for word in words if word in docstring.lower() and word not in said] == []


def test_a_docstring_explains_the_fields_of_a_hand_written_schema():
    schema = {"properties": {"term": {"type": "string"}}}
    assert documented("Find.\n\nArgs:\n    term: A word.", parameters=schema) == (
        "Find.",
        "A word.",
    )


def test_a_return_type_may_be_imported_for_type_checkers_alone():
    class Shop:
        @tool
        def stock(self, item: str) -> Frame:  # noqa: F821
            """Count an item."""

    assert list(Shop().stock.shape.schema["properties"]) == ["item"]


def test_a_parameter_type_that_does_not_exist_at_run_time_is_named():
    def stock(item: Missing) -> str:  # noqa: F821
        """Count an item."""

    with pytest.raises(SetupError, match="'Missing' is not defined"):
        _ = tool(stock).shape
