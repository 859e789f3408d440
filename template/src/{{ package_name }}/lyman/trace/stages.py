"""Looks on as each stage's own function runs. The circuit keeps its shape and its names."""

from collections.abc import Callable, Iterator
from copy import copy
from functools import partial, wraps
from time import monotonic
from typing import Any

from ..conversation import Conversation
from ..model import Exchange
from ..pipeline import Pipeline, Role, Stage, Worker
from ..pipeline.stages import Row, Step
from ..scope import Circuit

AnyStage = Stage[Any, Any]
# Called with a stage's name, and the time.monotonic() at which it began the work that it just did.
Report = Callable[[str, float], object]

TRACING = Role("tracing")  # a circuit has one such stage at most: a recorder's, or a replay's


def is_recorded(stage: AnyStage) -> bool:
    """Whether this is a worker that fetches into `data`, for which a replay uses the trace."""
    return stage.kind == "relay" and "recorded" in stage.tags


def with_each_stage(circuit: Circuit, change: Callable[[AnyStage], AnyStage]) -> Circuit:
    """`circuit` with `change` applied to the stages at every depth, the innermost first."""

    def changed(stages: Row) -> Iterator[AnyStage]:
        for stage in stages:
            if inner := stage.stages:
                stage = copy(stage)
                stage.stages = tuple(changed(inner))
            yield change(stage)

    return Pipeline(tuple(changed(circuit.stages)), circuit.policy)


def intercepted(stage: AnyStage, interceptor: Callable[..., Any]) -> AnyStage:
    """A worker or wrapper that calls `interceptor(name, fn, item, …)` in place of `fn(item, …)`."""
    changed = copy(stage)
    if isinstance(changed, Worker):
        start = changed.start

        def start_intercepted(fn: Any) -> Step:
            return start(partial(interceptor, stage.name, fn))

        changed.start = start_intercepted
    else:

        @wraps(stage.fn)  # so that it keeps its source line, and any mark for nested turns
        def wrapper(item: Any, run: Any) -> Any:
            return interceptor(stage.name, stage.fn, item, run)

        changed.fn = wrapper
    return changed


def conversation_in(item: Conversation | Exchange) -> Conversation:
    return item if isinstance(item, Conversation) else item.conversation


def timed(stage: AnyStage, report: Report) -> AnyStage:
    """`stage`, reporting the time that it takes itself. That of the stages inside is their own."""
    if stage.fn is None or stage.kind in ("source", "listener"):
        return stage
    if stage.kind == "wrap":
        return intercepted(stage, partial(_time_wrapper, report))
    if stage.kind in ("splitter", "group"):
        return intercepted(stage, partial(_time_parts, report))
    return intercepted(stage, partial(_time_worker, report))


def _time_worker(report: Report, name: str, fn: Any, *items: Any) -> Any:
    began = monotonic()
    try:
        return fn(*items)
    finally:
        report(name, began)


def _time_parts(report: Report, name: str, fn: Any, item: Any) -> Iterator[Any]:
    began = monotonic()
    for part in fn(item):
        report(name, began)
        yield part
        began = monotonic()
    report(name, began)


def _time_wrapper(report: Report, name: str, fn: Any, item: Any, run: Any) -> Any:
    began = monotonic()

    def run_off_the_clock(inner: Any) -> Any:
        nonlocal began
        report(name, began)
        try:
            return run(inner)
        finally:
            began = monotonic()

    try:
        return fn(item, run_off_the_clock)
    finally:
        report(name, began)
