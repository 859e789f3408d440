"""A dim line after each turn: its tokens, how fast they came, and how long it took."""

from dataclasses import dataclass, field
from time import monotonic

from ..lyman.conversation import Conversation
from ..lyman.model import Delta, Exchange, on_delta
from ..lyman.pipeline import side_worker
from ..lyman.runner import Circuit
from ..lyman.shells.repl import Screen


@dataclass
class Round:
    sent: float = field(default_factory=monotonic)
    first_token: float | None = None
    ended: float = 0.0
    tokens: int = 0


def stats(circuit: Circuit, screen: Screen) -> Circuit:
    rounds: list[Round] = []

    def time_request(exchange: Exchange) -> None:
        rounds.append(Round())

    def time_token(delta: Delta) -> None:
        if not (rounds[-1].first_token or rounds[-1].ended or delta.kind == "notice"):
            rounds[-1].first_token = monotonic()

    def time_reply(exchange: Exchange) -> None:
        if rounds and exchange.reply:
            rounds[-1].ended, rounds[-1].tokens = (
                monotonic(),
                exchange.reply.usage.completion_tokens,
            )

    def show_stats(turn: Conversation) -> None:
        if any(each.ended for each in rounds):
            screen.line(f"{_tokens(turn, rounds)} · {monotonic() - rounds[0].sent:.1f} s", "dim")
        rounds.clear()

    circuit = circuit.after("request", side_worker(time_request) | on_delta(time_token), every=True)
    circuit = circuit.before("reply", side_worker(time_reply), every=True)
    return circuit | side_worker(show_stats, on_failure=lambda error: rounds.clear())


def _tokens(turn: Conversation, rounds: list[Round]) -> str:
    counted = [each for each in rounds if each.tokens]
    if not counted:
        return "tokens not counted by the server"
    # From the first token where there was one to see, so that reading the prompt is left out.
    timed = [each for each in counted if each.first_token] or counted
    seconds = sum(each.ended - (each.first_token or each.sent) for each in timed)
    speed = sum(each.tokens for each in timed) / max(seconds, 0.001)
    usage = turn.usage
    return f"{usage.prompt_tokens} tokens in, {usage.completion_tokens} out · {speed:.1f} tokens/s"
