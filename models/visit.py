"""One user at one moment: all that features need to know about them, worked out once for a page."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..schemas.config import Config
from . import history
from .catalogue import COUNT, START, Catalogue, level_of, unit_vector
from .context import Situation, SituationReader
from .history import LONG, SIGNALS
from .kernel import Floats, ItemArrays, Keys, Rows, Signals, Slots, helper, kernel
from .keys import UNKNOWN, claim, empty_slots, row_of
from .records import Record, decode_record

EVERYTHING = 1
"""The row of a taste that sums the whole history."""

_NEW_FOR_S = 90 * 86_400.0
_HABIT_SHRINK = 5.0
_VECTOR_SHRINK = 0.5


class UserState(NamedTuple):
    """What a user's own shard knows, packed. It is not `known` in a degraded answer."""

    history: bytes = b""
    profile: bytes | None = None
    habits: bytes = b""
    served: bytes = b""
    known: bool = True


class Visit(NamedTuple):
    """
    rows, signals   each event of the history: its item, and (events, SIGNALS) strengths
    taste_slots     an item's key, or a value's row in the taxonomy -> row of `taste`
    taste           (n, SIGNALS) strengths, summed by item and by value
    likes_familiar  the share of the user's interactions that were repeats
    likes_new       how new the items of their interactions are, from 0 to 1
    vectors         for each vector field, the sum of those that the user liked, shorter than 1
    wants           for each pair of matched fields, the profile's values, level or vector; None if it has none
    """

    time: float
    situation: Situation
    rows: Rows
    signals: Signals
    taste_slots: Slots
    taste: Signals
    likes_familiar: float
    likes_new: float
    vectors: dict[str, Any]
    profile: Record | None
    wants: list[Any]


class Visits:
    def __init__(self, config: Config, catalogue: Catalogue) -> None:
        self._config = config
        self._catalogue = catalogue
        self._situations = SituationReader(config)
        self._date_column = date_column(config)

    def of(self, user: UserState, context: Mapping[str, Any], time: float, until: float = math.inf) -> Visit:
        """History after `until` is left out."""
        catalogue = self._catalogue
        profile = None if user.profile is None else decode_record(user.profile)
        items, signals = history.signals(user.history, time, until)
        dates = catalogue.created.data, self._date_column, time
        rows, *taste = _taste(items, signals, catalogue.items.slots, catalogue.arrays(), *dates)
        vectors = {}
        for name, column in catalogue.vectors.items():
            if column.data.shape[1] and (liked := signals[:, LONG] @ column.data[rows]).any():
                vectors[name] = liked / np.float32(np.linalg.norm(liked) + _VECTOR_SHRINK)
        wants = [profile and self._want(profile, *pair) for pair in self._config.matched_fields]
        situation = self._situations.read(context, profile, time)
        return Visit(time, situation, rows, signals, *taste, vectors, profile, wants)  # type: ignore[call-arg]

    def _want(self, profile: Record, item_field: str, user_field: str) -> Any:
        catalogue, declared = self._catalogue, self._config.item_types[item_field]
        value = profile.parsed(user_field, declared)
        if value is None:
            return None
        if declared == "vector":
            return unit_vector(value, catalogue.vectors[item_field].data.shape[1])
        if declared in ("number", "date"):
            return float(level_of(value, declared == "date"))
        return np.array([row for found in catalogue.taxonomy.find(item_field, value) for row in found], np.int32)


def date_column(config: Config) -> int:
    """Where the catalogue's numbers hold the first date field, or -1."""
    dates = config.item_fields_of("date")
    return config.item_fields_of("number", "date").index(dates[0]) if dates else -1


@helper
def newness(row: int, numbers: Any, created: Any, column: int, now: float) -> float:
    date = created[row] if column < 0 else numbers[row, column]
    return 0.0 if math.isnan(date) or row == UNKNOWN else _NEW_FOR_S / (_NEW_FOR_S + abs(now - date))


@kernel
def _taste(
    keys: Keys, signals: Signals, item_slots: Slots, items: ItemArrays, created: Floats, dates: int, now: float
) -> Any:
    _, _, spans, arena, _, _, numbers = items
    rows = np.empty(len(keys), np.int32)
    most = len(keys)
    for event in range(len(keys)):
        rows[event] = row_of(item_slots, keys[event])
        most += spans[rows[event], COUNT]
    slots = empty_slots(most)
    taste = np.zeros((most + 2, SIGNALS), np.float32)
    used, liked, repeats, new = EVERYTHING + 1, _HABIT_SHRINK, 0, 0.0
    for event in range(len(keys)):
        start = spans[rows[event], START]
        if signals[event, LONG] > 0:
            liked += 1
            repeats += taste[row_of(slots, keys[event]), LONG] > 0
            new += newness(rows[event], numbers, created, dates, now)
        for signal in range(SIGNALS):
            taste[EVERYTHING, signal] += signals[event, signal]
        for place in range(start - 1, start + spans[rows[event], COUNT]):
            row = claim(slots, keys[event] if place < start else np.uint64(arena[place]), used)
            used += row == used
            for signal in range(SIGNALS):
                taste[row, signal] += signals[event, signal]
    return rows, slots, taste[:used], repeats / liked, new / liked
