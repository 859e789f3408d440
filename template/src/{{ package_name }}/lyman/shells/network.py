"""What suppliers on a socket share: where to listen, and how long to wait for a client."""

import asyncio
import errno
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from ..host import SetupError, number, setting
from .command import text_of
from .events import Refused
from .serving import Busy, Events

MAX_EVENT_BYTES = 2**20
MAX_AWAITED = 512  # clients that we are waiting on; half the usual limit on open files
BACKLOG = 256
GRACE = 1.0  # seconds for a client to finish sending, once we are stopping


def address() -> tuple[str, int]:
    """LYMAN_HOST as an IP address, and LYMAN_PORT."""
    host, port = setting("LYMAN_HOST", "127.0.0.1"), number("LYMAN_PORT", 1216, most=65535)
    try:
        return str(socket.getaddrinfo(host, port, _family(host))[0][4][0]), port
    except OSError, UnicodeError:
        advice = "Give an address of this machine, with no port, such as 127.0.0.1."
        raise SetupError(f"LYMAN_HOST is {host!r}, which cannot be resolved. {advice}") from None


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=_family(host), backlog=BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            advice = "Stop what is listening there, or set LYMAN_PORT."
            raise SetupError(f"Port {port} on {host} is already in use. {advice}") from None
        advice = "Check LYMAN_HOST and LYMAN_PORT."
        raise SetupError(f"Cannot listen: {error.strerror}. {advice}") from None
    # Connections inherit this. Without it, a reply written in two parts waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def where(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def sent_text(data: bytes | bytearray, what: str) -> str:
    try:
        return text_of(data, what)
    except SetupError as error:
        raise Refused(str(error)) from None


class Patience:
    """Limits the wait for clients, so that stalled ones neither pile up nor hold up a stop."""

    def __init__(self, events: Events) -> None:
        self.seconds = number("LYMAN_CLIENT_TIMEOUT", 30.0, least=0.001)
        self._stopping = events.stopping
        self._waits: dict[asyncio.Timeout, None] = {}  # oldest first

    @asynccontextmanager
    async def waiting(self, what: str) -> AsyncIterator[None]:
        """Raises Refused if the block, which waits for `what`, takes too long."""
        if len(self._waits) >= MAX_AWAITED:
            self._cut_short(next(iter(self._waits)), 0)
        limit = asyncio.timeout(GRACE if self._stopping.is_set() else self.seconds)
        self._waits[limit] = None
        try:
            async with limit:
                yield
        except TimeoutError:
            if self._stopping.is_set():
                raise Busy("The server is stopping. Send the event again later.", 503) from None
            if limit not in self._waits:
                raise Busy("Too many connections are open. Try again soon.", 429) from None
            raise Refused(f"Waited {self.seconds:g} seconds for {what}.", 408) from None
        finally:
            self._waits.pop(limit, None)

    async def until_stopping(self) -> None:
        await asyncio.to_thread(self._stopping.wait)
        for limit in list(self._waits):
            self._cut_short(limit, GRACE)

    def _cut_short(self, limit: asyncio.Timeout, seconds: float) -> None:
        del self._waits[limit]
        if not limit.expired():
            limit.reschedule(asyncio.get_running_loop().time() + seconds)
