"""Scripted exchanges written from public bug reports, and responses captured from real servers."""

import json
from pathlib import Path

import pytest
from support.agents import runner_with
from support.server import Raw
from support.wire_tools import recording_tools

WIRE = Path(__file__).parent / "wire"
CASES = json.loads((WIRE / "cases.json").read_text())
ADD = ["add", {"a": 17, "b": 25}]


@pytest.mark.parametrize("flipped", [False, True], ids=["as-written", "other-transport"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, flipped, server, waits):
    for each in case["replies"]:
        server.play(*[Raw(each["body"], each["status"], each["type"])] * each.get("times", 1))
    tools, ran = recording_tools()

    turn = runner_with(server.url, tools, stream=case["streamed"] != flipped).ask(case["prompt"])

    expect = case["expect"]
    assert (turn.outcome, turn.answer) == (expect["outcome"], expect.get("answer"))
    assert sorted(ran, key=str) == sorted(expect["ran"], key=str)
    assert expect.get("error_has", "") in (turn.error or "")
    assert len(server.requests) == expect.get("requests", len(server.requests))
    for text in expect.get("tool_result_has", ()):
        assert text in server.requests[1]["messages"][-1]["content"]
    for text in expect.get("next_request_has", ()):
        assert text in json.dumps(server.requests[1])


# The outcome, text that the answer or the error holds, and the tools that run.
CAPTURES = {
    "hist_args_invalid": ("error", "arguments", []),
    "json_schema": ("answered", '"Paris"', []),
    "max_tokens_stream": ("truncated", "max_tokens", []),
    "overflow_history": ("overflow", "OLLAMA_CONTEXT_LENGTH", []),
    "overflow_single": ("overflow", "OLLAMA_CONTEXT_LENGTH", []),
    "text_stream": ("answered", "The capital of France is Paris", []),
    "tool_blocking": ("answered", "done", [ADD]),
    "tool_cut_blocking": ("truncated", "max_tokens", []),
    "tool_cut_stream": ("truncated", "max_tokens", []),
    "tool_multi_stream": ("answered", "done", [ADD, ["add", {"a": 3, "b": 4}]]),
    "tool_noargs_stream": ("answered", "done", []),
    "tool_stream": ("answered", "done", [ADD]),
    "llama/loading": ("answered", "done", []),
    "llama/unknown_model": ("answered", "Paris", []),
    "ollama/unknown_model": ("error", "model 'nope' not found", []),
}


@pytest.mark.parametrize(
    "path", sorted(WIRE.glob("captures/*/*.txt")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_capture(path, server, waits):
    outcome, text, runs = CAPTURES.get(path.stem) or CAPTURES[f"{path.parent.name}/{path.stem}"]
    head, _, body = path.read_text().partition("\n\n")
    response = Raw(body, int(head.split()[1]))
    server.play(*[response] * (3 if response.status >= 400 else 1))
    tools, ran = recording_tools()
    prompt = "The password is long. " * 1200 if "overflow" in path.stem else "go"

    turn = runner_with(server.url, tools, stream="stream" in path.stem).ask(prompt)

    assert turn.outcome == outcome
    assert text in (turn.answer or turn.error)
    assert sorted(ran, key=str) == runs
    if response.status == 200 and outcome != "overflow":
        assert turn.usage.completion_tokens > 0
