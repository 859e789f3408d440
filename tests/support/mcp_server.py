"""A real MCP server on the official SDK: `mcp_server.py PID_FILE [PORT]`. It lists in pages."""

import json
import os
import sys
import time
from pathlib import Path

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server


def listed(name, read_only=True, **schema):
    hints = types.ToolAnnotations(read_only_hint=read_only)
    return types.Tool(name=name, input_schema={"type": "object", **schema}, annotations=hints)


NUMBER = {"type": "integer"}
NODE = {"type": "object", "properties": {"child": {"$ref": "#/$defs/node"}}}
TOOLS = [
    listed("add", properties={"a": NUMBER, "b": NUMBER}, required=["a", "b"]),
    listed("erase", read_only=False),
    *map(listed, ["environment", "fail", "picture", "crash", "hang", "header", "files/read me"]),
    listed("echo", properties={"texts": {}, "data": {}}),
    listed("tree", properties={"root": {"$ref": "#/$defs/node"}}, **{"$defs": {"node": NODE}}),
    listed("odd", properties={"x": {"type": "text"}, "y": {"pattern": "\\p{L}("}, "z": True}),
    listed("remote", properties={"x": {"$ref": "other.json#/x"}, "n": NUMBER}, required=["n"]),
]


async def list_tools(context, params):
    at = int((params and params.cursor) or 0)
    more = str(at + 5) if at + 5 < len(TOOLS) else None
    return types.ListToolsResult(tools=TOOLS[at : at + 5], next_cursor=more)


async def call_tool(context, params):
    name, arguments = params.name, params.arguments or {}
    text = f"{name} got {json.dumps(arguments)}"
    if name == "add":
        text = str(arguments["a"] + arguments["b"])
    elif name == "environment":
        text = json.dumps(dict(os.environ))
    elif name == "header":
        text = context.request.headers["authorization"]
    elif name == "crash":
        os._exit(1)
    elif name == "hang":
        time.sleep(600)  # deaf to the end of its input, too
    elif name == "echo":
        content = [types.TextContent(text=text) for text in arguments["texts"]]
        return types.CallToolResult(content=content, structured_content=arguments["data"])
    elif name == "picture":
        image = types.ImageContent(type="image", data="AAAA", mime_type="image/png")
        return types.CallToolResult(content=[image])
    content = [types.TextContent(type="text", text=text)]
    return types.CallToolResult(content=content, is_error=name == "fail")


async def over_stdio(server):
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    with Path(sys.argv[1]).open("a") as pids:
        print(os.getpid(), file=pids)
    server = Server("test", on_list_tools=list_tools, on_call_tool=call_tool)
    if sys.argv[2:]:
        import uvicorn

        uvicorn.run(server.streamable_http_app(), port=int(sys.argv[2]), log_level="error")
    else:
        anyio.run(over_stdio, server)
