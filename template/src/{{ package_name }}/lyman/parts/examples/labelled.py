"""Labelled rows as cases with answers, and the fields of those answers that are labels."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from hashlib import blake2b
from itertools import accumulate
from typing import Any, NamedTuple

from ...bulk.labels import fields_of, read_labels
from ...bulk.rows import Row
from ...codec import JSON, decode, to_text
from ...codec.prose import value_in
from ...codec.schemas import branches
from ...host import SetupError
from ...host.secrets import hidden, hide
from ...text import clip

WHOLE = "label"  # an answer that is no object counts as one with this single field
ROOM = 1200  # characters in the prompt for each case that is asked for

Choices = dict[str, list[Any]]


class Case(NamedTuple):
    key: str  # stays the same when rows are added or moved, so that a trace can name it
    text: str
    answer: JSON


class Labelled:
    """The rows as an agent with this `schema` would answer them. None is for plain text."""

    def __init__(self, rows: Sequence[Row], schema: JSON | None) -> None:
        self._schema = schema
        self.is_plain = schema is None
        self._is_object = bool(schema and fields_of(schema))
        self.cases = self._cases_in(rows)
        self.choices: Choices = {}  # each label's values, the commonest first
        self._unseen: Choices = {}  # those that no row has
        for field, values in self._fixed_values().items():
            counts = Counter(self._values_of(field, [*self.cases.values()], values))
            if counts:
                self._unseen[field] = [value for value in values if value not in counts]
                self.choices[field] = [value for value, _ in counts.most_common()]
                self.choices[field] += self._unseen[field]
        needed = {field for case in self.cases.values() for field in case.answer}
        needed.update((schema or {}).get("required", ()))
        self.free_fields = sorted(needed - self.choices.keys())  # those that are not labels
        self.can_vote = not self.free_fields
        self._combinations = Counter(self._combination(case.answer) for case in self.cases.values())

    def plausibility(self, answer: JSON) -> float:
        """1 if some row has these labels together, or else the chance of a new combination.

        That is the share of rows whose combination no other row has (the Good-Turing estimate).
        """
        if self._combination(answer) in self._combinations:
            return 1.0
        lone = sum(count == 1 for count in self._combinations.values())
        return (lone + 1) / (len(self.cases) + 1)

    def _combination(self, answer: JSON) -> str:
        return to_text([answer.get(field) for field in self.choices])

    def as_text(self, answer: JSON) -> str:
        return _as_text(answer, self._schema)

    def read(self, reply: str) -> JSON | None:
        """The answer that a reply gives, or None if it cannot be read."""
        if self._schema is None:
            return {WHOLE: reply.strip()}
        try:
            value = value_in(reply, self._schema)
        except ValueError:
            return None
        if self._is_object:
            return value if isinstance(value, dict) else None
        return {WHOLE: value}

    def fitted(self, cases: list[Case], k: int) -> list[Case]:
        """Long cases within the room of `k`, so that they do not crowd out the input.

        The start of a text shows its label, but any other answer needs all of its text.
        """
        if self.can_vote:
            return [case._replace(text=clip(case.text, ROOM)) for case in cases[:k]]
        sizes = accumulate(len(case.text) + len(self.as_text(case.answer)) for case in cases[:k])
        return cases[: max(1, sum(size <= k * ROOM for size in sizes))]

    def as_examples(self, cases: list[Case]) -> str:
        shown = [f"Input: {case.text}\nAnswer: {self.as_text(case.answer)}" for case in cases]
        return "\n\n".join(["Examples of inputs like this one, with their right answers:", *shown])

    def allowed_by(self, cases: list[Case]) -> Choices:
        """The values that `cases` have. Examples say nothing against one that no row has."""
        allowed = {}
        for field, values in self.choices.items():
            theirs = [*dict.fromkeys(self._values_of(field, cases, values))]
            allowed[field] = theirs + self._unseen[field] if theirs else values
        return allowed

    def narrowed(self, allowed: Choices) -> JSON | None:
        """The schema with only these values for each label."""
        if not allowed:
            return self._schema
        schema = self._schema or {"type": "string"}
        if not self._is_object:
            return _held_to(schema, allowed[WHOLE])
        fields = schema["properties"]
        held = {name: _held_to(fields[name], values) for name, values in allowed.items()}
        return {**schema, "properties": {**fields, **held}}

    def _cases_in(self, rows: Sequence[Row]) -> dict[str, Case]:
        """Where rows have the same input, the last one counts."""
        cases = {}
        for row, answer in zip(rows, _answers_of(rows, self._schema), strict=True):
            if answer and not row.images:
                text = hide(row.input)
                key = blake2b(text.encode(), digest_size=6).hexdigest()
                cases[key] = Case(key, text, hidden(answer))
        if not cases:
            names = fields_of(self._schema or {}) or ["expected"]
            raise SetupError(
                f"No row from {rows[0].place} on has both a text and its answer, so there is no "
                f"example to show. Put the answers in columns called: {', '.join(names)}."
            )
        return cases

    def _fixed_values(self) -> Choices:
        """What each field allows, if that is a fixed set. Plain answers are one if they repeat."""
        if self._schema is None:
            counts = Counter(case.answer[WHOLE] for case in self.cases.values())
            repeated = sum(count for count in counts.values() if count > 1)
            return {WHOLE: [*counts]} if repeated >= len(self.cases) / 2 else {}
        fields = self._schema.get("properties", {}) if self._is_object else {WHOLE: self._schema}
        return {name: _listed(field) for name, field in fields.items()}

    @staticmethod
    def _values_of(field: str, cases: list[Case], known: list[Any]) -> list[Any]:
        values, allowed = [case.answer.get(field, ...) for case in cases], set(known)
        return [value for value in values if is_scalar(value) and value in allowed]


def replies_of(rows: Sequence[Row], schema: JSON | None) -> list[str | None]:
    """Each row's answer as the model should write it, or None where it has none."""
    answers = _answers_of(rows, schema)
    return [_as_text(_with_nulls(each, schema), schema) if each else None for each in answers]


def _with_nulls(answer: JSON, schema: JSON | None) -> JSON:
    """A server makes the model write each required field, so a blank cell is null if it can be."""
    required = (schema or {}).get("required", ())
    if not (schema and required):
        return answer
    return {
        name: answer.get(name)
        for name, field in fields_of(schema).items()
        if name in answer or (name in required and _may_be_null(field))
    }


def _may_be_null(field: JSON) -> bool:
    return any(None in _listed(option) for option in branches(field))


def _answers_of(rows: Sequence[Row], schema: JSON | None) -> list[JSON]:
    if schema is None:
        return [{WHOLE: row.label.strip()} if row.label else {} for row in rows]
    if fields := fields_of(schema):
        labels = read_labels(rows, schema)
        # In the schema's order, which is the one that a server enforces.
        return [{name: each[name] for name in fields if name in each} for each in labels]
    as_columns = [row._replace(fields={WHOLE: _cell_of(row)}, reference=()) for row in rows]
    return read_labels(as_columns, {"properties": {WHOLE: schema}})


def _cell_of(row: Row) -> Any:
    """A chat's answer is as the model wrote it, so a label there stands in JSON's quotes."""
    if row.reference:
        with suppress(ValueError):
            return decode(row.label or "")
    return row.label or ""


def _as_text(answer: JSON, schema: JSON | None) -> str:
    if schema is None:
        return str(answer[WHOLE])
    return to_text(answer if fields_of(schema) else answer[WHOLE])


def is_scalar(value: Any) -> bool:
    return isinstance(value, str | int | float | None)


def _listed(field: Any) -> list[Any]:
    """Every value that a field allows, or none if they cannot be listed."""
    by_type: Choices = {"boolean": [True, False], "null": [None]}
    values: list[Any] = []
    for option in branches(field) if isinstance(field, dict) else []:
        listed = [option["const"]] if "const" in option else option.get("enum")
        listed = listed or by_type.get(option.get("type", ""))
        if not listed or not all(map(is_scalar, listed)):
            return []
        values += listed
    return [*dict.fromkeys(values)]


def _held_to(field: JSON, values: list[Any]) -> JSON:
    kept: JSON = {key: field[key] for key in ("type", "description") if key in field}
    return {**kept, "enum": values}
