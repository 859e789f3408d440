"""What a tool returned, as the text that the model reads."""

from ..codec import to_text


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    try:
        return to_text(value)
    except (TypeError, UnicodeError):  # the tool has run, so this must not look like a failure
        return str(value)
