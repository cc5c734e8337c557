"""Ids, times, durations and field values: the one place where each spelling is read."""

import calendar
import math
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Literal, cast

from . import limits
from .errors import InvalidInput, shown, unknown

Id = str | int
Time = str | float
FieldType = Literal["category", "text", "number", "date", "vector", "stored"]

_DURATION = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([smhdw])\s*", re.IGNORECASE)
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_YEAR_OR_MONTH = re.compile(r"(\d{4})(?:-(\d\d))?")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_FULL_YEAR = re.compile(r"(?<![\d:+])\d{4}(?!\d)")
_FILLERS = datetime(2000, 1, 1), datetime(2004, 3, 3)  # for the parts that a spelling leaves out
_LONGEST_DATE = 48
_CACHED_DATES = 32_768
_WORD = re.compile(r"\w+")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WEEKDAY_NUMBERS = {name: day for day, full in enumerate(_WEEKDAYS) for name in (full, full[:3], str(day))}
_MILLISECONDS_FROM = 1e11  # the year 5138 in seconds, 1973 in milliseconds
_LAST_SECOND = 253_402_300_799  # of the year 9999
_SURELY_SHORT = limits.ID_BYTES // 4


def parse_id(value: Id, name: str) -> str:
    """The integer 42 is "42"; strings stay exactly as typed."""
    text = value if isinstance(value, str) else str(value)
    if not text:
        raise InvalidInput(f"`{name}` is empty")
    if len(text) > _SURELY_SHORT and len(text.encode()) > limits.ID_BYTES:
        raise InvalidInput(f"`{name}` is longer than {limits.ID_BYTES} bytes: {shown(text)}")
    if "\0" in text:
        raise InvalidInput(f"`{name}` contains a NUL character: {shown(text)}")
    return text


def parse_ids(values: list[Id], name: str, most: int) -> list[str]:
    if len(values) > most:
        raise InvalidInput(f"`{name}` has {len(values)} entries; the limit is {most}")
    texts = cast(list[str], values)
    try:  # a list of plain ids needs no call for each
        if "\0" not in "".join(texts) and all(texts) and max(map(len, texts), default=0) <= _SURELY_SHORT:
            return texts
    except TypeError:
        pass
    return [parse_id(value, f"{name}[{index}]") for index, value in enumerate(values)]


def parse_time(value: Time, name: str = "time") -> float:
    """Unix seconds, from ISO 8601 (UTC unless it says otherwise) or Unix seconds or milliseconds.

    >>> parse_time("2027-01-02T10:00:00Z") == parse_time(1798884000) == parse_time("1798884000000")
    True
    """
    try:
        seconds = _text_time(value.strip()) if isinstance(value, str) else float(value)
    except InvalidInput as error:
        raise InvalidInput(f"`{name}` is {shown(value)}, {error}") from None
    except (ValueError, OverflowError):
        seconds = math.nan
    if abs(seconds) >= _MILLISECONDS_FROM:
        seconds /= 1000
    if not abs(seconds) <= _LAST_SECOND:
        raise InvalidInput(
            f"`{name}` is {shown(value)}; expected ISO 8601 such as 2027-01-02T10:00:00Z, "
            "or Unix seconds or milliseconds"
        )
    return seconds


def _text_time(text: str) -> float:
    if len(text) != len("20270102") or not text.isdigit():
        try:
            return float(text)
        except ValueError:
            pass
    try:
        moment = datetime.fromisoformat(text.upper().removesuffix("UTC").rstrip())
    except ValueError:
        moment = _spelled_time(text)
    seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return seconds * 1000 if abs(seconds) >= _MILLISECONDS_FROM else seconds


def _spelled_time(text: str) -> datetime:
    """Such as 2020/03/14 or 14 March 2020. It must give the year, the month and the day, and have one reading."""
    from dateutil import parser  # slow to import, and seldom needed

    def zone(name: str | None, offset_s: int | None) -> int | None:
        if name and offset_s is None:
            raise InvalidInput(f"and {name} may mean several time zones; give an offset such as +01:00")
        return offset_s

    if len(text) > _LONGEST_DATE or not (year := _FULL_YEAR.search(text)):
        raise ValueError(text)
    orders = (False,) if year.start() == 0 else (False, True)
    readings = {parser.parse(text, default=_FILLERS[0], dayfirst=order, tzinfos=zone) for order in orders}
    if len(readings) > 1:
        raise InvalidInput("where the day and the month could be either way round; write it as YYYY-MM-DD")
    if (moment := readings.pop()) != parser.parse(text, default=_FILLERS[1], tzinfos=zone):
        raise ValueError(text)
    return moment


def parse_duration(text: str, name: str) -> float:
    """Seconds, from "90s", "30m", "12h", "3d" or "2w"."""
    found = _DURATION.fullmatch(text)
    if not found or not 0 < float(found[1]) < 1e9:
        raise InvalidInput(f'{name} is {shown(text)}; expected a duration such as "30m", "12h" or "3d"')
    return float(found[1]) * _UNIT_SECONDS[found[2].lower()]


def parse_weekday(value: Any) -> int:
    name = str(value).strip().casefold()
    if name not in _WEEKDAY_NUMBERS:
        raise InvalidInput(f"{unknown('weekday', name, _WEEKDAYS)} (or 0 for Monday to 6 for Sunday)")
    return _WEEKDAY_NUMBERS[name]


def parse_number(value: Any, name: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise InvalidInput(f"`{name}` is {shown(value)}; expected a finite number")
    return number


def parse_date(value: Any, name: str) -> float:
    """Like `parse_time`, and a bare year or month means its first day."""
    if type(value) not in (str, int, float):
        raise InvalidInput(f"`{name}` is {shown(value)}; expected a date such as 1971-06-22")
    return (_date if len(str(value)) <= _LONGEST_DATE else _date.__wrapped__)(value, name)


@lru_cache(maxsize=_CACHED_DATES)
def _date(value: Time, name: str) -> float:
    if found := _YEAR_OR_MONTH.fullmatch(str(value).strip().removesuffix(".0")):
        value = f"{found[1]}-{found[2] or '01'}-01"
    return parse_time(value, name)


def parse_date_span(value: Any, name: str) -> tuple[float, float]:
    """The first and last moment of a year, a month or a day. Anything more exact is one moment."""
    start, text = parse_date(value, name), str(value).strip().removesuffix(".0")
    if found := _YEAR_OR_MONTH.fullmatch(text):
        days = calendar.monthrange(int(found[1]), int(found[2]))[1] if found[2] else 365 + calendar.isleap(int(text))
    else:
        days = 1 if _DAY.fullmatch(text) else 0
    return start, max(start, start + days * _UNIT_SECONDS["d"] - 1e-3)


def parse_categories(value: Any, name: str) -> list[str]:
    """The distinct labels of one value or a list of them. Empty strings and nulls are no label."""
    if value and type(value) is str:
        return [parse_id(value, name)]
    return list({parse_id(text, name): None for text in _texts(value, name) if text})


def parse_words(value: Any, name: str) -> list[str]:
    """The distinct lower-case words of a text or a list of texts."""
    words = _WORD.findall(" ".join(_texts(value, name)).casefold())
    return list(dict.fromkeys(words))[: limits.VALUES_PER_FIELD]


def _texts(value: Any, name: str) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if len(values) > limits.VALUES_PER_FIELD:
        raise InvalidInput(f"`{name}` has {len(values)} values; the limit is {limits.VALUES_PER_FIELD}")
    return [one if isinstance(one, str) else _label(one, name) for one in values if one is not None]


def _label(value: Any, name: str) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int | float):
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)
    raise InvalidInput(f"`{name}` holds {shown(value)}; expected a string, or a list of strings")


def parse_vector(value: Any, name: str) -> list[float]:
    if not isinstance(value, list) or len(value) > limits.VECTOR_LENGTH:
        raise InvalidInput(f"`{name}` is {shown(value)}; expected a list of up to {limits.VECTOR_LENGTH} numbers")
    return [parse_number(one, name) for one in value]


def check_nesting(value: Any, name: str, depth: int = 0) -> Any:
    if isinstance(value, list | dict):
        if depth == limits.NESTING:
            raise InvalidInput(f"`{name}` is nested more than {limits.NESTING} deep")
        for inner in value.values() if isinstance(value, dict) else value:
            check_nesting(inner, name, depth + 1)
    return value


PARSERS: dict[FieldType, Callable[[Any, str], Any]] = {
    "category": parse_categories,
    "text": parse_words,
    "number": parse_number,
    "date": parse_date,
    "vector": parse_vector,
    "stored": check_nesting,
}


def parse_fields(fields: Mapping[str, Any], declared: Mapping[str, FieldType]) -> dict[str, Any]:
    """Each field as its declared type. An undeclared one is `stored`; null and "" are missing."""
    return {
        name: PARSERS[declared.get(name, "stored")](value, name)
        for name, value in fields.items()
        if value is not None and value != ""
    }
