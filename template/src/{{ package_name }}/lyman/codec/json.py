"""JSON in and out."""

from collections.abc import Iterable
from json import JSONDecoder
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


class DuplicateKeyError(ValueError):
    """An object gives one key twice, so two readers may take two different values from it."""


def decode_unique(document: str) -> Any:
    """`decode`, for what a model wrote. Raises DuplicateKeyError at any depth."""
    value = decode(document)
    try:
        _key_checker.decode(document)  # msgspec keeps the last value, and has no hook
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None
    return value


def _check_keys(pairs: list[tuple[str, Any]]) -> None:
    seen = set()
    for key, _ in pairs:
        if key in seen:
            raise DuplicateKeyError(f"the key `{key}` is given twice")
        seen.add(key)


_key_checker = JSONDecoder(object_pairs_hook=_check_keys)
