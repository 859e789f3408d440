"""Agents that record a trace in this process."""

from my_agent.lyman.runner import Runner
from my_agent.lyman.tools import tool

from .agents import agent_with


@tool
def echo(text: str) -> str:
    """Say it back."""
    return text


def spliced(agent, *splices):
    """`agent` with `splices` in its own circuit, as if they stood in agent.py."""
    return agent.replace(circuit=lambda *given: agent.circuit(*given).splice(*splices))


def recording(agent, path, *splices):
    return Runner(agent.replace(trace=str(path)), *splices)


def echoing(url, **settings):
    return agent_with(url, [echo], **{"system_prompt": "Be brief.", **settings})


def chat(runner, *texts):
    conversation = runner.agent.new_conversation()
    for text in texts:
        conversation = runner.run(conversation.with_user_message(text))
    return conversation
