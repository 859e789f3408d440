"""Reads numbers, dates and booleans as spreadsheets write them, and guesses at none."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, time
from functools import cached_property
from typing import Any

from ..codec import to_text

_TRUE = "true t yes y 1 wahr ja vrai oui verdadero verdadeiro sí sim vero waar prawda истина"
_FALSE = "false f no n 0 falsch nein faux non falso não onwaar nee fałsz ложь"
_BOOLEANS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)

# Dates that read one way only. With dots, the day comes first wherever they are used.
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y")
_NAMED_DATES = [
    layout.format(month=month, year=year)
    for layout in ("%d {month} {year}", "{month} %d {year}", "%A {month} %d {year}")
    for month in ("%b", "%B")
    for year in ("%Y", "%y")
]
_CLOCK = re.compile(r"(?i)(?:^|[ T])(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?) ?([ap]m)?(Z|[+-][\d:]+)?$")

# What a cell means under each convention that can read it, such as {".": 1.234, ",": 1234}.
Readings = dict[str, Any]


class Ambiguous(ValueError):
    """A cell has two readings, and nothing in its column tells which is meant."""


class Column:
    """Cells that were written in one way. `13/04/2024` shows how to read `03/04/2024`."""

    def __init__(self, cells: Iterable[Any], semicolons: bool) -> None:
        self._texts = {_plain(cell) for cell in cells if isinstance(cell, str)}
        # Spreadsheets separate with semicolons where the decimal mark is a comma.
        self._has_commas = semicolons or any("," in text for text in self._texts)

    def read(self, cell: Any, kind: str) -> Any:
        """`cell` as plain JSON of this type or format. Raises ValueError if it is none."""
        text = _plain(cell if isinstance(cell, str) else to_text(cell))
        if kind == "boolean" and text.casefold() in _BOOLEANS:
            return _BOOLEANS[text.casefold()]
        if kind in ("integer", "number", "decimal"):
            return self._number(cell if type(cell) in (int, float) else text, kind == "integer")
        if kind in ("date", "date-time", "time"):
            return self._moment(text, kind)
        raise ValueError(text)

    def _number(self, cell: str | float, whole: bool) -> float:
        if isinstance(cell, str) and cell.endswith("%"):
            raise Ambiguous("is a percentage. Write it as the field has it, such as 19 or 0.19.")
        readings = _numbers(cell) if isinstance(cell, str) else {".": cell}
        known = self._decimal_mark
        if not known and not self._has_commas and not whole:
            known = "."
        if whole and known not in readings:
            readings = {mark: value for mark, value in readings.items() if value == int(value)}
        value: float = _settled(readings, known, "Write it with no thousands separator")
        if whole and value != int(value):
            raise ValueError(cell)
        return int(value) if whole else value

    def _moment(self, text: str, kind: str) -> str:
        day, clock = _day_and_clock(text)
        if kind == "time":
            if day or clock is None:
                raise ValueError(text)
            return clock.isoformat()
        value = _settled(_dates(day), self._date_order, "Write it as YYYY-MM-DD")
        moment: date = value if kind == "date" else datetime.combine(value, clock or time())
        return moment.isoformat().replace("+00:00", "Z")

    @cached_property
    def _decimal_mark(self) -> str | None:
        return self._convention(_numbers)

    @cached_property
    def _date_order(self) -> str | None:
        return self._convention(_dates_without_clock)

    def _convention(self, read: Callable[[str], Readings]) -> str | None:
        """The one convention that the cells with a single reading agree on."""
        shown = {next(iter(each)) for each in map(read, self._texts) if len(each) == 1}
        return shown.pop() if len(shown) == 1 else None


def _plain(text: str) -> str:
    """With ordinary digits, spaces and minus signs."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\u2212", "-").split())


def _settled(readings: Readings, known: str | None, advice: str) -> Any:
    values = list(dict.fromkeys(readings.values()))
    if not values:
        raise ValueError("no reading")
    if len(values) == 1:
        return values[0]
    if known in readings:
        return readings[known]
    raise Ambiguous(f"could be {values[0]} or {values[1]}. {advice}, or save the file as .xlsx.")


def _numbers(text: str) -> Readings:
    """By decimal mark. A currency is dropped, and (5) and 5- are an accountant's -5."""
    text = "".join(char for char in text if unicodedata.category(char) != "Sc").strip()
    text = re.sub(r"^[A-Z]{3} ?| ?[A-Z]{3}$", "", text)
    text = re.sub(r"^\( ?(.*?) ?\)$|^- (.*)$|^(.*)-$", r"-\1\2\3", text)
    readings: Readings = {}
    for mark, other in (".,", ",."):
        between = f"[{other} '\u2019]"
        whole = rf"\d*|[1-9]\d{{0,2}}(?:{between}\d{{2,3}})*{between}\d{{3}}"
        if re.fullmatch(rf"[+-]?(?:{whole})(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?", text):
            digits = re.sub(between, "", text).replace(mark, ".")
            with suppress(ValueError):
                if math.isfinite(float(digits)):
                    readings[mark] = int(digits) if digits.lstrip("+-").isdigit() else float(digits)
    return readings


def _day_and_clock(text: str) -> tuple[str, time | None]:
    found = _CLOCK.search(text)
    if not found:
        return text, None
    hours, rest, half, zone = found.groups(default="")
    hour = int(hours) % 12 + (12 if half.lower() == "pm" else 0) if half else int(hours)
    return text[: found.start()].rstrip(","), time.fromisoformat(f"{hour:02}{rest}{zone.upper()}")


def _dates_without_clock(text: str) -> Readings:
    return _dates(_CLOCK.sub("", text).rstrip(","))


def _dates(text: str) -> Readings:
    """By what comes first: the day or the month."""
    if any(map(str.isalpha, text)):
        day = _date(" ".join(re.findall(r"\w+", text)), _NAMED_DATES)
    else:
        day = _date(text, _DATES)
    if day:
        return {"day": day, "month": day}
    text = text.replace("-", "/")
    day_first = _date(text, ("%d/%m/%Y", "%d/%m/%y"))
    month_first = _date(text, ("%m/%d/%Y", "%m/%d/%y"))
    return {order: day for order, day in (("day", day_first), ("month", month_first)) if day}


def _date(text: str, layouts: Iterable[str]) -> date | None:
    for layout in layouts:
        with suppress(ValueError):
            return datetime.strptime(text, layout).date()
    return None
