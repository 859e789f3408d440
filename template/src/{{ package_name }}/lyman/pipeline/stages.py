"""Stages are immutable descriptions: a worker, or a gang of stages. Splices return new ones."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import partial
from inspect import cleandoc
from itertools import takewhile
from operator import attrgetter
from typing import Any, Self, TypeGuard, Unpack

from .handoff import check_policy
from .traits import Node, Options, Role, name_of, source_of, without_partial

# A running stage: one item in, any number out.
Step = Callable[[Any], Iterable[Any]]
# Called with an item and a function that runs the wrapped stage on one item.
Wrapper = Callable[[Any, Callable[[Any], Any]], Any]
Row = tuple["Stage[Any, Any]", ...]
Place = Role | str
# Takes a stage and those attached to it, and gives the stages that stand in their place.
Edit = Callable[["Stage[Any, Any]", Row], Row]


class SpliceError(LookupError):
    """A splice found no place, or several where it needs one."""


class Stage[In, Out]:
    """Takes items of type `In` and gives items of type `Out`."""

    stages: Row = ()
    # Stages that this one's function runs by itself. They are drawn, and cannot be spliced.
    shows: Row = ()
    # Gives the names of what this stage makes available, such as tools, for a shell to list.
    offers: Callable[[], Iterable[str]] | None = None

    def __init__(self, kind: str, fn: Any, **options: Unpack[Options]) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"A stage has no option called {min(unknown)!r}.")
        check_policy(options.get("policy", "frozen"))
        tags = options.get("tags", ())
        self.kind = kind
        self.fn = fn
        self.name = options.get("name") or (kind if fn is None else name_of(fn))
        self.role = options.get("role")
        self.tags = (tags,) if isinstance(tags, str) else tuple(tags)
        self.policy = options.get("policy")
        self.when = options.get("when")
        self.on_failure = options.get("on_failure")
        self.attached = options.get("attached", False)
        self.order = options.get("order")
        self.doc = (without_partial(fn).__doc__ or "") if callable(fn) else ""

    def __or__[Next](self, other: Stage[Out, Next]) -> Gang[In, Next]:
        return chain_of((*links(self), *links(other)))

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name}>"

    def topology(self) -> Node:
        """This stage and all inside it as plain data. Nothing runs."""
        return Node(
            name=self.name,
            kind=self.kind,
            role=self.role.name if self.role else None,
            tags=list(self.tags),
            policy=self.policy,
            when=name_of(self.when) if self.when else None,
            doc=cleandoc(self.doc),
            source=source_of(self.fn),
            stages=[stage.topology() for stage in (*self.stages, *self.shows)],
        )


class Worker[In, Out](Stage[In, Out]):
    """One stage around one function. `start` takes that function and makes a fresh step."""

    def __init__(
        self, kind: str, fn: Any, start: Callable[[Any], Step], **options: Unpack[Options]
    ) -> None:
        super().__init__(kind, fn, **options)
        self.start = start


class Spliceable:
    """The methods of pipelines and gangs. A splice finds its place at any depth, and gives a copy.

    A place is a role or a name. A role stands for every stage that has it, and there must be one. A
    name stands for one stage: where it is ambiguous, write `gang/name`, or `/name` for the top
    level. With `every=True` a name stands for all the stages that have it, and it is no error if
    there are none.
    """

    stages: Row

    def before(self, place: Place, stage: Stage[Any, Any], *, every: bool = False) -> Self:
        """Put `stage` in front of the stage at `place`."""
        return self._splice(place, every, partial(_put_before, stage))

    def after(self, place: Place, stage: Stage[Any, Any], *, every: bool = False) -> Self:
        """Put `stage` behind the stage at `place`."""
        return self._splice(place, every, partial(_put_after, stage))

    def replace(self, place: Place, stage: Stage[Any, Any], *, every: bool = False) -> Self:
        """Put `stage` where the stage at `place` was. It inherits that stage's role."""
        return self._splice(place, every, partial(_put_instead, stage))

    def remove(self, place: Place, *, every: bool = False) -> Self:
        """Take out the stage at `place`."""
        return self._splice(place, every, _take_out)

    def wrap(self, place: Place, wrapper: Wrapper, *, every: bool = False) -> Self:
        """Put `wrapper(item, run)` around a stage. It calls `run(item)` as often as it likes."""
        return self._splice(place, every, partial(_put_around, wrapper))

    def layer(self, wrapper: Wrapper, order: int, tags: Iterable[str] = ()) -> Self:
        """Wrap the outermost stages whose order is higher, so that a lower order is further out."""
        stages = []
        for stage in self.stages:
            if stage.order is not None and stage.order > order:
                stage = Gang(stage, around=wrapper, order=order, tags=tags)
            elif _is_open(stage):
                stage = stage.layer(wrapper, order, tags)
            stages.append(stage)
        return self._with(tuple(stages))

    def splice(self, *splices: Callable[[Self], Self]) -> Self:
        """Apply functions that make splices, such as the stock parts, in turn."""
        for each in splices:
            self = each(self)
        return self

    def walk(self, prefix: str = "") -> Iterator[tuple[str, Stage[Any, Any]]]:
        """Each stage with its path, in running order."""
        for stage in self.stages:
            yield prefix + stage.name, stage
            if _is_open(stage):
                yield from stage.walk(f"{prefix}{stage.name}/")

    def has(self, role: Role) -> bool:
        """Whether any stage has `role`."""
        return any(stage.role is role for _, stage in self.walk())

    def tagged(self, tag: str) -> list[Stage[Any, Any]]:
        """The stages that have `tag`."""
        return [stage for _, stage in self.walk() if tag in stage.tags]

    def without(self, tag: str) -> Self:
        """Take out each stage that has `tag`. Of a layer, the stages inside it stay."""

        def has_tag(path: str, stage: Stage[Any, Any]) -> bool:
            return tag in stage.tags

        return self._rebuilt(has_tag, _peel_off)

    def unsealed(self) -> Self:
        """Let splices reach into the gangs that were sealed."""
        stages = []
        for stage in self.stages:
            if isinstance(stage, Gang):
                stage = stage.unsealed()
                stage.sealed = False
            stages.append(stage)
        return self._with(tuple(stages))

    def _splice(self, place: Place, every: bool, edit: Edit) -> Self:
        def is_there(path: str, stage: Stage[Any, Any]) -> bool:
            if isinstance(place, Role):
                return stage.role is place
            return f"//{path}".endswith(f"/{place}")

        found = sum(is_there(path, stage) for path, stage in self.walk())
        if problem := _fault_in(place, found, every):
            paths = ", ".join(path for path, _ in self.walk())
            raise SpliceError(f"{problem}. There are: {paths}.")
        return self._rebuilt(is_there, edit)

    def _rebuilt(self, is_there: Callable[[str, Any], bool], edit: Edit, prefix: str = "") -> Self:
        stages: Row = ()
        for stage in reversed(self.stages):  # so that an edit can take in the stages that follow
            path = prefix + stage.name
            if _is_open(stage):
                stage = stage._rebuilt(is_there, edit, f"{path}/")
            if is_there(path, stage):
                attached = tuple(takewhile(attrgetter("attached"), stages))
                stages = edit(stage, attached) + stages[len(attached) :]
            else:
                stages = (stage, *stages)
        return self._with(stages)

    def _with(self, stages: Row) -> Self:
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), stages=stages)
        return changed


class Gang[In, Out](Spliceable, Stage[In, Out]):
    """A row of stages used as one worker: `Gang(a | b, name="ab")`.

    A `fan_out` gang finishes with each item before it takes the next, so its group and gather
    workers see the parts of one item at a time. With `around`, that function decides when and
    how often the stages run.
    """

    sealed = False  # splices pass it by

    def __init__(
        self,
        stages: Stage[In, Out],
        *,
        doc: str = "",
        fan_out: bool = False,
        around: Wrapper | None = None,
        **options: Unpack[Options],
    ) -> None:
        kind = "fan-out" if fan_out else "gang"
        super().__init__("wrap" if around else kind, around, **options)
        self.stages = links(stages)
        self.doc = doc or self.doc


def _fault_in(place: Place, found: int, every: bool) -> str:
    if isinstance(place, Role):
        return "" if found else f"No stage has the role {place.name!r}"
    if every or found == 1:
        return ""
    return f"{found} stages are called {place!r}" if found else f"No stage is called {place!r}"


def _is_open(stage: Stage[Any, Any]) -> TypeGuard[Gang[Any, Any]]:
    return isinstance(stage, Gang) and not stage.sealed


def _put_before(new: Stage[Any, Any], old: Stage[Any, Any], attached: Row) -> Row:
    return (*links(new), old, *attached)


def _put_after(new: Stage[Any, Any], old: Stage[Any, Any], attached: Row) -> Row:
    return (old, *attached, *links(new))


def _put_around(wrapper: Wrapper, old: Stage[Any, Any], attached: Row) -> Row:
    return (Gang(chain_of((old, *attached)), around=wrapper),)


def _take_out(old: Stage[Any, Any], attached: Row) -> Row:
    return attached


def _peel_off(old: Stage[Any, Any], attached: Row) -> Row:
    is_layer = old.kind == "wrap" and old.order is not None
    return (*old.stages, *attached) if is_layer else attached


def _put_instead(new: Stage[Any, Any], old: Stage[Any, Any], attached: Row) -> Row:
    if old.role is None or Gang(new).has(old.role):
        return (*links(new), *attached)
    heir = Gang(new, name=old.name) if new.kind == "chain" else copy(new)
    heir.role, heir.order, heir.attached = old.role, old.order, old.attached
    return (heir, *attached)


def chain_of(stages: Row) -> Gang[Any, Any]:
    """What `a | b` gives: stages that go into a row one by one, and not as a gang."""
    chain: Gang[Any, Any] = Gang(stages[0])
    chain.kind = "chain"
    chain.stages = stages
    return chain


def links(stage: Stage[Any, Any]) -> Row:
    """The stages that `stage` stands for in a row: `a | b` is two, and a named gang is one."""
    if not isinstance(stage, Stage):
        raise TypeError(f"{stage!r} is not a stage. Make a function one with relay_worker(fn).")
    return stage.stages if stage.kind == "chain" else (stage,)
