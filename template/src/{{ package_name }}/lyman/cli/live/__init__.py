"""`lyman doctor --live`: turns each probe of the server into a finding, with what would mend it."""

from collections import deque
from contextlib import suppress
from inspect import isroutine
from typing import NamedTuple

import click

from ...codec import decode
from ...model import (
    INLINE,
    THINKING_FIELDS,
    Model,
    context_window,
    is_name_of,
    list_models,
    read_text_calls,
    thinking_of,
    token_limit_field,
)
from ...parts.text_tools import text_tools
from ...runner import Agent
from ...text import one_line, printable
from .probes import add, ask, with_params

SMALL_WINDOW = 8192  # one tool result of the default size would nearly fill anything less
SLOW_START, SLOW_RATE = 10.0, 5.0  # in seconds, and in tokens a second
_COLOURS = {"ok": "green", "weak": "yellow", "FAIL": "red"}


class Finding(NamedTuple):
    said: str
    advice: str = ""  # there is some for each weakness


def examine(agent: Agent) -> bool:
    """Prints the findings. False if the model cannot be used at all."""
    model = agent.model
    if model.base_url == "demo":
        advice = "Set LYMAN_BASE_URL and LYMAN_MODEL to examine a real one."
        _show(Finding("server: this is the demo model, which is a script", advice))
        return True
    click.echo(printable(f"Examining {model.name} at {model.base_url}. This can take minutes."))
    limit = token_limit_field(model.params)
    model = with_params(model, **{limit: 64})
    first = ask(model, "Say hello.")  # this also loads the model, so the rest time it warm
    if first.reply is None:
        _show(Finding("server and model: no reply", first.turn.error or ""), "FAIL")
        return False
    _show(Finding(f"server: reachable, first reply in {first.seconds:.1f} s"))
    _show(_model(model))
    parts = _stock_in_use(agent)
    _show(_window(model, "context" in parts))
    _show(_thinking(first.reply.message))
    # Thinking may be cut before it shows, so a greeting that is too long counts as thinking.
    thinks = thinking_of(first.reply.message) or first.turn.outcome == "truncated"
    patient = with_params(model, **{limit: 2048 if thinks else 200})
    _show(_tool_calls(patient, parts))
    _show(_schema(patient, "structured" in parts))
    _show(_speed(model))
    return True


def _show(finding: Finding, mark: str = "") -> None:
    mark = mark or ("weak" if finding.advice else "ok")
    click.echo(f"{click.style(f'{mark:4}', fg=_COLOURS[mark])}  {one_line(finding.said, 500)}")
    for line in printable(finding.advice).splitlines():
        click.echo(f"        {line}")


def _stock_in_use(agent: Agent) -> set[str]:
    """The packages, modules and functions of lyman's that the circuit's stages come from."""
    with suppress(Exception):  # the offline checks have reported it
        functions = [stage.fn for _, stage in agent.circuit(deque(), agent.model).walk()]
        places = [f"{fn.__module__}.{fn.__name__}" for fn in functions if isroutine(fn)]
        return {name for place in places for name in place.partition(".lyman.")[2].split(".")}
    return set()


def _splice(purpose: str, module: str, call: str) -> str:
    return (
        f"{purpose}, add to agent.py:\n"
        f"  from .lyman.parts.{module} import {call.partition('(')[0]}\n"
        f"  ).splice({call})  # ends circuit(); one splice takes several parts"
    )


def _model(model: Model) -> Finding:
    names = list_models(model)
    if not names:
        return Finding(f"model: {model.name} answers; the server lists no models")
    if any(is_name_of(name.lower(), model.name.lower()) for name in names):
        return Finding(f"model: {model.name} is there")
    return Finding(
        f"model: the server answers, but has no {model.name}. It has: {', '.join(names[:20])}",
        f"Another model may be answering. Set LYMAN_MODEL={one_line(names[0])}",
    )


def _window(model: Model, fitted: bool) -> Finding:
    found = context_window(model)
    if found is None:
        purpose = "Look it up in the server's settings. Then, with that number for 4096"
        fitting = "" if fitted else _splice(purpose, "context", "fit_context(4096)")
        return Finding("context window: the server does not say", fitting)
    window, setting = found
    said = f"context window: {window} tokens"
    if fitted:
        said += f"; fit_context is spliced in, and must be given {window} or less"
    advice = [f"To raise it: {setting}"] if window < SMALL_WINDOW else []
    if not fitted and window < 4 * SMALL_WINDOW:
        purpose = "To keep long conversations within it"
        advice.append(_splice(purpose, "context", f"fit_context({window})"))
    return Finding(said, "\n".join(advice))


def _thinking(message: dict[str, object]) -> Finding:
    field = next((name for name in THINKING_FIELDS if message.get(name)), None)
    if field == INLINE:
        return Finding("thinking: inline, in the reply's text; lyman keeps it out of the answer")
    return Finding(f"thinking: in the `{field}` field" if field else "thinking: none seen")


def _tool_calls(model: Model, parts: set[str]) -> Finding:
    prompt = "Use the add tool to add 17 and 25."
    native = ask(model, prompt, tools=(add,))
    if native.called:
        return Finding("tool calls: native")
    is_unparsed = native.turn.outcome == "unparsed_call"
    if is_unparsed and "read_calls" in parts:
        read = ask(model, prompt, read_text_calls, tools=(add,))
        if read.called:
            return Finding("tool calls: written as text, and read_text_calls reads them")
    why = f"natively, {native.turn.error}" if native.turn.outcome == "error" else "no native call"
    if not ask(model, prompt, text_tools(), tools=(add,)).called:
        return Finding(
            f"tool calls: neither native nor as text ({why})",
            "If your agent needs tools, set LYMAN_MODEL to a model that is trained to call them.",
        )
    if "text_tools" in parts:
        return Finding("tool calls: as text only, and text_tools is spliced in")
    advice = _splice("To use them", "text_tools", "text_tools()")
    if is_unparsed:
        advice += "\nOr have the server parse them, as in vllm serve "
        advice += "--enable-auto-tool-choice --tool-call-parser NAME"
    return Finding(f"tool calls: as text only ({why})", advice)


def _schema(model: Model, spliced: bool) -> Finding:
    # The prompt does not hint at this value, so only enforcement can produce it.
    fields = {"zq": {"type": "string", "enum": ["kx7"]}}
    schema = {"type": "object", "properties": fields, "required": ["zq"]}
    asked = {"name": "probe", "schema": {**schema, "additionalProperties": False}}
    enforced = with_params(model, response_format={"type": "json_schema", "json_schema": asked})
    probe = ask(enforced, "Say hello.")
    with suppress(ValueError):
        if probe.reply and decode(probe.reply.message["content"]) == {"zq": "kx7"}:
            return Finding("schema: enforced")
    why = "response_format is ignored" if probe.reply else probe.turn.error
    if spliced:
        return Finding(f"schema: not enforced ({why}); structured_output checks it here")
    purpose = "If you need JSON, to check and repair it here"
    advice = _splice(purpose, "structured", "structured_output(YourType)")
    return Finding(f"schema: not enforced ({why})", advice)


def _speed(model: Model) -> Finding:
    probe = ask(model.replace(stream=True), "Write a long story about a lighthouse.")
    if probe.reply is None:
        advice = f'{probe.turn.error}\nTo go without, set "stream": False in params in settings.py.'
        return Finding("speed: not measured, as streaming failed", advice)
    if len(probe.arrivals) < 2:
        return Finding(f"speed: the reply came in one piece, after {probe.seconds:.2f} s")
    start, end = probe.arrivals[0], probe.arrivals[-1]
    tokens = probe.reply.usage.completion_tokens or len(probe.arrivals)
    rate = (tokens - 1) / max(end - start, 1e-6)
    said = f"speed: first token in {start:.2f} s, then {rate:.1f} tokens per second"
    if start < SLOW_START and rate > SLOW_RATE:
        return Finding(said)
    return Finding(
        said,
        "Put the model on the GPU (see `ollama ps`; llama-server -ngl 99), or set LYMAN_MODEL to "
        f"a smaller one.\nIf long prompts time out, set LYMAN_TIMEOUT={model.timeout * 3:.0f}",
    )
