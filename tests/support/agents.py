"""The default circuit over any tools, for tests that run in this process."""

from my_agent.lyman.model import Model, chat_completion
from my_agent.lyman.pipeline import filter_worker, relay_worker, source_worker
from my_agent.lyman.runner import Agent, Runner
from my_agent.lyman.tools import tool_execution
from my_agent.lyman.turn import finish_if_done, is_finished, requeue


def agent_with(url, tools=(), system_prompt="", max_rounds=10, **settings):
    def circuit(rounds, model):
        return (
            source_worker(rounds)
            | chat_completion(model, tools)
            | relay_worker(finish_if_done)
            | tool_execution(tools)
            | requeue(rounds)
            | filter_worker(is_finished)
        )

    return Agent(circuit, Model(url, "m", **settings), system_prompt, max_rounds)


def runner_with(url, tools=(), *splices, **settings):
    return Runner(agent_with(url, tools, **settings), *splices)
