"""The agent: its prompt, and the circuit that every shell runs. This file is yours."""

import os
from collections import deque
from dataclasses import dataclass

from .lyman.conversation import Conversation
from .lyman.model import Exchange, Model, chat_completion
from .lyman.parts.fallback import fallback
from .lyman.parts.structured import structured_output
from .lyman.pipeline import Pipeline, filter_worker, relay_worker, source_worker
from .lyman.runner import Agent
from .lyman.tools import tool_execution
from .lyman.turn import finish_if_done, is_finished, requeue
from .settings import MODEL
from .tools import TOOLS

SYSTEM_PROMPT = """\
You handle monitoring alerts. First call look_up_service with the service that the alert names.
Then reply with JSON: the team to page and its first step, exactly as the look-up gave them.
"""

# Another model on the same server. For one on another server, give fallback() a Model.
SPARE_MODEL = os.environ.get("SPARE_MODEL", "qwen3:4b")


@dataclass(frozen=True)
class Page:
    team: str
    first_step: str


def answer_after_one_look_up(exchange: Exchange) -> Exchange:
    """Offers tools in the first round only, or a small model repeats its calls for ever."""
    return exchange.with_body(tools=None) if exchange.conversation.rounds else exchange


def circuit(rounds: deque[Conversation], model: Model) -> Pipeline[Conversation]:
    return (
        source_worker(rounds)
        | chat_completion(model, TOOLS).after("request", relay_worker(answer_after_one_look_up))
        | relay_worker(finish_if_done)  # answered, or out of rounds
        | tool_execution(TOOLS)  # a gang: split | approve | execute | gather
        | requeue(rounds)  # an unfinished turn goes round again
        | filter_worker(is_finished)  # only a finished turn comes out
    ).splice(structured_output(Page), fallback(SPARE_MODEL))


AGENT = Agent(circuit, MODEL, SYSTEM_PROMPT, max_rounds=4)
