"""Reads a response into one clean reply, or into a failure in the server's own words."""

import re
from typing import Any

from ...codec import JSON, to_text
from ...conversation import Usage
from ...host.secrets import hide
from ...text import clip
from ..reply import Failure, Reply
from .calls import OPAQUE_FIELDS, calls_in, clean_call
from .thinking import INLINE, THINKING_FIELDS, split_parts, split_tags

RAISE_THE_WINDOW = (
    "Shorten the input, or restart the server with a larger window: OLLAMA_CONTEXT_LENGTH=16384 "
    "for Ollama, -c for llama-server, --max-model-len for vLLM, Context Length in LM Studio."
)

# Finish reasons. Only those that say that the model ended its own reply are trusted. An empty
# one is that of a server, or a function in place of one, that never gives any.
_CALLED = ("tool_calls", "tool_call", "function_call", "tool_use")
_WHOLE = ("", "stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete", *_CALLED)
_CUT = r"length|max_\w*tokens|context_window|token_limit"
_MISSING = "missing"
BROKEN_OFF = Failure(
    "The server broke off the reply, and gave no finish reason. Ollama does so when a model "
    "repeats one token. Ask again, or reword the prompt."
)

_OVERFLOW = (
    r"exceed_context|context_length_exceeded|max_model_len|maximum (context|model) length"
    r"|(exceed|overflow|greater than|longer than|larger than).{0,60}context (size|length|window)"
    r"|context (size|length|window).{0,60}(exceed|not enough)|(prompt|input) (is )?too long"
)
# llama-server tells every request under way so, when together they fill the window.
_CROWDED = "context size has been exceeded"
_LOADING = r"loading (the )?model|model (is )?(still |currently )?(loading|being loaded)"
_WORDS = ("error", "errors", "message", "detail", "msg", "error_msg", "error_message")
_CAUSES = ("metadata", "raw", "cause", "reason", "details", "innererror", "inner_error")


def completion(content: str = "", *calls: JSON) -> JSON:
    """A response as a server would send it. Each call is a `name` with its `arguments`."""
    message = {"content": content, "tool_calls": [{"function": call} for call in calls]}
    return {"choices": [{"message": message, "finish_reason": "tool_calls" if calls else "stop"}]}


def read_response(response: Any) -> Reply | Failure:
    try:
        return failure_in(response) or _read(response)
    except AttributeError, LookupError, TypeError, RecursionError:
        problem = f"The server's reply is not a chat completion: {words_of(response)}"
        return Failure(problem, body=_kept(response))


def _read(response: JSON) -> Reply | Failure:
    choice = response["choices"][0]
    message = _clean_message(choice["message"])
    if choice["message"].get("refusal") and not message["content"]:
        return Failure(f"The model refused: {words_of(choice['message']['refusal'])}")
    reason = str(choice.get("finish_reason") or "").lower()
    if not reason and "system_fingerprint" in response:  # servers with that field give reasons
        reason = _MISSING
    usage = response.get("usage") or {}
    counts = [usage.get("prompt_tokens"), usage.get("completion_tokens")]
    spent = Usage(*[count if isinstance(count, int) else 0 for count in counts])
    return Reply(message, reason, spent, str(response.get("model") or ""))


def _clean_message(raw: JSON) -> JSON:
    thinking = {name: "".join(split_parts(raw.get(name))) for name in THINKING_FIELDS}
    in_parts, content = split_parts(raw.get("content"))
    in_tags, content = split_tags(content, thought_already=any([in_parts, *thinking.values()]))
    thinking[INLINE] += in_parts + in_tags
    thinking = {name: text for name, text in thinking.items() if text}
    message: JSON = {"role": "assistant", "content": content.lstrip("\n") if thinking else content}
    if calls := calls_in(raw):
        message["tool_calls"] = [clean_call(call) for call in calls]
    return message | thinking | {name: raw[name] for name in OPAQUE_FIELDS if raw.get(name)}


def why_not_whole(reply: Reply) -> Failure | None:
    """None only if the server vouches that the model finished its reply."""
    reason = reply.finish_reason
    if reason in _WHOLE:
        return None
    if re.search(_CUT, reason):
        advice = 'Raise "max_tokens" in settings.py, or the server\'s context window.'
        return Failure(f"The token limit cut the reply short. {advice}", "truncated")
    if reason == _MISSING:
        return BROKEN_OFF
    return Failure(f"The server broke off the reply: {clip(reason, 100)}.")


def lost_its_calls(reply: Reply) -> bool:
    """Whether the server announced calls, and sent only the words that led up to them."""
    return reply.finish_reason in _CALLED and bool(reply.message["content"].strip())


def failure_in(body: Any) -> Failure | None:
    """The error that a response or a streamed event carries, although its status was 200."""
    if isinstance(body, dict):
        if body.get("error"):
            return classify(body)
        if choices := body.get("choices"):
            return classify(choices[0]) if choices[0].get("error") else None
        if body.get("object") != "error" and not any(map(body.get, _WORDS)):
            return None
    return classify(body)


def classify(body: Any, status: int = 200) -> Failure:
    """Decides what kind of failure an error body tells of."""
    said = f"The server answered {status}" if status != 200 else "The server reported an error"
    failure = Failure(f"{said}: {words_of(body) or '(no message)'}", body=_kept(body))
    whole = clip(to_text(body), 5000).lower()
    if status != 429 and re.search(_OVERFLOW, whole):
        crowded = _CROWDED in whole
        failure = advised(failure, RAISE_THE_WINDOW)
        return failure.replace(outcome="overflow", transient=crowded, crowded=crowded)
    if status == 200 and (code := re.search(r'"code":"?(\d{3})\b', whole)):
        status = int(code[1])
    # "error loading model" is how a model that will never load is reported.
    loading = (
        status in (200, 425, 503)
        and bool(re.search(_LOADING, whole))
        and not re.search(r"(error|fail\w*)( while)? loading", whole)
    )
    transient = loading or status in (408, 429) or status >= 500
    return failure.replace(status=status, transient=transient, loading=loading)


def may_refuse_a_schema(failure: Failure) -> bool:
    """Whether this is how some server answers a `response_format` that it cannot enforce."""
    is_named = re.search(r"(?i)format|schema|grammar", failure.message)
    return failure.outcome == "error" and bool(is_named or failure.status in (400, 422, 501))


def advised(failure: Failure, advice: str) -> Failure:
    return failure.replace(message=f"{failure.message.rstrip('.')}. {advice}".strip())


def words_of(body: Any) -> str:
    """The message in an error body, wherever this server puts it, and any cause given with it."""
    found = dict.fromkeys(_words_in(body, depth=8))
    return clip(": ".join(found) if found or isinstance(body, str) else to_text(body), 1000)


def _words_in(value: Any, depth: int) -> list[str]:
    if isinstance(value, str):
        return [value.strip()] if value.strip() else []
    inner: list[Any] = []
    if isinstance(value, list) and depth:
        inner = value[:5]
    elif isinstance(value, dict) and depth:
        inner = [value.get(key) for key in (*_WORDS, *_CAUSES)]
    return [words for each in inner for words in _words_in(each, depth - 1)]


def _kept(body: Any) -> str:
    return hide(clip(body if isinstance(body, str) else to_text(body), 20_000))
