"""The agent: its prompt, and the circuit that every shell runs. This file is yours."""

from collections import deque
from dataclasses import dataclass
from typing import Literal

from .lyman.conversation import Conversation
from .lyman.model import Model, chat_completion, read_text_calls, stop_loops
from .lyman.parts.confidence import confidence
from .lyman.parts.examples import examples
from .lyman.parts.structured import structured_output
from .lyman.pipeline import Pipeline, filter_worker, relay_worker, source_worker
from .lyman.runner import Agent
from .lyman.tools import tool_execution
from .lyman.turn import finish_if_done, is_finished, requeue
from .settings import MODEL
from .tools import TOOLS

SYSTEM_PROMPT = """\
You triage support tickets. Reply with JSON that has "label" and "urgent".
The label is one of these:
- billing: charges, invoices, refunds and prices
- bug: something in the product is broken
- account: logins, passwords, members and personal data
- feature: a wish for something new
A ticket is urgent only if work has stopped, money was wrongly taken or data is at risk.
"""


@dataclass(frozen=True)
class Triage:
    label: Literal["billing", "bug", "account", "feature"]
    urgent: bool


def circuit(rounds: deque[Conversation], model: Model) -> Pipeline[Conversation]:
    return (
        source_worker(rounds)
        | chat_completion(model, TOOLS).splice(read_text_calls, stop_loops)
        | relay_worker(finish_if_done)  # answered, or out of rounds
        | tool_execution(TOOLS)  # a gang: split | approve | execute | gather
        | requeue(rounds)  # an unfinished turn goes round again
        | filter_worker(is_finished)  # so what comes out is one whole turn
    ).splice(
        structured_output(Triage),
        examples("labelled.csv", vote=0.5),  # the model is asked where the neighbours are torn
        confidence(),  # with at_least=0.8, a doubtful ticket ends as `unsure`
    )


AGENT = Agent(circuit, MODEL, SYSTEM_PROMPT, max_rounds=10)
