"""The tables of the RecSys Challenge 2017 (XING) as events. A table is known by its columns."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from ...schemas import events
from ...schemas.errors import InvalidInput, shown
from .lines import Line
from .table import Table

ACTIONS = {"0": None, "1": "click", "2": "bookmark", "3": "reply", "4": "delete", "5": "recruiter_interest"}

_INTERACTIONS = {"user_id", "item_id", "interaction_type", "created_at"}
_LISTS = {"title", "tags", "jobroles", "edu_fieldofstudies"}
_ZERO_IS_UNKNOWN = {
    "career_level",
    "discipline_id",
    "industry_id",
    "region",
    "employment",
    "edu_degree",
    "experience_years_experience",
    "experience_years_in_current",
}
_MISSING = {"", "null", "na"}


def from_xing(
    path: Path, table: Table, template: Callable[[], str], refuse: Callable[[str, str], None]
) -> Iterator[Line]:
    """A user's sights of an item are one decision, and an interaction implies one."""
    columns = [
        "_".join(name.rpartition(".")[2].casefold().split()).replace("is_payed", "is_paid") for name in table.columns
    ]
    if set(columns) >= _INTERACTIONS:
        convert = partial(_feedback, template())
    elif "id" in columns and {"jobroles", "title"} & set(columns):
        convert = _user if "jobroles" in columns else _item
    else:
        raise InvalidInput(f"{path} is none of XING's users, items and interactions: its columns are {shown(columns)}")
    for place, cells in table.rows:
        row = {
            name: text
            for name, cell in zip(columns, cells, strict=True)
            if (text := _text(cell)).lower() not in _MISSING
        }
        try:
            yield from [Line(place, msgspec.json.encode(event)) for event in convert(row)]
        except KeyError as missing:
            refuse(place, f"{missing.args[0]} is empty")
        except InvalidInput as error:
            refuse(place, str(error))


def _text(cell: Any) -> str:
    return "" if cell is None else ",".join(map(str, cell)) if isinstance(cell, list) else str(cell).strip()


def _fields(row: dict[str, str]) -> dict[str, Any]:
    return {
        name: [term.strip() for term in text.split(",")] if name in _LISTS else text
        for name, text in row.items()
        if name != "id" and not (text == "0" and name in _ZERO_IS_UNKNOWN)
    }


def _user(row: dict[str, str]) -> list[events.Event]:
    return [events.User(row["id"], _fields(row))]


def _item(row: dict[str, str]) -> list[events.Event]:
    return [events.Item(row["id"], fields=_fields(row), time=row.get("created_at"))]


def _feedback(template: str, row: dict[str, str]) -> list[events.Event]:
    user, item, time, kind = (row[name] for name in ("user_id", "item_id", "created_at", "interaction_type"))
    if (kind := kind.removesuffix(".0")) not in ACTIONS:
        raise InvalidInput(f"interaction_type is {shown(kind)}; expected 0 to 5")
    sight = events.Impression(item, user, template=template, ranked=[item], time=time)
    return (
        [sight]
        if (action := ACTIONS[kind]) is None
        else [sight, events.Interaction(action, item, user, item, time=time)]
    )
