"""Files of any supported format as one stream of our events, and a report of those that were refused."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

import msgspec

from ...schemas.answers import Declared
from ...schemas.config import Config
from ...schemas.errors import DECODE_ERRORS, InvalidInput, unknown
from .cells import Cells
from .columns import Header, assignments, flags_of
from .dsjson import Dsjson
from .lines import Line, read_lines
from .metarank import from_metarank
from .open_bandit import from_open_bandit
from .options import Format, Reading, RowKind
from .order import in_time_order
from .rows import Rows, prefixes
from .table import Table
from .tables import is_table, read_table
from .text import Advance
from .xing import from_xing

Order = Literal["as written", "by time", "catalogue first"]

_TABLES = ("csv", "tsv", "parquet")
_WRITTEN_IN_ORDER = ("events", "metarank")
_LISTED_PROBLEMS = 20


class Problems(msgspec.Struct):
    """How many events were rejected, and the first few with their places."""

    count: int = 0
    first: list[str] = []

    def add(self, place: str, reason: str) -> None:
        self.count += 1
        if len(self.first) < _LISTED_PROBLEMS:
            self.first.append(f"{place}: {reason}")


@dataclass
class Log:
    """`advance` is told of the bytes that are read and, once `counted` has their number, of the sorted events."""

    paths: list[Path]
    reading: Reading = field(default_factory=Reading)
    advance: Advance = lambda _: None
    counted: Callable[[int], None] = lambda _: None

    def format_of(self, path: Path) -> Format:
        return self.reading.format or ("csv" if self.reading.as_ or is_table(path) else "events")

    def read(self, declared: Config | Declared, problems: Problems, order: Order = "as written") -> Iterator[Line]:
        """Tables are sorted in any case."""
        formats, unused = set(map(self.format_of, self.paths)), flags_of(self.reading)
        if "outcomes" in formats:
            raise InvalidInput("outcomes are no events; only `train`, `features` and `evaluate` read them")
        if formats.isdisjoint((*_TABLES, "dsjson")) and (
            flag := next(iter(unused), self.reading.prefix and "--prefix")
        ):
            raise InvalidInput(f"{flag} is for a table; say what its rows are with --as")

        def files() -> Iterator[Iterator[Line]]:
            seen: list[str] = []
            for path in self.paths:
                yield self._file(path, declared, problems, unused, seen)
            for flag, column in unused.items() if seen else ():
                raise InvalidInput(
                    f"{flag}: {unknown('column', column, seen) if column not in ('', *seen) else 'no table takes it'}"
                )

        if order == "as written" and formats <= set(_WRITTEN_IN_ORDER):
            return chain.from_iterable(files())
        return in_time_order(files(), order == "catalogue first", self.counted, self.advance)

    def raw_lines(self) -> Iterator[Line]:
        return chain.from_iterable(read_lines(path, self.advance, self.reading.encoding) for path in self.paths)

    def table(self, path: Path, problems: Problems) -> Table:
        return read_table(path, self.reading, self.advance, problems.add, self.reading.format == "parquet")

    def cells(self, path: Path, table: Table, column: int | str) -> Cells:
        """Of the column with this index, or of a constant with this name."""

        def whole(every_column: bool) -> Iterator[str]:
            if isinstance(column, int) and path.is_file():  # a pipe cannot be read again
                rows = Log([path], self.reading).table(path, Problems()).rows
                cells = chain.from_iterable(cells if every_column else [cells[column]] for _, cells in rows)
                yield from (cell.strip() for cell in cells if type(cell) is str)

        return Cells(table.columns[column] if isinstance(column, int) else column, self.reading, table.separator, whole)

    def _file(
        self, path: Path, declared: Config | Declared, problems: Problems, unused: dict[str, str], seen: list[str]
    ) -> Iterator[Line]:
        format, template = self.format_of(path), lambda: self._choose(list(declared.templates))
        if format == "xing":
            return from_xing(path, self.table(path, problems), template, problems.add)
        if format == "open-bandit":
            table = self.table(path, problems)
            cells_of = partial(self.cells, path, table)
            return from_open_bandit(path, table, cells_of, declared.item_fields, template, problems.add)
        if format in _TABLES:
            table, context = (
                self.table(path, problems),
                {"hour": "number", "weekday": "category", **declared.context_fields},
            )
            types: dict[RowKind, Any] = {
                "item": declared.item_fields,
                "user": declared.user_fields,
                "impression": context,
            }
            columns = Header(path, table.columns, self.reading, len(self.paths) == 1).columns(types)
            seen += table.columns
            for flag in columns.used:
                unused.pop(flag, None)
            cells_of = partial(self.cells, path, table)
            rows = Rows(columns, types.get(columns.kind, {}), cells_of, prefixes(self.reading.prefix), template)
            return rows.lines(table.rows, problems.add)
        lines = read_lines(path, self.advance, self.reading.encoding)
        if format == "events":
            return lines if self.reading.format else _if_events(path, lines)
        if format == "metarank":
            name = template()
            return _converted(lines, lambda raw: [from_metarank(raw, name)], problems)
        action, user = (
            assignments("set", self.reading.set).get("action"),
            assignments("map", self.reading.map).get("user"),
        )
        return _converted(lines, Dsjson(template(), action or "click", user).convert, problems)

    def _choose(self, templates: list[str]) -> str:
        chosen = self.reading.template
        if chosen is None and len(templates) > 1:
            raise InvalidInput(f"these lists name no template; choose with --template: {', '.join(templates)}")
        if chosen is not None and chosen not in templates:
            raise unknown("template", chosen, templates)
        return chosen or templates[0]


def _if_events(path: Path, lines: Iterator[Line]) -> Iterator[Line]:
    """Refuses a file of another format as a whole, and not line by line."""
    first = list(islice(lines, _LISTED_PROBLEMS))
    if len(first) > 1 and not any(_has_type(raw) for _, raw in first):
        raise InvalidInput(
            f"{path} holds no events of ours, which are JSON with a `type`. If it is a table, say what its rows are "
            "with --as; if it is another system's log, name that with --format"
        )
    yield from chain(first, lines)


def _has_type(raw: bytes) -> bool:
    try:
        return "type" in (record := msgspec.json.decode(raw, type=dict[str, msgspec.Raw])) and "event" not in record
    except DECODE_ERRORS:
        return False


def _converted(
    lines: Iterator[Line], convert: Callable[[bytes], Iterable[bytes]], problems: Problems
) -> Iterator[Line]:
    for place, raw in lines:
        try:
            yield from [Line(place, event) for event in convert(raw)]
        except InvalidInput as error:
            problems.add(place, str(error))
