"""Compares an answer's fields with a case's labels, each by the type that the schema gives it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, time
from decimal import Decimal
from typing import Any

from ...bulk.labels import fields_of, label_columns, read_labels
from ...bulk.rows import Row
from ...codec import JSON, to_text
from ...codec.schemas import branches
from .checks import differences, plain


class Fields:
    """The fields of all the agents under test, so that none of them gains by lacking one."""

    def __init__(self, schemas: Iterable[JSON] = ()) -> None:
        self._schemas = [schema for schema in schemas if fields_of(schema)]
        self._types: dict[str, JSON] = {}
        for schema in self._schemas:
            for name, field in fields_of(schema).items():
                self._types.setdefault(name, field)
        self.names = list(self._types)

    def columns(self, names: Iterable[str]) -> set[str]:
        """Those of `names` that are named like a field."""
        names = list(names)
        return {name for schema in self._schemas for name in label_columns(schema, names)}

    def labels(self, rows: Sequence[Row]) -> list[JSON]:
        labels: list[JSON] = [{} for _ in rows]
        for schema in self._schemas:
            for known, found in zip(labels, read_labels(rows, schema), strict=True):
                for name, value in found.items():
                    known.setdefault(name, value)
        return labels

    def has_fixed_values(self, name: str) -> bool:
        return all(map(_lists_its_values, branches(self._types.get(name, {}))))

    def fault(self, name: str, answer: JSON, label: Any) -> str:
        """What is wrong with this field of the answer, or nothing."""
        if name not in answer:
            return f"lacks {name}"
        field = self._types.get(name)
        got, wanted = _comparable(answer[name], field), _comparable(label, field)
        return "; ".join(differences(got, wanted, name))


def _lists_its_values(option: JSON) -> bool:
    return "enum" in option or "const" in option or option.get("type") in ("boolean", "null")


def _comparable(value: Any, schema: Any) -> Any:
    """One spelling for all the ways in which JSON can write a value of this type."""
    options = branches(schema) if isinstance(schema, dict) else []
    if isinstance(value, str):
        return _meaning(plain(value).strip(), options)
    if isinstance(value, list):
        items = next((option["items"] for option in options if "items" in option), None)
        members = [_comparable(member, items) for member in value]
        is_a_set = any(option.get("uniqueItems") for option in options)
        return sorted(members, key=to_text) if is_a_set else members
    if isinstance(value, dict):
        fields = fields_of(schema) if options else {}
        return {plain(key): _comparable(each, fields.get(key)) for key, each in value.items()}
    return value


def _meaning(text: str, options: list[JSON]) -> Any:
    kinds = {option.get("format") or option.get("type") for option in options}
    with suppress(ValueError, ArithmeticError):
        if kinds & {"decimal", "number"} and Decimal(text).is_finite():
            return float(text)
        if "date-time" in kinds:
            moment = datetime.fromisoformat(text)
            return (moment.astimezone(UTC) if moment.tzinfo else moment).isoformat()
        if "time" in kinds:
            return time.fromisoformat(text).isoformat()
    return text
