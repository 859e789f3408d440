"""Finds the server's own words in an error, and decides what kind of failure it is."""

import re
from typing import Any

from ...codec import to_text
from ...text import clip
from ..reply import Failure

RAISE_THE_WINDOW = (
    "Shorten the input, or restart the server with a larger window: OLLAMA_CONTEXT_LENGTH=16384 "
    "for Ollama, -c for llama-server, --max-model-len for vLLM, Context Length in LM Studio."
)

_OVERFLOW = (
    r"exceed_context|context_length_exceeded|max_model_len|maximum (context|model) length"
    r"|(exceed|overflow|greater than|longer than|larger than).{0,60}context (size|length|window)"
    r"|context (size|length|window).{0,60}(exceed|not enough)|(prompt|input) (is )?too long"
)
_WORDS = ("error", "errors", "message", "detail", "msg", "error_msg", "error_message")
_LOADING = r"loading (the )?model|model (is )?(still |currently )?(loading|being loaded)"


def words_of(body: Any) -> str:
    """The message in an error body, wherever this server puts it."""
    if isinstance(body, list) and body:
        return clip("; ".join(map(words_of, body[:5])), 1000)
    if isinstance(body, dict):
        for key in _WORDS:
            if body.get(key) and body[key] is not True:
                return words_of(body[key])
    return clip(body.strip() if isinstance(body, str) else to_text(body), 1000)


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
    said = f"The server answered {status}" if status != 200 else "The server reported an error"
    message = f"{said}: {words_of(body) or '(no message)'}"
    whole = clip(to_text(body), 5000).lower()
    if status != 429 and re.search(_OVERFLOW, whole):
        return Failure(f"{message.rstrip('.')}. {RAISE_THE_WINDOW}", "overflow")
    if status == 200 and (code := re.search(r'"code":"?(\d{3})\b', whole)):
        status = int(code[1])
    # "error loading model" is how a model that will never load is reported.
    loading = (
        status in (200, 425, 503)
        and bool(re.search(_LOADING, whole))
        and not re.search(r"(error|fail\w*)( while)? loading", whole)
    )
    transient = loading or status in (408, 429) or status >= 500
    return Failure(message, status=status, transient=transient, loading=loading)
