"""What has been typed at the REPL's prompt, each entry with the session that it was typed in.

The layout is prompt_toolkit's: a line that starts with `#`, and then each line behind a `+`.
"""

from collections.abc import Collection
from typing import NamedTuple

from ...host.secrets import hide
from ...host.state import private_file, state_folder

FILE = "history"
_HEADING = "# session: "


class Entry(NamedTuple):
    text: str
    session: str  # empty for a chat with no name


def entries() -> list[Entry]:
    """Oldest first."""
    path = state_folder() / FILE
    content = path.read_bytes().decode(errors="replace") if path.exists() else ""
    found = []
    for block in content.split("\n#"):
        heading, *lines = f"#{block}".split("\n")
        session = heading.removeprefix(_HEADING) if heading.startswith(_HEADING) else ""
        if typed := [line[1:] for line in lines if line.startswith("+")]:
            found.append(Entry("\n".join(typed), session))
    return found


def append(text: str, session: str | None) -> None:
    with private_file(FILE).open("ab") as file:
        file.write(_encoded(Entry(text, session or "")))


def forget(session: str, messages: Collection[str]) -> None:
    """Removes what was typed in `session`, and wherever else one of its `messages` was typed."""
    before = entries()
    kept = [each for each in before if each.session != session and hide(each.text) not in messages]
    if kept != before:
        shorter = private_file(f"{FILE}.new")
        shorter.write_bytes(b"".join(map(_encoded, kept)))
        shorter.replace(private_file(FILE))


def _encoded(entry: Entry) -> bytes:
    lines = [f"+{line}\n" for line in hide(entry.text).split("\n")]
    return f"\n{_HEADING}{entry.session}\n{''.join(lines)}".encode(errors="replace")
