"""The rows of a CSV or TSV file as people save it: any usual separator, a title above the header, empty rows."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from ...schemas import limits
from ...schemas.errors import InvalidInput
from .text import Advance, not_text, opened_text

_SEPARATORS = "\t;,|"
_SAMPLE_LINES = 200
_NUMBER = re.compile(r"[-+]?\d[\d.,]*")
_GAPS = re.compile(r"[\W_]+")

csv.field_size_limit(limits.EVENT_BYTES)


class Table(NamedTuple):
    """`rows` pair a place with a cell for each column."""

    columns: list[str]
    rows: Iterator[tuple[str, list[Any]]]
    separator: str | None = None


def plain(name: str) -> str:
    """A column's name without letter case, spaces or punctuation."""
    return field_name(name).replace("_", "") or name.strip()


def field_name(column: str) -> str:
    """
    >>> field_name(" Release Date")
    'release_date'
    """
    return _GAPS.sub("_", unicodedata.normalize("NFC", column).casefold()).strip("_")


def read_csv(
    path: Path,
    advance: Advance,
    refuse: Callable[[str, str], None],
    encoding: str | None = None,
    separator: str | None = None,
) -> Table:
    """`refuse` is told the place of a broken row, and why."""
    separator = {"tab": "\t", "\\t": "\t"}.get(separator or "", separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InvalidInput(f"--separator is {separator!r}; expected one character, or tab")
    records = _records(path, advance, refuse, encoding, separator)
    separator, columns = next(records)
    return Table(columns, records, separator)


def _records(
    path: Path, advance: Advance, refuse: Callable[[str, str], None], encoding: str | None, separator: str | None
) -> Iterator[tuple[str, list[str]]]:
    """First the separator and the header."""
    with opened_text(path, advance, encoding) as text:
        sample = list(islice(text, _SAMPLE_LINES))
        if any("\0" in line for line in sample):
            raise not_text(path, encoding)
        separator = separator or max(_SEPARATORS, key=lambda one: _fit(sample, one))
        rows = _rows(chain(sample, text), separator, lambda lines, reason: refuse(f"{path}:{lines}", reason))
        above = _header(_sampled(sample, separator))
        if above is None:
            raise InvalidInput(f"{path} has no header row; its first row should name the columns")
        header = next(islice(rows, above, None))[1]
        yield separator, [name.strip().lstrip("\ufeff") for name in header]
        width = len(header)
        for number, cells in rows:
            if len(cells) > width and any(map(str.strip, cells[width:])):
                reason = f"the row has {len(cells)} cells and the header {width}; quote a cell that holds {separator!r}"
                refuse(f"{path}:{number}", reason)
            elif len(cells) == 1 and width > 2:
                refuse(f"{path}:{number}", f"the row has one cell and the header {width}; is it a footer?")
            elif cells != header:  # files that were joined repeat it
                yield f"{path}:{number}", cells[:width] + [""] * (width - len(cells))


def _rows(lines: Iterable[str], separator: str, refuse: Callable[[str, str], None]) -> Iterator[tuple[int, list[str]]]:
    """Those that hold something, each with the number of its first line."""
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    while True:
        first = reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            lost = f"{first}-{reader.line_num}" if reader.line_num > first else str(first)
            refuse(lost, f"{error}; a cell that starts with a quote must end with one, and double those inside it")
            continue
        if separator == "\t" and reader.line_num > first and any("\t" in cell and "\n" in cell for cell in cells):
            refuse(f"{first}-{reader.line_num}", "a quote opens a cell and takes in the next rows; close or double it")
        elif "".join(cells).strip():
            yield first, cells


def _sampled(sample: list[str], separator: str) -> list[list[str]]:
    return [cells for _, cells in _rows(sample, separator, lambda *_: None)]


def _header(rows: list[list[str]]) -> int | None:
    """The first row that is as wide as the table and mostly filled, unless it is data. A title is neither."""
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (widths[width], width), default=0)
    used = sum(any(row[column].strip() for row in rows if len(row) > column) for column in range(width))
    for index, row in enumerate(rows):
        names = [cell.strip() for cell in row if cell.strip()]
        if len(row) >= min(width, used) and (2 * len(names) > used or names == row[1:] == row[-1:]):
            return None if 2 * sum(bool(_NUMBER.fullmatch(name)) for name in names) > len(names) else index
    return None


def _fit(sample: list[str], separator: str) -> tuple[bool, int, bool]:
    """The best separator splits a header, with the most rows below that agree with it."""
    rows = _sampled(sample, separator)
    if (header := _header(rows)) is None:
        return False, 0, False
    width = len(rows[header])
    return width > 1, sum(len(row) == width for row in rows[header:]), width == 1 and separator == ","
