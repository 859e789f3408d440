"""Turns the descriptions of stages into running steps, which hold all of a pipeline's state."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from .handoff import ADVICE, HANDOFFS, Policy, PolicyViolation, refreeze
from .stages import Row, Stage, Step, Worker


class End:
    """Follows the last item, so that workers let go of what they hold."""

    def __init__(self, origin: Any = None) -> None:
        self.origin = origin  # the item that a fan-out gang was working on


class Run:
    """A row of stages, started. Dropping it drops everything that they were holding."""

    def __init__(self, stages: Row, policy: Policy) -> None:
        self._open: dict[object, Generator[Any]] = {}
        self._on_failure: dict[Callable[[BaseException], object], None] = {}  # an ordered set
        self._handoffs = dict(HANDOFFS)
        if policy == "isolated" or _any_isolated(stages):
            self._handoffs["frozen"] = refreeze
        self.step = self._row(stages, policy)

    def abort(self, error: BaseException) -> None:
        """Close the generators that were under way, and tell the stages that asked to know."""
        for generator in reversed([*self._open.values()]):
            generator.close()
        for notify in self._on_failure:
            notify(error)

    def _row(self, stages: Row, policy: Policy) -> Step:
        steps = [self._stage(stage, stage.policy or policy) for stage in stages]

        def run_row(item: Any) -> Iterable[Any]:
            items: Iterable[Any] = (item,)
            for step in steps:  # lazy: a step runs only when the one after it wants an item
                items = chain.from_iterable(map(step, items))
            return items

        return run_row

    def _stage(self, stage: Stage[Any, Any], policy: Policy) -> Step:
        if stage.on_failure:
            self._on_failure[stage.on_failure] = None
        fn = stage.fn and _guarded(stage.fn, stage.name, self._handoffs[policy])
        if isinstance(stage, Worker):
            gives_many = stage.kind in ("splitter", "group")
            step = stage.start(self._lazily(fn, stage.name) if gives_many else fn)
        elif stage.kind == "wrap":
            step = self._wrapped(stage, fn, policy)
        elif stage.kind == "fan-out":
            step = partial(_one_at_a_time, self._row(stage.stages, policy))
        elif stage.kind == "loop":
            source, *rest = stage.stages
            step = partial(_until_drained, source.fn, self._row(tuple(rest), policy))
        else:
            step = self._row(stage.stages, policy)
        if stage.when is None:
            return step
        return partial(_only_when, _guarded(stage.when, stage.name, self._handoffs[policy]), step)

    def _lazily(self, fn: Callable[[Any], Iterable[Any]], name: str) -> Step:
        def each_part(item: Any) -> Generator[Any]:
            try:
                yield from fn(item)
            except Exception as error:
                raise blame(error, name)  # noqa: B904

        def start_parts(item: Any) -> Iterable[Any]:
            parts = each_part(item)
            self._open[each_part] = parts  # a stage has one under way at most
            return parts

        return start_parts

    def _wrapped(self, gang: Stage[Any, Any], wrapper: Any, policy: Policy) -> Step:
        row = self._row(gang.stages, policy)

        def run_inside(item: Any) -> Any:
            nonlocal row
            try:
                results = list(_one_at_a_time(row, item))
            except Exception:
                # The wrapper may try again, and must not meet leftovers.
                row = self._row(gang.stages, policy)
                raise
            if len(results) != 1:
                raise ValueError(f"The wrapped stages gave {len(results)} items instead of one.")
            return results[0]

        def run_wrapper(item: Any) -> Iterable[Any]:
            if type(item) is End:
                return (item,)
            return (wrapper(item, run_inside),)

        return run_wrapper


def _any_isolated(stages: Row) -> bool:
    return any(stage.policy == "isolated" or _any_isolated(stage.stages) for stage in stages)


def _only_when(test: Callable[[Any], object], step: Step, item: Any) -> Iterable[Any]:
    if type(item) is End or test(item):
        return step(item)
    return (item,)


def _one_at_a_time(row: Step, item: Any) -> Iterator[Any]:
    """Ends the row after each item, so that nothing of it is held over to the next."""
    if type(item) is End:
        yield item
        return
    yield from row(item)
    for held in row(End(item)):
        if type(held) is not End:
            yield held


def _until_drained(queue: deque[Any], row: Step, item: Any) -> Iterator[Any]:
    """Runs a pipeline whose stages may put items back on its queue."""
    if type(item) is End:
        yield from row(item)
        return
    queue.clear()
    queue.append(item)
    while queue:
        yield from row(queue.popleft())


def _guarded(fn: Callable[..., Any], name: str, hand: Callable[[Any], Any]) -> Callable[..., Any]:
    """`fn`, given its arguments through `hand`, with the worker's name on what it raises."""

    def call_worker(item: Any, *more: Any) -> Any:
        try:
            if more:
                return fn(hand(item), *map(hand, more))
            return fn(hand(item))
        except StopIteration as error:  # as in a generator, or it would pass for the end
            raise blame(RuntimeError("The worker raised StopIteration."), name) from error
        except Exception as error:
            raise blame(error, name)  # noqa: B904

    return call_worker


def blame(error: Exception, worker: str) -> Exception:
    """The exception to raise for one that left `worker`. It names the innermost worker only."""
    if culprit(error):
        return error
    if _is_refused_assignment(error):
        refusal = error
        error = PolicyViolation(f"tried to change a frozen item. {ADVICE}")
        error.__cause__ = refusal
    if isinstance(error, PolicyViolation):
        error.worker = worker
    else:
        vars(error).setdefault("__notes__", []).append(f"Raised in worker {worker!r}.")
    vars(error)["_lyman_worker"] = worker
    return error


def culprit(error: BaseException) -> str | None:
    """The name of the worker that raised `error`, if one did."""
    return vars(error).get("_lyman_worker")


def _is_refused_assignment(error: Exception) -> bool:
    """Whether this is how a frozen dataclass, Struct or pydantic model refuses a change."""
    if type(error).__name__ == "FrozenInstanceError":
        return True
    signs = ("immutable type: ", "type=frozen_instance")
    return isinstance(error, AttributeError | ValueError) and any(s in str(error) for s in signs)
