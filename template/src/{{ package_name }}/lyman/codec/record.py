"""The base of everything that travels down a circuit."""

from copy import copy, deepcopy
from typing import Any, Self

from msgspec import Struct, convert
from msgspec.structs import astuple, force_setattr, replace

from ..pipeline.handoff import SETTLED, THAW, freeze


class Record(Struct, frozen=True):
    """Named fields, frozen all the way down when the record is made."""

    def __init_subclass__(cls) -> None:
        SETTLED.add(cls)

    def __post_init__(self) -> None:
        values = astuple(self)
        if SETTLED.issuperset(map(type, values)):
            return
        for name, value in zip(self.__struct_fields__, values, strict=True):
            if type(value) not in SETTLED:
                force_setattr(self, name, freeze(value))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A record needs no copy, but an isolated worker gets one whose contents it can change."""
        if THAW not in memo:
            return self
        private = copy(self)
        for name in self.__struct_fields__:
            force_setattr(private, name, deepcopy(getattr(self, name), memo))
        return private

    def replace(self, **changes: Any) -> Self:
        return replace(self, **changes)

    @classmethod
    def from_plain(cls, value: object) -> Self:
        """The record for decoded JSON. Raises ValueError if a field is missing or mistyped."""
        return convert(value, cls)
