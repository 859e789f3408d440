"""Runs the cases through the user's circuit, one variant at a time."""

from collections.abc import Iterable
from functools import partial
from itertools import product
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from ...bulk.lines import NOT_UTF8, has_stray_bytes, read_lines
from ...bulk.outage import Outage
from ...bulk.parallel import in_parallel
from ...bulk.progress import Progress
from ...conversation import Usage
from ...host import SetupError
from ...parts.cache import Attempt, attempt, cached, open_cache
from ...runner import Agent, Circuit, Runner, Splice
from ...text import well_formed
from .cases import Case
from .checks import tools_called


class Variant(NamedTuple):
    name: str
    prompt: str | None  # its file; None for the agent's own
    runner: Runner


class Trial(NamedTuple):
    """One run of one case."""

    verdict: str  # passed, failed, or error: the server or a worker failed, so nothing is known
    outcome: str
    why: str  # it did not pass
    answer: str | None = None
    tools: tuple[str, ...] = ()
    seconds: float = 0.0
    usage: Usage = Usage()
    cached: int = 0  # replies
    model: str | None = None  # that replied last, which a fallback can make another


def variants_of(
    agent: Agent, models: Iterable[str], prompts: Iterable[Path], baseline: bool, cache: Path | None
) -> list[Variant]:
    """Every model with every prompt. A model's come together, so a server loads each once."""
    names = list(dict.fromkeys(models)) or [agent.model.name]
    texts: dict[str | None, str] = {well_formed(str(p)): _read_prompt(p) for p in prompts}
    if baseline or not texts:
        texts = {None: agent.system_prompt, **texts}
    splices: list[Splice] = [partial(_with_cache, cache)] if cache else []
    variants = []
    for model, (prompt, text) in product(names, texts.items()):
        which = prompt or "own prompt" * (len(texts) > 1)
        label = f"{model} + {which}" if which and len(names) > 1 else which or model
        varied = agent.replace(model=agent.model.replace(name=model), system_prompt=text)
        variants.append(Variant(label, prompt, Runner(varied, *splices)))
    return variants


def _read_prompt(path: Path) -> str:
    text = "".join(read_lines(path)).strip()
    if has_stray_bytes(text):
        raise SetupError(f"{path} {NOT_UTF8}")
    return text


def _with_cache(path: Path, circuit: Circuit) -> Circuit:
    wrapped = circuit.wrap("send", cached(path), every=True)
    if not any(stage.name == "send" for _, stage in wrapped.walk()):
        raise SetupError("The circuit has no stage called 'send' to cache. Leave out --cache.")
    open_cache(path.absolute())  # so that a wrong file is refused now, and not in every turn
    return wrapped


def run_variant(variant: Variant, cases: list[Case], repeats: int, jobs: int) -> list[list[Trial]]:
    """The trials of each case. Those left when the server went down are errors."""

    def run(job: tuple[int, int]) -> Trial:
        return _trial(variant, cases[job[0]], job[1])

    outage, done = Outage(variant.runner.agent), {}
    planned = outage.until_down(product(range(len(cases)), range(repeats)))
    with Progress(len(cases) * repeats, variant.name) as progress:
        for job, trial in in_parallel(run, planned, jobs):
            done[job] = trial
            progress.advance(failed=trial.verdict != "passed")
            if trial.verdict == "error" or not trial.cached:  # a hit says nothing of the server
                outage.note(trial.outcome, trial.why)
    skipped = Trial("error", "not_run", outage.reason)
    return [[done.get((at, n), skipped) for n in range(repeats)] for at in range(len(cases))]


def _trial(variant: Variant, case: Case, repeat: int) -> Trial:
    attempt.set(current := Attempt(repeat))
    runner, event_id = variant.runner, f"eval/{variant.name}/{case.id}/{repeat}"
    conversation = runner.agent.new_conversation().with_data(event_id=event_id)
    started = monotonic()
    turn = runner.run(conversation.with_user_message(case.input))
    seconds = monotonic() - started + current.seconds_saved
    outcome = str(turn.outcome)
    why = case.faults(turn) if outcome == "answered" else turn.error or outcome
    verdict = "error" if outcome == "error" else "failed" if why else "passed"
    called = tuple(tools_called(turn))
    return Trial(
        verdict, outcome, why, turn.answer, called, seconds, turn.usage, current.hits, turn.model
    )
