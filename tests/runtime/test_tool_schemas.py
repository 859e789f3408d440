from __future__ import annotations

import enum
import json
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, NotRequired, TypedDict

import pydantic
import pytest
from my_agent.lyman.host import SetupError
from my_agent.lyman.tools import ToolError, tool, toolbox


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


@dataclass
class Stop:
    title: str
    colour: Colour | None
    minutes: list[int] = field(default_factory=list)


class Span(TypedDict):
    start: date
    end: NotRequired[date]


class Seat(pydantic.BaseModel):
    row: int = pydantic.Field(ge=1)
    colour: Colour | None = None


@dataclass
class Tree:
    children: list[Tree]


@tool
def book(
    city: str,
    mode: Literal["rail", "air"],
    stops: list[Stop],
    span: Span,
    seat: Seat,
    prices: dict[str, float],
    at: datetime,
    note: Annotated[str | None, "Anything else."],
    ticket: Path = Path("out.pdf"),
    adults: int = 1,
    flexible: bool | None = None,
) -> NotImported:  # noqa: F821
    """Book a trip.

    Args:
        city: Where to go,
            by its English name.
        adults (int): How many.

    Returns:
        A receipt.
    """


GOOD = {
    "city": "Oslo",
    "mode": "rail",
    "stops": [{"title": "Lund", "colour": "red"}, {"title": "Moss", "minutes": "[5]"}],
    "span": {"start": "2027-03-01"},
    "seat": {"row": "3"},
    "prices": {"base": 9},
    "at": "2027-03-01T08:00:00",
    "ticket": "a/b.pdf",
    "adults": None,
}


def test_the_schema_is_portable_and_carries_the_docstring():
    function = book.definition["function"]
    schema, fields = function["parameters"], function["parameters"]["properties"]
    assert function["description"] == "Book a trip.\n\nReturns:\n    A receipt."
    assert not [word for word in ("$ref", "$defs", "anyOf", "null") if word in json.dumps(schema)]
    assert schema["required"] == ["city", "mode", "stops", "span", "seat", "prices", "at"]
    assert fields["city"] == {"type": "string", "description": "Where to go, by its English name."}
    assert fields["adults"] == {
        "type": "integer",
        "description": "How many. Default: 1",
        "default": 1,
    }
    assert fields["note"] == {"type": "string", "description": "Anything else."}
    assert (fields["mode"]["type"], sorted(fields["mode"]["enum"])) == ("string", ["air", "rail"])
    assert fields["stops"]["items"]["required"] == ["title"]
    assert tool(lambda: 1, name="bare").definition["function"]["parameters"]["properties"] == {}


def test_arguments_arrive_as_their_types():
    assert book.check(json.dumps(GOOD)) == {
        "city": "Oslo",
        "mode": "rail",
        "stops": [Stop("Lund", Colour.RED), Stop("Moss", None, [5])],
        "span": {"start": date(2027, 3, 1)},
        "seat": Seat(row=3),
        "prices": {"base": 9.0},
        "at": datetime(2027, 3, 1, 8),
        "note": None,
        "ticket": Path("a/b.pdf"),
    }


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"mode": "boat"}, "boat"),
        ({"city": None}, "`city`"),
        ({"ticket": 5}, "`ticket`"),
        ({"seat": {"row": 0}}, "greater than or equal to 1"),
        ({"span": {}}, "missing field `span.start`"),
        ({"stops": [{"title": "Lund", "minuets": []}]}, "unknown field `stops[0].minuets`"),
        ({"at": "noon", "adults": "few"}, "`adults`"),
    ],
)
def test_wrong_arguments_are_named_and_the_schema_is_given(change, told):
    with pytest.raises(ToolError) as raised:
        book.check(json.dumps(GOOD | change))
    problem, _, schema = str(raised.value).partition("this schema: ")
    assert told in problem
    assert json.loads(schema) == book.shape.schema


def sphinx(query: str):
    """Search.

    :param query: What to find.
    """


def numpy(query: str):
    """Search.

    Parameters
    ----------
    query : str
        What to find.
    """


def with_a_secret(database: object, query: Annotated[str, "What to find."]):
    """Search."""


class Index:
    def method(self, query: Annotated[str, "What to find."]):
        """Search."""


@pytest.mark.parametrize("fn", [sphinx, numpy, partial(with_a_secret, None), Index().method])
def test_other_docstring_styles_and_callables(fn):
    function = tool(fn).definition["function"]
    assert function["description"] == "Search."
    assert function["parameters"]["properties"] == {
        "query": {"type": "string", "description": "What to find."}
    }


def test_a_hand_written_schema_is_enforced():
    schema = {
        "properties": {"n": {"$ref": "#/$defs/small"}, "word": {"type": ["string", "null"]}},
        "required": ["n"],
        "$defs": {"small": {"type": "integer", "maximum": 9}},
    }
    count = tool(lambda **arguments: arguments, name="count", parameters=schema)
    small = {"type": "integer", "maximum": 9, "description": "Maximum: 9"}
    shown = {"n": small, "word": {"type": "string"}}
    assert count.definition["function"]["parameters"]["properties"] == shown
    assert count.check('{"n": "3"}') == {"n": 3}
    for wrong in ('{"n": 10}', "{}", '{"n": 1, "m": 1}', '{"n": 1, "word": 1}'):
        with pytest.raises(ToolError):
            count.check(wrong)


def opaque(thing: Index): ...
def unhinted(thing): ...
def starred(*thing: int): ...
def recursive(thing: Tree): ...
def undefined(thing: Missing): ...  # noqa: F821


@pytest.mark.parametrize("fn", [opaque, unhinted, starred, recursive, undefined])
def test_an_unsupported_parameter_fails_at_start_by_name(fn):
    with pytest.raises(SetupError, match=f"Tool '{fn.__name__}'.*(thing|Missing)"):
        toolbox([tool(fn)])


def test_a_duplicate_or_undecorated_tool_fails_at_start_by_name():
    with pytest.raises(SetupError, match="Two tools are called 'book'"):
        toolbox([book, tool(sphinx, name="book")])
    with pytest.raises(SetupError, match=r"'sphinx'.*@tool"):
        toolbox([sphinx])


@dataclass
class Stars:
    count: Annotated[int, pydantic.Field(le=5)]


@dataclass
class Even:
    n: int

    def __post_init__(self):
        assert self.n % 2 == 0, "it is odd"


PAIR = {"type": "array", "prefixItems": [{"type": "integer"}], "items": False}


@pytest.mark.parametrize(
    ("kind", "right", "wrong"),
    [
        (pydantic.PositiveInt, 1, -4),
        (list[Stars], [{"count": 5}], [{"count": 6}]),
        (Even, {"n": 2}, {"n": 3}),
        (dict[int, str], {"1": "a"}, {"one": "a"}),
        (PAIR, [1], ["a"]),
        (PAIR, [1], [1, 2]),
        ({"dependentRequired": {"a": ["b"]}}, {"a": 1, "b": 2}, {"a": 1}),
    ],
)
def test_every_declared_limit_is_enforced(kind, right, wrong):
    def take(x): ...

    take.__annotations__ = {"x": kind}
    by_hand = {"parameters": {"properties": {"x": kind}}} if isinstance(kind, dict) else {}
    assert "x" in tool(take, **by_hand).check(json.dumps({"x": right}))
    with pytest.raises(ToolError, match="did not run"):
        tool(take, **by_hand).check(json.dumps({"x": wrong}))


def test_what_could_not_be_enforced_or_run_fails_at_start():
    def field_as_default(n: int = pydantic.Field(5)): ...

    async def generator():
        yield

    def opaque(n: Annotated[json.JSONDecoder, pydantic.Field(description="No JSON form.")]): ...

    newer = tool(print, name="newer", parameters={"unevaluatedProperties": False})
    for each in (tool(field_as_default), tool(generator), tool(opaque), newer):
        with pytest.raises(SetupError, match=f"Tool '{each.name}'"):
            toolbox([each])
