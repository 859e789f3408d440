"""How to reach an MCP server: a URL or a command, and the credentials that go with it."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from ...host import SetupError
from ...host.secrets import remember, remember_if_secret

Pairs = tuple[tuple[str, str], ...]

# Hosted servers give out URLs that have a token as a step of the path.
_TOKEN = r"(?=.*\d)(?=.*[A-Za-z])[\w=+~.-]{20,}"


class Address(NamedTuple):
    words: tuple[str, ...]
    env: Pairs
    headers: Pairs

    @property
    def is_url(self) -> bool:
        return self.words[0].lower().startswith(("http://", "https://"))

    @property
    def label(self) -> str:
        """No more than this is ever quoted, as a query or an argument may be a secret."""
        if self.is_url:
            return "at " + re.split("[/?#]", self.words[0])[2].rpartition("@")[2]
        return repr(os.path.basename(self.words[0]))


def address_of(
    server: str | Sequence[str], env: Mapping[str, str], headers: Mapping[str, str]
) -> Address:
    """From now on, the tokens and passwords in it are hidden wherever they turn up."""
    words = _split(server) if isinstance(server, str) else [str(word) for word in server]
    if not words:
        raise SetupError("mcp_tools needs a URL or a command.")
    for name, value in [*env.items(), *headers.items()]:
        if not isinstance(value, str):
            raise SetupError(f"mcp_tools needs text as the value of {name}. Is it set?")
        _remember_secrets(name, value)
    for previous, word in pairwise(["", *words]):
        is_value = previous.startswith("-") and "=" not in previous and not word.startswith("-")
        _remember_secrets(previous if is_value else "", word)
    return Address(tuple(words), tuple(env.items()), tuple(headers.items()))


def _split(command: str) -> list[str]:
    """As a shell would, except that the backslashes of a Windows path stay."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if os.name == "nt" or re.search(r"\\\w", command):
        lexer.escape = ""
    try:
        return list(lexer)
    except ValueError as error:
        why = f"The command given to mcp_tools cannot be read: {error}. Give it as a list of words."
        raise SetupError(why) from None


def _remember_secrets(name: str, value: str) -> None:
    remember_if_secret(f"_{name}", value)  # with the prefix, a bare `key` counts too
    if name.lower() == "cookie":
        for cookie in value.split(";"):
            remember(cookie.partition("=")[2])
    elif url := re.match(r"(?i)[a-z][\w+.-]*://(?:([^/:@]*)@)?[^/?]*([^?#]*)\??([^#]*)", value):
        user, path, query = url.groups("")
        for step in (user, *path.split("/")):
            if re.fullmatch(_TOKEN, unquote(step)):
                remember(unquote(step))
        for key, each in parse_qsl(query):
            _remember_secrets(key, each)
    elif named := re.fullmatch(r"([\w-]+)(?:=|: ?)(.+)", value):  # --token=…, or a header
        _remember_secrets(named[1], named[2])
