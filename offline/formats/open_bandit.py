"""The Open Bandit Dataset's tables as events. A row is one slot, with no user and no list."""

from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from ...schemas import events
from ...schemas.errors import InvalidInput, shown
from .lines import CHANCE, PLACE, Line
from .table import Table, field_name
from .tables import Refuse

LOG_COLUMNS = {"timestamp", "item_id", "position", "click"}


def from_open_bandit(path: Path, table: Table, template: Callable[[], str], refuse: Refuse) -> Iterator[Line]:
    """A slot becomes a list of one item, with the user's features and the position as its context."""
    columns = list(map(field_name, table.columns))
    if "item_id" not in columns:
        raise InvalidInput(f"{path} is neither an Open Bandit log nor item_context: its columns are {shown(columns)}")
    kept = [(at, name) for at, name in enumerate(columns) if name and not name.startswith("user_item_affinity")]
    for place, cells in table.rows:
        row = {name: str(cells[at]).strip() for at, name in kept}
        item = row.pop("item_id")
        if not row.keys() >= LOG_COLUMNS - {"item_id"}:
            yield Line(place, msgspec.json.encode(events.Item(item, fields=row)))
        elif (click := row["click"]) not in ("0", "1"):
            refuse(place, f"`click` is {shown(click)}; expected 0 or 1")
        else:
            time, decision = row["timestamp"], f"{row['timestamp']}/{row['position']}/{item}"
            context = {name: value for name, value in row.items() if name.startswith(("user_feature", "position"))}
            context |= {CHANCE: row["propensity_score"], PLACE: row["position"]} if "propensity_score" in row else {}
            slot = events.Impression(decision, template=template(), ranked=[item], context=context, time=time)
            yield Line(place, msgspec.json.encode(slot))
            if click == "1":
                yield Line(place, msgspec.json.encode(events.Interaction("click", item, None, decision, time=time)))
