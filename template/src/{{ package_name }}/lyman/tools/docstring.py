"""Shares a docstring out between a tool's description and its parameters.

Only what is plainly a parameter's entry is taken out. So whatever the style, no text is lost.
"""

import builtins
import re
from collections.abc import Mapping

_HEADING = r"(?i)[#* ]*(?:(?:keyword|other) )?(?:args|arguments|params|parameters)[:* ]*"
_FIELD = r"[:@](?:param|parameter|arg|keyword) +(?:(?P<type>[^:]+) )?(?P<name>\w+):(?P<text>.*)"
_NUMPY = r"(?P<name>\w+(?:, *\w+)*)(?: *:(?P<type>.*))?(?P<text>)"
_GOOGLE = r"(?:[-*+] +)?[`*]*(?P<name>\w+)[`*]* *(?:\((?P<type>.*?)\))? *(?::|[-–—]+ )(?P<text>.*)"
_TYPE_WORDS = {"optional", "required", "of", "or", "none", "string", "integer", "boolean", "number"}


def split_docstring(docstring: str, hints: Mapping[str, object]) -> tuple[str, dict[str, str]]:
    """The description, and the entry of each parameter. `hints` has their names and types."""
    if not any(word in docstring.lower() for word in ("arg", "param", "keyword")):
        return docstring, {}  # so most tools do not pay for compiling the expressions
    lines = docstring.splitlines()
    kept: list[str] = []
    entries: dict[str, str] = {}
    heading: list[str] = []  # of a list of parameters; it is kept only if something under it is
    style, at = None, 0
    while at < len(lines):
        line = lines[at].strip()
        is_underlined = _is_underline(lines, at + 1)
        if re.fullmatch(_HEADING, line):
            heading = lines[at : at + 1 + is_underlined]
            style, at = _NUMPY if is_underlined else _GOOGLE, at + len(heading)
            continue
        found = re.fullmatch(_FIELD, line) or (style and re.fullmatch(style, line))
        names = re.findall(r"\w+", found["name"]) if found and not is_underlined else []
        if found and names and all(name in hints for name in names):
            end = _end_of_entry(lines, at)
            for name in names:
                words = [entries.get(name, ""), _aside(found["type"], hints[name]), found["text"]]
                entries[name] = " ".join(" ".join([*words, *lines[at + 1 : end]]).split())
            at = end
            continue
        if is_underlined or re.fullmatch(r"[A-Z][\w ]*:", line):  # another section starts
            style, heading = None, []
        if line:
            kept += heading
            heading = []
        if not _repeats_a_hint(line, hints) and (line or kept[-1:] != [""]):
            kept.append(lines[at])
        at += 1
    return "\n".join(kept).strip(), entries


def _is_underline(lines: list[str], at: int) -> bool:
    return at < len(lines) and lines[at].strip().startswith("---")


def _end_of_entry(lines: list[str], start: int) -> int:
    """An entry goes on for as long as lines are indented more deeply, blank lines or not."""
    end = start + 1
    for at in range(start + 1, len(lines)):
        if lines[at].strip():
            if _indent(lines[at]) <= _indent(lines[start]):
                break
            end = at + 1
    return end


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _aside(declared: str | None, hint: object) -> str:
    """What stands in the place of the type, if it says more than the hint, as "(seconds)" does."""
    known = {*re.findall(r"\w+", str(hint).lower()), *_TYPE_WORDS, *vars(builtins)}
    words = re.findall(r"\w+", (declared or "").lower())
    return f"({declared.strip()})" if declared and not known.issuperset(words) else ""


def _repeats_a_hint(line: str, hints: Mapping[str, object]) -> bool:
    found = re.fullmatch(r"[:@]type (\w+):(.*)", line) if line.startswith((":", "@")) else None
    return bool(found and found[1] in hints and not _aside(found[2], hints[found[1]]))
