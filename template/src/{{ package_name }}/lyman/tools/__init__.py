"""Functions that the model may call: their schemas, their checks and their execution."""

from .call import Call, current_call
from .definition import Tool, ToolError, tool, toolbox
from .gang import tool_execution, watch_calls
from .gate import running_tools, wait_for_tools

__all__ = [
    "Call",
    "Tool",
    "ToolError",
    "current_call",
    "running_tools",
    "tool",
    "tool_execution",
    "toolbox",
    "wait_for_tools",
    "watch_calls",
]
