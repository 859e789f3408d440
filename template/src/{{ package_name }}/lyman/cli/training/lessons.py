"""Reads a trace or a labelled file into lessons: a turn as it began, and how it should go on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...bulk.chat import text_and_images
from ...bulk.rows import Reading, Row, read_rows
from ...codec import JSON, to_text
from ...conversation import Conversation
from ...host import SetupError
from ...parts.check import sent_back
from ...parts.examples import copy_key, replies_of
from ...parts.structured import structure_of
from ...runner import Agent
from ...text import one_line
from ...trace.format import FORMAT, MAX_HEADER
from ...trace.reader import Trace, Turn

Round = tuple[JSON, JSON]  # the body of a request, and the message that answered it


class Lesson(NamedTuple):
    place: str  # such as "cases.csv, line 3"
    begun: Conversation
    script: Sequence[JSON]  # the assistant's and the tools' messages that follow
    rounds: Sequence[Round] = ()  # as they went on the wire

    @property
    def question(self) -> str:
        """The same for lessons that differ only in case, spacing and punctuation."""
        text, images = text_and_images(self.begun.messages[self.begun.turn_start])
        return copy_key(text) + to_text(images)


class Dropped:
    """Counts what was left out by its reason, and keeps the first place of each."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def add(self, reason: str, place: str) -> None:
        self._counts[reason] += 1
        self._first.setdefault(reason, one_line(place, 300))

    def lines(self) -> list[str]:
        return [
            f"Dropped {count}: {reason}. The first: {self._first[reason]}"
            for reason, count in self._counts.most_common()
        ]


def read_lessons(
    path: Path, reading: Reading, agent: Agent, passed: bool, dropped: Dropped
) -> list[Lesson]:
    if is_trace(path):
        return list(_from_trace(Trace(path), passed, dropped))
    if passed:
        raise SetupError(f"--passed picks turns from the trace of an eval, and {path} is no trace.")
    return list(_from_rows(list(read_rows(path, reading)), agent, dropped))


def is_trace(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f'"format":"{FORMAT}"'.encode() in file.readline(MAX_HEADER)


def _from_rows(rows: list[Row], agent: Agent, dropped: Dropped) -> Iterator[Lesson]:
    structure = structure_of(agent)
    replies = replies_of(rows, structure.schema if structure else None)
    for row, reply in zip(rows, replies, strict=True):
        if row.problem:
            dropped.add("the row cannot be read", row.problem)
        elif row.reference:
            yield Lesson(row.place, row.conversation(agent), row.reference)
        elif reply:
            label = {"role": "assistant", "content": reply}
            yield Lesson(row.place, row.conversation(agent), [label])
        else:
            columns = ", ".join(structure.fields) if structure and structure.fields else "label"
            dropped.add(f"no answer, which belongs in columns called {columns}", row.place)


def _from_trace(trace: Trace, passed: bool, dropped: Dropped) -> Iterator[Lesson]:
    if passed and not any("verdict" in turn.notes for turn in trace.turns):
        raise SetupError(
            f"No turn in {trace.path} has a verdict, which --passed needs. Record an eval: "
            "set LYMAN_TRACE, and run `lyman eval`."
        )
    for number in trace.damaged:
        dropped.add("a damaged line of the trace", f"{trace.path}, line {number}")
    for turn in trace.turns:
        place = f"{trace.path}, turn {turn.number}"
        if turn.end["outcome"] != "answered":
            dropped.add(f"the turn ended as {turn.end['outcome']}", place)
        elif passed and turn.notes.get("verdict") != "passed":
            dropped.add("it did not pass an eval", place)
        elif _was_corrected(trace, turn):
            dropped.add("the model had to correct itself, and its mistake would be learned", place)
        elif not (rounds := trace.rounds(turn)):
            dropped.add("no model was asked", place)
        else:
            ended = _ended(trace, turn)
            history, script = ended.messages[: ended.turn_start + 1], _after_question(ended)
            yield Lesson(place, ended.replace(messages=history, rounds=0), script, rounds)


def _ended(trace: Trace, turn: Turn) -> Conversation:
    return trace.conversation(turn).replace(messages=trace.messages(turn.end["messages"]))


def _after_question(ended: Conversation) -> list[JSON]:
    return ended.messages[ended.turn_start + 1 :]


def _was_corrected(trace: Trace, turn: Turn) -> bool:
    """Whether an answer was sent back, or a call was so wrong that its tool never started."""
    for call in turn.steps_of("call"):
        is_refused = call["failed"] and call["seconds"] is None
        if is_refused and call.get("status") not in ("denied", "waiting"):
            return True
    return bool(sent_back(_ended(trace, turn)))
