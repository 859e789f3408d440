"""Short digests that tell whether a file was changed at all, and whether it was only reformatted.

The template computes them with this module too, so it imports nothing else of lyman's.
"""

import ast
import hashlib
import io
import re
import tokenize
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

# A quoted text, a word, or any sign that formatters do not add or remove.
TOKEN = re.compile(r""""([^"\n]*)"|'([^'\n]*)'|(\w+|(?!/>)[^\s(),;])""")


def checksum(file: Path) -> str:
    # Git may have changed the line endings, which is no edit.
    return _digest(file.read_bytes().replace(b"\r\n", b"\n"))


def fingerprint(file: Path) -> str:
    """A digest of what the file says, comments included, however it is laid out."""
    try:
        text = file.read_text("utf-8-sig")
        if file.suffix == ".py":
            meaning = [_code(ast.parse(text)), *_comment_words(text)]
        else:
            meaning = ["".join(groups) for groups in TOKEN.findall(text)]
    except SyntaxError, ValueError:
        return checksum(file)
    return _digest(ascii(meaning).encode())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def _code(node: object) -> object:
    """The syntax tree as plain lists, which unlike `ast.dump` are the same in every Python."""
    match node:
        case ast.Expr(value=ast.Constant(value=str(docstring))):
            return docstring.split()
        case ast.Constant():
            return ["constant", node.value]
        case ast.JoinedStr():
            return ["f-string", *(_code(part) for part in node.values if not _is_empty(part))]
        case ast.AST():
            fields = [(name, _code(value)) for name, value in ast.iter_fields(node) if value]
            return [type(node).__name__, *fields]
        case list():
            return list(_with_imports_sorted(node))
    return node


def _with_imports_sorted(nodes: list[object]) -> Iterator[object]:
    for are_imports, run in groupby(nodes, _is_import):
        if are_imports:
            yield sorted(name for node in run for name in _imported(node))
        else:
            yield from map(_code, run)


def _is_empty(part: ast.expr) -> bool:
    return isinstance(part, ast.Constant) and part.value == ""


def _is_import(node: object) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom)


def _imported(node: object) -> list[str]:
    assert isinstance(node, ast.Import | ast.ImportFrom)
    source = f"{node.level} {node.module}" if isinstance(node, ast.ImportFrom) else ""
    return [f"{source} {alias.name} {alias.asname}" for alias in node.names]


def _comment_words(text: str) -> Iterator[str]:
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.type == tokenize.COMMENT:
            yield from token.string.lstrip("#").split()
