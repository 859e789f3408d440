"""A dim preview of the model's thinking: the first few lines, and a mark for the rest."""

from ..lyman.model import Delta, Exchange, on_delta
from ..lyman.pipeline import side_worker
from ..lyman.runner import Circuit
from ..lyman.shells.repl import Screen

LINES = 3


def thinking(circuit: Circuit, screen: Screen) -> Circuit:
    row = column = width = 0

    def start_thinking(exchange: Exchange) -> None:
        nonlocal row, column, width
        row, column, width = 0, 0, screen.size.columns

    def show_thinking(delta: Delta) -> None:
        nonlocal row, column
        if delta.kind != "thinking" or row > LINES:
            return
        shown = ""
        for character in delta.text:
            if column == 0 and character.isspace():
                continue  # blank lines would use up the preview
            if row == LINES:
                row += 1
                break
            shown, column = shown + character, column + 1
            if character == "\n" or column == width:
                row, column = row + 1, 0
        screen.write(shown, "dim")
        if row > LINES:
            screen.line("…", "dim")

    workers = side_worker(start_thinking) | on_delta(show_thinking)
    return circuit.after("request", workers, every=True)
