"""The floor: a bare httpx loop, which checks nothing and loads no certificates."""

import json

import httpx
import job

FIELDS = {"size": {"type": "integer"}, "sleep": {"type": "number"}}
TOOL = {"name": "work", "parameters": {"type": "object", "properties": FIELDS}}
client = httpx.Client(base_url=job.URL, verify=False, trust_env=False, timeout=60)


def ask():
    messages = [{"role": "system", "content": job.PROMPT}, {"role": "user", "content": "go"}]
    body = {
        "model": job.MODEL,
        "messages": messages,
        "tools": [{"type": "function", "function": TOOL}],
    }
    if job.STREAM:
        with client.stream("POST", "/chat/completions", json={**body, "stream": True}) as response:
            for line in response.iter_lines():
                if line.startswith("data: {"):
                    for choice in json.loads(line[6:])["choices"]:
                        job.show(choice["delta"].get("content"))
        return ""
    while True:
        message = client.post("/chat/completions", json=body).json()["choices"][0]["message"]
        messages.append(message)
        if not message.get("tool_calls"):
            return message["content"]
        for call in message["tool_calls"]:
            result = job.work(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


job.on_threads(ask)
