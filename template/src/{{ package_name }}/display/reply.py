"""The reply as it arrives, under the model's name. A round with no text gets no name."""

from ..lyman.model import Delta, Exchange, on_delta
from ..lyman.pipeline import side_worker
from ..lyman.runner import Circuit
from ..lyman.shells.repl import Screen
from ..lyman.text import one_line


def reply(circuit: Circuit, screen: Screen) -> Circuit:
    name = ""
    shown: list[str] = []

    def start_reply(exchange: Exchange) -> None:
        nonlocal name
        name = exchange.model.name
        shown.clear()

    def show_text(delta: Delta) -> None:
        if delta.kind == "text" and (shown or delta.text.strip()):
            if not shown:
                screen.line(name, "bold")
            screen.write(delta.text if shown else delta.text.lstrip("\n"))
            shown.append(delta.text)
        elif delta.kind == "retract" and shown:  # a closing tag shows that it was thinking
            preview = one_line("".join(shown)) if screen.take_back() else "(That was thinking.)"
            screen.line(preview, "dim")
            shown.clear()

    # Again before `send`, as a fallback may have put another model in.
    start = side_worker(start_reply)
    circuit = circuit.after("request", start | on_delta(show_text), every=True)
    return circuit.before("send", start, every=True)
