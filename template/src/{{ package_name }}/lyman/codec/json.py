"""JSON in and out."""

from collections.abc import Iterable
from os import PathLike, fspath
from typing import Any

import msgspec

JSON = dict[str, Any]


def _plain(value: Any) -> Any:
    if isinstance(value, PathLike):
        return fspath(value)
    if hasattr(value, "model_dump"):  # a pydantic model
        return value.model_dump(mode="json", by_alias=True)
    for kind in (str, int, float):  # a subclass, such as NumPy's float64
        if isinstance(value, kind):
            return kind(value)
    if isinstance(value, Iterable):
        return dict(value) if hasattr(value, "keys") else list(value)
    raise TypeError(f"A {type(value).__qualname__} cannot be written as JSON.")


encode = msgspec.json.Encoder(enc_hook=_plain).encode


def to_text(value: object) -> str:
    return encode(value).decode()


def decode(document: str | bytes) -> Any:
    """The value of a JSON document. Raises ValueError if it is not one."""
    try:
        return msgspec.json.decode(document)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None
