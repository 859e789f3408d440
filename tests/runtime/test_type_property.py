"""Over generated types and spoilt values: a tool never runs on what its declared type refuses.

Each type comes with its own judge, which shares no code with the runtime.
"""

import json
import random
from collections.abc import Callable
from dataclasses import field, make_dataclass
from datetime import date
from decimal import Decimal
from math import isfinite
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NotRequired

import msgspec
import pydantic
import pytest
from msgspec import Meta
from my_agent.lyman.tools import ToolError, tool
from pydantic import Field
from typing_extensions import TypedDict


class Kind(NamedTuple):
    hint: Any
    example: Any  # as JSON
    allows: Callable[[Any, Any], bool]  # takes what was sent, and what the tool got


def leaf(hint, example, python, test=lambda got: True):
    def allows(sent, got):
        same_sort = isinstance(sent, bool) == isinstance(got, bool) or sent in ("true", "false")
        return isinstance(got, python) and same_sort and test(got)

    return Kind(hint, example, allows)


SHARED = [
    leaf(bool, True, bool),
    leaf(str, "word", str),
    leaf(Annotated[int, "A count."], 3, int),
    leaf(float, 1.5, float, isfinite),
    leaf(Decimal, "1.50", Decimal, Decimal.is_finite),
    leaf(Path, "a/b", Path),
    leaf(date, "2027-01-02", date),
    leaf(Literal["a", "b"], "a", str, lambda got: got in ("a", "b")),
    leaf(Annotated[int, Field(ge=1)], 2, int, lambda got: got >= 1),
    leaf(Annotated[str, Field(max_length=3)], "ab", str, lambda got: len(got) <= 3),
]
NOT_IN_MODELS = [
    leaf(Annotated[int, Meta(ge=1)], 2, int, lambda got: got >= 1),
    leaf(Annotated[str, Meta(pattern="^w")], "word", str, lambda got: got.startswith("w")),
    leaf(Annotated[int, Meta(ge=1), Field(le=5)], 2, int, lambda got: 1 <= got <= 5),
]
JUNK = [
    -5000,
    0,
    99,
    2.5,
    True,
    None,
    "NaN",
    "inf",
    "true",
    "7",
    "long text",
    [],
    [-1],
    {},
    {"q": 1},
]
UNSET = "unset"


def generate(rng, depth, in_model=False):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(SHARED if in_model else SHARED + NOT_IN_MODELS)
    return rng.choice([a_list, a_dict, a_union, a_union, a_class, a_class])(rng, depth, in_model)


def a_list(rng, depth, in_model):
    item = generate(rng, depth - 1, in_model)

    def allows(sent, got):
        return (
            type(got) is list
            and len(got) == len(sent)
            and all(map(item.allows, sent, got, strict=False))
        )

    return Kind(list[item.hint], [item.example], allows)


def a_dict(rng, depth, in_model):
    item = generate(rng, depth - 1, in_model)

    def allows(sent, got):
        if type(got) is not dict or type(sent) is not dict:
            return False
        nothing_dropped = all(sent[key] is None or key in got for key in sent)
        return nothing_dropped and all(item.allows(sent.get(key), got[key]) for key in got)

    return Kind(dict[str, item.hint], {"k": item.example}, allows)


def a_union(rng, depth, in_model):
    first, second = (
        rng.choice([generate, a_class])(rng, max(depth - 1, 0), in_model) for _ in "12"
    )
    optional = rng.random() < 0.3

    def allows(sent, got):
        if optional and got is None:
            return sent is None
        return first.allows(sent, got) or second.allows(sent, got)

    hint = first.hint | second.hint
    return Kind(hint | None if optional else hint, rng.choice([first, second]).example, allows)


def a_class(rng, depth, in_model):
    sort = rng.choice(["model", "dataclass", "dict", *["struct"] * (not in_model)])
    names = rng.sample(["a", "b", "c"], rng.randint(1, 2))
    kinds = {n: generate(rng, max(depth - 1, 0), in_model or sort == "model") for n in names}
    cls = define(sort, f"C{rng.getrandbits(40)}", {name: kinds[name].hint for name in names})

    def allows(sent, got):
        if type(got) is not (dict if sort == "dict" else cls) or type(sent) is not dict:
            return False
        values = got if sort == "dict" else {name: getattr(got, name) for name in names}
        present = {name: value for name, value in values.items() if value != UNSET}
        nothing_dropped = all(sent[name] is None or name in present for name in sent)
        return nothing_dropped and all(fits(n, sent, present) for n in present)

    def fits(name, sent, present):
        return name in kinds and kinds[name].allows(sent.get(name), present[name])

    return Kind(cls, {name: kinds[name].example for name in names}, allows)


def define(sort, name, hints):
    """Every field has a default, as that is where a dropped field goes unnoticed."""
    if sort == "model":
        return pydantic.create_model(name, **{n: (hint, UNSET) for n, hint in hints.items()})
    if sort == "struct":
        return msgspec.defstruct(name, [(n, hint, UNSET) for n, hint in hints.items()])
    if sort == "dict":
        return TypedDict(name, {n: NotRequired[hint] for n, hint in hints.items()})
    return make_dataclass(name, [(n, hint, field(default=UNSET)) for n, hint in hints.items()])


def spoilt(rng, value):
    if isinstance(value, list) and rng.random() < 0.9:
        return [spoilt(rng, each) for each in value]
    if isinstance(value, dict) and rng.random() < 0.9:
        key = rng.choice(list(value))
        if rng.random() < 0.35:
            return {**value, rng.choice(["a", "b", "c", "A"]): rng.choice([value[key], *JUNK])}
        return {**value, key: spoilt(rng, value[key])}
    return rng.choice(JUNK)


@pytest.mark.parametrize("seed", range(4))
def test_a_tool_never_runs_on_a_value_that_its_type_refuses(seed):
    rng, ran, refused = random.Random(seed), 0, 0
    for _ in range(60):
        kind = generate(rng, 3)

        def take(x): ...

        take.__annotations__ = {"x": kind.hint}
        check = tool(take).check
        assert kind.allows(kind.example, check(json.dumps({"x": kind.example}))["x"]), kind
        for _ in range(25):
            sent = spoilt(rng, kind.example)
            try:
                got = check(json.dumps({"x": sent}))["x"]
            except ToolError:
                refused += 1
            else:
                ran += 1
                assert kind.allows(sent, got), (tool(take).shape.exact, sent, got)
    assert min(ran, refused) > 100
