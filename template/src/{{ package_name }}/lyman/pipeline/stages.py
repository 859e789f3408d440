"""Stages are immutable descriptions: a worker, or a gang of stages. Splices return new ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import Any, Generic, Self, TypedDict, TypeVar, Unpack

from .handoff import Policy, check_policy

In = TypeVar("In", contravariant=True)
Out = TypeVar("Out", covariant=True)
Next = TypeVar("Next")

# A running stage: one item in, any number out.
Step = Callable[[Any], Iterable[Any]]
# Called with an item and a function that runs the wrapped stage on one item.
Wrapper = Callable[[Any, Callable[[Any], Any]], Any]


class End:
    """Follows the last item, so that workers let go of what they hold."""

    def __init__(self, origin: Any = None) -> None:
        self.origin = origin  # the item that a fan-out gang was working on


class Options(TypedDict, total=False):
    """What every worker and gang accepts."""

    name: str  # by default, the function's
    tags: Iterable[str]
    policy: Policy  # by default, that of the gang or pipeline around it
    when: Callable[[Any], object]  # act only on items that pass, and hand the others on
    on_failure: Callable[[BaseException], object]  # called when any stage fails a shift()


class Node(TypedDict):
    """A stage as plain data."""

    name: str
    kind: str
    tags: list[str]
    policy: Policy | None
    when: str | None
    doc: str
    source: str | None  # file:line
    stages: list[Node]


class SpliceError(LookupError):
    """A splice named no stage, or several."""


def name_of(fn: object) -> str:
    fn = getattr(fn, "func", fn)  # a functools.partial
    return getattr(fn, "__name__", type(fn).__name__)


class Stage(Generic[In, Out]):
    """Takes items of type `In` and gives items of type `Out`."""

    stages: tuple[Stage[Any, Any], ...] = ()

    def __init__(self, kind: str, fn: Any, **options: Unpack[Options]) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"A stage has no option called {min(unknown)!r}.")
        check_policy(options.get("policy", "frozen"))
        tags = options.get("tags", ())
        self.kind, self.fn = kind, fn
        self.name = options.get("name") or (kind if fn is None else name_of(fn))
        self.tags = (tags,) if isinstance(tags, str) else tuple(tags)
        self.policy = options.get("policy")
        self.when = options.get("when")
        self.on_failure = options.get("on_failure")
        self.doc: str = (callable(fn) and getattr(fn, "func", fn).__doc__) or ""

    def __or__(self, other: Stage[Out, Next]) -> Gang[In, Next]:
        chain: Gang[In, Any] = Gang(self)
        chain.kind, chain.stages = "chain", (*links(self), *links(other))
        return chain

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"

    def topology(self) -> Node:
        """This stage and all inside it as plain data. Nothing runs."""
        code = getattr(getattr(self.fn, "func", self.fn), "__code__", None)
        return Node(
            name=self.name,
            kind=self.kind,
            tags=list(self.tags),
            policy=self.policy,
            when=name_of(self.when) if self.when else None,
            doc="\n".join(line.strip() for line in self.doc.strip().splitlines()),
            source=f"{code.co_filename}:{code.co_firstlineno}" if code else None,
            stages=[stage.topology() for stage in self.stages],
        )


def links(stage: Stage[Any, Any]) -> tuple[Stage[Any, Any], ...]:
    """The stages that `stage` stands for in a row: `a | b` is two, and a named gang is one."""
    if not isinstance(stage, Stage):
        raise TypeError(f"{stage!r} is not a stage. Make a function one with relay_worker(fn).")
    return stage.stages if stage.kind == "chain" else (stage,)


class Worker(Stage[In, Out]):
    """One stage around one function. `start` takes that function and makes a fresh step."""

    def __init__(
        self, kind: str, fn: Any, start: Callable[[Any], Step], **options: Unpack[Options]
    ) -> None:
        super().__init__(kind, fn, **options)
        self.start = start


class Spliceable:
    """Splicing by name, at any depth. Where a name is ambiguous, write `gang/name` or `/name`.

    With `every=True` a splice applies at each stage of that name, be there none or many.
    """

    stages: tuple[Stage[Any, Any], ...]

    def before(self, name: str, stage: Stage[Any, Any], *, every: bool = False) -> Self:
        return self._splice(name, lambda old: (*links(stage), old), every)

    def after(self, name: str, stage: Stage[Any, Any], *, every: bool = False) -> Self:
        return self._splice(name, lambda old: (old, *links(stage)), every)

    def replace(self, name: str, stage: Stage[Any, Any], *, every: bool = False) -> Self:
        return self._splice(name, lambda old: links(stage), every)

    def remove(self, name: str, *, every: bool = False) -> Self:
        return self._splice(name, lambda old: (), every)

    def wrap(self, name: str, wrapper: Wrapper, *, every: bool = False) -> Self:
        """Put `wrapper(item, run)` around a stage. It calls `run(item)` as often as it likes."""
        return self._splice(name, lambda old: (Gang(old, around=wrapper),), every)

    def splice(self, *splices: Callable[[Self], Self]) -> Self:
        """Apply functions that make splices, such as the stock parts, in turn."""
        for each in splices:
            self = each(self)
        return self

    def walk(self, prefix: str = "") -> Iterator[tuple[str, Stage[Any, Any]]]:
        """Each stage with its path, in running order."""
        for stage in self.stages:
            yield prefix + stage.name, stage
            if isinstance(stage, Spliceable):
                yield from stage.walk(f"{prefix}{stage.name}/")

    def tagged(self, tag: str) -> list[Stage[Any, Any]]:
        return [stage for _, stage in self.walk() if tag in stage.tags]

    def without(self, tag: str) -> Self:
        """Take out each stage that has `tag`."""
        paths = {path for path, stage in self.walk() if tag in stage.tags}
        return self._rebuilt(paths, lambda old: () if tag in old.tags else (old,), "")

    def _splice(
        self, name: str, edit: Callable[[Stage[Any, Any]], Iterable[Stage[Any, Any]]], every: bool
    ) -> Self:
        paths = [path for path, _ in self.walk()]
        found = [path for path in paths if f"//{path}".endswith(f"/{name}")]
        if not every and len(found) != 1:
            problem = f"{len(found)} stages are" if found else "No stage is"
            raise SpliceError(f"{problem} called {name!r}. There are: {', '.join(paths)}.")
        return self._rebuilt(set(found), edit, "")

    def _rebuilt(self, found: set[str], edit: Callable[[Any], Iterable[Any]], prefix: str) -> Self:
        stages: list[Stage[Any, Any]] = []
        for stage in self.stages:
            path = prefix + stage.name
            if isinstance(stage, Spliceable):
                stage = stage._rebuilt(found, edit, f"{path}/")
            stages += edit(stage) if path in found else [stage]
        return self._with(tuple(stages))

    def _with(self, stages: tuple[Stage[Any, Any], ...]) -> Self:
        changed = copy(self)
        changed.stages = stages
        return changed


class Gang(Spliceable, Stage[In, Out]):
    """A row of stages used as one worker: `Gang(a | b, name="ab")`.

    A `fan_out` gang finishes with each item before it takes the next, so its group and gather
    workers see the parts of one item at a time. With `around`, that function decides when and
    how often the stages run.
    """

    def __init__(
        self,
        stages: Stage[In, Out],
        *,
        doc: str = "",
        fan_out: bool = False,
        around: Wrapper | None = None,
        **options: Unpack[Options],
    ) -> None:
        kind = "wrap" if around else "fan-out" if fan_out else "gang"
        super().__init__(kind, around, **options)
        self.stages = links(stages)
        self.doc = doc or self.doc
