"""Knows this process's keys, tokens and passwords, and takes them out of text.

They come from the environment, from each `Model`, and from whatever else calls `remember`.
"""

import os
import re
from functools import cached_property
from logging import getLogger
from traceback import format_exc
from typing import Any
from urllib.parse import unquote

from ..codec import decode, encode
from ..text import well_formed

# What guides tell people to give a server that checks no key. These are no secret.
PLACEHOLDERS = ("ollama", "lm-studio", "empty", "none", "dummy", "not-needed")
SHORTEST = 6  # anything shorter turns up in ordinary text by chance

_API_KEY_NAME = r"(?i)API.?KEY"
_SECRET_NAME = (
    r"(?i)API.?KEY|PASSW(OR)?D|PASSPHRASE|(TOKEN|SECRET|CREDENTIALS?|AUTHORIZATION)([_-]|$)"
    r"|[_-](KEY|PASS|PWD|PAT|AUTH|DSN)([_-]|$)"
)
_NAME_OF_A_DETAIL = r"(?i)[_-](FILE|PATH|DIR|SOCK|NAME|ID|TYPE|URL|URI|LIMIT|TTL)$"
_PASSWORD_IN_URL = r"://[^/:@\s]*:([^/\s]+)@"
# Such as POSTGRES_PASSWORD=postgres. Hidden everywhere, it would garble what people write.
_ORDINARY = r"[A-Za-z][a-z]{0,11}|[a-z]{1,8}_[a-z]{1,8}|\d{1,7}"
# What comes just before a value where it is plainly a credential.
_INTRODUCTION = (
    r"""(?i:(?:key|token|secret|pass\w*|pwd)\\?["']?\s?[=:]\s?\\?["']?|bearer |://[^/:@\s]*:)"""
)


class _Secret:
    def __init__(self, value: str, is_api_key: bool) -> None:
        self.value = value
        self.marker = "[API key]" if is_api_key else "[secret]"
        is_ordinary = not is_api_key and re.fullmatch(_ORDINARY, value)
        self.is_distinct = len(value) >= SHORTEST and not is_ordinary
        # Text that lacks this cannot hold the secret in any spelling.
        self.sign = max(re.findall("[A-Za-z0-9]*", value[:SHORTEST]), key=len)

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Its one group is what stands before the secret, and stays."""
        spelled = "".join(map(_spellings, self.value))
        if not self.is_distinct:
            return re.compile(rf"({_INTRODUCTION}){spelled}(?!\w)")
        clipped = "|".join(re.escape(self.value[:end]) for end in range(SHORTEST, len(self.value)))
        return re.compile(f"()(?:{spelled}|(?:{clipped or spelled})…)")


def _spellings(character: str) -> str:
    """A character as it is, as JSON or repr() escapes it, and as a URL does."""
    if character.isascii() and character.isalnum():
        return character
    in_url = "".join(f"%{byte:02x}" for byte in character.encode())
    escaped = {"\n": "n", "\t": "t"}.get(character, f"u{ord(character):04x}")
    return rf"(?:\\{{0,4}}{re.escape(character)}|(?i:{in_url}|\\{{1,4}}{escaped}))"


_secrets: list[_Secret] = []  # longest first, as one may hold another
_watched: dict[str, str] = {}  # the variables that held a secret when they were last read
_variables_read = -1


def remember(value: str, *, is_api_key: bool = False) -> None:
    """From now on, hide `value`."""
    global _secrets
    value = well_formed(value).strip()
    if not value or value.lower() in PLACEHOLDERS or any(value == s.value for s in _secrets):
        return
    more = [*_secrets, _Secret(value, is_api_key)]
    _secrets = sorted(more, key=lambda secret: -len(secret.value))


def remember_if_secret(name: str, value: str) -> bool:
    """Hide the value of a variable, header or option if its name or its form shows a secret."""
    in_url = re.search(_PASSWORD_IN_URL, value) if "@" in value else None
    if in_url:
        remember(unquote(in_url[1]))
        return True
    if not re.search(_SECRET_NAME, name) or re.search(_NAME_OF_A_DETAIL, name):
        return False
    if not (os.path.isabs(value) and os.path.exists(value)):  # it says where the secret is kept
        bare = re.sub(r"(?i)\A(bearer|basic|token) ", "", value)
        remember(bare, is_api_key=bool(re.search(_API_KEY_NAME, name)))
    return True


def _known() -> list[_Secret]:
    """The secrets, after a new look at the environment if that has changed."""
    global _variables_read, _watched
    unchanged = all(os.environ.get(name) == value for name, value in _watched.items())
    if not unchanged or _variables_read != len(os.environ):
        variables = dict(os.environ)
        _watched = {n: value for n, value in variables.items() if remember_if_secret(n, value)}
        _variables_read = len(variables)
    return _secrets


def hide(text: str, also: str = "") -> str:
    """`text` with a marker for each known secret. `also` is a key to hide however short it is."""
    if 0 < len(also) < SHORTEST and also.lower() not in PLACEHOLDERS:
        text = re.sub(rf"(?<!\w){re.escape(also)}(?!\w)", "[API key]", text)
    return _without(_known(), text)


def _without(secrets: list[_Secret], text: str) -> str:
    for secret in secrets:
        if secret.sign in text:
            text = secret.pattern.sub(rf"\g<1>{secret.marker}", text)
    return text


def hidden(value: Any) -> Any:
    """JSON with the secrets hidden in all of its text."""
    secrets = _known()
    return _cleaned(secrets, value) if secrets else value


def _cleaned(secrets: list[_Secret], value: Any) -> Any:
    if isinstance(value, dict):
        return {_cleaned(secrets, str(k)): _cleaned(secrets, each) for k, each in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(secrets, each) for each in value]
    if value is None or isinstance(value, int | float):
        return value
    return _without(secrets, well_formed(value if isinstance(value, str) else repr(value)))


def encode_hidden(value: object) -> bytes:
    """Any value as JSON that is fit to be stored. What JSON cannot hold is written as its repr."""
    secrets = _known()
    try:
        data = encode(value)
    except (TypeError, ValueError):
        return encode(_cleaned(secrets, value))
    if any(secret.sign.encode() in data for secret in secrets):
        return encode(_cleaned(secrets, decode(data)))
    return data


def log_traceback(message: str) -> str:
    """Logs the exception that is being handled, and returns its traceback, with secrets hidden."""
    traceback = hide(format_exc())
    getLogger("lyman").info("%s\n%s", message, traceback.rstrip())
    return traceback
