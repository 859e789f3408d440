"""Where the stock parts go in a circuit, so that the order of splicing makes no difference."""

from collections.abc import Callable

from ..codec import JSON
from ..host import SetupError
from ..model import Exchange
from ..model.retry import Send
from ..model.wire.request import joined
from ..pipeline import SpliceError, relay_worker
from ..runner import Circuit, Splice
from ..tools import Call, Tool

# Outermost first. So the fitting counts the schema's text and sees whole turns, and each model
# of a fallback gets its own chance to refuse `response_format`.
LAYERS = ("describe_structure", "fit_context", "fallback", "response_format", "text_tools", "retry")


def layer(wrapper: Callable[[Exchange, Send], Exchange]) -> Splice:
    """Wraps the model call in `wrapper`, at the depth that its name has in LAYERS."""

    def splice(circuit: Circuit) -> Circuit:
        name, present = wrapper.__name__, {stage.name for _, stage in circuit.walk()}
        if name in present:
            raise SpliceError(f"{name} is spliced in twice. Keep one.")
        inner = next((each for each in LAYERS[LAYERS.index(name) :] if each in present), "retry")
        return circuit.wrap(inner, wrapper)

    return splice


def more_tools(name: str, doc: str, tools: Callable[[], dict[str, Tool]], *tags: str) -> Splice:
    """Adds to the circuit's own tools. `tools` is not called until there is a request to make."""

    def offer(exchange: Exchange) -> Exchange:
        offered, added = exchange.body.get("tools", []), tools()
        if both := added.keys() & set(exchange.tool_names):
            raise SetupError(f"Two tools are called {min(both)!r}, one from {name}. Rename one.")
        return exchange.with_body(tools=[*offered, *(t.definition for t in added.values())] or None)

    def supply(call: Call) -> Call:
        return call.replace(tools={**call.tools, **tools()})

    offer.__doc__, supply.__doc__ = doc, f"Lets a call reach the tools of {name}."
    return lambda circuit: circuit.after(
        "request", relay_worker(offer, name=name, tags=["offers-tools", *tags])
    ).after("split", relay_worker(supply, name=f"{name}_calls", tags=tags))


def with_instructions(messages: list[JSON], instructions: str) -> list[JSON]:
    """Adds to the system prompt, as many chat templates allow only one."""
    if not messages or messages[0]["role"] != "system":
        return [{"role": "system", "content": instructions}, *messages]
    return [{**messages[0], "content": joined(messages[0]["content"], instructions)}, *messages[1:]]
