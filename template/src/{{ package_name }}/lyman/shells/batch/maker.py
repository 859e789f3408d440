"""Which agent made a row: its model, prompt, parameters, tools and circuit.

Tools and the circuit are known by the user's own source, and never by lyman's. So neither a
formatter nor `lyman update` makes it another agent.
"""

from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import Any

from ...codec import JSON, encode
from ...model import Model, served_model
from ...parts.structured import structure_of
from ...pipeline.traits import without_partial
from ...runner import Runner
from .source import Source, is_own, own_modules


def maker_of(runner: Runner) -> JSON:
    """A record that is small enough for every row."""
    agent, model = runner.agent, runner.agent.model
    tools = Source()
    wiring = Source(tools)
    wiring.add(agent.circuit)
    wiring.add_splices(agent)
    # The circuit as it was built, as a shell or the environment may have added to it.
    functions = [without_partial(stage.fn) for _, stage in runner.circuit.walk()]
    for function in filter(is_own, functions):
        wiring.add(function)
    imported = [value for module in own_modules() for value in vars(module).values()]
    parts = sorted(_parts(functions) & _parts(imported))
    structure = structure_of(runner.circuit)
    outline = list(_outline(structure.schema)) if structure else []
    parameters = [sorted(model.params.items()), agent.max_rounds, model.send_thinking]
    return {
        "model": "demo" if model.base_url == "demo" else model.name,
        **served_by(model),
        "prompt": digest(agent.system_prompt, size=4),
        "parameters": digest(parameters, size=4),
        "tools": digest(tools.texts, size=4),
        "circuit": digest(wiring.texts, parts, outline, size=4),
    }


def changes(earlier: JSON, now: JSON) -> list[str]:
    """What differs, in words. What either record does not know is no difference."""
    changed = [key for key in now if earlier.get(key) and now[key] and earlier[key] != now[key]]
    others = [key for key in changed if key not in ("model", "served", "weights")]
    for key in ("model", "served"):
        if key in changed:
            return [f"model ({earlier[key]}, now {now[key]})", *others]
    if "weights" in changed:
        return ["model (its file or its date on the server)", *others]
    return others


def digest(*parts: object, size: int = 16) -> str:
    return blake2b(encode(parts), digest_size=size).hexdigest()


def served_by(model: Model) -> JSON:
    """What the server says that it has, as one name can stand for other weights on another day."""
    name, marks = served_model(model) or ("", "")
    if not marks:
        return {"served": None, "weights": None}
    return {"served": name, "weights": digest(marks, size=4)}


def _parts(things: Iterable[Any]) -> set[str]:
    """The stock parts that these come from, such as "fallback"."""
    modules = [str(getattr(thing, "__module__", "")) for thing in things if callable(thing)]
    inside = [name.partition(".lyman.parts.")[2] for name in modules]
    return {name.partition(".")[0] for name in inside if name}


def _outline(schema: Any) -> Iterator[Any]:
    """A schema's fields and choices, which may have come from a file."""
    if isinstance(schema, dict):
        yield from schema.get("properties", ())
        yield from schema.get("enum", ())
        schema = list(schema.values())
    if isinstance(schema, list):
        for each in schema:
            yield from _outline(each)
