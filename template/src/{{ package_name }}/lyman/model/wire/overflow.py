"""Catches a server that cuts a prompt to fit its window and then answers as if it had not."""

import re
from contextlib import suppress

from ...codec import JSON, encode
from ..config import Model
from ..exchange import Exchange
from ..reply import Failure
from .failures import RAISE_THE_WINDOW
from .request import without_streaming
from .tally import Tally
from .thinking import split_parts
from .transport import look_up

# Each match takes at least one token in practically every tokenizer: a word, a number, or four
# CJK characters. Punctuation and white space, which can pack very tightly, count for nothing.
_CJK = "\u3040-\u9fff\uac00-\ud7af"
# A word runs on through all that is not ASCII, as Python's \w leaves out Indic vowel signs.
_PIECE = rf"[{_CJK}]{{1,4}}|[^\W\d_{_CJK}][^\s\0-@\[-`{{-~{_CJK}]*|\d+"
_MARK = "⟦first⟧"

_lengths = Tally(lambda message: len(split_parts(message.get("content"))[1]))
_pieces = Tally(lambda message: len(re.findall(_PIECE, split_parts(message.get("content"))[1])))


def catch_cut_prompt(exchange: Exchange) -> Exchange:
    """Fails with `overflow` if the server cut the prompt and answered all the same."""
    failure = _fewer_tokens_than_sent(exchange) or _cut_by_ollama(exchange)
    return exchange.with_failure(failure) if failure else exchange


def _fewer_tokens_than_sent(exchange: Exchange) -> Failure | None:
    """For any server: it counted fewer tokens than the prompt can possibly have."""
    counted = exchange.reply.usage.prompt_tokens if exchange.reply else 0
    if counted <= 0:
        return None
    # A count that is exactly a usual window size needs less proof.
    enough = counted + 16 if counted % 1024 == 0 else counted * 1.3 + 100
    messages = exchange.body.get("messages", [])
    if sum(_lengths(messages)) < 3 * enough:
        return None  # too little text to be worth counting
    least = sum(_pieces(messages))
    if least <= enough:
        return None
    return _overflow(f"it read {counted} tokens of a prompt that has {least} or more")


def _cut_by_ollama(exchange: Exchange) -> Failure | None:
    """Ollama can lose too little to show in the count, so ask it."""
    if not exchange.reply or exchange.response.get("system_fingerprint") != "fp_ollama":
        return None
    size = len(encode(exchange.body))  # no prompt has more tokens than this has bytes
    window = ollama_window(exchange.model) if size > 512 else None
    if not window or size < window:
        return None
    if exchange.reply.usage.prompt_tokens >= window:
        return _overflow(f"it cut the prompt to its window of {window} tokens")
    if _drops_the_first_message(exchange.model, exchange.body):
        return _overflow(f"it dropped the oldest messages to fit its window of {window} tokens")
    return None


def ollama_window(model: Model) -> int | None:
    """The window that Ollama has loaded the model with, in tokens."""
    names = (model.name.lower(), f"{model.name.lower()}:latest")
    with suppress(TypeError, LookupError, ValueError):
        for loaded in look_up(model, "../api/ps")["models"]:
            if loaded["name"].lower() in names:
                return int(loaded["context_length"])
    return None


def _drops_the_first_message(model: Model, body: JSON) -> bool:
    """Has Ollama render the prompt with a mark in that message. No token is generated."""
    messages = list(body["messages"])
    droppable = [at for at, message in enumerate(messages[:-1]) if message["role"] != "system"]
    if not droppable:
        return False
    content = (first := messages[droppable[0]])["content"]
    mark = _MARK if isinstance(content, str) else [{"type": "text", "text": _MARK}]
    messages[droppable[0]] = {**first, "content": mark + content}
    probe = without_streaming(body)
    probe |= {"messages": messages, "max_tokens": 1, "_debug_render_only": True}
    with suppress(TypeError, LookupError):
        rendered = look_up(model, "chat/completions", probe)
        return _MARK not in rendered["_debug_info"]["rendered_template"]
    return False


def _overflow(evidence: str) -> Failure:
    said = f"The prompt did not fit, and the server answered without part of it: {evidence}."
    return Failure(f"{said} {RAISE_THE_WINDOW}", "overflow")
