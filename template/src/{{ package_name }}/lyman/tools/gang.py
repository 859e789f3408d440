"""A round's tool calls: `split | approve | execute | gather`."""

from collections.abc import Callable, Iterable

from ..conversation import Conversation
from ..pipeline import (
    Gang,
    freeze,
    gather_worker,
    group_worker,
    relay_worker,
    side_worker,
    splitter_worker,
)
from ..roles import APPROVE, EXECUTE, GATHER, SPLIT, TOOL_CALLS
from ..scope import Circuit
from ..turn import is_unfinished
from .call import Call, approve
from .definition import Tool, toolbox
from .execute import execute

_DROPPED = "Error: this call was dropped, and there is no result."


def tool_execution(tools: Iterable[Tool]) -> Gang[Conversation, Conversation]:
    """The gang that runs a round's calls.

    `split` hands on one `Call` at a time. `execute` waits until it has them all, so that it can run
    them side by side. `gather` is given the conversation that went in, and all of the results.
    """
    named = freeze(toolbox(tools))

    def split(conversation: Conversation) -> Iterable[Call]:
        """Makes an item of each call in the model's reply."""
        for made in conversation.pending_tool_calls:
            function = made["function"]
            call = Call(conversation, named, made["id"], function["name"], function["arguments"])
            if call.id in conversation.decisions:  # the turn was paused for it
                call = call.with_decision(conversation.decisions[call.id])
            yield call

    splitting = splitter_worker(split, role=SPLIT)
    splitting.offers = named.keys
    executing = group_worker(execute, role=EXECUTE)
    executing.shows = tuple(stage for tool in named.values() for stage in tool.shows)
    return Gang(
        splitting
        | relay_worker(approve, role=APPROVE)
        | executing
        | gather_worker(gather, role=GATHER),
        name="tool_execution",
        role=TOOL_CALLS,
        doc="Runs the tools that the model asked for.",
        fan_out=True,
        when=has_calls,
    )


def has_calls(conversation: Conversation) -> bool:
    return is_unfinished(conversation) and bool(conversation.pending_tool_calls)


def gather(conversation: Conversation, calls: list[Call]) -> Conversation:
    """Adds one result for each call that the model made, in its order."""
    failures = {call.id: call.status for call in calls if call.failed}
    conversation = conversation.with_statuses(failures)
    if waiting := _names(call for call in calls if call.status == "waiting"):
        return conversation.finish("paused", f"The turn waits for a decision on {waiting}.")

    conversation = _with_results(conversation, calls)
    if conversation.decisions:
        conversation = conversation.replace(decisions={})

    if unapproved := _names(call for call in calls if call.unapproved):
        return conversation.finish(
            "unapproved",
            f"{unapproved} needs approval, and there is nobody to ask, so it did not run. "
            "Splice in approval(…) or pause_for_approval, from lyman/parts/approval.py.",
        )
    return conversation


def _with_results(conversation: Conversation, calls: list[Call]) -> Conversation:
    """A call that a worker has filtered out gets a result too, as the server insists on one."""
    results = {call.id: call.result for call in calls if call.result is not None}
    made = [call["id"] for call in conversation.pending_tool_calls]
    dropped = [call_id for call_id in made if call_id not in results]
    conversation = conversation.with_statuses(dict.fromkeys(dropped, "not_run"))
    return conversation.with_tool_results({each: results.get(each, _DROPPED) for each in made})


def _names(calls: Iterable[Call]) -> str:
    return ", ".join(dict.fromkeys(call.name for call in calls))


def watch_calls(
    circuit: Circuit, on_call: Callable[[Call], object], on_result: Callable[[Call], object]
) -> Circuit:
    """`circuit` with a side worker for each call and one for each result, if it runs tools."""
    if not circuit.has(SPLIT):
        return circuit
    return circuit.after(SPLIT, side_worker(on_call)).before(GATHER, side_worker(on_result))
