"""Talking to the model: the gang `request | send | reply`, with retry around `send`."""

from .config import Model
from .exchange import Exchange, on_delta
from .gang import chat_completion, send_with
from .reply import Delta, Failure, Reply
from .wire.request import wire_messages

__all__ = [
    "Delta",
    "Exchange",
    "Failure",
    "Model",
    "Reply",
    "chat_completion",
    "on_delta",
    "send_with",
    "wire_messages",
]
