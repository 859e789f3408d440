"""The `mcp` extra: tools from MCP servers. This folder is the only importer of the SDK."""

from .tools import mcp_tools

__all__ = ["mcp_tools"]
