"""HTTP to the model server. This is the only importer of httpx."""

import socket
import ssl
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from ipaddress import ip_address
from threading import Timer
from typing import Any
from urllib.parse import urlsplit

from ...codec import JSON, decode, encode
from ..config import Model
from ..reply import Failure

# httpx imports its own command line if it can, and with it click, pygments and rich. That
# would be a fifth of our start-up time.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
import httpx  # noqa: E402

MAX_REPLY_BYTES = 128 * 2**20  # about half a million streamed tokens
CONNECT_TIMEOUT = 10.0

# Open connections by base URL. A thread takes one for the length of a request, so that no
# request pays for the lock and the scan of a large httpx pool.
_idle: dict[str, list[httpx.HTTPTransport]] = {}


class TransportError(Exception):
    def __init__(self, message: str, transient: bool = False) -> None:
        super().__init__(message)
        self.failure = Failure(message, transient=transient)


class Response:
    def __init__(self, response: httpx.Response, model: Model) -> None:
        self._response = response
        self.status = response.status_code
        self.headers = response.headers
        self.chunks = self._read(model)

    def _read(self, model: Model) -> Iterator[bytes]:
        size = 0
        try:
            for chunk in self._response.stream:  # type: ignore[union-attr]
                if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                    raise TransportError(
                        f"The reply went past {MAX_REPLY_BYTES >> 20} MiB and was cut off. "
                        'If the model is looping, set "max_tokens" in settings.py.'
                    )
                yield chunk
        except httpx.TransportError as error:
            raise _explain(error, model) from error

    def drain(self) -> None:
        """Read the end of a finished stream, without which its connection cannot be reused."""

        def hang_up() -> None:  # the server has finished the reply but not the response
            with suppress(OSError):
                stream = self._response.extensions["network_stream"]
                stream.get_extra_info("socket").shutdown(socket.SHUT_RDWR)

        timer = Timer(0.5, hang_up)
        timer.start()
        try:
            with suppress(TransportError):
                for _ in self.chunks:
                    pass
        finally:
            timer.cancel()


@contextmanager
def request(model: Model, path: str, body: JSON | None = None) -> Iterator[Response]:
    """POST `body`, or GET. `path` is under the base URL, or under its root if it starts with ../

    Leaving the block early, as Ctrl-C does, closes the connection, so the server stops work.
    """
    url, content = _url(model.base_url, path), b"" if body is None else encode(body)
    headers = {"Host": url.netloc.decode(), "User-Agent": "lyman"}
    if content:
        headers |= {"Content-Type": "application/json", "Content-Length": str(len(content))}
    if model.api_key:
        headers["Authorization"] = f"Bearer {model.api_key}"
    timeouts = dict.fromkeys(("read", "write", "pool"), model.timeout)
    timeouts["connect"] = min(model.timeout, CONNECT_TIMEOUT)
    idle = _idle.setdefault(model.base_url, [])
    try:
        connection = idle.pop()
    except IndexError:
        connection = _connect(url)
    try:
        response = connection.handle_request(
            httpx.Request(
                "POST" if content else "GET",
                url,
                headers=headers,
                stream=httpx.ByteStream(content),
                extensions={"timeout": timeouts},
            )
        )
        try:
            yield Response(response, model)
        finally:
            response.close()
    except httpx.TransportError as error:
        raise _explain(error, model) from error
    except KeyboardInterrupt:
        connection.close()  # it may have been caught halfway through its own bookkeeping
        raise
    finally:
        idle.append(connection)


def impatient(model: Model) -> Model:
    """For side requests, which wait for no generation."""
    return model.replace(timeout=min(model.timeout, CONNECT_TIMEOUT))


def look_up(model: Model, path: str, body: JSON | None = None) -> Any:
    """The JSON that a quick side request gets, or None if it fails in any way."""
    with suppress(TransportError, ValueError), request(impatient(model), path, body) as response:
        return decode(b"".join(response.chunks)) if response.status == 200 else None
    return None


@cache
def _url(base_url: str, path: str) -> httpx.URL:
    return httpx.URL(base_url.rstrip("/") + "/").join(path)


def _connect(url: httpx.URL) -> httpx.HTTPTransport:
    proxy = None
    if not is_local(str(url)):
        from urllib.request import getproxies, proxy_bypass

        if not proxy_bypass(url.netloc.decode()):
            proxy = getproxies().get(url.scheme) or getproxies().get("all")
    try:
        return httpx.HTTPTransport(verify=_tls(url.scheme), proxy=proxy)
    except (ImportError, ValueError, OSError) as error:
        problem = "The proxy or certificate settings in the environment cannot be used"
        raise TransportError(f"{problem} ({type(error).__name__}). Check them.") from error


@cache
def _tls(scheme: str) -> ssl.SSLContext:
    # Loading the CA certificates is slow, and http:// has no use for them.
    if scheme == "https":
        return httpx.create_ssl_context()
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def is_local(url: str) -> bool:
    """Whether `url` is on this machine, where no proxy could reach it."""
    host = urlsplit(url).hostname or ""
    try:
        address = ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _explain(error: httpx.TransportError, model: Model) -> TransportError:
    url = model.base_url
    if isinstance(error, httpx.ConnectError) and "SSL" in str(error):
        advice = "If the server speaks plain HTTP, use http://. For a private CA set SSL_CERT_FILE."
        return TransportError(f"No secure connection to {url}: {error}. {advice}")
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
        advice = "Start your model server (ollama serve) or set LYMAN_BASE_URL."
        return TransportError(f"Nothing answers at {url}. {advice}", transient=True)
    if isinstance(error, httpx.TimeoutException):
        advice = "If the model needs longer, raise LYMAN_TIMEOUT."
        return TransportError(f"{url} was silent for {model.timeout:g} seconds. {advice}")
    return TransportError(f"The connection to {url} broke: {error}", transient=True)
