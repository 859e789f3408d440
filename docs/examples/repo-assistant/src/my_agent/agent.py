"""The agent: its prompt, and the circuit that every shell runs. This file is yours."""

from collections import deque

from .lyman.conversation import Conversation
from .lyman.model import Model, chat_completion
from .lyman.parts.context import fit_context
from .lyman.pipeline import Pipeline, filter_worker, relay_worker, source_worker
from .lyman.runner import Agent
from .lyman.tools import tool_execution
from .lyman.turn import finish_if_done, is_finished, requeue
from .settings import MODEL
from .tools import TOOLS

SYSTEM_PROMPT = "You help with the files of a repository. Use your tools, and answer briefly."

WINDOW = 4096  # the server's, in tokens; `lyman doctor --live` finds it


def circuit(rounds: deque[Conversation], model: Model) -> Pipeline[Conversation]:
    return (
        source_worker(rounds)
        | chat_completion(model, TOOLS)  # a gang: request | retry(send) | reply
        | relay_worker(finish_if_done)  # answered, or out of rounds
        | tool_execution(TOOLS)  # a gang: split | approve | execute | gather
        | requeue(rounds)  # an unfinished turn goes round again
        | filter_worker(is_finished)  # only a finished turn comes out
    ).splice(fit_context(WINDOW))


AGENT = Agent(circuit, MODEL, SYSTEM_PROMPT, max_rounds=10)
