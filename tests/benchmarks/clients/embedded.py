"""A program with the agent inside it: `embedded.py WAY COUNT` prints how many it got."""

import asyncio
import sys

from my_agent import tools
from my_agent.agent import AGENT
from my_agent.lyman.conversation import Conversation
from my_agent.lyman.parts.approval import pause_for_approval
from my_agent.lyman.runner import Runner


def asking(turns):
    async def one_by_one():
        return [(await runner.ask_async("go")).answer for _ in range(turns)].count("done")

    runner = Runner(AGENT.from_env())
    return asyncio.run(one_by_one())


def streaming(tokens):
    return sum(event.kind == "text" for event in Runner(AGENT.from_env()).stream("go"))


def streaming_async(tokens):
    async def count():
        events = Runner(AGENT.from_env()).stream_async("go")
        return [event.kind async for event in events].count("text")

    return asyncio.run(count())


def pausing(turns):
    def pause_and_go_on():
        turn = Conversation.from_json(runner.ask("go").to_json())
        (waiting,) = turn.pending_tool_calls
        return runner.run(turn.with_decisions({waiting["id"]: True})).answer

    tools.work.confirm = True
    runner = Runner(AGENT.from_env(), pause_for_approval)
    return [pause_and_go_on() for _ in range(turns)].count("done")


WAYS = {way.__name__: way for way in (asking, streaming, streaming_async, pausing)}
print(WAYS[sys.argv[1]](int(sys.argv[2])))
