import json
import operator
import pickle
import threading
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import pydantic
import pytest
from my_agent.lyman.conversation import Conversation
from my_agent.lyman.pipeline import (
    Gang,
    PolicyViolation,
    freeze,
    relay_worker,
    side_worker,
    source_worker,
)
from my_agent.lyman.pipeline.testing import mutates_input, run_worker


@dataclass(frozen=True)
class Box:
    things: list


class Pair(NamedTuple):
    things: list
    day: date


class Sealed(pydantic.BaseModel, frozen=True):
    things: list


class Loose:
    count = 0


def grow(item):
    item.things.append(1)


CHAT = Conversation().with_user_message("hi")
MUTATIONS = [
    ({"a": [{}]}, lambda item: operator.setitem(item["a"][0], "b", 1)),
    ({"a": 1}, lambda item: item.pop("a")),
    ({"a": 1}, lambda item: operator.ior(item, {"b": 2})),
    ([2, 1], lambda item: item.sort()),
    (([],), lambda item: operator.iadd(item[0], [1])),
    ([{1}], lambda item: item[0].add(2)),
    (Box([]), grow),
    (Pair([], date(2020, 1, 1)), grow),
    (Sealed(things=[]), grow),
    (CHAT, lambda item: item.messages.append({"role": "user", "content": "again"})),
    (CHAT, lambda item: operator.setitem(item.messages[0], "content", "bye")),
]
ASSIGNMENTS = [
    (Box([]), lambda item: setattr(item, "things", [1])),
    (Sealed(things=[]), lambda item: setattr(item, "things", [1])),
    (CHAT, lambda item: setattr(item, "rounds", 5)),
]


@pytest.mark.parametrize(("item", "mutate"), MUTATIONS + ASSIGNMENTS)
def test_a_mutation_at_any_depth_names_the_worker_and_the_way_out(item, mutate):
    worker = side_worker(mutate, name="meddler")
    with pytest.raises(PolicyViolation, match=r"Worker 'meddler' tried to change.*isolated"):
        run_worker(Gang(worker), [item])
    assert mutates_input(worker, item)


@pytest.mark.parametrize(("item", "mutate"), MUTATIONS)
def test_an_isolated_worker_changes_only_its_own_copy(item, mutate):
    def change(mine):
        mutate(mine)
        return mine

    before = repr(item)
    changed, *_ = run_worker(
        relay_worker(change, policy="isolated") | relay_worker(lambda x: x), [freeze(item)]
    )
    assert changed != item
    assert repr(item) == before


def test_what_an_isolated_worker_hands_on_is_frozen_again():
    private = relay_worker(lambda chat: chat, policy="isolated")
    meddler = side_worker(lambda chat: chat.messages.clear())
    with pytest.raises(PolicyViolation):
        run_worker(private | meddler, [CHAT])


def test_a_worker_s_policy_outranks_its_pipeline_s():
    item = []
    pipeline = source_worker([item]) | side_worker(lambda x: x.append("shared"))
    pipeline |= side_worker(lambda x: x.append("private"), policy="isolated")
    assert pipeline.with_policy("shared").shift() is item
    assert item == ["shared"]


def test_an_unknown_policy_is_refused():
    with pytest.raises(ValueError, match="frozen, isolated, shared"):
        source_worker([]).with_policy("open")


def test_what_cannot_be_frozen_or_copied_is_refused_by_name():
    cycle = []
    cycle.append(cycle)
    for item, policy, message in [
        ({"a": [Loose()]}, "frozen", "a Loose, which cannot be frozen"),
        (bytearray(), "frozen", "a bytearray"),
        (cycle, "frozen", "contains itself"),
        (threading.Lock(), "isolated", "cannot be copied"),
    ]:
        with pytest.raises(PolicyViolation, match=f"Worker 'repr'.*{message}"):
            run_worker(relay_worker(repr, policy=policy), [item])


def test_frozen_values_are_still_plain_data_and_are_frozen_once():
    plain = {"a": [1, {"b": None}]}
    frozen = freeze(plain)
    assert frozen == json.loads(json.dumps(frozen)) == pickle.loads(pickle.dumps(frozen)) == plain
    assert freeze(frozen) is frozen
    assert freeze(CHAT) is CHAT
    plain["a"].clear()
    assert len(frozen["a"]) == 2


def test_mutates_input_tells_readers_from_writers_and_spares_the_item():
    item = Loose()
    assert mutates_input(side_worker(lambda x: setattr(x, "count", 1)), item)
    assert not mutates_input(relay_worker(repr), item)
    assert not mutates_input(relay_worker(sorted), [2, 1])
    assert item.count == 0
