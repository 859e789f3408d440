"""Makes any value fit to be stored: plain JSON, with no API key in it."""

import os
from typing import Any

from ..codec import decode, encode, to_text
from ..model.config import PLACEHOLDER_KEYS, REDACTED, SHORTEST_KEY
from ..text import well_formed


class Secrets:
    """Knows the keys that it is given, and that of each variable with API_KEY in its name."""

    def __init__(self, *keys: str) -> None:
        self._keys: dict[str, bytes] = {}  # each as it looks in JSON, longest first
        for key in (*keys, *(value for name, value in os.environ.items() if "API_KEY" in name)):
            self.add(well_formed(key))

    def add(self, key: str) -> None:
        key = key.strip()
        if (
            len(key) >= SHORTEST_KEY
            and key not in self._keys
            and key.lower() not in PLACEHOLDER_KEYS
        ):
            quoted = to_text(key)[1:-1]  # as in a tool's arguments, which are JSON in a string
            keys = sorted({*self._keys, key, quoted}, key=len, reverse=True)
            self._keys = {each: encode(each)[1:-1] for each in keys}

    def encode(self, value: object) -> bytes:
        try:
            data = encode(value)
        except (TypeError, ValueError):
            return encode(self._cleaned(value))
        if any(key in data for key in self._keys.values()):
            return encode(self._cleaned(decode(data)))
        return data

    def _cleaned(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._cleaned(str(key)): self._cleaned(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self._cleaned(each) for each in value]
        if value is None or isinstance(value, int | float):
            return value
        text = well_formed(value if isinstance(value, str) else repr(value))
        for key in self._keys:
            text = text.replace(key, REDACTED)
        return text
