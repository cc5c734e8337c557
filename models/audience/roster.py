"""The users of one shard as arrays, so that a million can be sifted for an item in milliseconds."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ...schemas.config import Config
from .. import history
from ..catalogue import COUNT, START, Catalogue
from ..habits import latest_servings
from ..kernel import Floats, IntTable, ItemArrays, Keys, OutFloats, Rows, Signals, Slots, helper, kernel
from ..keys import UNKNOWN, KeyTable, grown, keys_of, qualified, row_of, summed_by_key
from ..matching import Matched
from ..records import Record, decode_record
from ..taxonomy import FIELD, folded
from ..visit import UserState

_LIKES, _MOST_MARKS = 8, 64
_HISTORY_WEIGHT = 4.0  # a history of nothing but the item's twins counts like one rare word of the profile
_VECTOR_WEIGHT, _SIGN_BITS = 4.0, 256
_RECENCY_WEIGHT, _DAY_S = 0.01, 86_400.0
_FEWEST_TO_COMPACT = 4096
_TOKEN = np.uint64(0xFFFFFFFF)


class Lure(NamedTuple):
    """What draws users to an item.

    marks, mark_weights    an index of the profile values that match it, and the weight of each
    values, value_weights  the same of its own values, by their rows in the taxonomy; these weights sum to 1
    vectors                of all items, in the first vector field that it has; else of no width
    likeness               of each item to this one, filled in as users who liked it come by
    """

    row: int
    marks: Slots
    mark_weights: Floats
    values: Slots
    value_weights: Floats
    vectors: Signals
    likeness: OutFloats


class Roster:
    """
    ids      None for a user who has gone
    likes    rows of the items that they last acted well on
    spans    START and COUNT of their `marks`: the values of their matched fields, as tokens
    signs    of each matched vector of their profile, along some random directions
    filters  a hash of the fields that filters read, which users share if filters treat them alike
    spent    for each template that pushes, until when they are at its cap
    """

    def __init__(self, config: Config, catalogue: Catalogue) -> None:
        self._config = config
        self._catalogue = catalogue
        self._matched, self._vectors = Matched(config).labels, Matched(config).vectors
        self._marked = list(dict.fromkeys((user, declared) for _, user, declared in self._matched))
        self._marks, self._marks_used = np.zeros(1024, np.int32), 0
        self._waste = 0
        self._make_columns(KeyTable())

    def _make_columns(self, table: KeyTable) -> None:
        self.table = table
        self.ids, self.filters = table.column(object, blank=None), table.column(np.int32)
        self.spent = table.column(np.uint32, len(self._config.pushes))
        self._signs = table.column(np.uint64, len(self._vectors), _SIGN_BITS // 64)
        self._likes, self._spans = table.column(np.int32, _LIKES), table.column(np.int32, 2)
        self._active, self._profiles = table.column(np.int32), table.column(np.int64)  # minutes, 0 if gone; a hash

    def _columns(self) -> list[Any]:
        return [self.ids, self.filters, self.spent, self._likes, self._spans, self._signs, self._active, self._profiles]

    def update(self, users: Sequence[str], states: Sequence[UserState | None]) -> None:
        """`users` are distinct. None is for one who has gone, or whom no audience may hold."""
        keys, present = keys_of(users), np.array([state is not None for state in states])
        gone = self.table.find(keys[~present])
        self._waste += int(np.count_nonzero(self._active.data[gone]))
        for column in self._columns():
            column.data[gone] = column.blank
        rows, known = self.table.intern(keys[present]), [state for state in states if state is not None]
        self.ids.data[rows] = np.array(users, object)[present]
        self._active.data[rows] = [1 + history.last_active(state.history) // 60 for state in known]
        liked = history.latest_liked([state.history for state in known], _LIKES)
        likes = np.zeros(liked.shape, np.int32)
        likes[liked != 0] = self._catalogue.items.intern(liked[liked != 0])  # its description may come later
        self._likes.data[rows] = likes
        digests = np.array([hash(state.profile or 0) for state in known], np.int64)
        if len(changed := np.flatnonzero(digests != self._profiles.data[rows])):
            self._put_profiles(rows[changed], [known[index].profile for index in changed.tolist()])
        self._profiles.data[rows] = digests
        for column, (name, push) in enumerate(self._config.pushes.items()):
            times = [
                latest_servings(state.served, name)[push.per_user - 1 :] if state.served else () for state in known
            ]
            self.spent.data[rows, column] = [min(some[0] + push.period_s - 1, _TOKEN) if some else 0 for some in times]
        if self._waste > max(_FEWEST_TO_COMPACT, self.table.size // 2):
            self._compact()

    def _put_profiles(self, rows: Rows, profiles: list[bytes | None]) -> None:
        names, counts, filters = [], [], []
        for row, stored in zip(rows.tolist(), profiles, strict=True):
            profile = decode_record(stored) if stored else None
            marks = [
                _mark(field, label)
                for field, declared in (self._marked if profile else ())
                for label in profile.parsed(field, declared) or ()  # type: ignore[union-attr]
            ][:_MOST_MARKS]
            names += marks
            counts.append(len(marks))
            filters.append(filters_hash(self._config, profile))
            for index, (_, field, _) in enumerate(self._vectors):
                self._signs.data[row, index] = _signs((profile and profile.parsed(field, "vector")) or [])
        self._waste += int(np.count_nonzero(self._spans.data[rows, COUNT]))
        start, self._marks_used = self._marks_used, self._marks_used + len(names)
        if self._marks_used > len(self._marks):
            self._marks = grown(self._marks, 2 * self._marks_used)
        self._marks[start : self._marks_used] = keys_of(names).astype(np.int32)
        self._spans.data[rows, START], self._spans.data[rows, COUNT] = start + np.cumsum(counts) - counts, counts
        self.filters.data[rows] = filters

    def _compact(self) -> None:
        kept, old, table = np.flatnonzero(self._active.data), self._columns(), self.table
        self._make_columns(KeyTable(len(kept)))
        rows = self.table.intern(table.keys[kept])
        for ours, theirs in zip(self._columns(), old, strict=True):
            ours.data[rows] = theirs.data[kept]
        starts, counts = self._spans.data[rows].T
        self._spans.data[rows, START] = moved = np.cumsum(counts) - counts
        self._marks = self._marks[np.repeat(starts - moved, counts) + np.arange(counts.sum())]
        self._marks_used, self._waste = len(self._marks), 0

    def lure(self, row: int) -> Lure:
        catalogue, taxonomy = self._catalogue, self._catalogue.taxonomy
        start, count = catalogue.spans.data[row, :2]
        values = catalogue.arena[start : start + count]
        rarities = catalogue.rarities(values)
        marks = [
            (_mark(user, spelling), rarity)
            for value, rarity in zip(values.tolist(), rarities.tolist(), strict=True)
            for item, user, _ in self._matched
            if item == taxonomy.fields[taxonomy.value_of.data[value, FIELD]]
            for spelling in set(map(folded, taxonomy.spellings(value)))
        ]
        by_mark = _weighted(keys_of([name for name, _ in marks]) & _TOKEN, np.array([weight for _, weight in marks]))
        by_value = _weighted(values.astype(np.uint64), rarities / max(1e-9, rarities.sum()))
        vectors = next(
            (one.data for one in catalogue.vectors.values() if one.data[row].any()), np.zeros((0, 0), np.float32)
        )
        return Lure(row, *by_mark, *by_value, vectors, np.full(catalogue.items.size, np.nan))

    def pull(self, lure: Lure, start: int, end: int, now: float) -> Floats:
        """For these rows, a rough score; -inf for a user who has gone or has lately liked this very item."""
        users = self._likes.data[start:end], self._spans.data[start:end], self._marks, self._active.data[start:end]
        pulls = _pull(*users, now, *lure, self._catalogue.arrays())
        for index, (field, _, _) in enumerate(self._vectors):
            theirs, own = self._signs.data[start:end, index], _signs(self._catalogue.vectors[field].data[lure.row])
            angles = np.bitwise_count(theirs ^ own).sum(axis=1) * (np.pi / _SIGN_BITS)
            pulls += _VECTOR_WEIGHT * np.cos(angles) * (theirs.any(axis=1) & own.any())
        return pulls


def filters_hash(config: Config, profile: Record | None) -> int:
    values = profile and [profile.field(name) for name in config.filtered_user_fields]
    return hash(msgspec.json.encode(values)) >> 32 if values else 0


@lru_cache(16)
def _directions(length: int) -> Any:
    return np.random.default_rng(0).standard_normal((length, _SIGN_BITS))


def _signs(vector: Any) -> Any:
    """Two vectors differ in a share of these bits that is about their angle over π."""
    return np.packbits(np.asarray(vector) @ _directions(len(vector)) > 0).view(np.uint64)


def _mark(field: str, label: str) -> str:
    return qualified(field, folded(label).replace("\0", ""))


def _weighted(keys: Keys, weights: Floats) -> tuple[Slots, Floats]:
    keys, sums = summed_by_key(keys, weights.reshape(-1, 1))
    table = KeyTable(8 * len(keys))  # sparse, so that a miss ends at its first probe
    table.intern(keys)
    return table.slots, np.append(0.0, sums)


@helper
def _likeness(liked: int, row: int, values: Any, weights: Any, vectors: Any, spans: Any, arena: Any) -> float:
    total = 0.0
    for place in range(spans[liked, START], spans[liked, START] + spans[liked, COUNT]):
        total += weights[row_of(values, np.uint64(arena[place]))]
    for axis in range(vectors.shape[1]):
        total += vectors[liked, axis] * vectors[row, axis]
    return -np.inf if liked == row else total


@kernel
def _pull(
    likes: IntTable,
    marked: IntTable,
    tokens: Rows,
    active: Rows,
    now: float,
    row: int,
    marks: Slots,
    mark_weights: Floats,
    values: Slots,
    value_weights: Floats,
    vectors: Signals,
    likeness: OutFloats,
    items: ItemArrays,
) -> Floats:
    pulls = np.empty(len(active))
    for user in range(len(active)):
        pull = _RECENCY_WEIGHT / (1 + abs(now - 60.0 * active[user]) / _DAY_S) if active[user] else -np.inf
        for token in tokens[marked[user, START] : marked[user, START] + marked[user, COUNT]]:
            pull += mark_weights[row_of(marks, np.uint64(np.uint32(token)))]
        total, count = 0.0, 1
        for liked in likes[user]:
            if UNKNOWN < liked < len(likeness):
                if np.isnan(likeness[liked]):
                    likeness[liked] = _likeness(liked, row, values, value_weights, vectors, items[2], items[3])
                total, count = total + likeness[liked], count + 1
        pulls[user] = pull + _HISTORY_WEIGHT * total / count
    return pulls
