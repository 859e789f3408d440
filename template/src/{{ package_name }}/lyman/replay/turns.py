"""Takes recorded turns again: to compare them, or to fork one."""

from collections.abc import Collection, Iterable
from contextvars import copy_context
from os import PathLike

from ..codec import JSON
from ..conversation import Conversation
from ..host import SetupError
from ..runner import Agent, Runner
from ..trace.reader import Trace, Turn
from ..trace.recorder import in_turn
from ..turn import result_of
from .difference import Difference, differences
from .player import Player, Stop


def assert_replays(agent: Agent, path: str | PathLike[str], turn: int | None = None) -> list[JSON]:
    """Fails, with a diff, unless `agent` makes the recorded requests and gives the same answers.

    Returns each turn's `outcome`, `answer`, `value` and `rounds`. `turn` picks one, from 1.
    """
    __tracebackhide__ = True  # pytest then points at the test
    trace = read_whole(path)
    turns = trace.only(turn)
    if difference := replay(agent, trace, turns):
        raise AssertionError(f"{path} no longer replays. {difference}")
    return [_ending(each.end) for each in turns]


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
) -> Difference | None:
    """The first difference. Variables that were set at the time apply, but for `set_today`."""
    player = Player(trace)
    runners: dict[str, Runner] = {}
    context = copy_context()
    context.run(in_turn.set, True)  # so that nothing is traced
    for turn in turns:
        if (name := turn.start["agent"]) not in runners:
            runners[name] = Runner(_as_run(agent, trace.values[name], set_today), player)
        player.load(turn)
        try:
            today = context.run(runners[name].run, _begun(runners[name].agent, trace, turn))
        except Stop as stop:
            if stop.difference:
                return stop.difference
            continue
        lines = differences(_ending(turn.end), _ending(result_of(today)))
        if player.requests:
            what = "today's turn ends before this request"
        elif lines and not turn.was_cut_short:
            what = "the turn ends differently"
        else:
            continue
        number = player.requests[0]["round"] if player.requests else None
        why = [f"Today's error: {today.error}"] if today.error else []
        return Difference(turn.number, number, what, [*lines, *why])
    return None


def fork(agent: Agent, trace: Trace, turn: Turn, live_from: int) -> Conversation:
    """Replays the rounds of `turn` before `live_from`, and then uses the real model and tools."""
    last = max((step["round"] for step in turn.steps), default=0) + turn.was_cut_short
    if live_from > max(last, 1):
        problem = f"Turn {turn.number} of {trace.path} has no round {live_from}"
        raise SetupError(f"{problem}. Fork it from a round between 1 and {max(last, 1)}.")
    player = Player(trace, live_from)
    player.load(turn)
    try:
        return Runner(agent, player).run(_begun(agent, trace, turn))
    except Stop as stop:
        raise SetupError(f"{stop.difference} Fork from an earlier round.") from None


def _as_run(agent: Agent, recorded: JSON, set_today: Collection[str]) -> Agent:
    """`agent` under the environment of the recording."""
    model, overrides = agent.model, {*recorded["overrides"]} - {*set_today}
    if "LYMAN_MODEL" in overrides:
        model = model.replace(name=recorded["model"])
    if "LYMAN_TEMPERATURE" in overrides:
        temperature = recorded["params"].get("temperature")
        model = model.replace(params={**model.params, "temperature": temperature})
    rounds = recorded["max_rounds"] if "LYMAN_MAX_ROUNDS" in overrides else agent.max_rounds
    return agent.replace(model=model, max_rounds=rounds, trace="")


def _begun(agent: Agent, trace: Trace, turn: Turn) -> Conversation:
    """The recorded start of `turn`, with today's prompt and limit where it had the agent's."""
    conversation, recorded = trace.conversation(turn), trace.values[turn.start["agent"]]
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


def _ending(result: JSON) -> JSON:
    return {name: result.get(name) for name in ("outcome", "answer", "value", "rounds")}
