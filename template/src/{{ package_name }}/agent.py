"""The agent: its prompt, and the circuit that every shell runs. This file is yours."""

from collections import deque

from .lyman.conversation import Conversation
from .lyman.model import Model, chat_completion, read_text_calls, stop_loops
from .lyman.pipeline import Pipeline, filter_worker, relay_worker, source_worker
from .lyman.runner import Agent
from .lyman.tools import tool_execution
from .lyman.turn import finish_if_done, is_finished, requeue
from .settings import MODEL
from .tools import TOOLS

SYSTEM_PROMPT = "You are a helpful assistant."


# A conversation flows down these stages once for each request to the model, and
# `rounds` is the queue that it comes from. A gang is several stages in one, and a
# splice adds to a gang or a pipeline.
def circuit(rounds: deque[Conversation], model: Model) -> Pipeline[Conversation]:
    return (
        source_worker(rounds)
        # A gang: request | retry(send) | reply. The splices mend a small model's slips.
        | chat_completion(model, TOOLS).splice(read_text_calls, stop_loops)
        | relay_worker(finish_if_done)  # answered, or out of rounds
        | tool_execution(TOOLS)  # a gang: split | approve | execute | gather
        | requeue(rounds)  # an unfinished turn goes round again
        | filter_worker(is_finished)  # so what comes out is one whole turn
    )


AGENT = Agent(circuit, MODEL, SYSTEM_PROMPT, max_rounds=10)
