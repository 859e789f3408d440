"""One MCP server's connection: opened on first use, and again if it is lost.

It lives on lyman's own event loop, whose end at exit stops the server's process.
"""

from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from logging import NullHandler, getLogger
from threading import Lock
from typing import TYPE_CHECKING, Any

from ...codec import JSON
from ...host import SetupError
from ...model import is_local
from ...tools import ToolError
from .address import Address

if TYPE_CHECKING:
    from mcp import Client, types
    from mcp.client import MCPMessage, SendNext

MAX_PAGES = 1000

# Or Python prints a traceback for each stray line that a server writes, such as a banner.
getLogger("mcp").addHandler(NullHandler())


class Connection:
    def __init__(self, address: Address, timeout: float | None) -> None:
        self.address = address
        self._seconds_to_start = None if timeout is None else max(timeout, 30)
        self._lock = Lock()
        self._open: tuple[Future[None], Client] | None = None
        self._tools: list[types.Tool] = []

    def tools(self) -> list[types.Tool]:
        """Raises SetupError if the server cannot be reached."""
        self._client()
        return self._tools

    async def call(self, name: str, arguments: JSON) -> types.CallToolResult:
        import asyncio

        from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

        from ...tools.portal import in_thread

        try:
            client = await in_thread(self._client)
            # Under `ask_async` this runs on the caller's loop, which is not the connection's.
            calling = client.call_tool(name, arguments)
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(calling, self._loop))
        except (ConnectionClosedError, SessionNotFoundError) as error:
            if (lost := self._open) and lost[1] is client:
                self._open = None
                lost[0].cancel()
            raise ToolError(
                f"The connection to the MCP server was lost ({error}), so {name} may or may not "
                "have taken effect. The next call will connect again."
            ) from error
        except (MCPError, SetupError) as error:
            raise ToolError(f"{name} failed: {error}") from error

    def _client(self) -> Client:
        from ...tools.portal import portal

        with self._lock:
            opened = self._open
            if opened is None or opened[0].done():
                try:
                    opened = self._open = portal().start_task(self._stay_connected)
                except Exception as error:
                    raise SetupError(self._explain(error)) from error
            return opened[1]

    async def _stay_connected(self, *, task_status: Any) -> None:
        """One task holds the connection, as the SDK must be left in the task that entered it."""
        import asyncio

        from mcp import Client

        self._loop = asyncio.get_running_loop()
        # Output schemas go unchecked: the tool has run, and the model can read any result.
        client = Client(self._transport(), middleware=[_type_schemas], validate_tool_results=False)
        async with asyncio.timeout(self._seconds_to_start) as starting, client:
            self._tools = await _all_pages(client)
            starting.reschedule(None)
            task_status.started(client)
            await asyncio.Future()  # until it is cancelled

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        from httpx2 import AsyncClient, AsyncHTTPTransport, Timeout
        from mcp.client.stdio import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        first, *rest = self.address.words
        if self.address.is_url:
            timeout = Timeout(30, read=None)  # a call has its tool's timeout
            # A client that is given a transport uses no proxy from the environment.
            direct = AsyncHTTPTransport() if is_local(first) else None
            http = AsyncClient(headers=self.address.headers, timeout=timeout, transport=direct)
            async with http, streamable_http_client(first, http_client=http) as streams:
                yield streams
        else:  # the SDK passes on only `env` and a few variables such as PATH, and so no API key
            command = StdioServerParameters(command=first, args=rest, env=dict(self.address.env))
            async with stdio_client(command) as streams:
                yield streams

    def _explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        why = "it did not answer in time" if isinstance(error, TimeoutError) else str(error)
        advice = "its URL and headers" if self.address.is_url else "that its command runs by itself"
        return (
            f"The MCP server {self.address.label} gave no tools: {why.rstrip('.') or repr(error)}. "
            f"Check {advice}."
        )


async def _type_schemas(message: MCPMessage[Any], send: SendNext) -> JSON:
    """The SDK refuses a whole list in which one schema lacks its type, as `{}` does."""
    result = await send(message)
    if message.method == "tools/list":
        for tool in result.get("tools", ()):
            tool["inputSchema"] = {**(tool.get("inputSchema") or {}), "type": "object"}
    return result


async def _all_pages(client: Client) -> list[types.Tool]:
    tools, cursor = [], None
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise ValueError(f"its list of tools had not ended after {MAX_PAGES} pages")
