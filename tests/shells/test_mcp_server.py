"""The SDK's own client, against a planted agent."""

import asyncio
import json
import signal
import sys

import pytest
from mcp import Client
from mcp.client.stdio import StdioServerParameters
from mcp.shared.exceptions import MCPError
from support.parts import splice_into
from support.planting import wait_until
from support.server import call, error, reply

TOOLS = """
import asyncio, pathlib, subprocess, sys

@tool
def noisy() -> str:
    print("noise", end="")
    subprocess.run([sys.executable, "-c", "import sys; print('more', sys.stdin.read())"])
    return "quiet"

@tool
async def slow() -> str:
    pathlib.Path("started").touch()
    try:
        await asyncio.sleep(600)
    finally:
        pathlib.Path("stopped").touch()
    return "late"

TOOLS += [noisy, slow]
"""


def talk(project, conversation, **variables):
    async def connected():
        command = StdioServerParameters(
            command=sys.executable,
            args=["-m", "my_agent.mcp_server"],
            env=project.env(**variables),
            cwd=project.root,
        )
        async with asyncio.timeout(300), Client(command) as client:
            return await conversation(client)

    return asyncio.run(connected())


def test_a_client_lists_calls_and_cancels(project, server):
    project.append("tools.py", TOOLS)

    async def conversation(client):
        (listed,) = (await client.list_tools()).tools
        assert (listed.name, listed.input_schema["required"]) == ("ask", ["task"])

        server.play(reply("", call("slow")))
        abandoned = asyncio.create_task(client.call_tool("ask", {"task": "wait"}))
        await asyncio.to_thread(wait_until, (project.root / "started").exists)
        server.play("Meanwhile, héllo.")
        answer = await client.call_tool("ask", {"task": "hi"})
        assert (answer.is_error, answer.content[0].text) == (False, "Meanwhile, héllo.")
        assert "wait" not in json.dumps(server.requests[-1]["messages"])
        abandoned.cancel()
        await asyncio.to_thread(wait_until, (project.root / "stopped").exists)

        server.play(reply("", call("noisy")), error(401, "who are you?"))
        failed = await client.call_tool("ask", {"task": "go"})
        assert failed.is_error and "noisy (ran)" in failed.content[0].text
        assert failed.meta["lyman"]["outcome"] == "error"

        for wrong in ({}, {"task": " "}, {"task": 5}, {"task": "a", "more": 1}):
            assert (await client.call_tool("ask", wrong)).is_error
        with pytest.raises(MCPError, match="called ask"):
            await client.call_tool("other", {"task": "go"})

    talk(project, conversation)
    assert len(server.requests) == 4


def test_a_value_is_structured_content(project, server):
    part = "from .lyman.parts.structured import structured_output"
    splice_into(project, "structured_output(dict[str, int])", part)
    server.play('{"boats": 2}')
    result = talk(project, lambda client: client.call_tool("ask", {"task": "count"}))
    assert result.structured_content == json.loads(result.content[0].text) == {"boats": 2}


def send(process, method, **fields):
    print(
        json.dumps({"jsonrpc": "2.0", "method": method, **fields}), file=process.stdin, flush=True
    )


@pytest.mark.parametrize(("stop", "code"), [(None, 0), (signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_stdout_holds_only_messages_and_the_end_stops_a_turn(stop, code, project, server):
    project.append("tools.py", TOOLS)
    server.play(reply("", call("noisy")), reply("", call("slow")))
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}}
    hello["clientInfo"] = {"name": "test", "version": "1"}

    with project.start("mcp_server") as process:
        try:
            send(process, "initialize", id=1, params=hello)
            assert json.loads(process.stdout.readline())["id"] == 1
            send(process, "notifications/initialized")
            send(process, "tools/call", id=2, params={"name": "ask", "arguments": {"task": "go"}})
            wait_until((project.root / "started").exists)
            if stop:
                process.send_signal(stop)
                process.wait(30)
            out, errors = process.communicate(timeout=60)
        finally:
            process.kill()

    assert all(json.loads(line)["jsonrpc"] for line in out.splitlines())
    assert "noise" in errors and "more" in errors and "Traceback" not in errors
    assert (project.root / "stopped").exists()
    assert process.returncode == code


@pytest.mark.live
def test_a_real_model_answers_a_client(project, live):
    task = {"task": "What time is it?"}
    result = talk(project, lambda client: client.call_tool("ask", task), **live)
    assert not result.is_error and result.content[0].text
