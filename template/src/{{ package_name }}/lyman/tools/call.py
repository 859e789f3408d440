"""The item inside the tool gang: one call, and in time its result."""

from contextvars import ContextVar
from typing import Self

from ..codec import JSON, Record
from ..conversation import Conversation
from ..text import well_formed
from .definition import Tool, ToolError


class Call(Record, frozen=True):
    """A call that has a result before it reaches `execute` does not run."""

    conversation: Conversation
    tools: dict[str, Tool]  # all that the model was offered
    id: str
    name: str
    arguments: str  # a JSON object, as the model wrote it
    approved: bool = False
    result: str | None = None
    failed: bool = False
    seconds: float | None = None  # how long the tool ran; None if it did not
    traceback: str | None = None  # for you; the model sees only the result

    @property
    def tool(self) -> Tool:
        """Raises ToolError if the model made the name up."""
        if self.name not in self.tools:
            names = ", ".join(self.tools) or "none"
            raise ToolError(f"There is no tool called {self.name!r}. The tools are: {names}.")
        return self.tools[self.name]

    @property
    def needs_approval(self) -> bool:
        waiting = self.result is None and not self.approved
        return waiting and self.name in self.tools and self.tool.confirm

    def checked_arguments(self) -> JSON:
        """What the tool would be called with. Raises ToolError if it could not be."""
        return self.tool.check(self.arguments)

    def with_result(self, result: str) -> Self:
        return self.replace(result=well_formed(result), failed=False)

    def with_error(self, message: str) -> Self:
        return self.replace(result=well_formed(f"Error: {message}"), failed=True)


def approve(call: Call) -> Call:
    """Denies a call to a `confirm` tool, unless a worker before this one has approved it."""
    if call.needs_approval:
        return call.with_error(f"{call.name} needs approval, and there is nobody here to ask.")
    return call


running_call: ContextVar[Call] = ContextVar("running_call")


def current_call() -> Call:
    """Inside a tool: the call that it is serving, and through it the conversation."""
    return running_call.get()
