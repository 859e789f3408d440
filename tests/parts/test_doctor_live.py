import pytest
from my_agent.lyman.cli.live import examine
from my_agent.lyman.model import read_text_calls
from my_agent.lyman.parts.context import fit_context
from my_agent.lyman.parts.structured import structured_output
from my_agent.lyman.parts.text_tools import text_tools
from support.agents import agent_with
from support.parts import END_OF_CIRCUIT, turn_of
from support.planting import free_port
from support.server import call, error, reply

WRITTEN = '<tool_call>{"name": "add", "arguments": {"a": 17, "b": 25}}</tool_call>'
OLLAMA = {"/api/ps": {"models": [{"name": "m:latest", "context_length": 4096}]}}


def model(native=None, text="I cannot.", schema='{"zq": "kx7"}', chat="Hello there, friend."):
    def respond(body):
        if "tools" in body:
            return native or reply("", call("add", a=17, b=25))
        if "<tools>" in body["messages"][0]["content"]:
            return text
        return schema if "response_format" in body else chat

    return respond


@pytest.fixture
def report(server, capsys):
    def report(*parts, **abilities):
        server.default, plain = model(**abilities), agent_with(server.url)
        assert examine(plain.replace(circuit=lambda *a: plain.circuit(*a).splice(*parts)))
        return capsys.readouterr().out

    return report


def test_an_able_server_needs_no_splice(report, server):
    server.routes["/v1/models"] = {"data": [{"id": "m", "max_model_len": 131072}]}
    said = report()
    for finding in (
        "m is there",
        "131072 tokens",
        "calls: native",
        "schema: enforced",
        "per second",
    ):
        assert finding in said
    assert ".splice(" not in said


@pytest.mark.parametrize(
    ("routes", "setting"),
    [
        (OLLAMA, "OLLAMA_CONTEXT_LENGTH"),
        ({"/props": {"default_generation_settings": {"n_ctx": 4096}}}, "llama-server -c"),
        ({"/api/v0/models": {"data": [{"id": "m", "loaded_context_length": 4096}]}}, "LM Studio"),
        ({}, "does not say"),
    ],
)
def test_the_window_comes_with_its_setting_and_splice(routes, setting, report, server):
    server.routes |= routes
    said = report()
    assert setting in said and ".splice(fit_context(4096))" in said


@pytest.mark.parametrize(
    ("abilities", "expected"),
    [
        ({"native": error(400, "no tools"), "text": WRITTEN}, ".splice(text_tools())"),
        ({"native": WRITTEN, "text": WRITTEN}, "--tool-call-parser"),
        ({"native": "42"}, "neither native nor as text"),
        ({"schema": "Hello."}, ".splice(structured_output("),
        ({"schema": error(400, "unknown field")}, "not enforced (The server answered 400"),
        ({"chat": "<think>Hm.</think>Hello."}, "thinking: inline"),
        ({"chat": reply("", reasoning="Hm, hm.", finish="length")}, "`reasoning` field"),
    ],
)
def test_findings(abilities, expected, report):
    assert expected in report(**abilities)


def test_parts_that_are_there_already_are_not_advised(report, server):
    server.routes |= OLLAMA
    parts = text_tools(), fit_context(4096), structured_output(int)
    assert ".splice(" not in report(*parts, native="42", text=WRITTEN, schema="Hello.")


def test_calls_as_text_are_no_weakness_in_a_circuit_that_reads_them(report):
    assert "ok    tool calls: written as text" in report(read_text_calls, native=WRITTEN)


def test_a_server_that_answers_to_any_name_is_pointed_out(report, server):
    server.routes["/v1/models"] = {"data": [{"id": "other\x1b[2J"}]}
    said = report()
    assert "LYMAN_MODEL=other" in said and "\x1b[2J" not in said


def test_no_server_or_no_model_fails(server, capsys, waits):
    server.default = error(404, "not found")
    server.routes["/v1/models"] = {"data": [{"id": "other"}]}
    assert not examine(agent_with(f"http://127.0.0.1:{free_port()}/v1"))
    assert not examine(agent_with(server.url))
    said = capsys.readouterr().out
    assert "Nothing answers" in said and "It has: other" in said


def test_the_printed_lines_mend_a_planted_agent(project, server):
    server.default = model(native=error(400, "no tools"), text=WRITTEN)
    done = project.lyman("doctor", "--live")
    assert done.returncode == 0, done.stdout
    assert "current_time" not in str(server.requests)
    imported, spliced = [line.strip() for line in done.stdout.splitlines() if "text_tools" in line]

    project.edit("agent.py", "SYSTEM_PROMPT =", f"{imported}\nSYSTEM_PROMPT =")
    project.edit("agent.py", END_OF_CIRCUIT, END_OF_CIRCUIT[:-1] + spliced)

    server.play('<tool_call>{"name": "current_time"}</tool_call>', "Noon.")
    assert turn_of(project, "Time?")["answer"] == "Noon."


@pytest.mark.live
def test_a_real_server_is_examined(project, live):
    done = project.lyman("doctor", "--live", timeout=400, **live)
    assert done.returncode == 0, done.stdout
    assert "schema: enforced" in done.stdout and "tokens per second" in done.stdout
    assert "does not say" not in done.stdout
