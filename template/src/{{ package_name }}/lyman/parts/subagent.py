"""Agents as parts of an agent: as a tool, as a stage to consult, or as one that takes the turn."""

from collections.abc import Callable
from functools import wraps
from typing import Annotated, Unpack
from weakref import WeakSet
from zlib import crc32

from ..codec import JSON
from ..conversation import Conversation
from ..model import Exchange
from ..pipeline import Gang, Worker, relay_worker
from ..pipeline.traits import name_of
from ..roles import REQUEST
from ..runner import Agent, Rounds, Runner, Splice
from ..scope import Scope, current_turn, why_unapproved
from ..tools import Tool, ToolError, current_call, toolbox
from ..tools.definition import ToolOptions
from ..turn import is_unfinished
from .layers import more_tools

Test = Callable[[Conversation], object]


class AgentTool(Tool):
    """A tool whose work is a turn of another agent."""

    def __init__(self, agent: Agent, **options: Unpack[ToolOptions]) -> None:
        self.runner = Runner(agent)
        # Its own rounds and timeouts bound it, and on a local model they take many minutes.
        options.setdefault("timeout", None)
        super().__init__(self.delegate, **options)
        self.shows = (self.runner.circuit.as_gang(self.description, name=self.name),)

    def delegate(self, task: Annotated[str, "What to do, with all the facts needed."]) -> str:
        """Hand a task to an assistant that cannot see this conversation."""
        fresh = self.runner.agent.new_conversation().replace(data=current_call().conversation.data)
        turn = self.runner.run(fresh.with_user_message(task))
        if turn.answer is None:
            raise ToolError(f"The sub-agent gave no answer ({turn.outcome}): {turn.error}")
        return turn.answer


def as_tool(agent: Agent, **options: Unpack[ToolOptions]) -> AgentTool:
    """`agent` as a tool, for a list of tools. The options are those of @tool."""
    return AgentTool(agent, **options)


def subagent(agent: Agent, **options: Unpack[ToolOptions]) -> Splice:
    """A splice that offers `agent` to the model as a tool.

    Give it a `name` and a `description`. The other options are those of `@tool`.
    """
    tool = as_tool(agent, **options)
    tools = toolbox([tool])
    doc = f"Offers a sub-agent on {agent.model.name} as the tool {tool.name}: {tool.description}"
    return more_tools(f"subagent_{tool.name}", doc, tools.copy, shows=tool.runner.circuit.stages)


def consult(
    agent: Agent,
    into: str,
    *,
    question: Callable[[Conversation], str] | None = None,
    when: Test = is_unfinished,
) -> Worker[Conversation, Conversation]:
    """A stage that asks `agent` once in each turn, and keeps its value or answer in `data[into]`.

    The agent reads what the user and the assistant have said so far, or else `question(turn)`.
    If it gives no answer, the turn ends with its outcome.
    """
    runner = Runner(agent)
    consulted: WeakSet[Scope] = WeakSet()

    def consult(conversation: Conversation) -> Conversation:
        goes_on_after_a_pause = conversation.decisions and into in conversation.data
        is_due = current_turn() not in consulted and not goes_on_after_a_pause
        consulted.add(current_turn())
        if not is_due:
            return conversation
        fresh = agent.new_conversation().replace(data=conversation.data)
        if question:
            turn = runner.run(fresh.with_user_message(question(conversation)))
        else:
            *earlier, last = filter(_is_dialogue, conversation.messages)
            turn = runner.run(fresh.with_messages(*earlier).with_next_turn(last))
        if turn.outcome == "paused":
            return conversation.finish("unapproved", why_unapproved(turn))
        if turn.outcome != "answered":
            why = f"The agent that was asked for {into!r} gave no answer. {turn.error}"
            return conversation.finish(turn.outcome or "error", why)
        return conversation.with_data(**{into: turn.answer if turn.value is None else turn.value})

    stage = relay_worker(consult, name=f"consult_{into}", when=_while_unfinished(when))
    stage.doc = f"Asks an agent on {agent.model.name}, and keeps what it says in data[{into!r}]."
    stage.shows = runner.circuit.stages
    return stage


def _is_dialogue(message: JSON) -> bool:
    return message["role"] in ("user", "assistant") and not message.get("tool_calls")


def hand_off(
    agent: Agent, *, when: Test = is_unfinished, name: str = "hand_off"
) -> Gang[Conversation, Conversation]:
    """A stage in which `agent` finishes the turn, with its history and its own prompt and tools."""
    prompt = agent.new_conversation().messages
    mark = f"{name} {name_of(when)} {crc32(agent.system_prompt.encode()):x}"

    def use_own_prompt(exchange: Exchange) -> Exchange:
        """Sends this agent's system prompt in place of the conversation's."""
        messages = exchange.body["messages"]
        history = messages[1:] if messages[0]["role"] == "system" else messages
        return exchange.with_body(messages=[*prompt, *history])

    def take_over(conversation: Conversation) -> Conversation:
        """Notes who has the turn, so that it comes back here after a pause."""
        if mark in conversation.handed_to:
            return conversation
        return conversation.replace(handed_to=[*conversation.handed_to, mark])

    @wraps(when)
    def is_its_turn(conversation: Conversation) -> object:
        return mark in conversation.handed_to if conversation.decisions else when(conversation)

    circuit = agent.circuit(Rounds(), agent.model).after(REQUEST, relay_worker(use_own_prompt))
    return circuit.starting_with(relay_worker(take_over)).as_gang(
        f"Hands the turn to an agent on {agent.model.name}.",
        name=name,
        when=_while_unfinished(is_its_turn),
    )


def _while_unfinished(test: Test) -> Test:
    @wraps(test)
    def passes(conversation: Conversation) -> object:
        return is_unfinished(conversation) and test(conversation)

    return passes
