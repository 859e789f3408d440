"""The kinds of worker. Each turns a plain function into a stage."""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, Unpack

from .run import End
from .stages import Step, Worker
from .traits import Options


def relay_worker[A, B](fn: Callable[[A], B], **options: Unpack[Options]) -> Worker[A, B]:
    """Hands on `fn(item)`."""
    return Worker("relay", fn, for_each_item(_relay), **options)


def side_worker[A](fn: Callable[[A], object], **options: Unpack[Options]) -> Worker[A, A]:
    """Calls `fn(item)` for its effect, and hands on the item as it came."""
    return Worker("side", fn, for_each_item(_side), **options)


def filter_worker[A](test: Callable[[A], object], **options: Unpack[Options]) -> Worker[A, A]:
    """Hands on only the items that pass `test`."""
    return Worker("filter", test, for_each_item(_filter), **options)


def splitter_worker[A, B](
    fn: Callable[[A], Iterable[B]], **options: Unpack[Options]
) -> Worker[A, B]:
    """Hands on each part of `fn(item)`, one at a time."""
    return Worker("splitter", fn, for_each_item(_split), **options)


def batch_worker[A](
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

        def collect(item: Any) -> Iterable[Any]:
            if type(item) is End:
                return (_drain(held), item) if held else (item,)
            held.append(item)
            is_full = len(held) == size or (until and until(item))
            return (_drain(held),) if is_full else ()

        return collect

    return Worker("batch", until, start, **options)


def trailing_worker(size: int, **options: Unpack[Options]) -> Worker[Any, list[Any]]:
    """Hands on the last `size` items, oldest first, once there are that many."""
    if size < 1:
        raise ValueError("A trailing worker needs a size of 1 or more.")

    def start(_: None) -> Step:
        window: deque[Any] = deque(maxlen=size)

        def collect(item: Any) -> Iterable[Any]:
            if type(item) is End:
                window.clear()
                return (item,)
            window.append(item)
            return (list(window),) if len(window) == size else ()

        return collect

    return Worker("trailing", None, start, **options)


def group_worker[A, B](
    fn: Callable[[list[A]], Iterable[B]], **options: Unpack[Options]
) -> Worker[A, B]:
    """In a fan-out gang: waits for all the parts of an item, and hands on each of `fn(parts)`."""
    return Worker("group", fn, _for_all_parts(_group), **options)


def gather_worker[Whole, A, B](
    fn: Callable[[Whole, list[A]], B], **options: Unpack[Options]
) -> Worker[A, B]:
    """Ends a fan-out gang: hands on `fn(item, parts)`, even if no part came through."""
    return Worker("gather", fn, _for_all_parts(_gather), **options)


def _relay(fn: Any, item: Any) -> Iterable[Any]:
    return (fn(item),)


def _side(fn: Any, item: Any) -> Iterable[Any]:
    fn(item)
    return (item,)


def _filter(test: Any, item: Any) -> Iterable[Any]:
    return (item,) if test(item) else ()


def _split(fn: Step, item: Any) -> Iterable[Any]:
    return fn(item)


def _group(fn: Step, whole: Any, parts: list[Any]) -> Iterable[Any]:
    return fn(parts)


def _gather(fn: Any, whole: Any, parts: list[Any]) -> Iterable[Any]:
    return (fn(whole, parts),)


def for_each_item(act: Callable[[Any, Any], Iterable[Any]]) -> Callable[[Any], Step]:
    """The start of a worker that holds nothing: it hands on what `act(fn, item)` gives."""

    def start(fn: Any) -> Step:
        def take_item(item: Any) -> Iterable[Any]:
            if type(item) is End:
                return (item,)
            return act(fn, item)

        return take_item

    return start


def _for_all_parts(act: Callable[[Any, Any, list[Any]], Iterable[Any]]) -> Callable[[Any], Step]:
    def start(fn: Any) -> Step:
        held: list[Any] = []

        def take_part(item: Any) -> Iterable[Any]:
            if type(item) is End:
                yield from act(fn, item.origin, _drain(held))
                yield item
            else:
                held.append(item)

        return take_part

    return start


def _drain(held: list[Any]) -> list[Any]:
    items = held[:]
    held.clear()
    return items
