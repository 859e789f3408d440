"""The kinds of worker. Each turns a plain function into a stage."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, Unpack

from .stages import End, Options, Step, Worker

A = TypeVar("A")
B = TypeVar("B")
Whole = TypeVar("Whole")


def relay_worker(fn: Callable[[A], B], **options: Unpack[Options]) -> Worker[A, B]:
    """Hands on `fn(item)`."""
    return Worker("relay", fn, _each(lambda fn, item: (fn(item),)), **options)


def side_worker(fn: Callable[[A], object], **options: Unpack[Options]) -> Worker[A, A]:
    """Calls `fn(item)` for its effect, and hands on the item as it came."""

    def act(fn: Any, item: Any) -> Iterable[Any]:
        fn(item)
        return (item,)

    return Worker("side", fn, _each(act), **options)


def filter_worker(test: Callable[[A], object], **options: Unpack[Options]) -> Worker[A, A]:
    """Hands on only the items that pass `test`."""
    return Worker("filter", test, _each(lambda fn, item: (item,) if fn(item) else ()), **options)


def splitter_worker(fn: Callable[[A], Iterable[B]], **options: Unpack[Options]) -> Worker[A, B]:
    """Hands on each part of `fn(item)`, one at a time."""
    return Worker("splitter", fn, _each(lambda fn, item: fn(item)), **options)


def batch_worker(
    size: int | None = None,
    *,
    until: Callable[[A], object] | None = None,
    **options: Unpack[Options],
) -> Worker[A, list[A]]:
    """Hands on lists that end at `size` items, or with an item that passes `until`."""
    if (size is None and until is None) or (size is not None and size < 1):
        raise ValueError("A batch worker needs a size of 1 or more, or an `until` test.")

    def start(until: Any) -> Step:
        held: list[Any] = []

        def step(item: Any) -> Iterable[Any]:
            if type(item) is End:
                return (_drain(held), item) if held else (item,)
            held.append(item)
            return (_drain(held),) if len(held) == size or (until and until(item)) else ()

        return step

    return Worker("batch", until, start, **options)


def trailing_worker(size: int, **options: Unpack[Options]) -> Worker[Any, list[Any]]:
    """Hands on the last `size` items, oldest first, once there are that many."""
    if size < 1:
        raise ValueError("A trailing worker needs a size of 1 or more.")

    def start(_: None) -> Step:
        window: deque[Any] = deque(maxlen=size)

        def step(item: Any) -> Iterable[Any]:
            if type(item) is End:
                window.clear()
                return (item,)
            window.append(item)
            return (list(window),) if len(window) == size else ()

        return step

    return Worker("trailing", None, start, **options)


def group_worker(fn: Callable[[list[A]], Iterable[B]], **options: Unpack[Options]) -> Worker[A, B]:
    """In a fan-out gang: waits for all the parts of an item, and hands on each of `fn(parts)`."""
    return Worker("group", fn, _all(lambda fn, whole, parts: fn(parts)), **options)


def gather_worker(fn: Callable[[Whole, list[A]], B], **options: Unpack[Options]) -> Worker[A, B]:
    """Ends a fan-out gang: hands on `fn(item, parts)`, even if no part came through."""
    return Worker("gather", fn, _all(lambda fn, whole, parts: (fn(whole, parts),)), **options)


def _each(act: Callable[[Any, Any], Iterable[Any]]) -> Callable[[Any], Step]:
    return lambda fn: lambda item: (item,) if type(item) is End else act(fn, item)


def _all(act: Callable[[Any, Any, list[Any]], Iterable[Any]]) -> Callable[[Any], Step]:
    def start(fn: Any) -> Step:
        held: list[Any] = []

        def step(item: Any) -> Iterable[Any]:
            if type(item) is End:
                yield from act(fn, item.origin, _drain(held))
                yield item
            else:
                held.append(item)

        return step

    return start


def _drain(held: list[Any]) -> list[Any]:
    items = held[:]
    held.clear()
    return items
