"""HTTP to the model server. This is the only importer of httpx, which it loads on first use."""

import socket
import ssl
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from ipaddress import ip_address
from threading import Lock, Timer
from time import monotonic
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ...codec import JSON, encode
from ...scope import GLANCE, current_cancellation
from ..config import Model
from ..reply import Failure

if TYPE_CHECKING:
    import httpx

MAX_REPLY_BYTES = 128 * 2**20  # about half a million streamed tokens
CONNECT_TIMEOUT = 10.0
MAX_IDLE = 64  # connections, as each holds one of the process's file descriptors
# On Windows, neither Ctrl-C nor another thread can end a wait on a socket.
READS_IN_STEPS = sys.platform == "win32"

# Each request has a transport to itself, and no shared httpx.Client. A client does not
# say which socket a cancelled request waits on, it makes a round cost 1.3 times that of a bare
# loop, and its pool is scanned whole for each request, of which there may be a thousand at once.
_idle: list[_Connection] = []  # oldest first
_idle_lock = Lock()


class TransportError(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


class _Connection:
    """Connects when it must, and knows its socket."""

    def __init__(self, base_url: str) -> None:
        import httpx

        self.base_url = base_url
        self.is_new = False  # it was opened for the present request
        self._socket: socket.socket | None = None
        self._has_hung_up = False
        try:
            tls = _tls(urlsplit(base_url).scheme)
            self.http = httpx.HTTPTransport(verify=tls, proxy=_proxy_for(base_url))
        except (ImportError, ValueError, OSError, httpx.InvalidURL) as error:
            problem = "The proxy or certificate settings in the environment cannot be used"
            message = f"{problem} ({type(error).__name__}). Check them."
            raise TransportError(Failure(message)) from error

    def trace(self, event: str, details: dict[str, Any]) -> None:
        """httpx calls this at each step of a request."""
        if event.endswith("connect_tcp.started"):
            self.is_new = True
        elif event.endswith(("connect_tcp.complete", "start_tls.complete")):
            stream = details["return_value"]
            self._socket, self._has_hung_up = stream.get_extra_info("socket"), False
            if READS_IN_STEPS:
                stream.read = partial(self._read_in_steps, stream.read)
        elif event.endswith("send_request_headers.started"):
            current_cancellation().check()  # while it was connecting, there was no socket to shut

    def hang_up(self) -> None:
        """From any thread: ends the wait for a response, and tells the server to stop work."""
        self._has_hung_up = True
        if self._socket:
            with suppress(OSError):  # not SSLSocket's own method, which is unsafe beside a read
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)

    def _read_in_steps(
        self, read: Callable[[int, float], bytes], size: int, timeout: float
    ) -> bytes:
        deadline = monotonic() + timeout
        while not self._has_hung_up:
            try:
                return read(size, GLANCE)
            except Exception as error:
                if not isinstance(error.__cause__, TimeoutError) or monotonic() > deadline:
                    raise
        return b""


class Response:
    """A status, headers, and a body that arrives in `chunks`."""

    def __init__(self, response: httpx.Response, connection: _Connection, model: Model) -> None:
        self.status = response.status_code
        self.headers = response.headers
        self.chunks = _chunks(response, model)
        self._connection = connection

    def drain(self) -> None:
        """Read the end of a finished stream, without which its connection cannot be reused."""
        timer = Timer(0.5, self._connection.hang_up)  # some servers never end the response
        timer.start()
        try:
            with suppress(TransportError):
                for _ in self.chunks:
                    pass
        finally:
            timer.cancel()


def _chunks(response: httpx.Response, model: Model) -> Iterator[bytes]:
    import httpx

    size = 0
    try:
        for chunk in response.stream:  # type: ignore[union-attr]
            size += len(chunk)
            if size > MAX_REPLY_BYTES:
                problem = f"The reply went past {MAX_REPLY_BYTES >> 20} MiB and was cut off."
                advice = 'If the model is looping, set "max_tokens" in settings.py.'
                raise TransportError(Failure(f"{problem} {advice}"))
            yield chunk
    except httpx.TransportError as error:
        raise TransportError(_explain(error, model)) from error


@contextmanager
def request(model: Model, path: str, body: JSON | None = None) -> Iterator[Response]:
    """POST `body`, or GET. `path` is under the base URL, or under its root if it starts with ../

    Cancelling the turn, or leaving the block early, closes the connection, so the server stops.
    """
    import httpx

    connection, cancellation = _connection_to(model.base_url), current_cancellation()
    connection.is_new = False
    try:
        with cancellation.calling(connection.hang_up):
            response = connection.http.handle_request(_prepare(model, path, body, connection))
            try:
                yield Response(response, connection, model)
            finally:
                response.close()
    except httpx.TransportError as error:
        raise TransportError(_explain(error, model, reused=not connection.is_new)) from error
    except BaseException:
        connection.http.close()  # Ctrl-C may have caught it halfway through its bookkeeping
        raise
    finally:
        _keep(connection)
        cancellation.check()  # whatever broke after a hang-up is no fault of the server's


def _connection_to(base_url: str) -> _Connection:
    with _idle_lock:
        for connection in reversed(_idle):
            if connection.base_url == base_url:
                _idle.remove(connection)
                return connection
    return _Connection(base_url)


def _keep(connection: _Connection) -> None:
    with _idle_lock:
        _idle.append(connection)
        if len(_idle) > MAX_IDLE:
            _idle.pop(0).http.close()


def _prepare(model: Model, path: str, body: JSON | None, connection: _Connection) -> httpx.Request:
    import httpx

    url = _url(model.base_url, path)
    content = b"" if body is None else encode(body)
    headers = {"Host": url.netloc.decode(), "User-Agent": "lyman"}
    if content:
        headers |= {"Content-Type": "application/json", "Content-Length": str(len(content))}
    if model.api_key:
        headers["Authorization"] = f"Bearer {model.api_key}"
    timeouts = dict.fromkeys(("read", "write", "pool"), model.timeout)
    timeouts["connect"] = min(model.timeout, CONNECT_TIMEOUT)
    return httpx.Request(
        "POST" if content else "GET",
        url,
        headers=headers,
        stream=httpx.ByteStream(content),
        extensions={"timeout": timeouts, "trace": connection.trace},
    )


@cache
def _url(base_url: str, path: str) -> httpx.URL:
    import httpx

    return httpx.URL(base_url.rstrip("/") + "/").join(path)


@cache
def _tls(scheme: str) -> ssl.SSLContext:
    import httpx

    if scheme == "https":
        return httpx.create_ssl_context()
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # with no certificates, which are slow to load


def _proxy_for(base_url: str) -> str | None:
    from urllib.request import getproxies, proxy_bypass

    url = urlsplit(base_url)
    if is_local(base_url) or proxy_bypass(url.netloc):
        return None
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def is_local(url: str) -> bool:
    """Whether `url` is on this machine, where no proxy could reach it."""
    host = urlsplit(url).hostname or ""
    try:
        address = ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _explain(error: Exception, model: Model, reused: bool = False) -> Failure:
    import httpx

    url = model.base_url
    if isinstance(error, httpx.ConnectError) and "SSL" in str(error):
        advice = "If the server speaks plain HTTP, use http://. For a private CA set SSL_CERT_FILE."
        return Failure(f"No secure connection to {url}: {error}. {advice}")
    if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
        if _proxy_for(url):
            advice = "Check the proxy variables, or name the host in NO_PROXY."
            return Failure(f"The proxy gives no way to {url}: {error}. {advice}", transient=True)
        advice = "Start your model server (ollama serve) or set LYMAN_BASE_URL."
        return Failure(f"Nothing answers at {url}. {advice}", transient=True)
    if isinstance(error, httpx.TimeoutException):
        advice = "If the model needs longer, raise LYMAN_TIMEOUT."
        return Failure(f"{url} was silent for {model.timeout:g} seconds. {advice}")
    # A server may close a kept-alive connection just as a request goes out on it.
    return Failure(f"The connection to {url} broke: {error}", transient=True, routine=reused)
