"""Catches a server that cuts a prompt to fit its window, and then answers as if it had not."""

import re
from contextlib import suppress

from ...codec import JSON, encode
from ..config import Model
from ..reply import Failure, Reply
from .request import joined, without_streaming
from .response import RAISE_THE_WINDOW, read_response
from .server import is_name_of, look_up, post
from .thinking import split_parts

# Each match takes at least one token in practically every tokenizer: a word, three digits, or four
# CJK characters. Punctuation and white space, which can pack very tightly, count for nothing.
_CJK = "\u3040-\u9fff\uac00-\ud7af"
# A word runs on through all that is not ASCII, as Python's \w leaves out Indic vowel signs.
_PIECE = rf"[{_CJK}]{{1,4}}|[^\W\d_{_CJK}][^\s\0-@\[-`{{-~{_CJK}]*|\d{{1,3}}"
_MARK = "⟦first⟧"
_SMALLEST_WINDOW = 256
# Ollama's num_keep is 4, or 24 for Llama 3, and one more where a token opens every prompt.
_KEPT_TOKENS = (4, 5, 24, 25)


def find_cut(model: Model, body: JSON, response: JSON, reply: Reply) -> Failure | None:
    """An `overflow`, if there is evidence that the model did not have all of the prompt."""
    counted = reply.usage.prompt_tokens
    if counted <= 0:
        return None
    # A count that is exactly a usual window size needs less proof.
    enough = counted + 16 if counted % 1024 == 0 else counted * 1.3 + 100
    texts = _texts(body)
    is_worth_counting = sum(map(len, texts)) >= 3 * enough or _is_lm_studio(response)
    least = len(re.findall(_PIECE, " ".join(texts))) if is_worth_counting else 0
    if least > enough:
        evidence = f"it read {counted} tokens of a prompt that has {least} or more"
    elif response.get("system_fingerprint") == "fp_ollama":
        evidence = _cut_by_ollama(model, body, reply)
    elif least > counted or _is_lm_studio(response):
        evidence = _cut_by_lm_studio(model, reply, least)
    else:
        return None
    said = f"The prompt did not fit, and the server answered without part of it: {evidence}."
    return Failure(f"{said} {RAISE_THE_WINDOW}", "overflow") if evidence else None


def _texts(body: JSON) -> list[str]:
    contents = [message.get("content") for message in body.get("messages", ())]
    return [each if type(each) is str else split_parts(each)[1] for each in contents]


def _cut_by_ollama(model: Model, body: JSON, reply: Reply) -> str:
    """Ollama has several ways to lose too little to show in the count."""
    counted = reply.usage.prompt_tokens
    size = len(encode(body))  # no prompt has more tokens than this has bytes
    if max(size, counted + reply.usage.completion_tokens) <= _SMALLEST_WINDOW:
        return ""
    loaded = _loaded_in_ollama(model)
    window = loaded.get("context_length")
    # On MLX models the window is a soft limit. Only they can count more than it holds.
    if not isinstance(window, int) or counted > window or loaded.get("format") == "safetensors":
        return ""
    halved = [window - (window - kept) // 2 for kept in _KEPT_TOKENS]
    if counted == window or (counted in halved and _counts_no_more(model, body, counted)):
        return f"it cut the prompt to {counted} tokens, for its window of {window} tokens"
    if size >= window and _drops_the_first_message(model, body):
        return f"it dropped the oldest messages to fit its window of {window} tokens"
    return _shifted(reply, window)


def _shifted(reply: Reply, window: int) -> str:
    total = reply.usage.prompt_tokens + reply.usage.completion_tokens
    if total <= window:
        return ""
    return f"with the reply it came to {total} tokens, in a window of {window} tokens"


def _counts_no_more(model: Model, body: JSON, counted: int) -> bool:
    """Whether a longer prompt gets the same count. If not, the count was so by chance."""
    *earlier, last = body["messages"]
    longer = {**last, "content": joined(last["content"], "One, two, three, four.")}
    probe = without_streaming(body) | {"messages": [*earlier, longer], "max_tokens": 1}
    response = post(model, "chat/completions", probe)
    second = response if isinstance(response, Failure) else read_response(response)
    return isinstance(second, Failure) or second.usage.prompt_tokens <= counted


def _drops_the_first_message(model: Model, body: JSON) -> bool:
    """Has Ollama render the prompt with a mark in that message. No token is generated."""
    messages = list(body["messages"])
    droppable = [at for at, message in enumerate(messages[:-1]) if message["role"] != "system"]
    if not droppable:
        return False
    first = messages[droppable[0]]
    mark = _MARK if isinstance(first["content"], str) else [{"type": "text", "text": _MARK}]
    messages[droppable[0]] = {**first, "content": mark + first["content"]}
    probe = without_streaming(body)
    probe |= {"messages": messages, "max_tokens": 1, "_debug_render_only": True}
    with suppress(TypeError, LookupError):
        rendered = look_up(model, "chat/completions", probe)
        return _MARK not in rendered["_debug_info"]["rendered_template"]
    return False


def _is_lm_studio(response: JSON) -> bool:
    fingerprint = response.get("system_fingerprint")
    return "stats" in response or (bool(fingerprint) and fingerprint == response.get("model"))


def _cut_by_lm_studio(model: Model, reply: Reply, least: int) -> str:
    """LM Studio takes out the middle of the prompt, before the reply or during it."""
    counted = reply.usage.prompt_tokens
    if max(least, counted + reply.usage.completion_tokens) <= _SMALLEST_WINDOW:
        return ""
    window = _listed_window(model, "../api/v0/models", "loaded_context_length")
    if not window:
        return ""
    if least > min(window, counted * 1.05):
        return f"it read {counted} tokens of {least} or more, for its window of {window} tokens"
    return _shifted(reply, window)


def context_window(model: Model) -> tuple[int, str] | None:
    """The window that the model is loaded with, and the setting that changes it."""
    if window := _loaded_in_ollama(model).get("context_length"):
        return window, "OLLAMA_CONTEXT_LENGTH=16384 ollama serve"
    with suppress(TypeError, LookupError, ValueError):
        if window := int(look_up(model, "../props")["default_generation_settings"]["n_ctx"]):
            return window, "llama-server -c 16384"
    if window := _listed_window(model, "models", "max_model_len"):
        return window, "vllm serve --max-model-len 16384"
    if window := _listed_window(model, "../api/v0/models", "loaded_context_length"):
        return window, "Context Length in LM Studio"
    return None


def _loaded_in_ollama(model: Model) -> JSON:
    with suppress(TypeError, LookupError, AttributeError):
        for loaded in look_up(model, "../api/ps")["models"]:
            if is_name_of(loaded["name"].lower(), model.name.lower()):
                return {**(loaded.get("details") or {}), **loaded}
    return {}


def _listed_window(model: Model, path: str, field: str) -> int | None:
    with suppress(TypeError, LookupError, ValueError):
        listed = {each["id"]: each for each in look_up(model, path)["data"]}
        return int(listed[model.name][field])
    return None
