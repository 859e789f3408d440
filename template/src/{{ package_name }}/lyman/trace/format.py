"""What the writer and the reader of a trace agree on. The first line names the format.

A message or a list of tools is stored once, as a `value` line, and then named by its id. A
history is a chain of `link` lines, so each request adds only what is new in it.
"""

from pathlib import Path

from ..codec import decode
from ..host import SetupError

FORMAT = "lyman-trace"
VERSION = 2
READABLE = (1, 2)
MAX_HEADER = 4096  # in bytes

# These change a request. A trace notes which were set, so that it replays where they are not.
OVERRIDES = ("LYMAN_MODEL", "LYMAN_TEMPERATURE", "LYMAN_MAX_ROUNDS")


def version_in(line: bytes, path: Path) -> int:
    """Raises SetupError unless `line` opens a trace that this project can use."""
    try:
        header = decode(line.decode("utf-8-sig"))
    except ValueError:
        header = None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise SetupError(
            f"{path} is not a lyman trace, and was left as it is. "
            "To record one, set LYMAN_TRACE to the name of a new file."
        )
    if header.get("version") not in READABLE:
        raise SetupError(
            f"{path} is a trace of version {header.get('version')!r}, and this project knows "
            f"versions up to {VERSION}. Run `lyman update`, or use another file."
        )
    return int(header["version"])
