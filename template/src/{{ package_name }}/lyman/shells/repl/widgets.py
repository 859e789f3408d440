"""The stock widgets. Your `display/` says which of them the REPL shows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import cycle
from threading import Event, Thread
from time import monotonic

from ...conversation import Conversation
from ...model import Delta, Exchange, on_delta
from ...pipeline import side_worker
from ...roles import REPLY, REQUEST, SEND
from ...runner import Circuit
from ...text import one_line
from ...tools import Call, watch_calls
from .screen import Screen

Widget = Callable[[Circuit, Screen], Circuit]

FRAMES = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
TICK = 0.1  # seconds
THINKING_LINES = 3


def spinner(circuit: Circuit, screen: Screen) -> Circuit:
    """A spinner whenever a turn goes quiet: before the first token, in long thought, in a tool."""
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

    circuit = circuit.starting_with(side_worker(start_spinner))
    return circuit | side_worker(stop_spinner, on_failure=stop_spinner)


def notices(circuit: Circuit, screen: Screen) -> Circuit:
    """lyman's own remarks during a turn, such as that it is trying again."""

    def show_notice(delta: Delta) -> None:
        if delta.kind == "notice":
            screen.line(delta.text, "yellow", error=True)

    return circuit.after(REQUEST, on_delta(show_notice))


def thinking(circuit: Circuit, screen: Screen) -> Circuit:
    """A dim preview of the model's thinking: the first few lines, and a mark for the rest."""
    row = column = width = 0

    def start_thinking(exchange: Exchange) -> None:
        nonlocal row, column, width
        row, column, width = 0, 0, screen.size.columns

    def show_thinking(delta: Delta) -> None:
        nonlocal row, column
        if delta.kind != "thinking" or row > THINKING_LINES:
            return
        shown = ""
        for character in delta.text:
            if column == 0 and character.isspace():
                continue  # blank lines would use up the preview
            if row == THINKING_LINES:
                row += 1
                break
            shown += character
            column += 1
            if character == "\n" or column == width:
                row, column = row + 1, 0
        screen.write(shown, "dim")
        if row > THINKING_LINES:
            screen.line("…", "dim")

    return circuit.after(REQUEST, side_worker(start_thinking) | on_delta(show_thinking))


def reply(circuit: Circuit, screen: Screen) -> Circuit:
    """The reply as it arrives, under the model's name. A round with no text gets no name."""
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

    circuit = circuit.after(REQUEST, side_worker(start_reply) | on_delta(show_text))
    # Again, as a fallback may have put another model in.
    return circuit.before(SEND, side_worker(start_reply))


def tool_calls(circuit: Circuit, screen: Screen) -> Circuit:
    """One line for each tool call, and one for its result."""

    def show_call(call: Call) -> None:
        screen.line(one_line(f"⚙ {call.name} {call.arguments}", screen.size.columns - 1), "cyan")

    def show_result(call: Call) -> None:
        mark = "✗" if call.failed else "✓"
        name = f"{call.name}: " if len(call.conversation.pending_tool_calls) > 1 else ""
        text = one_line(f"{mark} {name}{call.result}", screen.size.columns - 1)
        screen.line(text, "red" if call.failed else "green")

    return watch_calls(circuit, show_call, show_result)


@dataclass
class _Round:
    sent: float = field(default_factory=monotonic)
    first_token: float | None = None
    ended: float = 0.0
    tokens: int = 0


def stats(circuit: Circuit, screen: Screen) -> Circuit:
    """A dim line after each turn: its tokens, how fast they came, and how long it took."""
    rounds: list[_Round] = []

    def time_request(exchange: Exchange) -> None:
        rounds.append(_Round())

    def time_token(delta: Delta) -> None:
        if not (rounds[-1].first_token or rounds[-1].ended or delta.kind == "notice"):
            rounds[-1].first_token = monotonic()

    def time_reply(exchange: Exchange) -> None:
        if rounds and exchange.reply:
            rounds[-1].ended = monotonic()
            rounds[-1].tokens = exchange.reply.usage.completion_tokens

    def show_stats(turn: Conversation) -> None:
        if any(each.ended for each in rounds):
            screen.line(f"{_tokens(turn, rounds)} · {monotonic() - rounds[0].sent:.1f} s", "dim")
        rounds.clear()

    def forget_turn(error: BaseException) -> None:
        rounds.clear()

    circuit = circuit.after(REQUEST, side_worker(time_request) | on_delta(time_token))
    circuit = circuit.before(REPLY, side_worker(time_reply))
    return circuit | side_worker(show_stats, on_failure=forget_turn)


def _tokens(turn: Conversation, rounds: list[_Round]) -> str:
    counted = [each for each in rounds if each.tokens]
    if not counted:
        return "tokens not counted by the server"
    # From the first token where there was one to see, so that reading the prompt is left out.
    timed = [each for each in counted if each.first_token] or counted
    seconds = sum(each.ended - (each.first_token or each.sent) for each in timed)
    speed = sum(each.tokens for each in timed) / max(seconds, 0.001)
    usage = turn.usage
    return f"{usage.prompt_tokens} tokens in, {usage.completion_tokens} out · {speed:.1f} tokens/s"
