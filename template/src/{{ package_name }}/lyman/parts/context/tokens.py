"""Estimates tokens with no tokenizer, erring high. The same text always gets the same count."""

import string

from ...codec import JSON, to_text
from ...model import text_in, thinking_of

PER_MESSAGE = 8  # the template's markers
PER_CALL = 20
PER_IMAGE = 1024

_CLASSES = {
    b"a": string.ascii_lowercase.encode(),
    b"A": string.ascii_uppercase.encode(),
    b"0": string.digits.encode(),
    b" ": b" ",
    b"u": bytes(range(128, 256)),
}
_CLASS_OF = b"".join(
    next((name for name, members in _CLASSES.items() if byte in members), b".")
    for byte in range(256)
)
# In hundredths of a token. Many tokenizers spend a token on each digit and on whatever touches
# it, and spell scripts that they hardly know byte by byte.
_COSTS = {b"a": 30, b"A": 70, b"0": 100, b" ": 15, b".": 90, b"u": 90}
_COSTS |= {b"0a": 90, b"0A": 30, b" 0": 90, b"aA": 90}


def tokens_in(text: str) -> int:
    classes = text.encode(errors="replace").translate(_CLASS_OF)
    return sum([classes.count(kind) * cost for kind, cost in _COSTS.items()]) // 100 + 1


def doubt_in(messages: list[JSON]) -> int:
    """By how much the estimate is too high for a tokenizer that knows the text's script."""
    text = "".join(map(text_in, messages))
    return (len(text.encode(errors="replace")) - len(text)) * 85 // 100


def shortened(text: str, tokens: int) -> str:
    """`text`, with as much taken out of its middle as brings it down to `tokens`."""
    kept, short = len(text) // 2, text
    while kept and (size := tokens_in(short)) > tokens:
        kept = max(0, kept * tokens // size - 1)
        short = f"{text[:kept]}\n…\n{text[len(text) - kept :]}"
    return short


def tokens_in_message(message: JSON) -> int:
    content, calls = message.get("content"), message.get("tool_calls", ())
    parts = content if isinstance(content, list) else []
    images = sum(part.get("type") != "text" for part in parts)
    texts = [
        text_in(message),
        *(call["function"]["name"] + call["function"]["arguments"] for call in calls),
        thinking_of(message),
    ]
    return PER_MESSAGE + PER_CALL * len(calls) + PER_IMAGE * images + tokens_in("".join(texts))


def tokens_in_tools(tools: list[JSON]) -> int:
    """The schemas, and the words with which a template or `text_tools` explains them."""
    return tokens_in(to_text(tools)) + 150 if tools else 0
