"""Turns what a tool returned into text that holds all of it.

`str()` would not do: tables and arrays shorten themselves to fit a screen.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from enum import Enum
from inspect import ismemberdescriptor
from math import isfinite
from typing import Any

from ..codec import JSON, to_text
from ..text import well_formed


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    try:
        plain = _plain(value)
    except RecursionError:  # it contains itself, which Python's own notation can show
        return str(value)
    return plain if isinstance(plain, str) else to_text(plain)


def _plain(value: Any) -> Any:
    """`value` in a form that can be written as JSON, with its names kept."""
    if isinstance(value, Enum):
        return _plain(value.value)
    if isinstance(value, str):
        return well_formed(value)
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, float):
        return value if isfinite(value) else str(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value).decode(errors="replace")
    if (opened := _opened(value)) is not value:
        return _plain(opened)
    if isinstance(value, Iterable) and hasattr(value, "keys"):
        return _plain_mapping(value)
    if isinstance(value, Collection | Iterator):
        return [_plain(each) for each in value]
    return _plain_object(value)


def _opened(value: Any) -> Any:
    """The fields of a record, or the cells of a table or array. Anything else, as it is."""
    kind = type(value)
    if kind in (dict, list):
        return value
    if hasattr(kind, "model_dump"):  # pydantic
        with suppress(ValueError):  # a field has no JSON form
            return value.model_dump(mode="json", by_alias=True)
        return value.model_dump(by_alias=True)
    if hasattr(kind, "_asdict"):  # a named tuple, or a database's row
        return value._asdict()
    if hasattr(kind, "__struct_fields__"):
        return _struct_fields(value)
    if names := _field_names(kind):
        return {name: getattr(value, name, None) for name in names}
    if hasattr(kind, "to_frame") and hasattr(kind, "iloc"):  # a pandas Series
        return _table(value.to_frame("value" if value.name is None else value.name))
    if hasattr(kind, "itertuples"):
        return _table(value)
    if hasattr(kind, "iter_rows") and hasattr(kind, "columns"):  # Polars
        return {"columns": value.columns, "rows": value.iter_rows()}
    if hasattr(kind, "to_pylist"):  # Arrow
        return value.to_pylist()
    return _cells(value) if hasattr(kind, "tolist") else value


def _struct_fields(struct: Any) -> JSON:
    config = struct.__struct_config__
    fields = {config.tag_field: config.tag} if config.tag_field else {}
    for name, key in zip(struct.__struct_fields__, struct.__struct_encode_fields__, strict=True):
        if type(each := getattr(struct, name)).__name__ != "UnsetType":
            fields[key] = each
    return fields


def _field_names(kind: Any) -> Iterable[str]:
    if hasattr(kind, "__dataclass_fields__"):
        from dataclasses import fields

        return [field.name for field in fields(kind)]
    if hasattr(kind, "n_sequence_fields"):  # such as the result of os.stat
        return [name for name, each in vars(kind).items() if ismemberdescriptor(each)]
    return [field.name for field in getattr(kind, "__attrs_attrs__", ())]


def _table(frame: Any) -> JSON:
    """As rows and not by label, since labels can repeat."""
    index = frame.index
    if index.names != [None] or list(index) != list(range(len(index))):
        frame = frame.reset_index(allow_duplicates=True)
    return {"columns": frame.columns, "rows": frame.itertuples(index=False, name=None)}


def _cells(array: Any) -> Any:
    dtype = getattr(array, "dtype", None)
    if names := getattr(dtype, "names", None):
        return {name: array[name] for name in names}
    if getattr(dtype, "kind", None) in ("m", "M"):  # times, which would come out as integers
        array = array.astype(str)
    return array if isinstance(array, str) else array.tolist()


def _plain_mapping(mapping: Any) -> Any:
    pairs = [(as_text(_plain(key)), _plain(mapping[key])) for key in mapping.keys()]  # noqa: SIM118
    named = dict(pairs)
    return named if len(named) == len(pairs) else pairs  # as with the keys 1 and "1"


def _plain_object(value: Any) -> Any:
    kind: Any = type(value)
    if kind.__repr__ is object.__repr__ and kind.__str__ is object.__str__:  # only an address
        if isinstance(value, Iterable):
            return _plain(list(value))
        fields = getattr(value, "__dict__", {})
        if public := {name: each for name, each in fields.items() if not name.startswith("_")}:
            return _plain(public)
    if not isinstance(value, Iterable):
        with suppress(TypeError, ValueError):
            to_text(value)  # a date, a path, a decimal or the like
            return value
    return well_formed(str(value))
