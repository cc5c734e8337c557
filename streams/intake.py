"""Validates events, puts them in their journal form, and finds the shard of each."""

from typing import Any

import msgspec
from msgspec import UNSET

from ..models.context import DistinctValues, parse_context
from ..models.decision import route_in, route_of
from ..models.history import action_weight
from ..models.keys import qualified
from ..schemas import events, limits
from ..schemas.answers import Rejection
from ..schemas.config import ALS_FIELD, Config
from ..schemas.errors import InvalidInput, shown, unknown
from ..schemas.events import RawEvent, decode_event
from ..schemas.values import FieldType, Id, parse_fields, parse_id, parse_ids, parse_time
from .checkpoint import ITEM, PROFILE, VALUE
from .entries import Acted, Aliased, Entry, Event, Listed, Rejected, Seen, Update

Routed = tuple[int, Event]

OWNER_END = "\x1e"
"""Ends the user's part of another system's decision id."""


class Intake:
    """Sorts one batch of events, from one source, into an entry for each shard."""

    def __init__(self, reader: "EventReader", at: float, source: str = "http", urgent: bool = False) -> None:
        self.entries: dict[int, Entry] = {}
        self.rejections: list[Rejection] = []
        self.received = 0
        self._reader = reader
        self._blank = (at, source, urgent)

    def add(self, raw: RawEvent, sent_at: float, offset: int | None = None) -> None:
        """`sent_at` is the time of an event that states none."""
        try:
            routed = self._reader.read(decode_event(raw), sent_at, self._blank[0])
        except InvalidInput as error:
            self.rejections.append(Rejection(self.received, str(error)))
            routed = ((offset or 0, Rejected(str(error), bytes(raw)[: limits.EVENT_BYTES])),)
        self.received += 1
        for route, event in routed:
            shard = route % self._reader.partitions
            if (entry := self.entries.get(shard)) is None:
                at, source, urgent = self._blank
                entry = self.entries[shard] = Entry(at, [], source, [], urgent)
            entry.facts.append(event)
            if offset is not None:
                entry.offsets.append(offset)


class EventReader:
    def __init__(self, config: Config, partitions: int) -> None:
        self.partitions = partitions
        self._config = config
        self._distinct = DistinctValues()
        self._item_fields: dict[str, FieldType] = {**config.item_fields, ALS_FIELD: "vector"}
        self._actions = {
            spelling: (name, action_weight(action.reward, config.smallest_reward), action)
            for spell in (str.casefold, str)
            for name, action in config.actions.items()
            for spelling in [spell(name)]
        }

    def read(self, event: events.Event, sent_at: float, now: float) -> tuple[Routed, ...]:
        time = sent_at if event.time is None else parse_time(event.time)
        if time < 0:
            raise InvalidInput(f"`time` is {shown(event.time)}, which is before 1970")
        time = min(time, now)
        own_id = None if event.id is None else parse_id(event.id, "id")
        if isinstance(event, events.Interaction):
            return self._interaction(event, own_id, time)
        if isinstance(event, events.Impression):
            return (self._impression(event, own_id, time),)
        if isinstance(event, events.Alias):
            return (_alias(event, own_id, time),)
        return (self._update(event, own_id, time),)

    def _interaction(self, event: events.Interaction, own_id: str | None, time: float) -> tuple[Routed, ...]:
        known = self._actions.get(event.action) or self._actions.get(event.action.strip().casefold())
        if known is None:
            raise InvalidInput(f"{unknown('action', event.action, self._config.actions)} (see [actions])")
        action, weight, effect = known
        reward = effect.reward if event.reward is None else event.reward
        if event.reward is not None:
            weight = action_weight(reward, self._config.smallest_reward)
        user = None if event.user is None else parse_id(event.user, "user")
        item = parse_id(event.item, "item")
        if event.decision is not None:
            route, decision = locate(event.decision, user)
        elif user is not None:
            route, decision = route_of(user), None
        else:
            raise InvalidInput("an interaction needs a `user`, a `decision`, or both")
        identity = own_id and f"a{user or decision}{OWNER_END}{own_id}"
        acted = Acted(route, identity, time, decision, user, item, action, reward, weight * event.count, effect.hide)
        acted.follow = effect.follow
        if user is None or decision is None or (home := route_of(user)) == route:
            return ((route, acted),)
        # Someone other than the user it was served to, such as a visitor who has logged in since.
        echo_identity = f"e{identity or (user, decision, item, action)}"
        echo = msgspec.structs.replace(acted, route=home, identity=echo_identity, decision=None, echo=True)
        acted.echoed, acted.user = True, None  # only their own shard keeps anything of them
        return (route, acted), (home, echo)

    def _impression(self, event: events.Impression, own_id: str | None, time: float) -> Routed:
        user = None if event.user is None else parse_id(event.user, "user")
        route, decision = locate(event.decision, user)
        identity = own_id and f"s{decision}{OWNER_END}{own_id}"
        seen = None if event.seen is None else parse_ids(event.seen, "seen", limits.SHELF_ITEMS)
        if event.ranked is None:
            return route, Seen(route, identity, time, decision, seen)
        if OWNER_END not in decision:
            raise InvalidInput("`ranked` is for another system's list, and this decision is ours; send `seen`")
        if event.template is None:
            raise InvalidInput("an impression with `ranked` needs a `template`")
        self._config.template(event.template)
        ranked = tuple(dict.fromkeys(parse_ids(event.ranked, "ranked", limits.SHELF_ITEMS)))
        if not ranked:
            raise InvalidInput("`ranked` is empty; expected the ids of the list, in order")
        context = parse_context(event.context, self._config, self._distinct)
        return route, Listed(route, identity, time, decision, seen, user, event.template, ranked, context)

    def _update(self, event: events.Item | events.User | events.Value, own_id: str | None, time: float) -> Routed:
        attributes: dict[str, Any] = {}
        fields: dict[str, Any] = {}
        if isinstance(event, events.Item):
            table, name = ITEM, parse_id(event.item, "item")
            title = str(event.title) if isinstance(event.title, int) else event.title
            attributes = {"kind": _optional_id(event.kind, "kind"), "title": title, "hidden": event.hidden}
            fields = _checked(event.fields, self._item_fields)
            if event.kind is UNSET and "kind" in self._config.item_fields and isinstance(fields.get("kind"), str):
                attributes["kind"] = fields["kind"]
        elif isinstance(event, events.User):
            table, name = PROFILE, parse_id(event.user, "user")
            fields = _checked(event.fields, self._config.user_fields)
        else:
            if event.field not in (categories := self._config.item_fields_of("category")):
                raise unknown("category field", event.field, categories)
            value, parent = parse_id(event.value, "value"), _optional_id(event.parent, "parent")
            if parent == value:
                raise InvalidInput(f"{shown(value)} cannot be its own `parent`; a value at the top has none")
            table, name = VALUE, qualified(event.field, value)
            attributes = {"title": event.title, "parent": parent, "aliases": event.aliases}
        named = {attribute: value for attribute, value in attributes.items() if value is not UNSET}
        changes = msgspec.json.encode([named, fields])
        if len(changes) > limits.EVENT_BYTES:
            raise InvalidInput(f"the fields take {len(changes)} bytes; the limit is {limits.EVENT_BYTES}")
        identity = own_id and f"{table}{name}{OWNER_END}{own_id}"
        route, if_known = route_of(name), isinstance(event, events.Item) and event.if_known
        return route, Update(route, identity, time, table, name, changes, if_known)


def _alias(event: events.Alias, own_id: str | None, time: float) -> Routed:
    user, was = parse_id(event.user, "user"), parse_id(event.was, "was")
    if user == was:
        raise InvalidInput(f"`user` and `was` are both {shown(user)}; `was` is the id that they had before")
    return route_of(was), Aliased(route_of(was), own_id and f"l{was}{OWNER_END}{own_id}", time, user, was)


def locate(decision: Id, user: str | None) -> tuple[int, str]:
    """Feedback follows our own decision ids. Another system's need only be unique for their user."""
    name = parse_id(decision, "decision")
    route = route_in(name)
    if route is not None:
        return route, name
    if OWNER_END in name:
        raise InvalidInput(f"`decision` contains the control character U+001E: {shown(name)}")
    return route_of(user or name), f"{user or ''}{OWNER_END}{name}"


def route_of_decision(decision: str) -> int:
    """Of a name that `locate` gave."""
    user, external, name = decision.rpartition(OWNER_END)
    return route_of(user or name) if external else route_in(decision) or 0


def _optional_id(value: Any, name: str) -> Any:
    return value if value is None or value is UNSET else parse_id(value, name)


def _checked(fields: dict[str, Any] | None, declared: dict[str, FieldType]) -> dict[str, Any]:
    """Fields are kept as sent, so that a later declaration can read them its own way."""
    parse_fields(fields or {}, declared)
    return fields or {}
