"""A setting of the techniques. The agent that is run and the lines to paste both come from it."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...bulk.rows import Reading, Row
from ...codec import JSON, decode, to_text
from ...conversation import Conversation
from ...model import Model
from ...parts.confidence import confidence
from ...parts.examples import examples
from ...pipeline import relay_worker, source_worker
from ...runner import Agent, Circuit
from ..eval.cases import ANSWER, Case
from ..eval.variants import Variant
from ..project import PACKAGE_DIR


class Labelled(NamedTuple):
    """Where the examples come from."""

    rows: str | Sequence[Row]  # or their file, as agent.py will name it
    reading: Reading = Reading()

    @classmethod
    def at(cls, file: Path, reading: Reading) -> Labelled:
        """By a relative path where examples() would find it, so that the project can move."""
        file = file.resolve()
        for folder in (PACKAGE_DIR, PACKAGE_DIR.parents[1]):
            if file.is_relative_to(folder):
                return cls(file.relative_to(folder).as_posix(), reading)
        return cls(file.as_posix(), reading)


class Setting(NamedTuple):
    options: JSON | None = None  # of examples(); None leaves it out
    at_least: float | None = 0.0  # of confidence(); None leaves it out

    @property
    def name(self) -> str:
        if self.options is None:
            name = "as it is"
        elif self.options == VOTE.options:
            name = "no model: the neighbours' vote"
        else:
            name = ", ".join(["examples", *_given(self.options)])
        return f"{name}, at_least={self.at_least}" if self.at_least else name

    def variant(self, agent: Agent, labelled: Labelled) -> Variant:
        if self.options is not None:
            agent = agent.splice(examples(labelled.rows, reading=labelled.reading, **self.options))
        if self.at_least is not None:
            agent = agent.splice(confidence(self.at_least))
        return Variant(self.name, agent, as_a_whole=True)

    def lines(self, labelled: Labelled) -> str:
        """What makes AGENT into the agent of `variant`, at the end of agent.py."""
        imports, splices = [], []
        if self.options is not None:
            arguments = [to_text(labelled.rows), *_given(self.options)]
            if unusual := labelled.reading.unusual():
                imports.append("from .lyman.bulk.rows import Reading")
                arguments.append(f"reading=Reading({', '.join(_given(unusual))})")
            imports.append("from .lyman.parts.examples import examples")
            splices.append(f"examples({', '.join(arguments)})")
        if self.at_least is not None:
            imports.append("from .lyman.parts.confidence import confidence")
            threshold = f"at_least={self.at_least}" if self.at_least else ""
            splices.append(f"confidence({threshold})")
        if not splices:
            return ""
        return "\n".join([*sorted(imports), "", f"AGENT = AGENT.splice({', '.join(splices)})"])


AS_IT_IS = Setting(None, None)
VOTE = Setting({"vote": 0})


def _given(options: JSON) -> list[str]:
    return [f"{name}={to_text(v) if isinstance(v, str) else v}" for name, v in options.items()]


def commonest_answer(agent: Agent, cases: Sequence[Case]) -> Variant:
    """The baseline where answers are not labels, so that neighbours cannot vote."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for case in cases:
        for name, label in case.expected().items():
            counts[name][to_text(label)] += 1
    fields = {name: decode(count.most_common(1)[0][0]) for name, count in counts.items()}
    answer = to_text(fields) if any(case.labels for case in cases) else fields.get(ANSWER, "")

    def give_answer(conversation: Conversation) -> Conversation:
        return conversation.with_assistant_message(answer).finish()

    def circuit(rounds: deque[Conversation], model: Model) -> Circuit:
        return source_worker(rounds) | relay_worker(give_answer)

    return Variant("no model: the commonest answer", agent.replace(circuit=circuit, trace=""))
