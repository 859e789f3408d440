"""Loads the cases and the user's scorer. Whatever is wrong shows before any model call."""

import sys
from collections.abc import Callable
from copy import deepcopy
from difflib import get_close_matches
from functools import partial
from importlib import import_module
from importlib.machinery import SourceFileLoader
from inspect import signature
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from ...bulk.rows import Id, Row, as_text, read_rows
from ...codec import JSON
from ...conversation import Conversation
from ...host import SetupError
from ...text import one_line, say, well_formed
from ..project import explain
from .checks import CHECKS, Check, texts_in

Scorer = Callable[[JSON, Conversation], object]


class Case(NamedTuple):
    id: Id
    input: str
    checks: list[Check]

    def faults(self, turn: Conversation) -> str:
        """Why an answered turn does not pass, or nothing."""
        return "; ".join(filter(None, (check(turn) for check in self.checks)))


def load_cases(path: Path, input_column: str, id_column: str, scorer: Scorer | None) -> list[Case]:
    rows = list(read_rows(path, input_column, id_column))
    seen = {*CHECKS, input_column.casefold(), id_column.casefold()}
    cases, unused = [], []
    for row in rows:
        if row.problem:
            raise SetupError(row.problem)
        place = f"{path}, line {row.line}"
        for name in [name for name in row.fields if name not in seen]:
            if close := get_close_matches(name, CHECKS, 1, cutoff=0.75):
                advice = f"Rename it to {close[0]!r}, or to something unlike it."
                raise SetupError(f"{place}: {name!r} is not a check. {advice}")
            seen.add(name)
            unused.append(name)
        cases.append(Case(row.id, row.input, _checks(row, place, scorer)))
    if unused and not scorer:
        say(f"Not checked, as no check has that name: {one_line(', '.join(unused))}.")
    return cases


def _checks(row: Row, place: str, scorer: Scorer | None) -> list[Check]:
    checks = []
    for name, make in CHECKS.items():
        if not _is_blank(name, cell := row.fields.get(name)):
            try:
                checks.append(make(cell))
            except ValueError as error:
                raise SetupError(f"{place}: {name!r} {error}. Mend it and run again.") from None
    if scorer:
        checks.append(partial(_score, scorer, {**row.fields, "id": row.id, "input": row.input}))
    if not checks:
        raise SetupError(
            f"{place}: this case has no check, so any answer would pass. "
            f"Give it one of {', '.join(CHECKS)}, or name a --scorer."
        )
    return checks


def _is_blank(name: str, cell: object) -> bool:
    """An empty list checks something as `equals`, `json` or `tools`, but not as texts to find."""
    if name == "contains" or (name == "regex" and not isinstance(cell, str)):
        return not texts_in(cell)
    return not any(as_text(part).strip() for part in (cell if type(cell) is tuple else [cell]))


def _score(scorer: Scorer, case: JSON, turn: Conversation) -> str:
    try:
        verdict = scorer(deepcopy(case), turn)
    except Exception as error:  # as when it parses an answer that is not what it should be
        return well_formed(f"the scorer raised {type(error).__name__}: {error}")
    if verdict not in (True, False):  # 0.2 or "no" would pass for true
        raise SetupError(
            f"The scorer returned {one_line(repr(verdict), 60)} for case {case['id']!r}. "
            "Make it return True or False."
        )
    return "" if verdict else "the scorer returned False"


def load_scorer(reference: str) -> Scorer:
    """`reference` is FILE.py or MODULE, then :FUNCTION unless that is called `score`."""
    source, _, name = reference.partition(":")
    try:
        module = _import(source)
    except Exception as error:
        raise SetupError(f"Cannot load the scorer {reference}. {explain(error)}") from error
    scorer: Scorer | None = getattr(module, name or "score", None)
    if not callable(scorer):
        raise SetupError(f"{source} has no function {name or 'score'}(case, turn). Add one.")
    try:
        signature(scorer).bind("case", "turn")
    except TypeError:
        raise SetupError(f"The scorer {reference} must take (case, turn). Change it.") from None
    return scorer


def _import(source: str) -> ModuleType:
    sys.path.append(str(Path(source).parent.absolute()))  # for what it imports from beside it
    if not source.endswith(".py"):
        return import_module(source)
    module = sys.modules["lyman_scorer"] = ModuleType("lyman_scorer")
    module.__file__ = source
    SourceFileLoader(module.__name__, source).exec_module(module)
    return module
