"""All indexes of the catalogue, and the choice among them for one search."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...schemas.config import TRAINED, Config, Template
from ..catalogue import AVAILABLE, Catalogue
from ..kernel import AHEAD, FilterArrays, Floats, FloatTable, IntTable, ItemArrays, Keys, Rows, kernel, prefetch
from ..keys import NO_ROWS, without_keys
from ..statistics import ITEMS, POPULARITY, TREND, Statistics
from . import walk
from .heaps import Heaps
from .neighbours import Neighbours
from .ranges import ChangeLog, Ranges
from .selection import COLUMN, FIRST_TERM, LABELS, LAST_TERM, NEGATED, UNNARROWED, allowed
from .traits import with_traits

_BUDGET = 1024
"""How many items a walk looks at, beyond those it wants, before the passing ones are listed instead."""
_SHORT_LIST = 65_536
_COUNT_BUDGET = 16_384
_UNLIMITED = 1 << 62
_LISTED_FILTERS, _LISTED_ROWS = 256, 4_000_000
_TREND_WEIGHT = 4.0
_POPULARITY_TOLERANCE = 0.02  # in doublings: smaller changes move nothing
_LONG_AGO = -1e12
_EXACT_POOL = 1000


class Search(NamedTuple):
    """`caps` holds, for each label field, the most items to return with any one of its values, or 0."""

    where: FilterArrays
    narrowing: Rows
    barred: Keys
    caps: Rows


class Index:
    def __init__(self, config: Config, catalogue: Catalogue, statistics: Statistics) -> None:
        self._catalogue = catalogue
        self._statistics = statistics
        self._dates = config.item_fields_of("date")
        self._half_life_s = config.learning.half_life_s
        self.popular = Heaps(catalogue, self._popularity, _POPULARITY_TOLERANCE)
        dated = {"new", *TRAINED, *(["personal"] if config.matched_fields else [])}
        by_date = {self._date_of(one) for _, one in config.variants if dated.intersection(one.source_names)}
        self._newest = {field: Heaps(catalogue, partial(self._recency, field)) for field in by_date}
        searched = catalogue.vectors if config.uses_source("personal", "similar", *TRAINED) else ()
        self._neighbours = {field: Neighbours(catalogue, field) for field in searched}
        self._changes = ChangeLog()
        self._ranges = Ranges(catalogue, self._changes)
        self._listed: dict[bytes, tuple[int, Rows]] = {}
        self._kinds = NO_ROWS
        self._orders: dict[Heaps, tuple[Rows, int, Rows]] = {}

    def remove(self, rows: Rows) -> None:
        for heaps in (self.popular, *self._newest.values()):
            heaps.remove(rows)

    def add(self, rows: Rows) -> None:
        for heaps in (self.popular, *self._newest.values()):
            heaps.add(rows)
        for neighbours in self._neighbours.values():
            neighbours.update(rows)
        self._changes.add(rows)
        # Each item's first value is its kind, so the heaps of the kinds hold every item.
        self._kinds = np.union1d(self._kinds, self._catalogue.arena[self._catalogue.spans.data[rows, 0]])

    def newest(self, template: Template) -> Heaps:
        return self._newest[self._date_of(template)]

    def best(self, heaps: Heaps, search: Search, want: int, need: int) -> Rows:
        """Up to `want` items, the best first. It returns fewer than `need` only if there are no more."""
        where, narrowing, barred, caps = search
        arrays = heaps.arrays(), self._catalogue.arrays(), where, narrowing
        listed = self._known_to_pass(where)
        if listed is None or not self._is_shorter(listed, heaps, search):
            rows, cut_short = walk.best(self._kinds, want, want + len(barred) + _BUDGET, barred, caps, *arrays)
            if not cut_short or len(rows) >= need:
                return rows
            values, size = walk.heads(self._kinds, arrays[0], where, narrowing)
            listed = self._list(where, size) if listed is None else listed
            if listed is None or not self._is_shorter(listed, heaps, search):
                return walk.walk(values, NO_ROWS, need, _UNLIMITED, walk.key_set(barred, need), caps, *arrays)[0]
        ordered = self._ordered(heaps, listed)
        return walk.walk(NO_ROWS, ordered, want, _UNLIMITED, walk.key_set(barred, want), caps, *arrays)[0]

    def enough(self, search: Search, narrowings: IntTable, need: int) -> Any:
        """For each narrowing, whether `need` items pass: YES, NO, or UNSURE if that is slow to tell."""
        listed = self._known_to_pass(search.where)
        known = (NO_ROWS, False) if listed is None else (listed, True)
        arrays = self.popular.arrays(), self._catalogue.arrays(), search.where, narrowings
        return walk.enough(self._kinds, *known, need, need + _COUNT_BUDGET, search.barred, search.caps, *arrays)

    def sample(self, search: Search, draws: Floats) -> Rows:
        """Random passing items, which may be barred."""
        arrays = self.popular.arrays(), self._catalogue.arrays(), search.where, search.narrowing
        return walk.sample(self._kinds, draws, *arrays)

    def with_traits(self, heaps: Heaps, search: Search, traits: Rows, shares: Floats, want: int) -> Rows:
        arrays = heaps.arrays(), self._catalogue.arrays(), search.where, search.narrowing
        return with_traits(traits, shares, want, search.barred, search.caps, *arrays)

    def nearest(self, search: Search, field: str, vector: Any, want: int) -> Rows:
        """By cosine. Under a narrow filter the graph finds few, so the most popular that pass are compared too."""
        rows = self.passing(search, self._neighbours[field].nearest(vector, 2 * want))
        if len(rows) < want // 2:
            rows = np.union1d(rows, self.best(self.popular, search, _EXACT_POOL, want))
        cosines = self._catalogue.vectors[field].data[rows] @ vector
        return rows[np.argsort(-cosines)[: min(want, np.count_nonzero(cosines > 0))]]

    def passing(self, search: Search, rows: Rows) -> Rows:
        """Those that are in the catalogue, pass, and are not barred; each once."""
        return _passing(rows, search.barred, self._catalogue.arrays(), search.where, search.narrowing)

    def _is_shorter(self, listed: Rows, heaps: Heaps, search: Search) -> bool:
        """Whether to read the items that pass `where`, and not the heaps."""
        return len(listed) <= min(
            _SHORT_LIST, walk.heads(self._kinds, heaps.arrays(), search.where, search.narrowing)[1]
        )

    def _ordered(self, heaps: Heaps, listed: Rows) -> Rows:
        """The best first. The last order is kept, since the shelves of a page mostly share their filter."""
        known, version = self._orders.get(heaps), self._statistics.version
        if known is None or known[0] is not listed or known[1] != version:
            known = self._orders[heaps] = (listed, version, listed[np.argsort(-heaps.arrays()[0][listed])])
        return known[2]

    def _known_to_pass(self, where: FilterArrays) -> Rows | None:
        known = self._listed.pop(_name(where), None) if len(where[0]) else None
        changed = known and self._changes.since(known[0])
        if known is None or changed is None:
            return None
        rows = self._sift(where, [known[1], changed]) if len(changed) else known[1]
        self._listed[_name(where)] = (self._changes.position, rows)
        return rows

    def _list(self, where: FilterArrays, most: int) -> Rows | None:
        """Every passing item, read from the clause that the fewest pass; None if that is more than `most`."""
        clauses, terms = where
        values, fewest = walk.heads(self._kinds, self.popular.arrays(), where, UNNARROWED)
        parts = None
        for clause in clauses[(clauses[:, COLUMN] != LABELS) & (clauses[:, NEGATED] == 0)]:
            in_range = self._ranges.parts(int(clause[COLUMN]), terms[clause[FIRST_TERM] : clause[LAST_TERM]])
            if sum(map(len, in_range)) < fewest:
                parts, fewest = in_range, sum(map(len, in_range))
        if fewest > most or not len(clauses):
            return None
        rows = self._sift(where, parts or [walk.members(values, _UNLIMITED, self.popular.arrays())])
        self._listed[_name(where)] = (self._changes.position, rows)
        total = sum(len(known) for _, known in self._listed.values())
        while len(self._listed) > _LISTED_FILTERS or total > _LISTED_ROWS:
            total -= len(self._listed.pop(next(iter(self._listed)))[1])
        return rows

    def _sift(self, where: FilterArrays, parts: list[Rows]) -> Rows:
        rows = np.concatenate(parts)
        rows = rows[allowed(rows, self._catalogue.arrays(), where, UNNARROWED)]
        return np.unique(rows[self._catalogue.status.data[rows] == AVAILABLE])

    def _date_of(self, template: Template) -> str | None:
        return template.new_by or next(iter(self._dates), None)

    def _recency(self, field: str | None, rows: Rows) -> Floats:
        """An item with no date comes after all that have one."""
        catalogue, added = self._catalogue, self._catalogue.created.data[rows]
        if field is None:
            return added
        dates = catalogue.numbers.data[rows, catalogue.number_fields.index(field)]
        return np.where(np.isnan(dates), _LONG_AGO + added, dates)

    def _popularity(self, rows: Rows) -> Floats:
        sums, elapsed = self._statistics.counts[ITEMS].sums.data, self._statistics.as_of / self._half_life_s
        return _popularity(rows, sums, self._catalogue.created.data, elapsed)


def _name(where: FilterArrays) -> bytes:
    return b"%d:%b%b" % (len(where[0]), where[0].tobytes(), where[1].tobytes())


@kernel
def _passing(rows: Rows, barred: Keys, items: ItemArrays, where: FilterArrays, narrowing: Rows) -> Rows:
    keys, status = items[:2]
    mask, kept, found = allowed(rows, items, where, narrowing), np.empty(len(rows), np.int32), 0
    for place in without_keys(keys[rows], barred):
        kept[found] = rows[place]
        found += mask[place] and status[rows[place]] == AVAILABLE
    return kept[:found]


@kernel
def _popularity(rows: Rows, sums: FloatTable, created: Floats, half_lives: float) -> Floats:
    """In doublings, counted from 1970, so that decay moves no item. Of those with no interactions, the newest first."""
    merits = np.empty(len(rows))
    for index, row in enumerate(rows):
        prefetch(sums, rows[min(index + AHEAD, len(rows) - 1)] + 1)
        prefetch(created, rows[min(index + AHEAD, len(rows) - 1)])
        interest = sums[row, POPULARITY] + _TREND_WEIGHT * sums[row, TREND]
        merits[index] = np.log2(interest) + half_lives if interest > 1e-6 else _LONG_AGO + created[row]
    return merits
