"""Turns lessons into rows of chat-format JSON Lines: none twice, and a held-out part apart."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import click

from ...codec import JSON, encode
from ...host import SetupError
from ...host.private import open_private
from ...host.secrets import encode_hidden
from ...runner import Agent
from ...text import say
from ..eval.options import ROWS, reading_options, share, with_options
from .lessons import Dropped, Lesson
from .rehearsal import Rehearsal, Unfit

_OPTIONS = [
    click.argument("data", type=ROWS),
    click.option("--passed", is_flag=True, help="Of a trace, only the turns that passed an eval."),
    click.option(
        "--held-out",
        type=share,
        default="0.1",
        metavar="SHARE",
        help="How much to keep apart for testing. By default 0.1.",
    ),
    reading_options,
]


def data_options[F: Callable[..., Any]](command: F) -> F:
    return with_options(command, _OPTIONS)


class Split(NamedTuple):
    training: list[Lesson]
    held_out: list[Lesson]


def rehearsed(lessons: Iterable[Lesson], agent: Agent, dropped: Dropped) -> Iterator[Lesson]:
    """Each lesson, with the requests that `agent` would send for it."""
    rehearsal = Rehearsal(agent)
    for lesson in lessons:
        try:
            yield lesson._replace(rounds=rehearsal.rounds_of(lesson.begun, lesson.script))
        except Unfit as unfit:
            dropped.add(unfit.reason, f"{lesson.place}. {unfit.detail}".rstrip(". "))


def without_duplicates(lessons: Iterable[Lesson], dropped: Dropped) -> Iterator[Lesson]:
    answers: dict[bytes, bytes] = {}
    for lesson in lessons:
        request = lesson.rounds[0][0]
        asked = _digest([request["messages"], request.get("tools")])
        answer = _digest([_said(message) for message in lesson.script])
        if asked not in answers:
            answers[asked] = answer
            yield lesson
        elif answers[asked] == answer:
            dropped.add("a duplicate", lesson.place)
        else:
            dropped.add("the same request as an earlier one, with another answer", lesson.place)


def split(lessons: Sequence[Lesson], held_out: float) -> Split:
    """The same split on every run. Lessons with the same question stay on the same side."""
    questions = sorted({lesson.question for lesson in lessons}, key=_digest)
    apart = set(questions[: round(len(questions) * held_out)])
    return Split(
        [lesson for lesson in lessons if lesson.question not in apart],
        [lesson for lesson in lessons if lesson.question in apart],
    )


def rows_of(lessons: Iterable[Lesson]) -> Iterator[JSON]:
    """One row for a turn, and another for each request that the next one does not extend."""
    for lesson in lessons:
        following = [request for request, _ in lesson.rounds[1:]]
        for (request, reply), later in zip_longest(lesson.rounds, following):
            if later is None or not _extends(later, request):
                row = {"messages": [*request["messages"], reply]}
                yield row | {"tools": request["tools"]} if "tools" in request else row


def write_rows(path: Path, rows: Iterable[JSON]) -> None:
    """Only the user can read the file, as it holds what people wrote."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "wb", opener=open_private) as file:
            file.writelines(encode_hidden(row) + b"\n" for row in rows)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None


def report(data: Path, parts: Split, dropped: Dropped) -> None:
    """Says what was kept and dropped. Raises SetupError if there is nothing to train on."""
    for line in dropped.lines():
        say(line)
    if not parts.training:
        raise SetupError(f"Nothing in {data} is left to train on.")
    say(f"Kept {len(parts.training)} to train on, and {len(parts.held_out)} held out.")


def _extends(later: JSON, request: JSON) -> bool:
    messages = request["messages"]
    same_tools = later.get("tools") == request.get("tools")
    return same_tools and later["messages"][: len(messages)] == messages


def _said(message: JSON) -> list[object]:
    """A message without the ids of its calls, which differ from run to run."""
    return [message["content"], *(call["function"] for call in message.get("tool_calls", ()))]


def _digest(value: object) -> bytes:
    return sha256(encode(value)).digest()
