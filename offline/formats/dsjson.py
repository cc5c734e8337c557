"""The logs of Azure Personalizer and Vowpal Wabbit as events."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import field

from ...schemas import events
from ...schemas.errors import DECODE_ERRORS, InvalidInput, explain
from ...schemas.values import Id, Time
from .lines import CANDIDATES, CHANCE
from .table import field_name


class _Outcome(msgspec.Struct):
    cost: float = field(name="_label_cost", default=0.0)
    actions: list[int] = field(name="_a", default=[])
    chances: list[float] = field(name="_p", default=[])


class Record(msgspec.Struct):
    id: Id = field(name="EventId")
    context: dict[str, Any] = field(name="c")
    time: Time | None = field(name="Timestamp", default=None)
    cost: float = field(name="_label_cost", default=0.0)
    chosen: int | None = field(name="_labelIndex", default=None)
    chance: float | None = field(name="_label_probability", default=None)
    ranking: list[int] = field(name="a", default=[])
    outcomes: list[_Outcome] = field(name="_outcomes", default=[])
    skipped: bool = field(name="_skipLearn", default=False)


class Slot(NamedTuple):
    """`action` is a place in the record's `_multi`."""

    action: int
    reward: float
    chance: float | None


_decode = msgspec.json.Decoder(Record).decode


def read_record(raw: bytes) -> tuple[Record, list[dict[str, Any]], list[Slot]]:
    """With its actions, and the slots that were shown: none if it was never activated."""
    try:
        record = _decode(raw)
        actions = msgspec.convert(record.context.get("_multi"), list[dict[str, Any]])
    except DECODE_ERRORS as error:
        raise InvalidInput(f"not a decision in DSJSON: {explain(error, ())}") from None
    slots = [Slot(one.actions[0], -one.cost, next(iter(one.chances), None)) for one in record.outcomes if one.actions]
    if not record.outcomes:
        chosen = record.chosen if record.chosen is not None else record.ranking[0] - 1 if record.ranking else -1
        slots = [Slot(chosen, -record.cost, record.chance)]
    if not all(0 <= slot.action < len(actions) for slot in slots):
        raise InvalidInput("the chosen action is not among those of `_multi`")
    return record, actions, [] if record.skipped else slots


def id_of(action: dict[str, Any], place: int) -> str:
    inner = action.get("i")
    return str(action.get("_tag") or (isinstance(inner, dict) and inner.get("id")) or place + 1)


def features_of(value: Any, skip: tuple[str, ...] = ()) -> dict[str, Any]:
    """Without their namespaces. Vowpal Wabbit ignores a key that starts with an underscore."""
    features: dict[str, Any] = {}
    pending = [(name, inner) for name, inner in value.items() if name not in skip]
    for name, inner in pending:
        nested = [inner] if isinstance(inner, dict) else inner if isinstance(inner, list) else []
        if name.startswith("_"):
            continue
        if any(isinstance(one, dict) for one in nested):
            pending += [entry for one in nested if isinstance(one, dict) for entry in one.items()]
        else:
            features[field_name(name)] = inner
    return features


class Dsjson:
    """An action becomes an item, and the chosen ones a list. `user` is the context's feature that names one."""

    def __init__(self, template: str, action: str, user: str | None) -> None:
        self._template, self._action, self._user = template, action, user and field_name(user)
        self._known: dict[str, int] = {}

    def convert(self, raw: bytes) -> Iterator[bytes]:
        record, actions, slots = read_record(raw)
        ids, context = [id_of(action, place) for place, action in enumerate(actions)], features_of(record.context)
        for item, action in zip(ids, actions, strict=True):
            fields = features_of(action, skip=("i",))
            if self._known.get(item) != (digest := hash(msgspec.json.encode(fields))):
                self._known[item] = digest
                yield msgspec.json.encode(events.Item(item, fields=fields, time=record.time))
        shared = {"decision": record.id, "user": context.get(self._user or ""), "time": record.time}
        if slots:
            ranked = [ids[slot.action] for slot in slots]
            context |= {} if slots[0].chance is None else {CHANCE: slots[0].chance, CANDIDATES: ids}
            yield msgspec.json.encode(
                events.Impression(template=self._template, ranked=[*ranked], context=context, **shared)
            )
        for slot in (slot for slot in slots if slot.reward):
            yield msgspec.json.encode(events.Interaction(self._action, ids[slot.action], reward=slot.reward, **shared))
