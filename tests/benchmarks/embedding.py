"""The interfaces through which another program uses the agent."""

import json
import subprocess
from functools import partial

import httpx
from bench import HERE, Cost, cpu_of_children


def in_a_program(bench, way, script, n):
    program = HERE.resolve() / "clients/embedded.py"
    cost, out = bench.run("python", program, way, n, script=script.format(n=n))
    assert int(out) == n
    return cost


def chat_body(**more):
    return {"model": "my-agent", "messages": [{"role": "user", "content": "go"}], **more}


def completions(bench, n):
    def ask_all(port):
        with httpx.Client(base_url=f"http://127.0.0.1:{port}/v1", trust_env=False) as http:
            replies = [http.post("/chat/completions", json=chat_body()).json() for _ in range(n)]
        return [reply["choices"][0]["message"]["content"] for reply in replies]

    cost, answers = bench.under_load("webhook", ask_all)
    assert answers == ["done"] * n
    return cost


def streamed_completion(bench, n):
    def ask(port):
        url = f"http://127.0.0.1:{port}/v1/chat/completions"
        return httpx.post(url, json=chat_body(stream=True), trust_env=False, timeout=60).text

    cost, text = bench.under_load("webhook", ask, script=f"deltas={n}")
    assert text.endswith("data: [DONE]\n\n") and text.count("ok ") == n - 1
    return cost


def mcp_calls(bench, n):
    command = [bench.bin / "python", "-m", "my_agent.mcp_server"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    before = cpu_of_children()
    with subprocess.Popen(command, env=bench.project.env(LYMAN_MODEL="deltas=1"), **pipes) as agent:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=agent.stdin, flush=True)
            return json.loads(agent.stdout.readline())["result"] if "id" in message else None

        client = {"name": "benchmark", "version": "1"}
        greeting = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        send(id=0, method="initialize", params=greeting)
        send(method="notifications/initialized")
        call = {"name": "ask", "arguments": {"task": "go"}}
        for number in range(1, n + 1):
            assert send(id=number, method="tools/call", params=call)["content"][0]["text"] == "done"
    return Cost(cpu_of_children() - before, 0, 0)


def embedding_rows(bench):
    program = partial(in_a_program, bench)
    return [
        ("`ask_async`, turns", 300, partial(program, "asking", "deltas=1")),
        ("`stream`, tokens", 3_000, partial(program, "streaming", "deltas={n}")),
        ("`stream_async`, tokens", 3_000, partial(program, "streaming_async", "deltas={n}")),
        ("Pausing, saving and going on, turns", 100, partial(program, "pausing", "rounds=1")),
        ("The OpenAI protocol, requests", 300, partial(completions, bench)),
        ("The same streamed, tokens", 3_000, partial(streamed_completion, bench)),
        ("The MCP server, calls", 100, partial(mcp_calls, bench)),
    ]
