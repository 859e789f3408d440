"""What can be said of a stage: its role and options, its name, and where it was written."""

from collections.abc import Callable, Iterable
from inspect import unwrap
from typing import Any, TypedDict

from .handoff import Policy


class Role:
    """The job that a stage does, whatever its name. A stage that replaces it inherits the role."""

    def __init__(self, name: str) -> None:
        self.name = name


class Options(TypedDict, total=False):
    """What every worker and gang accepts."""

    name: str  # by default, the function's
    role: Role  # how the stock parts find it
    tags: Iterable[str]
    policy: Policy  # by default, that of the gang or pipeline around it
    when: Callable[[Any], object]  # act only on items that pass, and hand the others on
    on_failure: Callable[[BaseException], object]  # called when any stage fails a shift()
    attached: bool  # it stays with the stage before it: `after` and `wrap` treat the two as one
    order: int  # its depth among layers: see Spliceable.layer()


class Node(TypedDict):
    """A stage as plain data."""

    name: str
    kind: str
    role: str | None
    tags: list[str]
    policy: Policy | None
    when: str | None
    doc: str
    source: str | None  # file:line
    stages: list[Node]


def name_of(fn: object) -> str:
    fn = without_partial(fn)
    return getattr(fn, "__name__", type(fn).__name__)


def without_partial(fn: Any) -> Any:
    """The function in a functools.partial, or else `fn` itself."""
    return getattr(fn, "func", fn)


def source_of(fn: Any) -> str | None:
    """Where `fn` was written, and not where its decorator was."""
    if not callable(fn):
        return None
    fn = unwrap(without_partial(fn))
    if not hasattr(fn, "__code__"):  # a callable object
        fn = unwrap(type(fn).__call__)
    code = getattr(fn, "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else None
