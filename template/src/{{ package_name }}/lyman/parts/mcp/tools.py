"""Tools from an MCP server, over stdio or streamable HTTP, through the official SDK.

Nothing is started, and the SDK is not imported, until the first request needs the tool list.
"""

import re
from collections.abc import Awaitable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from ...codec import JSON, decode, to_text
from ...codec.shapes import Shape, of_schema
from ...host import SetupError
from ...runner import Splice
from ...tools import Tool, ToolError, toolbox
from ...tools.definition import is_duration
from ..layers import more_tools
from .address import address_of
from .connection import Connection

if TYPE_CHECKING:
    from mcp import types

# Each thread builds its own circuit, and all of them share one connection to a server.
_connection = cache(Connection)


def mcp_tools(
    server: str | Sequence[str],
    *,
    allow: Collection[str] | None = None,
    confirm: Collection[str] | bool | None = None,
    prefix: str = "",
    env: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    timeout: float | None = 120.0,
) -> Splice:
    """A splice that offers the model the tools of an MCP server, given as a URL or a command.

    `allow` names the tools to offer, by default all. A tool needs approval unless the server marks
    it as read-only. `confirm` names more that do, or is True for all or False for none.
    """
    if isinstance(allow, str) or isinstance(confirm, str):
        raise SetupError('mcp_tools takes lists of names, such as allow=["read_file"].')
    if timeout is not None and not is_duration(timeout):
        raise SetupError("The timeout of mcp_tools must be seconds above 0, or None for no limit.")
    connection = _connection(address_of(server, env or {}, headers or {}), timeout)

    def as_tool(listed: types.Tool) -> Tool:
        def call(**arguments: Any) -> Awaitable[str]:
            return _result(connection, listed.name, arguments)

        read_only = bool(listed.annotations and listed.annotations.read_only_hint)
        return _RemoteTool(
            call,
            name=re.sub(r"[^\w.-]", "_", prefix + listed.name, flags=re.ASCII)[:128],
            description=listed.description or listed.title or listed.name,
            parameters=listed.input_schema,
            confirm=_needs_approval(listed.name, read_only, confirm),
            alone=not read_only,
            timeout=timeout,
        )

    @cache
    def tools() -> dict[str, Tool]:
        listed = {each.name: each for each in connection.tools()}
        named = [*(allow or ()), *(confirm if isinstance(confirm, Collection) else ())]
        if unknown := [name for name in named if name not in listed]:
            raise SetupError(
                f"The MCP server {connection.address.label} has no tool called {unknown[0]!r}. "
                f"Correct `allow` or `confirm`. It has: {', '.join(listed) or 'none'}."
            )
        return toolbox(as_tool(t) for name, t in listed.items() if allow is None or name in allow)

    offered = ", ".join(allow or ["all"])
    doc = f"Offers the tools of the MCP server {connection.address.label}: {offered}."
    return more_tools(f"mcp_{prefix.strip('_.-') or 'tools'}", doc, tools, "connects")


def _needs_approval(name: str, read_only: bool, confirm: Collection[str] | bool | None) -> bool:
    if isinstance(confirm, bool):
        return confirm
    return not read_only or name in (confirm or ())


class _RemoteTool(Tool):
    """A schema that cannot be enforced here is no reason to stop: its server checks it too."""

    @cached_property
    def shape(self) -> Shape:
        schema = self._parameters or {}
        with suppress(TypeError):
            return of_schema(schema)
        return Shape(_outline(schema), dict, typed=False)


def _outline(schema: JSON) -> JSON:
    """Each parameter, with as much of its own schema as a model's server can take."""
    fields, required = schema.get("properties"), schema.get("required")
    definitions: JSON = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    terms = f", given {to_text(definitions)}" if definitions else ""
    properties: JSON = {}
    for name, field in fields.items() if isinstance(fields, dict) else ():
        try:
            properties[name] = of_schema({**definitions, **field}).exact
        except TypeError:
            properties[name] = {"description": f"JSON that fits {to_text(field)}{terms}"}
    needed = [name for name in properties if isinstance(required, list) and name in required]
    outline: JSON = {"type": "object", "properties": properties, "required": needed}
    return {**outline, "additionalProperties": True}


async def _result(connection: Connection, name: str, arguments: JSON) -> str:
    result = await connection.call(name, arguments)
    texts = [text for text in map(_text_of, result.content) if text]
    data = result.structured_content
    if data is not None and not _already_said(data, texts):
        texts.append(to_text(data))
    text = "\n".join(texts)
    if result.is_error:
        raise ToolError(text or f"{name} failed, and its server did not say why.")
    return text


def _already_said(data: Any, texts: list[str]) -> bool:
    """Most servers give their data as text too. The Python SDK's wrap it in a `result`."""
    values = list(map(_decoded, texts))
    if isinstance(data, dict) and data.keys() == {"result"} and texts:
        return data in values or data["result"] in (*texts, *values, texts, values)
    return data in values


def _decoded(text: str) -> Any:
    try:
        return decode(text)
    except ValueError:
        return text


def _text_of(block: Any) -> str:
    block = getattr(block, "resource", block)
    if hasattr(block, "text"):
        return str(block.text)
    what = " ".join(str(getattr(block, key, None) or "") for key in ("mime_type", "uri")).strip()
    return f"[Not text, so not shown: {what}]"
