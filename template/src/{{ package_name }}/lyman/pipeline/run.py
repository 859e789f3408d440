"""Turns the descriptions of stages into running steps, which hold all of a pipeline's state."""

from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import chain
from typing import Any

from .blame import blame
from .handoff import HANDOFFS, Policy
from .stages import End, Stage, Step, Worker


class Run:
    """A row of stages, started. Dropping it drops everything that they were holding."""

    def __init__(self, stages: Iterable[Stage[Any, Any]], policy: Policy) -> None:
        self._open: dict[object, Generator[Any, None, None]] = {}
        self._on_failure: dict[Callable[[BaseException], object], None] = {}  # an ordered set
        self.step = self._row(stages, policy)

    def abort(self, error: BaseException) -> None:
        """Close the generators that were under way, and tell the stages that asked to know."""
        for generator in reversed([*self._open.values()]):
            generator.close()
        for notify in self._on_failure:
            notify(error)

    def _row(self, stages: Iterable[Stage[Any, Any]], policy: Policy) -> Step:
        steps = [self._stage(stage, stage.policy or policy) for stage in stages]

        def row(item: Any) -> Iterable[Any]:
            items: Iterable[Any] = (item,)
            for step in steps:  # lazy: a step runs only when the one after it wants an item
                items = chain.from_iterable(map(step, items))
            return items

        return row

    def _stage(self, stage: Stage[Any, Any], policy: Policy) -> Step:
        if stage.on_failure:
            self._on_failure[stage.on_failure] = None
        fn = stage.fn and guarded(stage.fn, stage.name, policy)
        if isinstance(stage, Worker):
            many = stage.kind in ("splitter", "group")
            step = stage.start(self._lazily(fn, stage.name) if many else fn)
        elif stage.kind == "wrap":
            step = self._wrapped(stage, fn, policy)
        else:
            step = self._row(stage.stages, policy)
            if stage.kind == "fan-out":
                step = _one_at_a_time(step)
        if stage.when is None:
            return step
        when = guarded(stage.when, stage.name, policy)
        return lambda item: step(item) if type(item) is End or when(item) else (item,)

    def _lazily(self, fn: Callable[[Any], Iterable[Any]], name: str) -> Step:
        def parts(item: Any) -> Generator[Any, None, None]:
            try:
                yield from fn(item)
            except Exception as error:
                raise blame(error, name)  # noqa: B904

        def start(item: Any) -> Iterable[Any]:
            self._open[parts] = generator = parts(item)  # a stage has one under way at most
            return generator

        return start

    def _wrapped(self, gang: Stage[Any, Any], wrapper: Any, policy: Policy) -> Step:
        def start() -> Step:
            return _one_at_a_time(self._row(gang.stages, policy))

        step = start()

        def run(item: Any) -> Any:
            nonlocal step
            try:
                results = list(step(item))
            except Exception:
                step = start()  # the wrapper may try again, and must not meet leftovers
                raise
            if len(results) != 1:
                raise ValueError(f"The wrapped stages gave {len(results)} items instead of one.")
            return results[0]

        return lambda item: (item if type(item) is End else wrapper(item, run),)


def _one_at_a_time(row: Step) -> Step:
    def step(item: Any) -> Iterator[Any]:
        if type(item) is End:
            yield item
            return
        yield from row(item)
        yield from (each for each in row(End(item)) if type(each) is not End)

    return step


def guarded(fn: Callable[..., Any], name: str, policy: Policy) -> Callable[..., Any]:
    """`fn`, given its arguments under `policy`, with the worker's name on what it raises."""
    hand, shared = HANDOFFS[policy], policy == "shared"

    def call(item: Any, *more: Any) -> Any:
        try:
            if more:
                return fn(hand(item), *map(hand, more))
            return fn(item if shared else hand(item))
        except StopIteration as error:  # as in a generator, or it would pass for the end
            raise blame(RuntimeError("The worker raised StopIteration."), name) from error
        except Exception as error:
            raise blame(error, name)  # noqa: B904

    return call
