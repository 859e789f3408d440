"""Sub-agents: another agent, with its own circuit, model and tools, as one tool of this one."""

from collections.abc import Awaitable
from contextvars import ContextVar
from threading import Event
from typing import Annotated, Unpack

from ..conversation import Conversation
from ..pipeline import relay_worker
from ..runner import Agent, Circuit, Runner, Splice
from ..tools import Tool, ToolError, current_call, toolbox
from ..tools.definition import ToolOptions
from .layers import more_tools

_abandoned: ContextVar[Event] = ContextVar("abandoned")


def subagent(agent: Agent, **options: Unpack[ToolOptions]) -> Splice:
    """Offers `agent` as a tool. Give it a `name` and a `description`; the options are @tool's."""
    tool = as_tool(agent, **options)
    tools = toolbox([tool])
    doc = f"Offers a sub-agent on {agent.model.name} as the tool {tool.name}: {tool.description}"
    return more_tools(f"subagent_{tool.name}", doc, lambda: tools)


def as_tool(agent: Agent, **options: Unpack[ToolOptions]) -> Tool:
    """The tool itself, for a list of tools."""
    runner = Runner(agent, _stoppable)

    def delegate(task: Annotated[str, "What to do, with all the facts needed."]) -> Awaitable[str]:
        """Hand a task to an assistant that cannot see this conversation."""
        fresh = agent.new_conversation().replace(data=current_call().conversation.data)
        return _answer(runner, fresh.with_user_message(task))

    # Its own rounds and timeouts bound it, and on a local model they take many minutes.
    options.setdefault("timeout", None)
    return Tool(delegate, **options)


async def _answer(runner: Runner, conversation: Conversation) -> str:
    """Async, because only such a tool learns of Ctrl-C or of its timeout."""
    from ..tools.portal import in_thread

    _abandoned.set(abandoned := Event())
    try:
        turn = await in_thread(lambda: runner.run(conversation))
    finally:
        abandoned.set()
    if turn.answer is None:
        raise ToolError(f"The sub-agent gave no answer ({turn.outcome}): {turn.error}")
    return turn.answer


def _stoppable(circuit: Circuit) -> Circuit:
    stop = relay_worker(stop_if_abandoned)
    return circuit.before("chat_completion", stop, every=True).after("reply", stop, every=True)


def stop_if_abandoned(conversation: Conversation) -> Conversation:
    """Ends a sub-agent's turn once nobody waits for it, so that it starts no more tools."""
    if _abandoned.get().is_set():
        return conversation.finish("error", "The call was abandoned.")
    return conversation
