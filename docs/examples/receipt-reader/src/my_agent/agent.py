"""The agent: its prompt, and the circuit that every shell runs. This file is yours."""

import datetime
from collections import deque
from dataclasses import dataclass
from typing import Literal

from .lyman.conversation import Conversation
from .lyman.model import Model, chat_completion
from .lyman.parts.structured import structured_output
from .lyman.pipeline import Pipeline, filter_worker, relay_worker, source_worker
from .lyman.runner import Agent
from .lyman.tools import tool_execution
from .lyman.turn import finish_if_done, is_finished, requeue
from .settings import MODEL
from .tools import TOOLS

SYSTEM_PROMPT = """\
You read receipts. Give the shop's name as it is printed, the date, the total that was charged,
the currency, and whether it was paid by card or in cash.
"""


@dataclass(frozen=True)
class Receipt:
    shop: str
    date: datetime.date
    total: float
    currency: Literal["EUR", "GBP", "USD"]
    paid_by: Literal["card", "cash"]


def circuit(rounds: deque[Conversation], model: Model) -> Pipeline[Conversation]:
    return (
        source_worker(rounds)
        | chat_completion(model, TOOLS)  # a gang: request | retry(send) | reply
        | relay_worker(finish_if_done)  # answered, or out of rounds
        | tool_execution(TOOLS)  # a gang: split | approve | execute | gather
        | requeue(rounds)  # an unfinished turn goes round again
        | filter_worker(is_finished)  # only a finished turn comes out
    ).splice(structured_output(Receipt))


AGENT = Agent(circuit, MODEL, SYSTEM_PROMPT, max_rounds=10)
