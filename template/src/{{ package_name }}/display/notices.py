"""lyman's own remarks during a turn, such as that it is trying again."""

from ..lyman.model import Delta, on_delta
from ..lyman.runner import Circuit
from ..lyman.shells.repl import Screen


def notices(circuit: Circuit, screen: Screen) -> Circuit:
    def show_notice(delta: Delta) -> None:
        if delta.kind == "notice":
            screen.line(delta.text, "yellow", error=True)

    return circuit.after("request", on_delta(show_notice), every=True)
