"""Decides on the calls to `@tool(confirm=True)` tools, which are otherwise denied.

tool_execution(TOOLS).before("approve", approval(my_approver))
"""

from collections.abc import Callable
from typing import Unpack

from ..pipeline import Worker, relay_worker
from ..pipeline.stages import Options
from ..tools import Call, ToolError

# True approves. Anything else denies, and text is the reason that the model is given.
Approver = Callable[[Call], bool | str | None]


def approval(approver: Approver, **options: Unpack[Options]) -> Worker[Call, Call]:
    """`approver` sees only valid calls, so `call.checked_arguments()` is safe to use in it."""

    def approval(call: Call) -> Call:
        """Asks the approver about each call that needs approval."""
        if not call.needs_approval:
            return call
        try:
            call.checked_arguments()
        except ToolError as error:
            return call.with_error(str(error))
        verdict = approver(call)
        if verdict is True:
            return call.replace(approved=True)
        reason = f" The reason: {verdict}" if isinstance(verdict, str) and verdict else ""
        return call.with_error(f"{call.name} was denied, and did not run.{reason}")

    return relay_worker(approval, **options)
