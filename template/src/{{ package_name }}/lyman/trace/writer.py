"""Appends to a trace. Any number of threads and processes can share the file."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from io import FileIO
from logging import getLogger
from mmap import ACCESS_READ, mmap
from pathlib import Path
from threading import Lock

from ..codec import JSON, decode, encode
from ..host import SetupError
from ..host.private import make_private, open_private
from ..host.secrets import encode_hidden
from ..model import same_start
from .format import FORMAT, MAX_HEADER, VERSION, version_in

MAX_REMEMBERED = 20_000  # ids; past that, a value may be stored a second time

_STORED = re.compile(rb'\n\{"type":"(?:value|link)","id":"(\w+)"')

log = getLogger("lyman")


class Chain:
    """The history that was stored last. The next is worked out only from where they part."""

    def __init__(self) -> None:
        self.messages: list[JSON] = []
        self.links: list[str] = []
        self.era = 0


class TraceFile:
    """`value`, `history` and `recall` need the lock that `append` holds while it calls you."""

    def __init__(self, path: str) -> None:
        self.path = Path(os.path.abspath(os.path.expanduser(path)))
        self._header = b""
        self._era = 0  # goes up when what we knew of the file no longer holds
        self._failing = False
        self._is_older = False  # its first line names an earlier version
        # Threads queue here, as a wait for the file's lock polls. A forked child gets its own.
        self._turnstiles: dict[int, Lock] = {}
        self._forget()
        try:
            with self._locked() as file:
                if os.fstat(file.fileno()).st_mode & 0o077:
                    make_private(self.path)
        except OSError as error:
            problem = f"Cannot write the trace {self.path}: {error.strerror}"
            raise SetupError(f"{problem}. Set LYMAN_TRACE to another file.") from None
        except ImportError:
            raise SetupError("Tracing needs filelock. Run `uv add filelock`.") from None

    def _forget(self) -> None:
        self._era += 1
        self._reach = 0
        self._found: set[str] = set()
        self._written: set[str] = set()

    def append(self, event: JSON, stored: Callable[[], JSON]) -> bool:
        """Write `event` with `stored()`, or return False: a full disk must not cost the turn."""
        try:
            with self._locked():
                if self._is_older:  # so that an older reader stops here, and misreads nothing
                    self._lines.append(_new_header())
                    self._is_older = False
                line = encode_hidden(event | stored())
                self._lines.append(line)
        except (OSError, SetupError) as error:
            if not self._failing:
                log.warning("Turns are missing from the trace %s: %s", self.path, error)
            self._failing = True
            return False
        self._failing = False
        return True

    def value(self, value: object) -> str:
        """Store `value` unless the file has it, and return its id."""
        data = encode_hidden(value)
        name = _id(data)
        if self._is_new(name):
            self._lines.append(b'{"type":"value","id":"%b","value":%b}' % (name.encode(), data))
        return name

    def history(self, messages: list[JSON], last: Chain) -> JSON:
        """Store `messages`. The system prompt stands apart, as it may change in each request."""
        system = self.value(messages[0]) if messages and messages[0]["role"] == "system" else None
        messages = messages[1:] if system else messages
        same = same_start(messages, last.messages) if last.era == self._era else 0
        links = last.links[:same]
        for message in messages[same:]:
            link = {"after": links[-1] if links else None, "value": self.value(message)}
            links.append(_id(encode(link)))
            if self._is_new(links[-1]):
                self._lines.append(encode({"type": "link", "id": links[-1], **link}))
        last.messages, last.links, last.era = messages, links, self._era
        return {"system": system, "last": links[-1] if links else None}

    def recall(self, reach: int) -> None:
        """Learn what earlier processes stored in the last `reach` bytes of the file."""
        if reach > self._reach:
            with mmap(self._descriptor, 0, access=ACCESS_READ) as data:
                found = _STORED.findall(data, max(0, len(data) - reach))
            self._found, self._reach = {*map(bytes.decode, found)}, reach

    def _is_new(self, name: str) -> bool:
        if name in self._found or name in self._written:
            return False
        if len(self._written) >= MAX_REMEMBERED:
            self._written.clear()
        self._written.add(name)
        return True

    @contextmanager
    def _locked(self) -> Iterator[FileIO]:
        from filelock import lock_descriptor, unlock_descriptor

        turnstile = self._turnstiles.setdefault(os.getpid(), Lock())
        # Opened anew each time, so that the lock also holds between forked workers, and so that
        # a trace can be deleted or moved away while the agent runs.
        with turnstile, FileIO(self.path, "a+", opener=open_private) as file:
            if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                raise OSError(0, "it is not a regular file")
            lock_descriptor(file.fileno(), poll_interval=0.002)
            try:
                self._prepare(file)
                yield file
                rest = memoryview(b"\n".join([*self._lines, b""]))
                while rest:
                    rest = rest[file.write(rest) :]
            except BaseException:
                self._header = b""  # we may believe in values that were never written
                raise
            finally:
                unlock_descriptor(file.fileno())  # a forked child may hold the file open

    def _prepare(self, file: FileIO) -> None:
        if not os.fstat(file.fileno()).st_size:
            file.write(_new_header() + b"\n")
        file.seek(0)
        first = file.read(MAX_HEADER).partition(b"\n")[0]
        if not first or first != self._header:
            self._is_older = version_in(first, self.path) < VERSION
            self._header = first
            self._forget()
        _end_last_line(file)
        self._descriptor: int = file.fileno()
        self._lines: list[bytes] = []


def _new_header() -> bytes:
    return encode({"format": FORMAT, "version": VERSION, "id": os.urandom(8).hex()})


def _end_last_line(file: FileIO) -> None:
    """Drops the half of a line that a killed process left."""
    file.seek(-1, os.SEEK_END)
    if file.read(1) == b"\n":
        return
    with mmap(file.fileno(), 0, access=ACCESS_READ) as data:
        start = data.rfind(b"\n") + 1
        line = data[start:]
    try:
        decode(line.decode("utf-8-sig"))
        file.write(b"\n")
    except ValueError:
        file.truncate(start)


def _id(data: bytes) -> str:
    return sha256(data).hexdigest()[:20]
