"""A spinner whenever a turn goes quiet: before the first token, in long thought, in a tool."""

from itertools import cycle
from threading import Event, Thread
from time import monotonic

from ..lyman.pipeline import side_worker
from ..lyman.runner import Circuit
from ..lyman.shells.repl import Screen

FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
TICK = 0.1  # seconds


def spinner(circuit: Circuit, screen: Screen) -> Circuit:
    done = Event()
    done.set()

    def spin(stop: Event) -> None:
        started, frames = monotonic(), cycle(FRAMES)
        while not stop.wait(TICK):
            if monotonic() - screen.last_write > TICK:
                screen.status(f"{next(frames)} {monotonic() - started:.0f} s")

    def start_spinner(_: object) -> None:
        nonlocal done
        if done.is_set() and screen.fancy:
            done = Event()
            Thread(target=spin, args=[done], daemon=True).start()

    def stop_spinner(_: object) -> None:
        done.set()

    circuit = circuit.before("request", side_worker(start_spinner), every=True)
    return circuit | side_worker(stop_spinner, on_failure=stop_spinner)
