"""A pipeline is a source and a row of stages. Nothing runs until `shift()`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self, Unpack, cast

from .handoff import Policy, check_policy
from .run import End, Run, blame
from .stages import Gang, Row, Spliceable, SpliceError, Stage, chain_of, links
from .traits import Node, Options

if TYPE_CHECKING:
    from queue import Queue


_NOTHING = object()  # None is an ordinary item


class SourceEmpty(LookupError):
    """`shift()` found no item. If the source is a queue, add one and shift again."""


class Pipeline[Out](Spliceable):
    """A source and the stages after it, as `source_worker(items) | stage` makes them.

    Iterate over it, or call `shift()` for one item. Use it from one thread at a time.
    """

    def __init__(self, stages: Row, policy: Policy = "frozen") -> None:
        sources = [at for at, stage in enumerate(stages) if stage.kind == "source"]
        if sources != [0]:
            raise SpliceError("A pipeline has one source, and it comes first.")
        self.stages = stages
        self.policy = policy
        self._items: Iterator[Any] | None = None  # the source's place, which outlives a failure
        self._run: Run | None = None
        self._ready: Iterator[Any] = iter(())

    def __or__[Next](self, stage: Stage[Out, Next]) -> Pipeline[Next]:
        return Pipeline((*self.stages, *links(stage)), self.policy)

    def _with(self, stages: Row) -> Self:
        return type(self)(stages, self.policy)

    def with_policy(self, policy: Policy) -> Pipeline[Out]:
        """The same pipeline, with `policy` for each worker that names none of its own."""
        return Pipeline(self.stages, check_policy(policy))

    def starting_with(self, stage: Stage[Any, Any]) -> Self:
        """The same pipeline, with `stage` straight after the source."""
        source, *rest = self.stages
        return self._with((source, *links(stage), *rest))

    def as_gang(self, doc: str = "", **options: Unpack[Options]) -> Gang[Any, Out]:
        """This pipeline as one stage of another. Its source, a deque, is given each item.

        The gang is sealed: splices in the outer pipeline pass it by until `unsealed()`.
        """
        if not isinstance(self.stages[0].fn, deque):
            raise SpliceError("Only a pipeline whose source is a deque can be a gang.")
        options.setdefault("policy", self.policy)
        gang: Gang[Any, Out] = Gang(chain_of(self.stages), doc=doc, **options)
        gang.kind, gang.sealed = "loop", True
        return gang

    def topology(self) -> list[Node]:
        """The stages as plain data. Nothing runs."""
        return [stage.topology() for stage in self.stages]

    def shift(self) -> Out:
        """Run just far enough to get one item out of the last stage."""
        source = self.stages[0]
        queued = _is_queue(source.fn)
        item = self._next(flush=not queued)
        if type(item) is End:
            problem = f"The source {source.name!r} has no more items."
            advice = "Enqueue one before each shift(), and check that no filter drops it."
            raise SourceEmpty(f"{problem} {advice}" if queued else problem)
        return cast("Out", item)

    def __iter__(self) -> Iterator[Out]:
        """Every item until the source is empty, and then any part-filled batch."""
        while type(item := self._next(flush=True)) is not End:
            yield item

    def drop_leftovers(self) -> None:
        """Forget any further items that the source's last one was going to give."""
        self._ready = iter(())

    def _next(self, flush: bool) -> Any:
        try:
            run = self._run = self._run or Run(self.stages[1:], self.policy)
            item = next(self._ready, _NOTHING)
            while type(item) is End and _is_queue(self.stages[0].fn):
                item = next(self._ready, _NOTHING)  # it is an old End, and the queue may be full
            while item is _NOTHING:
                taken = self._take()
                if type(taken) is End and not flush:
                    return taken  # a queue may fill again, so batches keep what they hold
                self._ready = iter(run.step(taken))
                item = next(self._ready, _NOTHING)
            return item
        except BaseException as error:
            failed = self._run
            self._run = None
            self._ready = iter(())
            if failed:
                failed.abort(error)
            raise

    def _take(self) -> Any:
        source = self.stages[0].fn
        try:
            if isinstance(source, deque):
                return source.popleft() if source else End()
            if _is_queue(source):
                return End() if source.empty() else source.get_nowait()
            if self._items is None:
                if not isinstance(source, Iterable):
                    return source()
                self._items = iter(source)
            return next(self._items)
        except StopIteration:
            return End()
        except Exception as error:
            raise blame(error, self.stages[0].name)  # noqa: B904


def _is_queue(source: object) -> bool:
    return isinstance(source, deque) or hasattr(source, "get_nowait")


def source_worker[T](
    source: Queue[T] | Iterable[T] | Callable[[], T],
    *,
    name: str = "source",
    tags: Iterable[str] = (),
) -> Pipeline[T]:
    """Starts a pipeline from a queue, an iterable, or a function that gives one item a call.

    `None` is an ordinary item. A function ends its items by raising StopIteration.
    """
    stage: Stage[Any, T] = Stage("source", source, name=name, tags=tags)
    if _is_queue(source):
        stage.doc = "Takes the next item from a queue."
    elif isinstance(source, Iterable):
        stage.doc = f"Takes the next item from a {type(source).__name__}."
    elif not callable(source):
        raise TypeError(f"A source is a queue, an iterable or a function, not {source!r}.")
    return Pipeline((stage,))
