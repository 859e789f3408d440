import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from my_agent.lyman.parts import otel
from my_agent.lyman.parts.fallback import fallback
from my_agent.lyman.parts.otel import otel_spans
from my_agent.lyman.parts.subagent import consult, hand_off, subagent
from my_agent.lyman.pipeline import relay_worker, side_worker
from my_agent.lyman.replay import assert_replays
from my_agent.lyman.runner import Runner
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from support.server import call, error, reply
from support.traces import echoing, first, recording, spliced


@pytest.fixture
def spans(monkeypatch):
    """The finished spans. A process can set its global provider only once, so this sets none."""
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(otel.trace, "get_tracer_provider", lambda: provider)
    otel._tracer.cache_clear()
    yield exporter.get_finished_spans
    otel._tracer.cache_clear()


def family(spans):
    names = {span.context.span_id: span.name for span in spans}
    return [(span.name, span.parent and names[span.parent.span_id]) for span in spans]


def test_a_planted_agent_sends_its_spans_to_a_collector_before_it_exits(project, server):
    received = ExportTraceServiceRequest()

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            received.MergeFromString(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    project.edit("agent.py", "from .settings", "from .lyman.parts.otel import *\nfrom .settings")
    project.edit("agent.py", "whole turn\n    )", "whole turn\n    ).splice(otel_spans())")
    server.play(reply("", call("current_time")), "Noon.")
    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{collector.server_port}"
        done = project.run("script", "time?", OTEL_EXPORTER_OTLP_ENDPOINT=url, no_proxy="*")
        collector.shutdown()
    assert (done.stdout, done.stderr) == ("Noon.\n", "")
    names = [s.name for r in received.resource_spans for s in r.scope_spans[0].spans]
    assert names == ["chat m", "execute_tool current_time", "chat m", "invoke_agent my_agent"]
    assert "my_agent" in str(received.resource_spans[0].resource)
    assert "nowhere to send" in project.run("script", "hi").stderr


def test_spans_follow_the_conventions_and_hold_no_content(server, spans):
    calls = call("echo", text="private"), call("private")
    server.play(error(400, "private"), reply("private", *calls, usage=(30, 4)), "private")
    agent = echoing(server.url, system_prompt="private", params={"temperature": 0.5})
    Runner(agent, otel_spans("triage"), fallback("big")).ask("private")
    refused, chat, used, made_up, _, turn = spans()
    assert family(spans())[:4] == [
        (name, "invoke_agent triage")
        for name in ("chat m", "chat big", "execute_tool echo", "execute_tool unknown")
    ]
    assert refused.attributes["error.type"] == "400" and not refused.status.is_ok
    assert chat.kind.name == "CLIENT" and chat.attributes["server.port"] == server.port
    assert chat.attributes["gen_ai.request.temperature"] == 0.5
    assert chat.attributes["gen_ai.response.finish_reasons"] == ("tool_calls",)
    assert chat.end_time < used.start_time < used.end_time < turn.end_time
    assert used.status.is_ok and made_up.attributes["error.type"] == "not_run"
    assert turn.attributes["gen_ai.usage.input_tokens"] == 30
    assert turn.attributes["lyman.outcome"] == "answered"
    assert "private" not in "".join(span.to_json() for span in spans())
    used_names = {name for span in spans() for name in span.attributes if "gen_ai" in name}
    assert used_names <= {v for v in vars(gen_ai_attributes).values() if isinstance(v, str)}


def test_content_is_kept_on_request_but_never_the_key(server, spans):
    server.play(reply("", call("echo", text="hi"), reasoning="Is it sk-secret?"), "sk-secret")
    Runner(echoing(server.url, api_key="sk-secret"), otel_spans(content=True)).ask("Go.")
    asked, used, second, _ = (span.attributes for span in spans())
    [output] = json.loads(asked["gen_ai.output.messages"])
    assert [part["type"] for part in output["parts"]] == ["reasoning", "tool_call"]
    assert used["gen_ai.tool.call.result"] == "hi"
    assert "[API key]" in second["gen_ai.output.messages"]
    _, question, _, result = json.loads(second["gen_ai.input.messages"])
    assert question == {"role": "user", "parts": [{"type": "text", "content": "Go."}]}
    assert result["parts"][0]["type"] == "tool_call_response"
    assert "sk-secret" not in "".join(span.to_json() for span in spans())


def test_a_sub_agent_is_inside_its_tool_and_threads_do_not_mix(server, spans):
    inner = spliced(echoing(server.url), otel_spans("inner"))
    runner = Runner(echoing(server.url), subagent(inner, name="ask"), otel_spans("outer"))
    server.default = lambda body: (
        reply("", call("ask", task="t")) if body["messages"][-1]["content"] == "q" else "done"
    )
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(runner.ask, ["q"] * 8))
    traces = {span.context.trace_id for span in spans()}
    assert len(traces) == 8
    for each in traces:
        assert family([span for span in spans() if span.context.trace_id == each])[1:4] == [
            ("chat m", "invoke_agent inner"),
            ("invoke_agent inner", "execute_tool ask"),
            ("execute_tool ask", "invoke_agent outer"),
        ]


def test_an_interrupted_turn_ends_its_span_and_the_next_starts_afresh(server, spans):
    def interrupt(conversation):
        if len(server.requests) == 1:
            raise KeyboardInterrupt

    stop = side_worker(interrupt)
    runner = Runner(echoing(server.url), otel_spans(), lambda c: c.after("reply", stop))
    with pytest.raises(KeyboardInterrupt):
        runner.ask("a")
    runner.ask("b")
    _, stopped, _, second = spans()
    assert stopped.attributes["error.type"] == "KeyboardInterrupt"
    assert second.parent is None and second.status.is_ok


def test_a_replay_makes_no_spans(server, spans, tmp_path):
    agent = spliced(echoing(server.url), otel_spans())
    server.play(reply("", call("echo", text="a")))
    recording(agent, tmp_path / "run.jsonl").ask("q")
    assert_replays(agent, tmp_path / "run.jsonl")
    assert len(spans()) == 4


@pytest.mark.parametrize("its_own", [[], [otel_spans("inner")]], ids=["with none", "with its own"])
@pytest.mark.parametrize("stage", [hand_off, lambda agent: consult(agent, "view")])
def test_each_request_of_an_agent_inside_has_one_span(server, spans, stage, its_own):
    inner = spliced(echoing(server.url), *its_own)
    mine = [first(relay_worker(lambda item: item, name=name)) for name in ("send", "execute")]
    agent = spliced(echoing(server.url), first(stage(inner)), *mine, otel_spans("outer"))
    server.play(reply("", call("echo", text="a")))
    assert Runner(agent).ask("q").answer == "done"
    names = [span.name for span in spans()]
    assert names.count("chat m") == len(server.requests) and names.count("execute_tool echo") == 1
    assert len({span.context.trace_id for span in spans()}) == 1
