"""What the model may call. Write a typed function with a docstring; add it to TOOLS."""

from datetime import datetime

from .lyman.tools import Tool, tool


@tool
def current_time() -> str:
    """Get the current local date and time."""
    return datetime.now().astimezone().strftime("%A %Y-%m-%d %H:%M:%S %Z")


TOOLS: list[Tool] = [current_time]
