"""Which column of a table gives which part of an event: as the user says, and else by its name."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ...schemas.errors import InvalidInput, shown, unknown
from .options import Reading, RowKind
from .table import field_name, plain

_FEEDBACK = ("user", "item", "decision", "time", "action", "count", "reward")
ROLES: dict[RowKind, tuple[str, ...]] = {
    "item": ("item", "title", "kind", "hidden", "time"),
    "user": ("user", "time"),
    "value": ("value", "field", "title", "parent", "aliases", "time"),
    "interaction": (*_FEEDBACK, "id"),
    "impression": (*_FEEDBACK, "position", "template", "clicked"),
}
NEEDED: dict[RowKind, tuple[str, ...]] = {
    "item": ("item",),
    "user": ("user",),
    "value": ("value", "field"),
    "interaction": ("item", "action"),
    "impression": ("item", "decision"),
}
_ALL_ROLES = {role for roles in ROLES.values() for role in roles}
_USUAL_NAMES = {
    "item": "itemid productid sku",
    "user": "userid customerid visitorid memberid accountid clientid",
    "title": "name productname itemname itemtitle jobtitle displayname",
    "action": "event eventtype eventname interaction interactiontype",
    "decision": "decisionid listid rankingid impressionid requestid searchid",
    "position": "rank slot",
    "parent": "parentid",
    "clicked": "click",
    "id": "eventid",
    "time": "timestamp eventtime datetime createdat date ts",
}
_OWN_ID: dict[RowKind, str] = {"item": "item", "user": "user", "value": "value"}
_CONDITION = re.compile(r"(.+?)\s*(>=|<=|!=|==|=|>|<)\s*(.*)", re.DOTALL)
_NAMES_AN_ID = re.compile(r"(^|[\W_])(?i:id)$|(?<=[a-z])I[dD]$|^[^a-z]+ID$|^(movie|film|track|job|book)id$")
_OWNS_ITEMS = re.compile(r"artist|album|author|brand|categor|company|genre|owner|parent|seller|shop|store|vendor")
_NOT_AN_ITEM = ("sessionid", "eventid", "orderid", "transactionid", "id")


@dataclass
class Columns:
    """`roles` and `fields` give a column's index, and `constants` a text for either. `used` are the user's flags."""

    kind: RowKind
    roles: dict[str, int] = field(default_factory=dict)
    fields: dict[str, int] = field(default_factory=dict)
    constants: dict[str, str] = field(default_factory=dict)
    conditions: list[tuple[int, str, str]] = field(default_factory=list)
    collected: set[str] = field(default_factory=set)
    used: set[str] = field(default_factory=set)


def assignments(flag: str, texts: Iterable[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise InvalidInput(f"--{flag} is {shown(text)}; expected NAME={'COLUMN' if flag == 'map' else 'VALUE'}")
    return {name.strip(): value for name, _, value in (text.partition("=") for text in texts)}


def flags_of(reading: Reading) -> dict[str, str]:
    """Each flag that must apply to some table, and the column that it names."""
    named = {f"--map {name}={column}": column for name, column in assignments("map", reading.map).items()}
    named |= {f"--{flag} {column}": column for flag in ("collect", "skip") for column in getattr(reading, flag)}
    named |= {f"--set {name}": "" for name in assignments("set", reading.set)}
    return named | {f"--where {text}": _condition(text)[0] for text in reading.where}


def _condition(text: str) -> tuple[str, str, str]:
    if not (found := _CONDITION.fullmatch(text)):
        raise InvalidInput(f"--where is {shown(text)}; expected a column, one of = != > >= < <=, and a value")
    return found[1], found[2], found[3].strip()


class Header:
    def __init__(self, path: Path, names: list[str], reading: Reading, is_alone: bool = True) -> None:
        """Of several tables, each one's own column wins over a constant, which was meant for another."""
        self._path, self._names, self._reading, self._is_alone = path, names, reading, is_alone
        self._places: dict[str, list[int]] = {}
        for index, name in enumerate(names):
            self._places.setdefault(plain(name), []).append(index)
        self._places.pop("", None)  # such as the row numbers of a data frame
        self._mapped, self._constants = assignments("map", reading.map), assignments("set", reading.set)

    def find(self, name: str) -> int | None:
        places = self._places.get(plain(name), [])
        exact = [index for index in places if self._names[index] == name.strip()] if len(places) > 1 else places
        if places and len(exact) != 1:
            raise InvalidInput(f"{self._path} has {len(places)} columns named {shown(name)}; rename all but one")
        return exact[0] if exact else None

    def columns(self, declared: dict[RowKind, Iterable[str]], kind: RowKind | None = None) -> Columns:
        """`declared` are the fields that each kind of row may have."""
        kind = kind or self._reading.as_ or self._guess_kind()
        columns, spelled = Columns(kind), {plain(name): name for name in declared.get(kind, ())}
        is_open = kind in ("item", "user")  # to fields that are not declared

        def takes(name: str) -> str | None:
            if name in ROLES[kind]:
                return name
            return spelled.get(plain(name)) or (name if is_open and name not in _ALL_ROLES else None)

        for name, text in self._constants.items():
            if (key := takes(name)) and self._takes_constant(key, text, kind):
                columns.constants[key] = text
                columns.used.add(f"--set {name}")
        for name, column in self._mapped.items():
            if (key := takes(name)) and (index := self.find(column)) is not None:
                (columns.roles if key in ROLES[kind] else columns.fields)[key] = index
                columns.used.add(f"--map {name}={column}")
        skipped = {column: self.find(column) for column in self._reading.skip}
        taken = {*columns.roles.values(), *columns.fields.values(), *skipped.values()}
        for role in ROLES[kind]:
            if role not in columns.roles | columns.constants and (index := self._guess(role, kind, taken)) is not None:
                columns.roles[role] = index
                taken.add(index)
        for index in (index for places in self._places.values() for index in places):
            key = spelled.get(plain(self._names[index])) or (is_open and field_name(self._names[index]))
            is_free = index not in taken or (
                key in spelled.values() and key not in ROLES[kind] and index not in skipped.values()
            )
            if not key or not is_free or key in columns.constants or key in self._mapped:
                continue
            if columns.fields.setdefault(key, index) != index:
                raise InvalidInput(f"{self._path} has two columns for the field {key!r}; rename one, or --skip it")
        self._add_flags(columns, skipped)
        if columns.collected:  # the other cells of such rows are about the row, such as who added a tag
            wanted = {*spelled.values(), *self._mapped, *columns.collected}
            columns.fields = {name: index for name, index in columns.fields.items() if name in wanted}
        self._check(columns)
        if kind not in _OWN_ID:
            self._check_feedback(columns, taken)
        return columns

    def _takes_constant(self, name: str, text: str, kind: RowKind) -> bool:
        if (name, text) == ("time", "now") and kind not in _OWN_ID:
            return False  # a second run would not know such feedback again
        return self._is_alone or (self._guess(name, kind, set()) if name in ROLES[kind] else self.find(name)) is None

    def _add_flags(self, columns: Columns, skipped: dict[str, int | None]) -> None:
        columns.used |= {f"--skip {column}" for column, index in skipped.items() if index is not None}
        for text in self._reading.where:
            column, operator, value = _condition(text)
            if (index := self.find(column)) is not None:
                columns.conditions.append((index, operator, value))
                columns.used.add(f"--where {text}")
        for column in self._reading.collect:
            if names := {
                name for name, index in columns.fields.items() if column == name or index == self.find(column)
            }:
                columns.collected |= names
                columns.used.add(f"--collect {column}")

    def _guess_kind(self) -> RowKind:
        def has(role: str) -> bool:
            return (
                self._named(role, "interaction", set()) is not None or self.find(self._mapped.get(role, "")) is not None
            )

        if "field" in self._constants or (has("field") and has("value")):
            return "value"
        has_item = has("item") or self._guess("item", "interaction", self._user()) is not None
        if self._reading.collect:
            return "item" if has_item or not has("user") else "user"
        if has("decision") and (has("position") or has("clicked")):
            return "impression"
        if has("user") and not has_item:
            return "user"
        tells_of_events = has("action") or has("decision") or has("clicked")
        if has("user") and (tells_of_events or has("time") or not has("title")):
            return "interaction"
        if has("user") or (not has("title") and (tells_of_events or (has("time") and len(self._ids(set())) > 1))):
            raise InvalidInput(
                f"{self._path} could be a catalogue or a log: give --as item, or --as interaction with "
                f"--map user=COLUMN. The columns are {self._listed()}"
            )
        return "item"

    def _listed(self) -> str:
        return ", ".join(map(shown, self._names[:40]))

    def _user(self) -> set[int | None]:
        return {self._named("user", "interaction", set()), self.find(self._mapped.get("user", ""))}

    def _named(self, role: str, kind: RowKind, taken: set[int | None]) -> int | None:
        # An item's dates are fields, and one that became its `time` could make a later correction lose.
        usual = "" if role == "time" and kind in _OWN_ID else _USUAL_NAMES.get(role, "")
        # A column that is just called `id` often counts its own table's rows.
        found = map(self.find, (*[role] * (role != "id"), *usual.split()))
        return next((at for at in found if at is not None and at not in taken), None)

    def _guess(self, role: str, kind: RowKind, taken: set[int | None]) -> int | None:
        if role == "time" and kind in _OWN_ID:
            return None
        if (index := self._named(role, kind, taken)) is not None:
            return index
        ending = self._ids(taken)
        if role == _OWN_ID.get(kind):
            first = min(
                (at[0] for at in self._places.values() if at[0] not in self._user() or kind == "user"), default=None
            )
            if role == "item" and len(ending) > 1 and first in ending and _OWNS_ITEMS.match(ending[first]):
                first = None
            return self.find("id") if "id" in ending.values() else first if first in ending else None
        if role == "item":
            others = [
                at for at, name in ending.items() if name not in (*_NOT_AN_ITEM, *_USUAL_NAMES["decision"].split())
            ]
            return others[0] if len(others) == 1 else None
        if kind == "value" and role in ("title", "parent"):
            return next((at[0] for name, at in self._places.items() if role in name and at[0] not in taken), None)
        return None

    def _ids(self, taken: set[int | None]) -> dict[int, str]:
        places = ((at[0], name) for name, at in self._places.items())
        return {at: name for at, name in places if _NAMES_AN_ID.search(self._names[at]) and at not in taken}

    def _check_feedback(self, columns: Columns, taken: set[int | None]) -> None:
        clicked = self._named("clicked", columns.kind, taken | {at for at, *_ in columns.conditions})
        if clicked is not None and columns.kind == "interaction":
            raise InvalidInput(
                f"{self._path} has a column {shown(self._names[clicked])}, and no lists: name them with "
                f"--map decision=COLUMN, or keep the clicks alone with --where '{self._names[clicked]}=1'"
            )
        if "time" in columns.roles and "time" not in self._mapped:
            date, is_bare = self.find("date"), plain(self._names[columns.roles["time"]]) == "time"
            if is_bare and date is not None and date not in taken:
                raise InvalidInput(
                    f"{self._path} has both a `date` and a `time`; join them in one column, or choose with "
                    "--map time=COLUMN"
                )

    def _check(self, columns: Columns) -> None:
        given = columns.roles | columns.constants
        for role in (role for role in NEEDED[columns.kind] if role not in given):
            if role in self._mapped:
                raise InvalidInput(f"{self._path}: --map {role}: {unknown('column', self._mapped[role], self._names)}")
            example = {
                "action": ", or give one for all with --set action=click",
                "field": ", or give --set field=genre",
            }
            raise InvalidInput(
                f"{self._path} is read with --as {columns.kind}, and no column gives its `{role}`: name one with "
                f"--map {role}=COLUMN{example.get(role, '')}. The columns are {self._listed()}"
            )
