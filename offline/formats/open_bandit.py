"""The Open Bandit Dataset's tables as events. A row is one slot, with no user and no list."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from ...schemas import events
from ...schemas.errors import InvalidInput, shown
from ...schemas.values import FieldType
from .cells import Ambiguous, Cells
from .lines import CHANCE, PLACE, Line
from .table import Table, field_name
from .tables import Refuse

_LOG_COLUMNS = ("timestamp", "position", "click")
_READERS = {"timestamp": Cells.time, "position": Cells.number, "click": Cells.flag, "propensity_score": Cells.number}


def from_open_bandit(
    path: Path,
    table: Table,
    cells_of: Callable[[int], Cells],
    item_fields: Mapping[str, FieldType],
    template: Callable[[], str],
    refuse: Refuse,
) -> Iterator[Line]:
    names = list(map(field_name, table.columns))
    is_log = not set(names).isdisjoint(_LOG_COLUMNS)
    needed = ["item_id", *(_LOG_COLUMNS if is_log else ())]
    if lacking := [name for name in needed if name not in names]:
        raise InvalidInput(
            f"{path} is neither an Open Bandit log nor item_context: it has no `{lacking[0]}` among {shown(names)}"
        )
    needed += ["propensity_score"] if "propensity_score" in names else []
    readers = {name: Cells.number for name, declared in item_fields.items() if declared == "number"} | _READERS
    columns = [
        (at, name, cells_of(at), readers.get(name, Cells.text))
        for at, name in enumerate(names)
        if name and not name.startswith("user_item_affinity")
    ]
    for place, cells in table.rows:
        try:
            row: dict[str, Any] = {
                name: value
                for at, name, column, read in columns
                if (cell := column.present(cells[at])) is not None and (value := read(column, cell)) is not None
            }
            if empty := [name for name in needed if name not in row]:
                raise InvalidInput(f"its `{empty[0]}` is empty")
        except Ambiguous as error:
            raise InvalidInput(f"{place}: {error}") from None
        except InvalidInput as error:
            refuse(place, str(error))
        else:
            item = row.pop("item_id")
            found = _slot(item, row, template()) if is_log else [events.Item(item, fields=row)]
            yield from (Line(place, msgspec.json.encode(event)) for event in found)


def _slot(item: str, row: dict[str, Any], template: str) -> Iterator[events.Event]:
    """A list of one item, with the user's features and the position as its context."""
    time, position = row["timestamp"], row["position"]
    decision = f"{time}/{position}/{item}"
    context = {name: value for name, value in row.items() if name.startswith(("user_feature", "position"))}
    context |= {CHANCE: row["propensity_score"], PLACE: position} if "propensity_score" in row else {}
    yield events.Impression(decision, template=template, ranked=[item], context=context, time=time)
    if row["click"]:
        yield events.Interaction("click", item, None, decision, time=time)
