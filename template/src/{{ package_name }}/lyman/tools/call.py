"""The item inside the tool gang: one call, and in time its result."""

from contextvars import ContextVar
from typing import Any, Self

from ..codec import JSON, Record
from ..conversation import CallStatus, Conversation
from ..host.secrets import hide
from ..scope import current_turn
from ..text import well_formed
from .definition import Tool, ToolError


class Call(Record, frozen=True):
    """One tool call, and in time its result. It is the item inside `tool_execution`.

    A call that has a result before it reaches `execute` does not run.
    """

    conversation: Conversation
    tools: dict[str, Tool]  # all that the model was offered
    id: str
    name: str
    arguments: str  # a JSON object, as the model wrote it
    approved: bool = False
    unapproved: bool = False  # it was denied only because there was nobody to ask
    result: str | None = None
    status: CallStatus = "ran"  # once it has a result
    started: float | None = None  # by time.monotonic(); None if the tool did not run
    seconds: float | None = None  # how long the tool ran
    traceback: str | None = None  # for you; the model sees only the result

    @property
    def tool(self) -> Tool:
        """The tool that is called. Raises ToolError if the model made the name up."""
        if self.name not in self.tools:
            names = ", ".join(self.tools) or "none"
            raise ToolError(f"There is no tool called {self.name!r}. The tools are: {names}.")
        return self.tools[self.name]

    @property
    def deps(self) -> Any:
        """What the caller gave this turn as `deps`, or else what the agent's `make_deps` gave."""
        return current_turn().deps

    @property
    def failed(self) -> bool:
        """Whether the result is an error."""
        return self.status != "ran"

    @property
    def needs_approval(self) -> bool:
        """Whether this is a call to a `confirm` tool on which nobody has decided yet."""
        undecided = self.result is None and not self.approved
        return undecided and self.name in self.tools and self.tool.confirm

    def checked_arguments(self) -> JSON:
        """What the tool would be called with. Raises ToolError if it could not be."""
        return self.tool.check(self.arguments)

    def checked(self) -> Self:
        """This call, with an error as its result if its tool or its arguments are wrong."""
        try:
            self.checked_arguments()
        except ToolError as error:
            return self.with_error(str(error))
        return self

    def with_result(self, result: str, status: CallStatus = "ran") -> Self:
        """Answer the call, which then does not run."""
        return self.replace(result=hide(well_formed(result)), status=status)

    def with_error(self, message: str, status: CallStatus = "failed") -> Self:
        """Answer the call with an error, which the model reads."""
        return self.with_result(f"Error: {message}", status)

    def with_decision(self, decision: object) -> Self:
        """True approves the call. Anything else denies it, and text is given as the reason."""
        if decision is True:
            return self.replace(approved=True)
        reason = f" The reason: {decision}" if isinstance(decision, str) and decision else ""
        return self.with_error(f"{self.name} was denied, and did not run.{reason}", "denied")


def approve(call: Call) -> Call:
    """Denies a call to a `confirm` tool, unless a worker before this one has approved it."""
    if not call.needs_approval:
        return call
    why = f"{call.name} needs approval, and there is nobody here to ask."
    return call.with_error(why, "denied").replace(unapproved=True)


running_call: ContextVar[Call] = ContextVar("running_call")


def current_call() -> Call:
    """Inside a tool: the call that it is serving, and through it `conversation` and `deps`."""
    try:
        return running_call.get()
    except LookupError:
        why = "No model has called this tool. In a test, call it inside `with given_deps(…)`."
        raise LookupError(why) from None
