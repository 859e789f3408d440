"""Talking to the model: the gang `request | retry(send) | reply`.

The rest of lyman imports from here, and never from the files inside.
"""

from .config import Model
from .exchange import Exchange, Unsent, on_delta
from .gang import chat_completion, preview, send_with
from .guards import calls_in_text, read_text_calls, stop_loops, with_text_calls
from .reply import Delta, Failure, Reply
from .retry import Send, retrying
from .wire.request import (
    joined,
    request_body,
    same_start,
    token_limit_field,
    wire_messages,
    without_streaming,
)
from .wire.response import RAISE_THE_WINDOW, completion, may_refuse_a_schema
from .wire.server import is_down, is_name_of, list_models, post, served_model
from .wire.text_calls import unfenced
from .wire.thinking import INLINE, THINKING_FIELDS, text_in, thinking_of
from .wire.transport import is_local
from .wire.window import context_window

__all__ = [
    "INLINE",
    "RAISE_THE_WINDOW",
    "THINKING_FIELDS",
    "Delta",
    "Exchange",
    "Failure",
    "Model",
    "Reply",
    "Send",
    "Unsent",
    "calls_in_text",
    "chat_completion",
    "completion",
    "context_window",
    "is_down",
    "is_local",
    "is_name_of",
    "joined",
    "list_models",
    "may_refuse_a_schema",
    "on_delta",
    "post",
    "preview",
    "read_text_calls",
    "request_body",
    "retrying",
    "same_start",
    "send_with",
    "served_model",
    "stop_loops",
    "text_in",
    "thinking_of",
    "token_limit_field",
    "unfenced",
    "wire_messages",
    "with_text_calls",
    "without_streaming",
]
