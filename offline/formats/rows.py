"""The rows of a table as events."""

import operator
import re
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec

from ...schemas import events
from ...schemas.errors import InvalidInput, unknown
from ...schemas.values import FieldType
from .cells import Ambiguous, Cells, composed
from .columns import NEEDED, ROLES, Columns, assignments
from .lines import Line
from .order import grouped
from .tables import Refuse

Row = dict[str, Any]
"""Its roles, and its `fields`."""

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_PREFIXED = ("item", "user", "decision", "value")
_TOTALS = ("total", "totals", "grand total")
_NO_PARENT = ("0", "-1")


def prefixes(texts: Iterable[str]) -> dict[str, str]:
    named = assignments("prefix", [text if "=" in text else f"item={text}" for text in texts])
    for name in named.keys() - set(_PREFIXED):
        raise InvalidInput(f"--prefix: {unknown('id', name, _PREFIXED)}")
    return named | ({"parent": named["value"]} if "value" in named else {})


class Rows:
    """`cells_of` takes a column's index, or a name for a constant."""

    def __init__(
        self,
        columns: Columns,
        types: dict[str, FieldType],
        cells_of: Callable[[int | str], Cells],
        prefix: dict[str, str],
        template: Callable[[], str],
    ) -> None:
        self._columns, self._prefix, self._template = columns, prefix, template
        self._roles = [
            (role, at, (cells := cells_of(at)).present, _reader(role, cells)) for role, at in columns.roles.items()
        ]
        self._fields = [
            (name, at, (cells := cells_of(at)).present, cells.reader(types.get(name, "stored")))
            for name, at in columns.fields.items()
        ]
        self._conditions = [(at, _test(cells_of(at), *condition)) for at, *condition in columns.conditions]
        self._constant: Row = {"fields": {}}
        for name, text in columns.constants.items():
            cells, is_role = cells_of(name), name in ROLES[columns.kind]
            if (present := cells.present(str(time.time()) if (name, text) == ("time", "now") else text)) is not None:
                read = _reader(name, cells) if is_role else cells.reader(types.get(name, "stored"))
                (self._constant if is_role else self._constant["fields"])[name] = read(present)

    def lines(self, rows: Iterable[tuple[str, list[Any]]], refuse: Refuse) -> Iterator[Line]:
        kind, read = self._columns.kind, self._read(rows, refuse)
        if kind == "impression":
            built = grouped(read, lambda row: (row.get("user"), row["decision"]))
            found = ((group[0][0], self._list([row for _, row in group])) for group in built)
        elif self._columns.collected:
            found = (
                (group[0][0], [self._collected([row for _, row in group])])
                for group in grouped(read, lambda row: row[kind])
            )
        else:
            found = ((place, [_event(kind, row)]) for place, row in (_rooted(list(read)) if kind == "value" else read))
        return (Line(place, msgspec.json.encode(event)) for place, some in found for event in some)

    def _read(self, rows: Iterable[tuple[str, list[Any]]], refuse: Refuse) -> Iterator[tuple[str, Row]]:
        for place, cells in rows:
            try:
                if all(holds(cells[at]) for at, holds in self._conditions):
                    yield place, self._row(cells)
            except Ambiguous as error:
                raise InvalidInput(f"{place}: {error}") from None
            except InvalidInput as error:
                refuse(place, str(error))

    def _row(self, cells: list[Any]) -> Row:
        row = self._constant | _parts(self._roles, cells)
        row["fields"] = row["fields"] | _parts(self._fields, cells)
        if row.get(self._columns.kind, "").casefold().rstrip(":") in _TOTALS and "title" not in row:
            raise InvalidInput("it looks like a row of totals")
        for role, prefix in self._prefix.items():
            if role in row:
                row[role] = prefix + row[role]
        for role in NEEDED[self._columns.kind]:
            if role not in row:
                raise InvalidInput(f"its `{role}` is empty or says that it is missing; see --missing")
        return row

    def _collected(self, rows: list[Row]) -> events.Event:
        """Of its other cells, the last that is filled counts."""
        whole = {role: value for row in rows for role, value in row.items()}
        whole["fields"] = {name: value for row in rows for name, value in row["fields"].items()}
        for name in self._columns.collected & whole["fields"].keys():
            cells = (row["fields"][name] for row in rows if name in row["fields"])
            entries = chain.from_iterable(cell if isinstance(cell, list) else [cell] for cell in cells)
            whole["fields"][name] = list({str(entry): entry for entry in entries}.values())
        return _event(self._columns.kind, whole)

    def _list(self, rows: list[Row]) -> Iterator[events.Event]:
        """A row with `clicked`, or with an action of its own, is also an interaction."""
        rows.sort(key=lambda row: row.get("position", 0))
        first, times = rows[0], [row["time"] for row in rows if "time" in row]
        ranked, template = list(dict.fromkeys(row["item"] for row in rows)), first.get("template") or self._template()
        shared = {"decision": first["decision"], "user": first.get("user"), "time": min(times, default=None)}
        yield events.Impression(template=template, ranked=ranked, context=first["fields"] or None, **shared)
        has_own_actions = "action" in self._columns.roles and "clicked" not in self._columns.roles
        for row in rows:
            if row.get("clicked", has_own_actions and "action" in row):
                yield _event("interaction", {"action": "click", **shared, **row})


def _parts(readers: list[Any], cells: list[Any]) -> Row:
    return {
        name: value
        for name, at, present, read in readers
        if (cell := present(cells[at])) is not None and (value := read(cell)) is not None
    }


def _reader(role: str, cells: Cells) -> Callable[[Any], Any]:
    typed = {"time": cells.time, "hidden": cells.flag, "clicked": cells.flag, "aliases": cells.entries}
    if role in ("value", "parent"):  # as the items' values are
        return lambda cell: composed(cells.text(cell))
    return cells.number if role in ("count", "reward", "position") else typed.get(role, cells.text)


def _test(cells: Cells, comparison: str, wanted: str) -> Callable[[Any], bool]:
    """An order compares numbers or, failing that, times. A missing cell passes only `!=`."""
    if comparison not in _COMPARISONS:
        return lambda cell: _same(cells, cells.present(cell), wanted) == (comparison != "!=")
    try:
        read, bound = cells.number, float(wanted)
    except ValueError:
        read, bound = cells.time, cells.time(wanted)
    holds = _COMPARISONS[comparison]
    return lambda cell: (
        (cell := cells.present(cell)) is not None and (value := read(cell)) is not None and holds(value, bound)
    )


def _same(cells: Cells, cell: Any, wanted: str) -> bool:
    text = "" if cell is None else cells.text(cell)
    return re.sub(r"^(\d+)[.,]0+$", r"\1", text).casefold() == wanted.removesuffix(".0").casefold()


def _rooted(rows: list[tuple[str, Row]]) -> list[tuple[str, Row]]:
    """A value at the top may name itself as its parent, or a 0 or -1 that is no value."""
    values = {row["value"] for _, row in rows}
    for _, row in rows:
        if row.get("parent") == row["value"] or (row.get("parent") in _NO_PARENT and row["parent"] not in values):
            del row["parent"]
    return rows


_SHAPES = {"item": events.Item, "user": events.User, "value": events.Value, "interaction": events.Interaction}


def _event(kind: str, row: Row) -> events.Event:
    shape = _SHAPES[kind]
    return shape(**{name: row[name] for name in shape.__struct_fields__ if name in row})
