"""Functions that the model may call: their schemas, their checks and their execution."""

from .call import Call, current_call
from .definition import Tool, ToolError, tool, toolbox
from .gang import tool_execution

__all__ = ["Call", "Tool", "ToolError", "current_call", "tool", "tool_execution", "toolbox"]
