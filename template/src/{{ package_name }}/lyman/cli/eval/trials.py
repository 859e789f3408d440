"""Runs the cases through the user's circuit, in an order that spares the server."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import product
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from ...bulk.outage import Outage
from ...bulk.parallel import in_parallel
from ...bulk.progress import Progress
from ...bulk.rows import as_text
from ...codec import JSON
from ...conversation import Conversation, Usage
from ...parts.cache import Attempt, attempt, cached, open_cache
from ...roles import SEND
from ...runner import Circuit, Runner, Splice
from ...trace.recording import noting
from .cases import Case
from .stages import Notes, notes, stand_ins, witnesses
from .variants import Variant

SHARED_START = 200  # characters; a shorter one is not worth leaving the file's order for


class Trial(NamedTuple):
    """One run of one case."""

    verdict: str  # passed, failed, or error: this model gave no answer to judge
    outcome: str
    why: str  # it did not pass
    answer: str | None = None
    reply: str | None = None  # what the model wrote last, if that did not become the answer
    value: JSON | None = None  # the answer's fields
    failed_checks: Sequence[str] = ()
    right_fields: Sequence[str] = ()
    confidence: float | None = None
    tools: Sequence[str] = ()
    stand_ins: Sequence[str] = ()
    seconds: float = 0.0
    usage: Usage = Usage()
    cached: int = 0  # replies
    model: str | None = None  # that replied last, by the server's own account
    model_asked: str | None = None  # None if no server gave that reply
    fallback: str | None = None


Run = list[list[Trial]]  # by case, then by repeat


class Bench(NamedTuple):
    """How cases are run."""

    repeats: int = 1
    jobs: int = 1
    cache: Path | None = None
    run_tools: bool = False

    def run(self, variants: Sequence[Variant], cases: Sequence[Case]) -> list[Run]:
        """The variants of one model go together, so that the server loads it once."""
        runners = [self._runner(variant) for variant in variants]  # a miswired one fails now
        models = [(each.agent.model.base_url, each.agent.model.name) for each in variants]
        served = _Served(variants)
        runs = {}
        for _, at in sorted((models.index(model), at) for at, model in enumerate(models)):
            runs[at] = self._run_variant(variants[at], runners[at], cases, served)
        return [runs[at] for at in range(len(variants))]

    def _runner(self, variant: Variant) -> Runner:
        caching: list[Splice] = [partial(_with_cache, self.cache)] if self.cache else []
        return Runner(variant.agent, stand_ins, *caching, witnesses)

    def _run_variant(
        self, variant: Variant, runner: Runner, cases: Sequence[Case], served: _Served
    ) -> Run:
        """The trials that are left when the server goes down are errors."""
        outage = Outage(variant.agent)

        def run(job: tuple[int, int]) -> Trial:
            at, repeat = job
            notes.set(Notes(self.run_tools))
            with noting(case=cases[at].row.id, variant=variant.name, repeat=repeat) as traced:
                trial = _trial(variant, runner, cases[at], repeat)
                traced.update(verdict=trial.verdict, why=trial.why)
            return trial

        planned = outage.until_down(product(_in_cache_order(cases), range(self.repeats)))
        done = {}
        finished = in_parallel(run, planned, self.jobs)
        with Progress(len(cases) * self.repeats, variant.name) as progress, closing(finished):
            for job, trial in finished:
                if mix_up := served.mix_up(variant, trial):
                    return [[Trial("error", "not_run", mix_up)] * self.repeats for _ in cases]
                done[job] = trial
                progress.advance(failed=trial.verdict != "passed")
                if trial.outcome == "error" or not trial.cached:  # a hit proves no server
                    outage.note(trial.outcome, trial.why)
        skipped = Trial("error", "not_run", outage.reason)
        repeats = range(self.repeats)
        return [[done.get((at, n), skipped) for n in repeats] for at in range(len(cases))]


class _Served:
    """Catches two names for one model: a server that holds one answers to any name."""

    def __init__(self, variants: Sequence[Variant]) -> None:
        models = [variant.agent.model for variant in variants]
        self._asked_as = {(model.base_url, model.name): model.name for model in models}

    def mix_up(self, variant: Variant, trial: Trial) -> str:
        asked = variant.agent.model
        if not trial.model or trial.model_asked != asked.name or trial.fallback:
            return ""
        other = self._asked_as.setdefault((asked.base_url, trial.model), asked.name)
        if other == asked.name:
            return ""
        return (
            f"Asked for {asked.name!r}, the server answered as {trial.model!r}, so it cannot "
            f"be compared with {other!r}. Check the name, or use a server that holds both."
        )


def _with_cache(path: Path, circuit: Circuit) -> Circuit:
    open_cache(path.absolute())  # so that a wrong file is refused now, and not in every turn
    return circuit.wrap(SEND, cached(path)) if circuit.has(SEND) else circuit


def _in_cache_order(cases: Sequence[Case]) -> list[int]:
    """Cases that begin alike go together, so that the server reads their common start once."""
    groups = defaultdict(list)
    for at, case in enumerate(cases):
        row = case.row
        text = "".join(as_text(each.get("content")) for each in row.history) + row.input
        start = text[:SHARED_START] if len(text) >= SHARED_START else at
        groups[start].append((text, at))
    return [at for group in groups.values() for _, at in sorted(group)]


def _trial(variant: Variant, runner: Runner, case: Case, repeat: int) -> Trial:
    current = Attempt(repeat)
    attempt.set(current)
    event_id = f"eval/{variant.name}/{case.row.id}/{repeat}"
    conversation = case.row.conversation(variant.agent).with_data(event_id=event_id)
    started = monotonic()
    turn = runner.run(conversation)
    seconds = monotonic() - started + current.seconds_saved
    seen = notes.get()
    return _judged(variant, case, turn, seen)._replace(
        answer=turn.answer,
        reply=_last_reply(turn) if turn.answer is None else None,
        confidence=turn.confidence,
        tools=[call["name"] for call in turn.tool_calls],
        stand_ins=seen.stood_in,
        seconds=seconds,
        usage=turn.usage,
        cached=current.hits,
        model=turn.model,
        model_asked=turn.model_asked if turn.model in seen.served else None,
        fallback=seen.fallback,
    )


def _judged(variant: Variant, case: Case, turn: Conversation, seen: Notes) -> Trial:
    outcome = str(turn.outcome)
    if seen.fallback and not variant.as_a_whole and outcome != "error":
        why = (
            f"{variant.agent.model.name} failed, and the fallback {seen.fallback} replied. To "
            f"count its answers too, use --agent {variant.agent_name or 'AGENT'} and no --model."
        )
        return Trial("error", outcome, why)
    if outcome != "answered":
        return Trial("error" if outcome == "error" else "failed", outcome, turn.error or outcome)
    faults = case.judge(turn.with_statuses(dict.fromkeys(seen.refused, "ran")))
    return Trial(
        "failed" if str(faults) else "passed",
        outcome,
        str(faults),
        value=case.fields_in(turn) if case.labels else None,
        failed_checks=list(faults.checks),
        right_fields=[name for name in case.labels if name not in faults.fields],
    )


def _last_reply(turn: Conversation) -> str | None:
    if turn.guess is not None:
        return as_text(turn.guess)
    replies = [each for each in turn.messages[turn.turn_start :] if each["role"] == "assistant"]
    return replies[-1]["content"] if replies else None
