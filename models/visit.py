"""One user at one moment: all that features need to know about them, worked out once for a page."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..schemas.config import Config
from . import history
from .catalogue import COUNT, START, Catalogue, unit_vector
from .context import Situation, SituationReader
from .history import LONG, SIGNALS
from .kernel import Floats, ItemArrays, Keys, Rows, Signals, Slots, helper, kernel
from .keys import NO_ROWS, UNKNOWN, claim, empty_slots, row_of
from .matching import Matched, Wants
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
    history         packed; only what it holds up to `until` counts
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
    wants: Wants
    history: bytes
    until: float


class Visits:
    def __init__(self, config: Config, catalogue: Catalogue) -> None:
        self._matched = matched = Matched(config)
        self._no_wants = Wants(
            NO_ROWS, NO_ROWS, np.zeros(len(matched.labels)), np.full(len(matched.numbers), np.nan), {}
        )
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
        wants = self._wants(profile) if profile else self._no_wants
        situation = self._situations.read(context, profile, time)
        return Visit(time, situation, rows, signals, *taste, vectors, profile, wants, user.history, until)  # type: ignore[call-arg]

    def _wants(self, profile: Record) -> Wants:
        catalogue, matched = self._catalogue, self._matched
        named = [profile.parsed(user, declared) or () for _, user, declared in matched.labels]
        found = [
            (row, pair)
            for pair, labels in enumerate(named)
            for rows in catalogue.taxonomy.find(matched.labels[pair][0], labels)
            for row in rows
        ]
        values, pairs = np.array(found, np.int32).reshape(-1, 2).T.copy()
        numbers = np.array([profile.parsed(user, declared) for _, user, declared in matched.numbers], np.float64)
        vectors = {
            (item, user): unit_vector(vector, catalogue.vectors[item].data.shape[1])
            for item, user, _ in matched.vectors
            if (vector := profile.parsed(user, "vector"))
        }
        return Wants(values, pairs, np.array(list(map(len, named))), numbers, vectors)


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
