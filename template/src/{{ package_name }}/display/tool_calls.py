"""One line for each tool call, and one for its result."""

from ..lyman.pipeline import side_worker
from ..lyman.runner import Circuit
from ..lyman.shells.repl import Screen
from ..lyman.text import one_line
from ..lyman.tools import Call


def tool_calls(circuit: Circuit, screen: Screen) -> Circuit:
    def show_call(call: Call) -> None:
        screen.line(one_line(f"⚙ {call.name} {call.arguments}", screen.size.columns - 1), "cyan")

    def show_result(call: Call) -> None:
        mark = "✗" if call.failed else "✓"
        name = f"{call.name}: " if len(call.conversation.pending_tool_calls) > 1 else ""
        text = one_line(f"{mark} {name}{call.result}", screen.size.columns - 1)
        screen.line(text, "red" if call.failed else "green")

    circuit = circuit.after("split", side_worker(show_call), every=True)
    return circuit.before("gather", side_worker(show_result), every=True)
