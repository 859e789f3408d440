"""Which model to ask, where, and how."""

from typing import Literal, Self
from urllib.parse import urlsplit

from ..codec import JSON, Record
from ..host import SetupError, number, setting
from ..host.secrets import remember


class Model(Record, frozen=True):
    """A model on an OpenAI-compatible server, and the settings for requests to it.

    `name` is what the server calls the model, and `api_key` is sent as a bearer token.
    """

    base_url: str  # such as http://localhost:11434/v1, or "demo"
    name: str
    params: JSON = {}  # noqa: RUF012  # sent with every request; None leaves a field out
    api_key: str = ""
    timeout: float = 600.0  # seconds of silence to allow: a long prompt on a CPU takes minutes
    stream: bool = False
    # Whose thinking goes back to the server: that of this turn's tool calls, all, or none.
    send_thinking: Literal["turn", "always", "never"] = "turn"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.base_url != "demo":
            _check_url(self.base_url)
        if not (self.api_key.isascii() and self.api_key.isprintable()):
            raise SetupError("The API key holds a line break or a character that is not ASCII.")
        if self.send_thinking not in ("turn", "always", "never"):
            raise SetupError('send_thinking must be "turn", "always" or "never".')
        remember(self.api_key, is_api_key=True)

    def __repr__(self) -> str:  # without the key
        return f"Model({self.base_url!r}, {self.name!r})"

    def from_env(self) -> Self:
        """This model with the LYMAN_* environment variables applied."""
        params = dict(self.params)
        if setting("LYMAN_TEMPERATURE"):
            params["temperature"] = number("LYMAN_TEMPERATURE", 0.0)
        return self.replace(
            base_url=_unquoted(setting("LYMAN_BASE_URL", self.base_url)),
            name=_unquoted(setting("LYMAN_MODEL", self.name)),
            api_key=_unquoted(setting("LYMAN_API_KEY", self.api_key)).removeprefix("Bearer "),
            timeout=number("LYMAN_TIMEOUT", float(self.timeout), least=0.001, most=1_000_000),
            params=params,
        )


def _unquoted(value: str) -> str:
    """Docker's --env-file and Windows' `set` keep the quotes that a shell would take off."""
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
    return value[1:-1] if is_quoted else value


def _check_url(base_url: str) -> None:
    if set(base_url) & set("@?#"):  # not quoted, as it may hold a secret
        raise SetupError("The base URL cannot hold a login or a query. Use LYMAN_API_KEY.")
    try:
        url = urlsplit(base_url)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if not valid or not base_url.isprintable() or " " in base_url:
        raise SetupError(
            f"{base_url!r} is not a base URL. Set LYMAN_BASE_URL to one such as "
            "http://localhost:11434/v1, or to demo."
        )
