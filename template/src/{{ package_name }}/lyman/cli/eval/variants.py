"""What is compared: agents, models and prompts. It also loads the code that options name."""

import sys
from collections.abc import Iterable
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ...bulk.lines import read_text
from ...codec import JSON
from ...host import SetupError
from ...parts.structured import structure_of
from ...runner import Agent, Runner
from ...text import well_formed
from ...tools.signature import signature_of
from ..project import PACKAGE, PACKAGE_DIR, check_trained, explain, load_agent
from .cases import Scorer
from .fields import Fields


class Variant(NamedTuple):
    name: str
    agent: Agent
    prompt: str | None = None  # its file; None for the agent's own
    agent_name: str | None = None  # as --agent gave it
    as_a_whole: bool = False  # it stands for an agent and not a model, so its fallback counts


def variants_of(
    agents: Iterable[str], models: Iterable[str], prompts: Iterable[Path], baseline: bool
) -> list[Variant]:
    """Every agent on every model with every prompt. None stands for the project's own."""
    own = load_agent()
    texts: dict[str | None, str] = {well_formed(str(p)): read_text(p).strip() for p in prompts}
    by_name: dict[str | None, Agent] = {name: _load_other_agent(name) for name in agents}
    if baseline and by_name and not texts:
        by_name = {"AGENT": own, **by_name}
    by_name = by_name or {None: own}
    files = [None, *texts] if baseline or not texts else [*texts]
    names: list[str | None] = list(dict.fromkeys(models)) or [None]

    variants = []
    for which, model, file in product(by_name, names, files):
        agent = by_name[which]
        agent = agent.replace(
            model=agent.model.replace(name=model or agent.model.name),
            system_prompt=texts.get(file, agent.system_prompt),
        )
        prompt = (file or "own prompt") if len(files) > 1 else file
        parts = [which, model if len(names) > 1 else None, prompt]
        name = " + ".join(filter(None, parts)) or agent.model.name
        check_trained(agent)
        variants.append(Variant(name, agent, file, which, as_a_whole=bool(which and not model)))
    return variants


def fields_of_all(variants: Iterable[Variant]) -> Fields:
    schemas = []
    for variant in variants:
        structure = structure_of(Runner(variant.agent.replace(trace="")).circuit)
        if structure and structure.schema not in schemas:
            schemas.append(structure.schema)
    return Fields(schemas)


def _load_other_agent(reference: str) -> Agent:
    """`reference` is a name in agent.py, or MODULE:NAME, or FILE.py:NAME."""
    source, name = _split(reference)
    module = _import(source or f"{PACKAGE}.agent", f"the agent {reference}")
    agents = {key: each for key, each in vars(module).items() if isinstance(each, Agent)}
    if name not in agents:
        where, names = source or "agent.py", ", ".join(agents) or "none"
        raise SetupError(f"{where} defines no Agent called {name!r}. Its agents are: {names}.")
    return _from_env_where_alike(agents[name], import_module(f"{PACKAGE}.agent").AGENT)


def _from_env_where_alike(agent: Agent, main: Agent) -> Agent:
    """`agent.from_env()`, except that no variable wipes out what sets it apart from AGENT."""
    varied, model = agent.from_env(), agent.model
    settings = ("base_url", "name", "api_key", "timeout")
    apart = _apart(_values(model, settings), _values(main.model, settings))
    if "base_url" in apart:  # LYMAN_MODEL and LYMAN_API_KEY are meant for another server
        apart |= _values(model, ("name", "api_key"))
    params = varied.model.params | _apart(model.params, main.model.params)
    rounds = varied.max_rounds if agent.max_rounds == main.max_rounds else agent.max_rounds
    return varied.replace(model=varied.model.replace(**apart, params=params), max_rounds=rounds)


def _values(record: object, names: Iterable[str]) -> JSON:
    return {name: getattr(record, name) for name in names}


def _apart(own: JSON, main: JSON) -> JSON:
    return {name: own.get(name) for name in own | main if own.get(name) != main.get(name)}


def load_scorer(reference: str) -> Scorer:
    """`reference` is FILE.py or MODULE, then :FUNCTION unless that is called `score`."""
    source, name = _split(reference)
    if not source or reference.endswith(".py"):
        source, name = reference, ""
    scorer: Any = getattr(_import(source, f"the scorer {reference}"), name or "score", None)
    if not callable(scorer):
        raise SetupError(f"{source} has no function {name or 'score'}(case, turn). Add one.")
    try:
        signature_of(scorer).bind("case", "turn")
    except TypeError:
        raise SetupError(f"The scorer {reference} must take (case, turn). Change it.") from None
    checked: Scorer = scorer
    return checked


def _split(reference: str) -> tuple[str, str]:
    source, _, name = reference.rpartition(":")  # at the last, as a path may begin with C:
    return source, name


def _import(source: str, what: str) -> ModuleType:
    sys.path.append(str(Path(source).parent.absolute()))  # for what it imports from beside it
    try:
        if source.endswith(".py"):
            return _import_file(Path(source).resolve())
        is_ours = source.isidentifier() and not find_spec(source)
        is_ours = is_ours and find_spec(f"{PACKAGE}.{source}") is not None
        return import_module(f"{PACKAGE}.{source}" if is_ours else source)
    except Exception as error:
        raise SetupError(f"Cannot load {what}. {explain(error)}") from error


def _import_file(path: Path) -> ModuleType:
    if path.is_relative_to(PACKAGE_DIR):  # by its name, so that its relative imports work
        inside = path.relative_to(PACKAGE_DIR).with_suffix("")
        return import_module(".".join([PACKAGE, *inside.parts]))
    module = sys.modules[f"lyman_{path.stem}"] = ModuleType(f"lyman_{path.stem}")
    module.__file__ = str(path)
    SourceFileLoader(module.__name__, str(path)).exec_module(module)
    return module
