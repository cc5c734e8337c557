"""The cells of one column as ids, lists, numbers and dates, however they are spelled."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from ...schemas.errors import InvalidInput, shown
from ...schemas.values import FieldType, parse_date, parse_number, parse_time
from .options import MISSING, Spelling
from .tables import Numeral

_LIST_ENTRY = re.compile(r"""\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^,]*?))\s*(?:,|$)""", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|(.))")
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_POINT_NUMBER = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?([eE][-+]?\d+)?")
_A_MARK = re.compile(r"[.,]\d")
_REMEMBERED_LABELS = 100_000
_OTHER_MARK = str.maketrans(",.", ".,")
_DECORATION = re.compile(r"[\s'’]|^[A-Z]{3}\b|\b[A-Z]{3}$")
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d)(.*)")
_YEAR_OR_MONTH = re.compile(r"\d{4}(-\d\d)?")
_SERIAL_DATE = re.compile(r"[1-7]\d{4}(\.\d+)?")
_TRUE, _FALSE = ("true", "yes", "y", "t"), ("false", "no", "n", "f")
_COUNT = re.compile(r"[0-9]{1,18}([.,]0+)?")
_PACKED_TIME = re.compile(r"((?:19|20)\d{6})(\d{6})")


class Ambiguous(InvalidInput):
    """It has two readings, so no row of its file may be loaded."""


class Cells:
    """`whole` reads the column's texts again, or all the table's, for when one cell cannot show how it is meant."""

    def __init__(
        self, name: str, spelling: Spelling, separator: str | None, whole: Callable[[bool], Iterable[str]]
    ) -> None:
        self.name = name
        self._spelling = spelling
        self._separator = separator
        self._whole = whole
        self._spellings: dict[str, str] = {}
        self._missing = frozenset(("", *(spelling.missing or MISSING)))

    def present(self, cell: Any) -> Any:
        """Without the spaces around it, or None."""
        if type(cell) is str:
            return None if (cell := cell.strip()) in self._missing else cell
        return cell

    def reader(self, declared: FieldType) -> Callable[[Any], Any]:
        """Each takes a cell that is present."""
        readers = {"category": self.labels, "number": self.number, "date": self.date, "vector": self.vector}
        return readers.get(declared, self.stored if declared == "stored" else self.words)

    def text(self, cell: Any) -> str:
        if isinstance(cell, list | dict):
            raise InvalidInput(f"`{self.name}` holds {shown(cell)}; expected one value")
        return str(cell).lower() if isinstance(cell, bool) else str(cell)

    def stored(self, cell: Any) -> Any:
        if isinstance(cell, dict):
            return {name: self.stored(inner) for name, inner in cell.items()}
        return (
            list(map(self.stored, cell)) if isinstance(cell, list) else float(cell) if type(cell) is Numeral else cell
        )

    def words(self, cell: Any) -> Any:
        return self.labels(cell) if isinstance(cell, list) else composed(self.text(cell))

    def entries(self, cell: Any) -> list[str]:
        """
        >>> Cells("tags", Spelling(), ",", lambda _: []).entries("[007, 'a, b', 1e5]")
        ['007', 'a, b', '1e5']
        """
        if not isinstance(cell, list):
            text = self.text(cell)
            if text[0] == "[" and text[-1] == "]":
                found = _LIST_ENTRY.findall(text[1:-1])
                cell = [bare or _unescaped(double or single) for double, single, bare in found]
            else:
                cell = text.split(self._spelling.list_separator or "|")
        return [self.text(entry) for entry in map(self.present, cell) if entry is not None]

    def labels(self, cell: Any) -> Any:
        """Values that differ only in letter case, spacing or the form of their accents take the first spelling."""
        known, entries = self._spellings, []
        for entry in map(composed, self.entries(cell)):
            name = " ".join(entry.casefold().split())
            entries.append(known.setdefault(name, entry) if len(known) < _REMEMBERED_LABELS else known.get(name, entry))
        return entries[0] if len(entries) == 1 else entries or None

    def vector(self, cell: Any) -> list[float]:
        return [parse_number(one, self.name) for entry in self.entries(cell) for one in entry.split()]

    def flag(self, cell: Any) -> bool:
        if _COUNT.fullmatch(text := self.text(cell).casefold()):
            return int(text.replace(",", ".").partition(".")[0]) > 0
        if text not in _TRUE + _FALSE:
            raise InvalidInput(f"`{self.name}` is {shown(cell)}; expected true or false")
        return text in _TRUE

    def number(self, cell: Any) -> float | int | None:
        if type(cell) is str and not cell.isdecimal():
            if cell in ("None", "-"):
                return None
            cell = self._with_point(cell)
        number = parse_number(cell, self.name)
        return int(number) if number.is_integer() and abs(number) < 2**53 else number

    def _with_point(self, cell: str) -> str:
        text = _bare_number(cell)
        if _EITHER_MARK.fullmatch(text.removesuffix("e-2")):
            is_point = self._is_point_meant(text, cell)
        else:
            is_point = _POINT_NUMBER.fullmatch(text) is not None
        text = text if is_point else text.translate(_OTHER_MARK)
        return text.replace(",", "") if _POINT_NUMBER.fullmatch(text) and any(map(str.isdigit, text)) else cell

    def _is_point_meant(self, text: str, cell: str) -> bool:
        """1.234 or 1,234: a decimal mark, or one between thousands?"""
        if self._spelling.decimal:
            return self._spelling.decimal == "point"
        if len(marks := self._decimal_marks) == 1:
            return "." in marks
        if not marks and ("." in text) != (self._separator == ";"):
            return "." in text
        raise Ambiguous(
            f"`{self.name}` is {shown(cell)}, where the mark could be a decimal one or stand between thousands; "
            "say which is the decimal mark with --decimal point or --decimal comma"
        )

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """Those that its own cells show or, failing that, those of the whole table."""
        if (own := _marks_in(self._whole(False))) or not self._separator:
            return own
        marks = _marks_in(self._whole(True))
        return marks | {"."} if marks and self._separator == "," else marks  # there, "3,17" may be a list

    def time(self, cell: Any) -> float:
        if _SERIAL_DATE.fullmatch(text := self._iso(self.text(cell))) and self._counts_days:
            raise self._serial(text)
        return parse_time(text, self.name)

    @cached_property
    def _counts_days(self) -> bool:
        """Or else its times are seconds from some start of their own."""
        return {bool(_SERIAL_DATE.fullmatch(self._iso(cell))) for cell in self._whole(False) if self.present(cell)} == {
            True
        }

    def _serial(self, text: str) -> InvalidInput:
        return InvalidInput(f"`{self.name}` is {text}, a spreadsheet's count of days; format the column as dates")

    def date(self, cell: Any) -> str | None:
        """ISO 8601, as exact as the cell."""
        if (text := self.text(cell).removesuffix(".0")) in ("None", "-", "0000-00-00"):
            return None
        if _SERIAL_DATE.fullmatch(text):
            raise self._serial(text)
        seconds = parse_date(self._iso(text), self.name)
        try:
            moment = datetime.fromtimestamp(seconds, UTC).isoformat().removesuffix("+00:00")
        except (ValueError, OverflowError):
            return text
        return text if _YEAR_OR_MONTH.fullmatch(text) else moment[:10] if moment.endswith("T00:00:00") else moment + "Z"

    def _iso(self, text: str) -> str:
        if packed := _PACKED_TIME.fullmatch(text):
            return f"{packed[1]}T{packed[2]}"
        if not (found := _DAY_AND_MONTH.fullmatch(text)):
            return text.replace(",", ".") if _PLAIN_NUMBER.fullmatch(text.replace(",", ".")) else text
        first, mark, second, year, rest = found.groups()
        if len(year) == 2:
            if not self._spelling.date_order:
                raise Ambiguous(
                    f"`{self.name}` is {shown(text)}, whose year has two digits; if the year is last, "
                    "give --date-order day-first or --date-order month-first"
                )
            year = str(datetime.strptime(year, "%y").year)
        day, month = (first, second) if self._is_day_first(int(first), mark, int(second), text) else (second, first)
        return f"{year}-{int(month):02}-{int(day):02}{rest.removeprefix(',')}"

    def _is_day_first(self, first: int, mark: str, second: int, text: str) -> bool:
        if self._spelling.date_order:
            return self._spelling.date_order == "day-first"
        if first == second or max(first, second) > 12:
            return first >= second
        if len(orders := self._day_first or ({True} if mark == "." else set())) == 1:
            return True in orders
        raise Ambiguous(
            f"`{self.name}` is {shown(text)}, where the day and the month could be either way round; "
            "give --date-order day-first or --date-order month-first"
        )

    @cached_property
    def _day_first(self) -> set[bool]:
        dates = (found for cell in self._whole(False) if (found := _DAY_AND_MONTH.fullmatch(cell)))
        return {int(found[1]) > 12 for found in dates if max(int(found[1]), int(found[3])) > 12}


def _marks_in(cells: Iterable[str]) -> set[str]:
    marks = set()
    for text in (_bare_number(cell).removesuffix("e-2") for cell in cells if len(cell) < 32 and _A_MARK.search(cell)):
        fits = {".": _POINT_NUMBER.fullmatch(text), ",": _POINT_NUMBER.fullmatch(text.translate(_OTHER_MARK))}
        marks |= {mark for mark, found in fits.items() if found} if not all(fits.values()) else set()
    return marks


def _bare_number(cell: str) -> str:
    """Without its currency or spaces. Brackets are a minus, and a percentage is a fraction."""
    if _PLAIN_NUMBER.fullmatch(cell):
        return cell
    text = "".join(one for one in _DECORATION.sub("", cell) if unicodedata.category(one) != "Sc").replace("\u2212", "-")
    if text[:1] + text[-1:] == "()" or text.endswith("-"):
        text = "-" + text.strip("()").removesuffix("-")
    return text[:-1] + "e-2" if text.endswith("%") else text


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _unescaped(text: str) -> str:
    plain = _ESCAPE.sub(
        lambda found: chr(int(found[1], 16)) if found[1] else {"n": "\n", "t": "\t"}.get(found[2], found[2]), text
    )
    return plain.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
