"""Knows this process's keys, tokens and passwords, and takes them out of text.

They come from the environment, from each `Model`, and from whatever else calls `remember`.
"""

import os
import re
from functools import cached_property
from logging import getLogger
from threading import Lock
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
    r"|[_-](KEY|PASS|PWD|PAT|AUTH|DSN)$"
)
# As in TOKEN_FILE: the value says something about a secret, and is none itself.
_NAME_OF_A_DETAIL = (
    r"(?i)[_-](FILE|PATH|DIR|SOCK|NAME|ID|TYPE|URL|URI|HOST|ENDPOINT|HEADER|PREFIX|USER|EMAIL"
    r"|LIMIT|TTL)$"
)
# Within any value: a URL's password, a token as its login, or a pair in a connection string.
_WITHIN_A_VALUE = (
    r"://[^/:@\s]*:([^/\s]+)@|://([^/:@\s]{16,})@"
    r"|(?i:[?&;\s][\w-]{0,30}(?:key|token|secret|password|pwd|sig)=)([^&;\s]+)"
)
# Such as POSTGRES_PASSWORD=postgres. Hidden everywhere, it would garble what people write.
_ORDINARY = r"[A-Za-z][a-z]{0,11}|[a-z]{1,8}_[a-z]{1,8}|\d{1,7}"
# What comes just before a value where it is plainly a credential.
_INTRODUCTION = (
    r"""(?i:(?:key|token|secret|pass\w*|pwd)\\?["']?\s?[=:]\s?\\?["']?|bearer |://[^/:@\s]*:)"""
)
_API_KEY, _OTHER = "[API key]", "[secret]"


class _Secret:
    def __init__(self, value: str, is_api_key: bool) -> None:
        self.value = value
        self.marker = _API_KEY if is_api_key else _OTHER
        # Text that lacks this cannot hold the secret in any spelling.
        self.sign = max(re.findall("[A-Za-z0-9]*", value[:SHORTEST]), key=len)

    def taken_out_of(self, text: str) -> str:
        text = self._pattern.sub(self._marked, text)
        if "…" in text and len(self.value) > SHORTEST:  # it may have been clipped for a message
            text = re.sub(rf"{re.escape(self.value[:SHORTEST])}[^\s…]*…", self._if_clipped, text)
        return text

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        """Its group is what stands before the secret. It also matches the marker, to skip it."""
        spelled = "".join(map(_spellings, self.value))
        is_short = len(self.value) < SHORTEST
        if not is_short and not re.fullmatch(_ORDINARY, self.value):
            before, after = "", ""
        elif not is_short and self.marker == _API_KEY:
            before, after = r"\b", r"\b"
        else:
            before, after = _INTRODUCTION, r"(?!\w)"
        return re.compile(f"{re.escape(_OTHER)}|({before}){spelled}{after}")

    def _marked(self, found: re.Match[str]) -> str:
        return found[0] if found[1] is None else found[1] + self.marker

    def _if_clipped(self, found: re.Match[str]) -> str:
        return self.marker if self.value.startswith(found[0][:-1]) else found[0]


def _spellings(character: str) -> str:
    """A character as it is, as JSON or repr() escapes it, and as a URL does."""
    if character.isascii() and character.isalnum():
        return character
    in_url = "".join(f"%{byte:02x}" for byte in character.encode())
    escaped = {"\n": "n", "\t": "t"}.get(character, f"u{ord(character):04x}")
    return rf"(?:\\{{0,4}}{re.escape(character)}|(?i:{in_url}|\\{{1,4}}{escaped}))"


_lock = Lock()
_secrets: list[_Secret] = []  # longest first, as one may hold another
_environment_read: dict[Any, Any] = {}


def remember(value: str, *, is_api_key: bool = False) -> None:
    """From now on, replace `value` with a marker wherever this process hides secrets."""
    global _secrets
    value = well_formed(value).strip()
    if not value or value.lower() in PLACEHOLDERS:
        return
    with _lock:
        if all(value != secret.value for secret in _secrets):
            more = [*_secrets, _Secret(value, is_api_key)]
            _secrets = sorted(more, key=lambda secret: -len(secret.value))


def remember_if_secret(name: str, value: str) -> None:
    """Hide the value of a variable, header or option if its name or its form shows a secret."""
    if "@" in value or "=" in value:
        for found in re.finditer(_WITHIN_A_VALUE, value):
            remember(unquote(found[found.lastindex or 0]))
    if not re.search(_SECRET_NAME, name) or re.search(_NAME_OF_A_DETAIL, name):
        return
    if not (os.path.isabs(value) and os.path.exists(value)):  # it says where the secret is kept
        bare = re.sub(r"(?i)\A(bearer|basic|token) ", "", value)
        remember(bare, is_api_key=bool(re.search(_API_KEY_NAME, name)))


def _known() -> list[_Secret]:
    """The secrets, after a new look at the environment if that has changed."""
    global _environment_read
    # This runs for every message, and the raw dict compares far faster than os.environ does.
    environment = getattr(os.environ, "_data", os.environ)
    if environment != _environment_read:
        snapshot = dict(environment)
        for name, value in os.environ.copy().items():
            remember_if_secret(name, value)
        _environment_read = snapshot
    return _secrets


def hide(text: str, also: str = "") -> str:
    """`text` with a marker for each known secret. `also` is a key to hide however short it is."""
    if 0 < len(also) < SHORTEST and also.lower() not in PLACEHOLDERS:
        text = re.sub(rf"(?<!\w){re.escape(also)}(?!\w)", _API_KEY, text)
    return _without(_known(), text)


def _without(secrets: list[_Secret], text: str) -> str:
    for secret in secrets:
        if secret.sign in text:
            text = secret.taken_out_of(text)
    return text


def marker_in(text: str) -> str | None:
    """The marker, if `text` holds one that may stand for a secret."""
    markers = {secret.marker for secret in _known()}
    return next((marker for marker in markers if marker in text), None)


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
    except TypeError, ValueError:
        return encode(_cleaned(secrets, value))
    if any(secret.sign.encode() in data for secret in secrets):
        return encode(_cleaned(secrets, decode(data)))
    return data


def log_traceback(message: str) -> str:
    """Logs the exception that is being handled, and returns its traceback, with secrets hidden."""
    traceback = hide(format_exc())
    getLogger("lyman").info("%s\n%s", message, traceback.rstrip())
    return traceback
