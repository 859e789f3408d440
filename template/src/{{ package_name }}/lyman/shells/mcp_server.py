"""Offers the agent as one tool to an MCP client, over stdio, through the official SDK."""

import asyncio
import sys
from argparse import ArgumentParser
from collections.abc import AsyncIterator
from contextlib import redirect_stdout
from typing import Annotated, Any, BinaryIO

from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from ..codec import to_text
from ..conversation import Conversation
from ..runner import Runner
from ..tools import Tool, ToolError, toolbox
from ..tools.portal import in_thread
from ..turn import result_of
from .command import log_to_stderr, take_stdin


def parse_arguments(description: str | None) -> None:
    """There are no options, but `--help` should not wait for a client."""
    ArgumentParser(description=description).parse_args()


def serve(runner: Runner, *, name: str, description: str) -> None:
    """Answers calls until the client closes stdin. Each is a turn in a fresh conversation."""

    async def ask(task: Annotated[str, "What to do, with all that is needed."]) -> Conversation:
        if not task.strip():
            raise ToolError("The task is empty.")
        return await runner.ask_async(task)

    (tool,) = toolbox([Tool(ask, name=name, description=description)]).values()
    log_to_stderr("%(levelname)s %(message)s")
    asyncio.run(_over_stdio(_server_for(tool)))


def _server_for(tool: Tool) -> Server[Any]:
    async def list_tools(context: Any, params: Any) -> types.ListToolsResult:
        schema = tool.shape.exact
        listed = types.Tool(name=tool.name, description=tool.description, input_schema=schema)
        return types.ListToolsResult(tools=[listed])

    async def call_tool(context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        """The SDK cancels this when the client does, and that stops the turn."""
        if params.name != tool.name:
            raise MCPError(types.INVALID_PARAMS, f"The only tool here is called {tool.name}.")
        try:
            turn = await tool.fn(**tool.check(to_text(params.arguments or {})))
        except ToolError as error:
            return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
        return _result(turn)

    return Server(tool.name, on_list_tools=list_tools, on_call_tool=call_tool)


async def _over_stdio(server: Server[Any]) -> None:
    lines: Any = _lines_of(take_stdin())
    async with stdio_server(lines) as (incoming, outgoing):  # it points descriptor 1 at stderr
        with redirect_stdout(sys.stderr):  # or a print would wait in the buffer until it is back
            await server.run(incoming, outgoing, server.create_initialization_options())


async def _lines_of(stdin: BinaryIO) -> AsyncIterator[str]:
    """The SDK's own reader cannot be cancelled, so Ctrl-C would wait for another line."""
    while line := await in_thread(stdin.readline):
        yield line.decode(errors="replace")


def _result(turn: Conversation) -> types.CallToolResult:
    answered = turn.outcome == "answered"
    text = (turn.answer or "") if answered else _failure(turn)
    return types.CallToolResult(
        content=[types.TextContent(text=text)],
        structured_content=turn.value if isinstance(turn.value, dict) else None,
        is_error=not answered,
        _meta={"lyman": result_of(turn)},
    )


def _failure(turn: Conversation) -> str:
    """The caller is a model, which must know what has been done before it tries again."""
    text = f"The agent did not answer ({turn.outcome}). {turn.error or ''}".strip()
    calls = ", ".join(f"{call['name']} ({call['status']})" for call in turn.tool_calls)
    return f"{text} Its tool calls: {calls}." if calls else text
