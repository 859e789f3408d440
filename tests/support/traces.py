"""Agents that record a trace in this process."""

from pathlib import Path

from my_agent.lyman.runner import Runner
from my_agent.lyman.tools import tool

from .agents import agent_with

# Written by the first release, in version 1 of the format. Turn 1 is retried, and makes three
# calls at once. In turn 2 a call is denied with nobody to ask, and the model goes on.
RELEASED = Path(__file__).parents[1] / "iterate" / "released" / "trace.jsonl"


@tool
def echo(text: str) -> str:
    """Say it back."""
    return text


def spliced(agent, *splices):
    """`agent` with `splices` in its own circuit, as if they stood in agent.py."""
    return agent.splice(*splices)


def first(stage):
    """A splice that puts `stage` straight after the source."""
    return lambda circuit: circuit.starting_with(stage)


def recording(agent, path, *splices):
    return Runner(agent.replace(trace=str(path)), *splices)


def echoing(url, **settings):
    return agent_with(url, [echo], **{"system_prompt": "Be brief.", **settings})


def chat(runner, *texts):
    conversation = runner.agent.new_conversation()
    for text in texts:
        conversation = runner.run(conversation.with_user_message(text))
    return conversation
