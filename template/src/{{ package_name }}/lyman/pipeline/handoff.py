"""How an item passes to a worker: frozen (the default), as a private copy, or shared."""

from collections.abc import Callable, Iterable
from copy import copy, deepcopy
from datetime import date, time, timedelta, tzinfo
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import PurePath
from re import Pattern
from types import BuiltinFunctionType, FunctionType, MethodType, NoneType
from typing import Any, Literal, NoReturn, Self, cast

Policy = Literal["frozen", "isolated", "shared"]

ADVICE = (
    'Return a changed copy instead, or give the worker policy="isolated" (a private copy) '
    'or policy="shared" (the item itself).'
)

THAW = -1  # in deepcopy's memo, whose other keys are ids: the copy is for an isolated worker


class PolicyViolation(TypeError):
    """A frozen item was changed, or an item could not be handed over under its policy."""

    worker: str | None = None

    def __str__(self) -> str:
        who = f"Worker {self.worker!r}" if self.worker else "This code"
        return f"{who} {self.args[0]}"


class Immutable:
    """Inherit from this to promise that instances never change. They are handed over as is."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def _refuse(self: Any, *args: Any, **kwargs: Any) -> NoReturn:
    raise PolicyViolation(f"tried to change a frozen {self.plain.__name__}. {ADVICE}")


class _Frozen:
    """Frozen containers subclass the plain ones, so `==`, JSON and isinstance still work."""

    __slots__ = ()
    plain: Any

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return type(self), (self.plain(self),)

    def __copy__(self) -> Any:
        return self.plain(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return deepcopy(self.plain(self), memo)


class FrozenDict(_Frozen, dict[Any, Any]):
    __slots__ = ()
    plain = dict
    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


class FrozenList(_Frozen, list[Any]):
    __slots__ = ()
    plain = list
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse


class FrozenSet(_Frozen, set[Any]):
    __slots__ = ()
    plain = set
    __iand__ = __ior__ = __isub__ = __ixor__ = add = clear = discard = pop = remove = _refuse
    update = difference_update = intersection_update = symmetric_difference_update = _refuse


_VALUES = (
    *(NoneType, Number, str, bytes, range, date, time, timedelta, tzinfo, Enum, PurePath, Pattern),
    *(type, FunctionType, BuiltinFunctionType, MethodType, partial, Immutable),
)
# Types that need no work. One look-up here is the whole cost of most handoffs.
SETTLED: set[type] = {FrozenDict, FrozenList, FrozenSet, str, int, float, bool, NoneType}


def freeze[T](value: T) -> T:
    """A deeply read-only equal of `value`. Whatever is already frozen is kept, not copied."""
    if type(value) in SETTLED:
        return value
    try:
        return cast("T", _freeze(value))
    except RecursionError:
        problem = "was handed a value that contains itself or is nested too deeply to freeze"
        raise PolicyViolation(f'{problem}. Give the worker policy="shared".') from None


def appended[T](items: list[T], *more: T) -> list[T]:
    """A frozen list of `items` and then `more`, without a look at items that are already frozen."""
    longer = FrozenList(freeze(items))
    list.extend(longer, map(freeze, more))
    return longer


def _freeze(value: Any) -> Any:
    kind = type(value)
    if kind in SETTLED:
        return value
    if getattr(getattr(kind, "__struct_config__", None), "frozen", False):  # a msgspec Struct
        return _freeze_fields(value, kind.__struct_fields__)
    if isinstance(value, dict):
        return FrozenDict({k: v if type(v) in SETTLED else _freeze(v) for k, v in value.items()})
    if isinstance(value, list):
        return FrozenList([each if type(each) in SETTLED else _freeze(each) for each in value])
    if isinstance(value, tuple):
        return getattr(kind, "_make", tuple)([_freeze(each) for each in value])
    if isinstance(value, set | frozenset):
        return (FrozenSet if isinstance(value, set) else frozenset)(map(_freeze, value))
    if isinstance(value, _VALUES) or kind.__module__ in ("uuid", "ipaddress"):
        return value
    if hasattr(kind, "__dataclass_params__") and kind.__dataclass_params__.frozen:
        return _freeze_fields(value, kind.__dataclass_fields__)
    if getattr(kind, "model_config", {}).get("frozen"):  # a pydantic model
        return _freeze_fields(value, vars(value))
    raise PolicyViolation(
        f"was handed a {kind.__qualname__}, which cannot be frozen. Use plain data or a "
        'frozen dataclass, or give the worker policy="isolated" or policy="shared".'
    )


def _freeze_fields(record: Any, names: Iterable[str]) -> Any:
    changes = {}
    for name in names:
        field = getattr(record, name, None)
        if type(field) not in SETTLED and (frozen := _freeze(field)) is not field:
            changes[name] = frozen
    if not changes:
        return record
    if hasattr(record, "__struct_fields__"):
        return record.__replace__(**changes)
    record = copy(record)
    for name, frozen in changes.items():
        object.__setattr__(record, name, frozen)
    return record


def refreeze[T](value: T) -> T:
    """Like `freeze`, but it also looks inside records, which `isolate` may have thawed."""
    again: Any = value
    if type(value) in (list, tuple):
        again = type(again)(map(refreeze, again))
    elif type(value) is dict:
        again = {key: refreeze(each) for key, each in again.items()}
    elif type(value) in SETTLED and hasattr(value, "__struct_fields__"):
        fields = {name: refreeze(getattr(value, name)) for name in again.__struct_fields__}
        again = again.__replace__(**fields)
    return cast("T", freeze(again))


def isolate[T](value: T) -> T:
    """A private copy of `value`, in which frozen containers are plain ones again."""
    try:
        return deepcopy(value, {THAW: True})
    except TypeError as error:
        problem = f"was handed a {type(value).__qualname__} that cannot be copied ({error})"
        raise PolicyViolation(f'{problem}. Give the worker policy="shared".') from None


def share[T](value: T) -> T:
    return value


HANDOFFS: dict[Policy, Callable[[Any], Any]] = {
    "frozen": freeze,
    "isolated": isolate,
    "shared": share,
}


def check_policy(policy: Policy) -> Policy:
    if policy not in HANDOFFS:
        raise ValueError(f"There is no policy {policy!r}. Choose from: {', '.join(HANDOFFS)}.")
    return policy
