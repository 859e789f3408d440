"""A round's tool calls: `split | approve | execute | gather`."""

from collections.abc import Iterable

from ..conversation import Conversation
from ..pipeline import Gang, freeze, gather_worker, group_worker, relay_worker, splitter_worker
from .call import Call, approve
from .definition import Tool, toolbox
from .execute import execute


def tool_execution(tools: Iterable[Tool]) -> Gang[Conversation, Conversation]:
    """Workers spliced in between `split` and `gather` are handed one `Call` at a time."""
    named = freeze(toolbox(tools))

    def split(conversation: Conversation) -> list[Call]:
        """Makes an item of each call in the model's reply."""
        return [
            Call(conversation, named, c["id"], c["function"]["name"], c["function"]["arguments"])
            for c in conversation.pending_tool_calls
        ]

    return Gang(
        splitter_worker(split)
        | relay_worker(approve)
        | group_worker(execute)
        | gather_worker(gather),
        name="tool_execution",
        doc="Runs the tools that the model asked for.",
        fan_out=True,
        when=has_calls,
    )


def has_calls(conversation: Conversation) -> bool:
    return bool(conversation.pending_tool_calls)


def gather(conversation: Conversation, calls: list[Call]) -> Conversation:
    """Adds one result for each call that the model made, in its order."""
    results = {call.id: call.result for call in calls if call.result is not None}
    dropped = "Error: this call was dropped, and there is no result."
    return conversation.with_tool_results(
        {call["id"]: results.get(call["id"], dropped) for call in conversation.pending_tool_calls}
    )
