"""Turns rows into cases, each with its checks. Whatever is wrong shows before any model call."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from copy import deepcopy
from difflib import get_close_matches
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple

from ...bulk.rows import Row, as_text
from ...codec import JSON, to_text
from ...conversation import Conversation
from ...host import SetupError
from ...text import one_line, say, well_formed
from .checks import CHECKS, Check, json_in, texts_in
from .fields import Fields

Scorer = Callable[[JSON, Conversation], object]

ANSWER = "answer"  # stands for the whole answer, where that is one of a few labels


class Faults(NamedTuple):
    """What is wrong with an answer, by the name of the check or the field."""

    checks: dict[str, str]
    fields: dict[str, str]

    def __str__(self) -> str:
        return "; ".join(dict.fromkeys([*self.checks.values(), *self.fields.values()]))


class Case(NamedTuple):
    row: Row
    cells: JSON  # what each check was made from
    checks: dict[str, Check]
    labels: JSON  # the right value of each field
    fields: Fields
    choices: frozenset[str] = frozenset()  # the fields that take one of a few values

    def judge(self, turn: Conversation) -> Faults:
        """For a turn that was answered."""
        by_check = {name: check(turn) for name, check in self.checks.items()}
        by_field = dict.fromkeys(self.labels, "is not a JSON object")
        if (answer := self.fields_in(turn)) is not None:
            for name, label in self.labels.items():
                by_field[name] = self.fields.fault(name, answer, label)
        return Faults(_without_blanks(by_check), _without_blanks(by_field))

    def fields_in(self, turn: Conversation) -> JSON | None:
        """The answer as an object. Plain text will do for a row's one `label` column."""
        value = json_in(turn.answer or "") if turn.value is None else turn.value
        if isinstance(value, dict):
            return value
        if turn.answer and list(self.labels.values()) == [self.row.label]:
            return dict.fromkeys(self.labels, turn.answer)
        return None

    def expected(self) -> JSON:
        """The labels, or else the whole of the right answer, if the case has one."""
        if self.labels or "equals" not in self.cells:
            return self.labels
        return {ANSWER: as_text(self.cells["equals"]).strip()}


def _without_blanks(faults: dict[str, str]) -> dict[str, str]:
    return {name: why for name, why in faults.items() if why}


def cases_of(rows: Sequence[Row], fields: Fields, scorer: Scorer | None = None) -> list[Case]:
    for row in rows:
        if row.problem:
            raise SetupError(row.problem)
    places = {name: row.place for row in reversed(rows) for name in row.fields}
    label_columns = fields.columns(places)
    used = {*CHECKS, *label_columns}.union(*(row.used for row in rows))
    _refuse_misspelt_checks({name: place for name, place in places.items() if name not in used})

    cases = []
    for row, labels in zip(rows, fields.labels(rows), strict=True):
        cells = {name: row.fields.get(name) for name in CHECKS if name not in label_columns}
        cases.append(_case(row, cells, labels, fields, scorer))
    if any("equals" in case.cells and not case.row.expected for case in cases):
        used |= {"expected", "label"}
    if not scorer and (unused := [name for name in places if name not in used]):
        kinds = "check or field" if fields.names else "check"
        say(f"Not checked, as no {kinds} has that name: {one_line(', '.join(unused))}.")
        labelled = {name for case in cases for name in case.labels}
        if unlabelled := [name for name in fields.names if name not in labelled]:
            say(f"To check these fields, name a column for each: {', '.join(unlabelled)}.")
    choices = _choices(cases, fields)
    return [case._replace(choices=choices) for case in cases]


def sample(cases: Sequence[Case], size: int | None) -> list[Case]:
    """The same cases every time, in their order. A larger sample holds all of a smaller one."""
    drawn = {case.row.id for case in sorted(cases, key=_lot)[:size]}
    return [case for case in cases if case.row.id in drawn]


def _lot(case: Case) -> bytes:
    return sha256(str(case.row.id).encode()).digest()


def _refuse_misspelt_checks(places: dict[str, str]) -> None:
    for name, place in places.items():
        if close := get_close_matches(name, CHECKS, 1, cutoff=0.75):
            advice = f"Rename it to {close[0]!r}, or to something unlike it."
            raise SetupError(f"{place}: {name!r} is not a check. {advice}")


def _case(row: Row, cells: JSON, labels: JSON, fields: Fields, scorer: Scorer | None) -> Case:
    cells = {name: cell for name, cell in cells.items() if not _is_blank(name, cell)}
    if row.reference:
        cells = _checks_of_a_chat(row, labels) | cells
    elif not (cells or labels or scorer) and row.label:
        cells = {"equals": row.label}
    checks = {name: _check(row, name, cell) for name, cell in cells.items()}

    for name in ("json", "equals"):
        wanted = json_in(as_text(cells.get(name)))
        if isinstance(wanted, dict) and wanted:
            labels = wanted | labels
            if name == "json":  # its fields say all that it would
                del checks[name], cells[name]
    if scorer:
        checks["scorer"] = partial(_score, scorer, {**row.fields, "id": row.id, "input": row.input})
    if not checks and not labels:
        names = one_line(", ".join([*fields.names, *CHECKS]))
        raise SetupError(
            f"{row.place}: this case has no check, so any answer would pass. "
            f"Give it one of {names}, or name a --scorer."
        )
    return Case(row, cells, checks, labels, fields)


def _checks_of_a_chat(row: Row, labels: JSON) -> JSON:
    """What its last answer was, and which tools it called on the way."""
    cells: JSON = {"equals": row.expected} if row.expected and not labels else {}
    calls = [call for message in row.reference for call in message.get("tool_calls") or ()]
    if calls:
        cells["tools"] = [call["function"]["name"] for call in calls]
    return cells


def _check(row: Row, name: str, cell: Any) -> Check:
    try:
        return CHECKS[name](cell)
    except ValueError as error:
        raise SetupError(f"{row.place}: {name!r} {error}. Mend it and run again.") from None


def _is_blank(name: str, cell: object) -> bool:
    """An empty list checks something as `equals`, `json` or `tools`, but not as texts to find."""
    if name == "contains" or (name == "regex" and not isinstance(cell, str)):
        return not texts_in(cell)
    return not any(as_text(part).strip() for part in (cell if type(cell) is tuple else [cell]))


def _choices(cases: list[Case], fields: Fields) -> frozenset[str]:
    """The fields whose values the schema lists, and those whose labels keep coming back."""
    columns = defaultdict(list)
    for case in cases:
        for name, label in case.expected().items():
            columns[name].append(label)
    choices = set()
    for name, labels in columns.items():
        are_words = all(isinstance(label, str | bool | None) for label in labels)
        come_back = 2 * len(set(map(to_text, labels))) <= len(labels)
        if fields.has_fixed_values(name) or (are_words and come_back):
            choices.add(name)
    return frozenset(choices)


def _score(scorer: Scorer, case: JSON, turn: Conversation) -> str:
    try:
        verdict = scorer(deepcopy(case), turn)
    except Exception as error:  # as when it parses an answer that is not what it should be
        return well_formed(f"the scorer raised {type(error).__name__}: {error}")
    if verdict not in (True, False):  # 0.2 or "no" would pass for true
        raise SetupError(
            f"The scorer returned {one_line(repr(verdict), 60)} for case {case['id']!r}. "
            "Make it return True or False."
        )
    return "" if verdict else "the scorer returned False"
