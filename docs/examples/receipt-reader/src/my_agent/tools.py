"""No tools, so every request carries the schema and the server can enforce it."""

from .lyman.tools import Tool

TOOLS: list[Tool] = []
