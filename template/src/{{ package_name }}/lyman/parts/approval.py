"""Decides on the calls to `@tool(confirm=True)` tools. With nobody to ask, a turn is `unapproved`.

tool_execution(TOOLS).before("approve", approval(my_approver))    # decide now
Runner(AGENT, pause_for_approval)                                 # decide later
"""

from collections.abc import Callable
from typing import Unpack

from ..pipeline import Options, Worker, group_worker, relay_worker
from ..roles import APPROVE, TOOL_CALLS
from ..runner import Circuit
from ..tools import Call

# True approves. Anything else denies, and text is the reason that the model is given.
Approver = Callable[[Call], bool | str | None]


def approval(approver: Approver, **options: Unpack[Options]) -> Worker[Call, Call]:
    """A stage to put before `approve`. It asks `approver` about each call that needs approval.

    `approver` returns True to approve, or else False or a reason. It sees only valid calls, so
    `call.checked_arguments()` is safe to use in it.
    """

    def approval(call: Call) -> Call:
        """Asks the approver about each call that needs approval."""
        call = _checked(call)
        return call.with_decision(approver(call)) if call.needs_approval else call

    return relay_worker(approval, **options)


def pause_for_approval(circuit: Circuit, when: Callable[[Call], object] | None = None) -> Circuit:
    """A splice: a turn that needs approval ends as `paused`, and `with_decisions` lets it go on."""
    if not circuit.has(TOOL_CALLS):
        return circuit

    def pause_for_approval(calls: list[Call]) -> list[Call]:
        """If any call needs a decision, none of the round's calls runs until the turn goes on."""
        calls = [_checked(call) for call in calls]
        undecided = [call for call in calls if call.needs_approval and (not when or when(call))]
        waiting = [c.with_result(f"{c.name} waits for a decision.", "waiting") for c in undecided]
        return waiting or calls

    return circuit.before(APPROVE, group_worker(pause_for_approval, tags=["pause"]))


def _checked(call: Call) -> Call:
    """Nobody is asked about a call that could not run. The model is told what is wrong with it."""
    return call.checked() if call.needs_approval else call
