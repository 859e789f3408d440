"""Reads a trace back into turns, each with its exact requests."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from time import sleep
from typing import Any, BinaryIO

from ..codec import JSON, decode
from ..conversation import Conversation
from ..host import SetupError
from ..pipeline import freeze
from .calls import inferred_terms
from .format import FORMAT, MAX_HEADER, version_in

_HISTORIES_KEPT = 8


@dataclass
class Turn:
    """The events of one turn. Each step is a request or a tool call, joined with its result."""

    number: int  # from 1, in the order in which the turns began; a nested one's is in its parent
    start: JSON
    steps: list[JSON] = field(default_factory=list)  # one with no "ended" got no result
    end: JSON = field(default_factory=lambda: {"outcome": "unfinished"})
    nested: list[Turn] = field(default_factory=list)  # those that its workers and tools took
    notes: JSON = field(default_factory=dict)  # such as an eval's case and verdict
    workers: list[JSON] = field(default_factory=list)  # the times of the slow ones
    fetched: list[JSON] = field(default_factory=list)  # by workers that are tagged "recorded"
    resumes: int | None = None  # the number of the paused turn that this one goes on with

    @property
    def was_cut_short(self) -> bool:
        """By a kill, by Ctrl-C, or by an exception in the middle of a step."""
        waiting = bool(self.steps) and "ended" not in self.steps[-1]
        outcome = self.end["outcome"]
        return outcome in ("unfinished", "interrupted") or (outcome == "error" and waiting)

    def steps_of(self, kind: str) -> list[JSON]:
        return [step for step in self.steps if step["type"] == kind]

    def with_nested(self) -> Iterator[Turn]:
        """This turn, and those inside it at any depth."""
        yield self
        for turn in self.nested:
            yield from turn.with_nested()


class Trace:
    """A trace file, read for your own code, as in `for turn in Trace("run.jsonl").turns`.

    Raises SetupError for a file that is not a trace.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self.turns: list[Turn] = []
        self.values: JSON = {}
        self.links: dict[str, tuple[str | None, str]] = {}  # the link before, and the message
        self.damaged: list[int] = []  # line numbers. A last line torn by a kill is not counted.
        self._open: dict[str, Turn] = {}
        self._paused: dict[str, int] = {}  # a turn's number, by the last link of its history
        self._lately: dict[str, list[JSON]] = {}  # histories, which the next one likely extends
        try:
            with self.path.open("rb") as file:
                version_in(_first_line(file), self.path)
                for number, line in enumerate(file, 2):
                    try:
                        self._take(line)
                    except ValueError, LookupError, TypeError, AttributeError, StopIteration:
                        if line.endswith(b"\n") and line.strip():
                            self.damaged.append(number)
        except OSError as error:
            raise SetupError(f"Cannot read the trace {path}: {error.strerror}.") from None

    def only(self, number: int | None) -> list[Turn]:
        """The turn with this number, or all of them."""
        if number is None:
            return self.turns
        if not 0 < number <= len(self.turns):
            last = len(self.turns)
            raise SetupError(f"{self.path} has no turn {number}. Its last is turn {last}.")
        return [self.turns[number - 1]]

    def requests(self, turn: Turn) -> list[JSON]:
        """The body of each request of `turn`, as it was sent."""
        return [self.body(step) for step in turn.steps_of("request")]

    def rounds(self, turn: Turn) -> list[tuple[JSON, JSON]]:
        """For each round, the body of the request that got its reply, and that reply's message."""
        answered = [step for step in turn.steps_of("request") if step.get("reply")]
        last = {step["round"]: step for step in answered if not step.get("purpose")}
        return [(self.body(step), self.values[step["reply"]["message"]]) for step in last.values()]

    def body(self, request: JSON) -> JSON:
        body = dict(request["body"])
        for name, value in body.items():
            if isinstance(value, dict) and name == "messages":
                body[name] = self.messages(value)
            elif isinstance(value, dict):
                body[name] = self.values[value["value"]]
        return body

    def messages(self, history: JSON) -> list[JSON]:
        added, link = [], history["last"]
        while link and link not in self._lately:
            link, message = self.links[link]
            added.append(self.values[message])
        messages = self._lately.get(link, []) + added[::-1]
        self._lately[history["last"]] = messages
        if len(self._lately) > _HISTORIES_KEPT:
            del self._lately[next(iter(self._lately))]
        return [self.values[history["system"]], *messages] if history["system"] else messages[:]

    def conversation(self, turn: Turn) -> Conversation:
        """The conversation as `turn` began."""
        start = turn.start
        counts = {name: start[name] for name in ("turn_start", "rounds", "max_rounds")}
        begun = Conversation.from_plain(counts | start.get("state", {}))
        return begun.replace(messages=self.messages(start["messages"]), data=self.data(start))

    def agent(self, turn: Turn) -> JSON:
        """What was recorded of the agent that took `turn`, such as its prompt and its circuit."""
        recorded: JSON = self.values[turn.start["agent"]]
        return recorded

    def data(self, event: JSON) -> JSON:
        return {name: self.values[value] for name, value in event["data"].items()}

    def _take(self, line: bytes) -> None:
        event = decode(line)
        if event.get("format") == FORMAT:  # as where traces were joined with cat
            version_in(line, self.path)
            return
        kind = event["type"]
        self._check_ids(event)
        if kind == "value":
            self.values.setdefault(event["id"], freeze(event["value"]))
        elif kind == "link":  # never redefined, so that no chain can be a loop
            self.links.setdefault(event["id"], (event["after"], event["value"]))
        elif kind == "turn":
            self._begin(event)
        elif turn := self._open.get(event.pop("turn")):  # or it began in a file since moved away
            self._add(turn, kind, event)

    def _begin(self, start: JSON) -> None:
        siblings = self.turns
        if "parent" in start:
            if start["parent"] not in self._open:
                return
            siblings = self._open[start["parent"]].nested
        turn = Turn(len(siblings) + 1, start, notes=start.pop("notes", {}))
        if start.get("state") and "parent" not in start:
            turn.resumes = self._paused.get(start["messages"]["last"])
        siblings.append(turn)
        self._open[start["turn"]] = turn

    def _add(self, turn: Turn, kind: str, event: JSON) -> None:
        if kind in ("request", "call"):
            turn.steps.append(event)
        elif kind == "worker":
            turn.workers.append(event)
        elif kind == "fetched":
            turn.fetched.append(event)
        elif kind == "notes":
            turn.notes = dict(event["notes"])
        elif kind == "end":
            turn.end = {"outcome": event["outcome"], **event}
            if event["outcome"] == "paused" and "parent" not in turn.start:
                self._paused[event["messages"]["last"]] = turn.number
        else:
            step = _join_to_its_step(turn, kind, event)
            if kind == "result" and "status" not in step:  # as in version 1
                step |= inferred_terms(step, self.agent(turn)["circuit"])

    def _check_ids(self, event: JSON) -> None:
        """Raises KeyError if `event` names a value or a link that no earlier line holds."""
        values: list[Any] = [event.get("agent"), *event.get("data", {}).values()]
        values.append((event.get("reply") or {}).get("message"))
        links = [event.get("after")]
        if event["type"] == "link":
            values.append(event["value"])
        for stored in (event.get("messages"), *event.get("body", {}).values()):
            if isinstance(stored, dict):
                values += stored.get("value"), stored.get("system")
                links.append(stored.get("last"))
        for names, known in ((values, self.values), (links, self.links)):
            if any(name and name not in known for name in names):
                raise KeyError


def _join_to_its_step(turn: Turn, kind: str, event: JSON) -> JSON:
    began = "call" if kind == "result" else "request"
    step = next(
        step
        for step in reversed(turn.steps)
        if step["type"] == began and step.get("id") == event.get("id") and "ended" not in step
    )
    if kind == "sent":
        step["body"] = event["body"]
    elif kind == "attempt":
        step.setdefault("attempts", []).append(event)
    else:
        at = event.pop("at")
        step |= {**event, "type": began, "ended": at}
    return step


def _first_line(file: BinaryIO) -> bytes:
    """On Windows it cannot be read for the moment in which a writer holds the lock."""
    for _ in range(500):
        with suppress(PermissionError):
            return file.readline(MAX_HEADER)
        sleep(0.002)
    return file.readline(MAX_HEADER)
