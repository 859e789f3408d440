"""What the stock parts share: ways to wrap the model call, add tools and add to the prompt."""

from collections.abc import Callable

from ..codec import JSON
from ..host import SetupError
from ..model import Exchange, Send, joined
from ..pipeline import SpliceError, relay_worker
from ..pipeline.stages import Row
from ..pipeline.traits import name_of
from ..roles import REQUEST, RETRY, RETRY_ORDER, SPLIT
from ..runner import Circuit, Splice
from ..tools import Call, Tool


def layer(wrapper: Callable[[Exchange, Send], Exchange], order: int, *tags: str) -> Splice:
    """Wraps the model call in `wrapper`. The lower its order, from 1 to 99, the further out it is.

    So the order in which parts are spliced in makes no difference.
    """
    name = name_of(wrapper)
    if not 0 < order < RETRY_ORDER:
        raise SetupError(f"The order of {name} must be from 1 to {RETRY_ORDER - 1}.")

    def add_layer(circuit: Circuit) -> Circuit:
        if not circuit.has(RETRY):
            raise SpliceError(f"No stage has the role {RETRY.name!r}, which {name} goes around.")
        if any((stage.name, stage.order) == (name, order) for _, stage in circuit.walk()):
            raise SpliceError(f"{name} is spliced in twice. Keep one.")
        return circuit.layer(wrapper, order, tags)

    return add_layer


def more_tools(
    name: str, doc: str, tools: Callable[[], dict[str, Tool]], *tags: str, shows: Row = ()
) -> Splice:
    """Adds to the circuit's own tools. `tools` is not called until there is a request to make."""

    def offer(exchange: Exchange) -> Exchange:
        added = tools()
        if both := added.keys() & set(exchange.tool_names):
            raise SetupError(f"Two tools are called {min(both)!r}, one from {name}. Rename one.")
        offered = [*exchange.body.get("tools", []), *(tool.definition for tool in added.values())]
        return exchange.with_body(tools=offered or None)

    def supply(call: Call) -> Call:
        return call.replace(tools={**call.tools, **tools()})

    offering = relay_worker(offer, name=name, tags=tags)
    offering.doc = doc
    offering.offers = tools
    supplying = relay_worker(supply, name=f"{name}_calls", tags=tags)
    supplying.doc = f"Lets a call reach the tools of {name}."
    supplying.shows = shows

    def add_tools(circuit: Circuit) -> Circuit:
        return circuit.after(REQUEST, offering).after(SPLIT, supplying)

    return add_tools


def with_instructions(messages: list[JSON], instructions: str) -> list[JSON]:
    """Adds to the system prompt, as many chat templates allow only one."""
    if not messages or messages[0]["role"] != "system":
        return [{"role": "system", "content": instructions}, *messages]
    return [{**messages[0], "content": joined(messages[0]["content"], instructions)}, *messages[1:]]
