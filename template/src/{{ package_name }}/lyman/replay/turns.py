"""Takes recorded turns again: to compare them, or to fork one."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from os import PathLike
from typing import NamedTuple

from ..codec import JSON
from ..conversation import Conversation
from ..host import SetupError
from ..runner import Agent, Runner
from ..scope import Strays
from ..trace.format import OVERRIDES
from ..trace.reader import Trace, Turn
from ..trace.recording import noting
from .difference import Difference
from .playback import Playback, Stop, ending_of
from .player import Player


class Verdict(NamedTuple):
    difference: Difference | None  # the first
    tally: Counter[str]  # of what was compared, and of what could not be


def assert_replays(agent: Agent, path: str | PathLike[str], turn: int | None = None) -> list[JSON]:
    """Fails, with a diff, unless `agent` makes the recorded requests and gives the same answers.

    Returns each turn's `outcome`, `answer`, `value` and `rounds`. `turn` picks one, from 1.
    """
    __tracebackhide__ = True  # pytest then points at the test
    trace = read_whole(path)
    turns = trace.only(turn)
    if difference := replay(agent, trace, turns).difference:
        raise AssertionError(f"{path} no longer replays. {difference}")
    return [ending_of(each.end) for each in turns]


def read_whole(path: str | PathLike[str]) -> Trace:
    """The trace, unless it is one that would pass a replay without being checked."""
    trace = Trace(path)
    if trace.damaged:
        raise SetupError(
            f"Line {trace.damaged[0]} of {path} is damaged, so it cannot be replayed. "
            "Record it again; `lyman view` shows what is left."
        )
    if not trace.turns:
        raise SetupError(f"{path} holds no turns. Run the agent with LYMAN_TRACE={path} first.")
    return trace


def replay(
    agent: Agent, trace: Trace, turns: Iterable[Turn], set_today: Collection[str] = ()
) -> Verdict:
    """Variables that were set at the time apply, but for those in `set_today`."""
    player, tally = Player(), Counter[str]()
    runners: dict[str, Runner] = {}
    for turn in turns:
        playback = player.playback = Playback(trace, turn, tally)
        player.forks = turn.notes.get("forks", ())
        then = {n: value for n, value in variables_of(trace, turn).items() if n not in set_today}
        with environment(then | {"LYMAN_TRACE": ""}), Strays.adopted():
            if (name := turn.start["agent"]) not in runners:
                runners[name] = Runner(agent.from_env().replace(trace=""), player)
            try:
                playback.check_ending(runners[name].run(_begun(runners[name].agent, trace, turn)))
            except Stop as stop:
                if stop.difference:
                    return Verdict(stop.difference, tally)
    if not tally["requests"] and not tally["endings"]:
        raise SetupError(
            f"Nothing could be checked, as {trace.path} breaks off before its first request or "
            "answer. Record it again; `lyman view` shows what is there."
        )
    return Verdict(None, tally)


def fork(agent: Agent, trace: Trace, turn: Turn, live_from: int) -> Conversation:
    """Replays the rounds of `turn` before `live_from`, and then uses the real model and tools."""
    last = max((step["round"] for step in turn.steps), default=0) + turn.was_cut_short
    if live_from > max(last, 1):
        problem = f"Turn {turn.number} of {trace.path} has no round {live_from}"
        raise SetupError(f"{problem}. Fork it from a round between 1 and {max(last, 1)}.")
    player = Player(live_from)
    player.playback = Playback(trace, turn, None)
    player.forks = [*(n for n in turn.notes.get("forks", ()) if n < live_from), live_from]
    try:
        with noting(forks=player.forks):  # so that a trace of the fork replays as the fork ran
            return Runner(agent, player).run(_begun(agent, trace, turn))
    except Stop as stop:
        raise SetupError(f"{stop.difference} Fork from an earlier round.") from None


def variables_of(trace: Trace, turn: Turn) -> dict[str, str]:
    """The variables that change a request, as they were when `turn` ran. An unset one is empty."""
    agent = trace.agent(turn)
    values = agent["model"], agent["params"].get("temperature"), agent["max_rounds"]
    return {
        name: str(value) if name in agent["overrides"] and value is not None else ""
        for name, value in zip(OVERRIDES, values, strict=True)
    }


@contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    """Sets them for the block, in which a nested agent may read them too."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _begun(agent: Agent, trace: Trace, turn: Turn) -> Conversation:
    """The recorded start of `turn`, with today's prompt and limit where it had the agent's."""
    conversation, recorded = trace.conversation(turn), trace.agent(turn)
    old = Conversation.start(recorded["system_prompt"]).messages
    new = agent.new_conversation().messages
    if old != new and old == [m for m in conversation.messages[:1] if m["role"] == "system"]:
        conversation = conversation.replace(
            messages=[*new, *conversation.messages[len(old) :]],
            turn_start=conversation.turn_start + len(new) - len(old),
        )
    if conversation.max_rounds == recorded["max_rounds"]:
        conversation = conversation.replace(max_rounds=agent.max_rounds)
    return conversation
