"""Talking to the model: the gang `request | retry(send) | reply`.

The rest of lyman imports from here, and never from the files inside.
"""

from .config import Model
from .exchange import Exchange, on_delta
from .gang import chat_completion, preview, send_with
from .reply import Delta, Failure, Reply
from .retry import Send
from .wire.demo import completion
from .wire.overflow import ollama_window
from .wire.request import joined, wire_messages, without_streaming
from .wire.send import is_down, list_models, post
from .wire.tally import same_start
from .wire.text_calls import unfenced
from .wire.thinking import INLINE, THINKING_FIELDS, split_parts, thinking_of
from .wire.transport import is_local, look_up

__all__ = [
    "INLINE",
    "THINKING_FIELDS",
    "Delta",
    "Exchange",
    "Failure",
    "Model",
    "Reply",
    "Send",
    "chat_completion",
    "completion",
    "is_down",
    "is_local",
    "joined",
    "list_models",
    "look_up",
    "ollama_window",
    "on_delta",
    "post",
    "preview",
    "same_start",
    "send_with",
    "split_parts",
    "thinking_of",
    "unfenced",
    "wire_messages",
    "without_streaming",
]
