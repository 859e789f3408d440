"""OpenTelemetry spans for turns, model calls and tools, in the GenAI conventions.

The attribute names are spelled out, as the semantic-conventions package deprecates its constants.
"""

import sys
from copy import copy
from functools import cache
from logging import getLogger
from threading import Lock
from time import time_ns
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import context, trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from ..codec import JSON, decode
from ..conversation import Conversation, Usage
from ..host import setting
from ..host.secrets import encode_hidden
from ..model import Exchange, Send, text_in, thinking_of
from ..pipeline import Gang, Role, relay_worker, side_worker
from ..pipeline.stages import Spliceable
from ..roles import EXECUTE, RETRY, SEND
from ..scope import Circuit, Splice, inherited
from ..tools import Call
from ..trace.stages import AnyStage, with_each_stage

PACKAGE = __name__.partition(".")[0]
_PARAMS = (
    *("temperature", "top_p", "top_k", "max_tokens", "seed", "stream"),
    *("frequency_penalty", "presence_penalty"),
)
SPANS = Role("otel")
_IN_CHARGE = context.create_key("lyman.spans")
_setting_up = Lock()


def otel_spans(name: str = PACKAGE, *, content: bool = False) -> Splice:
    """A splice that makes OpenTelemetry spans for turns, requests and tool calls.

    With `content`, spans also hold messages, arguments, results and the text of errors.
    """

    def add_spans(circuit: Circuit) -> Circuit:
        if any(stage.role is SPANS for stage in circuit.stages):  # a sub-agent has its own
            return circuit
        spans = _Spans(name, content)

        def otel_begin(conversation: Conversation) -> None:
            """Opens the turn's span in its first round."""
            spans.begin(conversation)

        def in_hand_offs(stage: AnyStage) -> AnyStage:
            return spans.spliced(stage) if isinstance(stage, Gang) and stage.sealed else stage

        inherited(otel_begin, add_spans)
        begin = side_worker(otel_begin, role=SPANS, on_failure=spans.abort, tags=["live"])
        circuit = spans.spliced(with_each_stage(circuit, in_hand_offs))
        return circuit.starting_with(begin) | side_worker(spans.otel_end)

    return add_spans


class _Spans:
    """The open spans of one circuit. With no turn begun, as in a replay, it makes none."""

    def __init__(self, name: str, content: bool) -> None:
        self._name, self._content = name, content
        self._turn: Span | None = None
        self._tools: dict[str, tuple[Span, int]] = {}  # by call id, with the time that it began

    def spliced[S: Spliceable](self, stages: S) -> S:
        if stages.has(SEND):
            stages = stages.wrap(SEND, self.otel_chat)
        elif stages.has(RETRY):
            stages = stages.wrap(RETRY, self.otel_chat)
        if stages.has(EXECUTE):
            stages = stages.before(EXECUTE, relay_worker(self.otel_call))
            stages = stages.after(EXECUTE, side_worker(self.otel_result))
        return stages

    def _is_in_charge(self) -> bool:
        """An agent that was handed the turn may have spans of its own, and then makes them."""
        return self._turn is not None and context.get_value(_IN_CHARGE) is self

    def begin(self, conversation: Conversation) -> None:
        if self._turn is None:
            self._turn = _start("invoke_agent", self._name, {"gen_ai.agent.name": self._name})
            inside = context.set_value(_IN_CHARGE, self, trace.set_span_in_context(self._turn))
            self._outside = context.attach(inside)
            if event_id := conversation.data.get("event_id"):
                self._turn.set_attribute("lyman.event_id", str(event_id))

    def otel_end(self, turn: Conversation) -> None:
        """Closes the turn's span, with its outcome and tokens."""
        if span := self._turn:
            span.set_attributes({"lyman.outcome": str(turn.outcome), "lyman.rounds": turn.rounds})
            span.set_attributes(_tokens(turn.usage))
            if turn.outcome != "answered":
                self._fail(span, str(turn.outcome), turn.error)
            self._close(span)

    def abort(self, error: BaseException) -> None:
        if turn := self._turn:
            while self._tools:
                _, (span, _) = self._tools.popitem()
                self._fail(span, type(error).__name__, None)
                span.end()
            self._fail(turn, type(error).__name__, str(error))
            self._close(turn)

    def otel_chat(self, exchange: Exchange, send: Send) -> Exchange:
        """Puts a span around each request."""
        if not self._is_in_charge():
            return send(exchange)
        span = _start("chat", exchange.model.name, _request(exchange), SpanKind.CLIENT)
        if self._content:
            self._keep(span, "gen_ai.input.messages", [*map(_message, exchange.body["messages"])])
        with trace.use_span(span, True, record_exception=False, set_status_on_exception=False):
            try:
                sent = send(exchange)
            except BaseException as error:
                self._fail(span, type(error).__name__, str(error))
                raise
            if failure := sent.failure:
                self._fail(span, str(failure.status or failure.outcome), failure.message)
            elif reply := sent.reply:
                span.set_attributes(_tokens(reply.usage))
                span.set_attribute("gen_ai.response.finish_reasons", [reply.finish_reason])
                for name in {"id", "model"}.intersection(sent.response or ()):
                    span.set_attribute(f"gen_ai.response.{name}", str(sent.response[name]))
                output = {**_message(reply.message), "finish_reason": reply.finish_reason}
                self._keep(span, "gen_ai.output.messages", [output])
            return sent

    def otel_call(self, call: Call) -> Call:
        """Has the tool open its span as it starts, so that spans made inside it are its own."""
        if not self._is_in_charge() or call.name not in call.tools:
            return call

        def run(**arguments: Any) -> Any:  # on the tool's thread, whose context ends with it
            span, began = self._tool_span(call)
            self._tools[call.id] = span, began
            context.attach(trace.set_span_in_context(span))
            return call.tool.fn(**arguments)

        traced = copy(call.tool)
        traced.fn = run
        return call.replace(tools={**call.tools, call.name: traced})

    def otel_result(self, call: Call) -> None:
        """Closes the call's span. A call that did not run gets one of no length."""
        if not self._is_in_charge():
            return
        span, began = self._tools.pop(call.id) if call.id in self._tools else self._tool_span(call)
        self._keep(span, "gen_ai.tool.call.result", call.result)
        if call.failed:
            self._fail(span, "not_run" if call.seconds is None else "tool_error", call.result)
        span.end(min(began + int((call.seconds or 0) * 1e9), time_ns()))

    def _tool_span(self, call: Call) -> tuple[Span, int]:
        name = call.name if call.name in call.tools else "unknown"  # a made-up name is content
        about = {"gen_ai.tool.name": name, "gen_ai.tool.call.id": call.id}
        span = _start("execute_tool", name, {**about, "gen_ai.tool.type": "function"})
        self._keep(span, "gen_ai.tool.call.arguments", call.arguments)
        return span, time_ns()

    def _keep(self, span: Span, attribute: str, content: object) -> None:
        if self._content:
            text = encode_hidden(content).decode()
            span.set_attribute(attribute, decode(text) if isinstance(content, str) else text)

    def _fail(self, span: Span, kind: str, message: str | None) -> None:
        span.set_attribute("error.type", kind)  # the message may quote the user or the model
        said = decode(encode_hidden(message)) if self._content else None
        span.set_status(StatusCode.ERROR, said)

    def _close(self, turn: Span) -> None:
        self._turn = None
        context.detach(self._outside)
        turn.end()


def _start(operation: str, target: str, about: JSON, kind: SpanKind = SpanKind.INTERNAL) -> Span:
    attributes = {"gen_ai.operation.name": operation, **about}
    with _setting_up:  # threads that begin together must not each make a provider
        tracer = _tracer()
    return tracer.start_span(f"{operation} {target}", kind=kind, attributes=attributes)


def _request(exchange: Exchange) -> JSON:
    body, url = exchange.body, urlsplit(exchange.model.base_url)
    attributes = {
        "gen_ai.provider.name": "openai",  # which API it is, whoever serves it
        "gen_ai.request.model": exchange.model.name,
        "gen_ai.output.type": "json" if "response_format" in body else None,
        "server.address": url.hostname,
        "server.port": url.port or {"http": 80, "https": 443}.get(url.scheme),
        **{f"gen_ai.request.{name}": body.get(name) for name in _PARAMS},
    }
    return {name: value for name, value in attributes.items() if value is not None}


def _tokens(usage: Usage) -> dict[str, int]:
    counts = {"input": usage.prompt_tokens, "output": usage.completion_tokens}
    return {f"gen_ai.usage.{name}_tokens": count for name, count in counts.items() if count}


def _message(message: JSON) -> JSON:
    text = text_in(message)  # images are left out
    if message["role"] == "tool":
        parts = [{"type": "tool_call_response", "id": message["tool_call_id"], "response": text}]
    else:
        said = {"reasoning": thinking_of(message), "text": text}
        parts = [{"type": kind, "content": content} for kind, content in said.items() if content]
    for call in message.get("tool_calls", ()):
        parts.append({"type": "tool_call", "id": call["id"], **call["function"]})
    return {"role": message["role"], "parts": parts}


@cache
def _tracer() -> trace.Tracer:
    """From the program's own provider if it has set one, and else as the OTEL_* variables say."""
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        chosen = setting("OTEL_TRACES_EXPORTER")
        endpoint = any(setting(f"OTEL_EXPORTER_OTLP_{s}ENDPOINT") for s in ("", "TRACES_"))
        if chosen == "console":
            from opentelemetry.sdk.trace.export import ConsoleSpanExporter

            _export_to(ConsoleSpanExporter(out=sys.stderr))
        elif chosen == "otlp" or (endpoint and not chosen):
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

            _export_to(OTLPSpanExporter())
        elif chosen != "none":
            advice = "Set OTEL_EXPORTER_OTLP_ENDPOINT, or OTEL_TRACES_EXPORTER to console or none."
            getLogger("lyman").warning("otel_spans has nowhere to send its spans. %s", advice)
    return trace.get_tracer("lyman")


def _export_to(exporter: Any) -> None:
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create({"service.name": PACKAGE}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource)  # which sends what is left as the program ends
    provider.add_span_processor(BatchSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
