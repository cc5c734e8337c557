"""The sources of a shelf's candidates. Each obeys the filter, the seed and the barred items."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...schemas.config import SOURCES, TRAINED
from ..features.base import Likeness
from ..history import DISLIKE, LONG, SHORT
from ..kernel import Floats, IntTable, Keys, Rows, kernel
from ..keys import NO_ROWS, UNKNOWN, claim, empty_slots, joined, keys_of
from ..model import Model
from ..retrieval.index import Search
from ..retrieval.selection import FIRST_TRAIT, NOT_VALUE, TRAITS, admitted, allowed
from ..retrieval.traits import representatives, traits_of
from ..retrieval.walk import NO, UNSURE, YES
from ..visit import Visit
from .brief import Brief
from .custom import CustomSource, SourceQuery
from .seed import Seed, Seeds

_CANDIDATES = 200
"""For a shelf, from all its sources together."""
_FEWEST_PER_SOURCE = 50
_RANDOM_SHARE = 0.1
_SPARE_VARIETY = 3  # candidates for each slot that `max_per` allows a value
_OUTSIDE_WEIGHT = 0.1  # of an interaction with an item that this shelf could not hold
_PROFILE_SHARE = 0.3
_LATEST_ITEMS = 3
_INDEXED = {"popular", "new", "personal", "similar", *TRAINED}


class Pool(NamedTuple):
    """`sources` pairs each name, if there are several, with the positions of its candidates in its own order.

    `named` holds the ids that came from outside the catalogue, with their keys.
    """

    keys: Keys
    rows: Rows
    sources: list[tuple[str, Any]]
    named: list[tuple[Keys, list[str]]]
    likeness: Likeness | None


class _Task(NamedTuple):
    """`near` also asks for one of the seed's traits."""

    brief: Brief
    visit: Visit
    search: Search
    near: Search
    likeness: Likeness | None
    want: int
    need: int


class Sources:
    def __init__(self, model: Model, seeds: Seeds, rng: np.random.Generator) -> None:
        self._model = model
        self._catalogue = model.catalogue
        self._index = model.index
        self._seeds = seeds
        self._rng = rng
        names = {name for _, template in model.config.variants for name in template.source_names}
        self._custom = {name: CustomSource(name, model.config.folder) for name in names - {*SOURCES, *TRAINED}}
        self._built_in = {
            "popular": self._popular,
            "personal": self._personal,
            "new": self._new,
            "similar": self._similar,
            "history": self._history,
            **{name: partial(self._scored, name) for name in TRAINED},
        }

    def gather(self, brief: Brief, seed: Seed, barred: Keys) -> Pool:
        names, task = brief.template.source_names, self._task(brief, seed, barred)
        found, named = [], []
        for name in names:
            if source := self._built_in.get(name):
                rows = source(task)
                found.append((self._catalogue.items.keys.take(rows), rows))
            else:
                ids = brief.offered if name == "request" else self._custom[name](self._query(task, seed))
                named.append((keys_of(ids), ids))
                found.append(self.admitted(named[-1][0], task.search)[1:])
        if len(found) == 1:
            return Pool(found[0][0], found[0][1], [], named, task.likeness)
        keys, rows, places = _pooled(*map(np.concatenate, zip(*found, strict=True)))
        sources, start = [], 0
        for name, (own, _) in zip(names, found, strict=True):
            sources.append((name, places[start : (start := start + len(own))]))
        return Pool(keys, rows, sources, named, task.likeness)

    def admitted(self, keys: Keys, search: Search) -> tuple[Rows, Keys, Rows]:
        """Of ids from outside, the positions, keys and rows of those that may be shown, each once."""
        catalogue = self._catalogue
        return admitted(keys, search.barred, catalogue.items.slots, catalogue.arrays(), search.where, search.narrowing)

    def can_fill(self, brief: Brief, narrowings: IntTable, barred: Keys, need: int) -> Any:
        """For each seed, whether its sources will find `need` items: YES, NO, or UNSURE if only `gather` can tell."""
        names, like = set(brief.template.source_names), brief.template.like
        finds_all = not names.isdisjoint(("popular", "new", "similar") if like else ("popular", "new"))
        if not finds_all and not names.isdisjoint(("personal", *TRAINED)):
            barred, finds_all = self._with_played(barred, brief.call.visit), True
        verdicts = self._index.enough(Search(brief.where, NO_ROWS, barred, brief.caps), narrowings, need)
        if not finds_all:
            verdicts[verdicts == YES] = UNSURE
        if like:
            verdicts[(verdicts == YES) & (narrowings[:, FIRST_TRAIT] == UNKNOWN)] = UNSURE
        by_vector = like and any(column.data.shape[1] for column in self._catalogue.vectors.values())
        if not names <= _INDEXED or by_vector:
            verdicts[verdicts == NO] = UNSURE
        return verdicts

    def _task(self, brief: Brief, seed: Seed, barred: Keys) -> _Task:
        template, visit = brief.template, brief.call.visit
        search = near = Search(
            brief.where, seed.narrowing, barred, _SPARE_VARIETY * brief.caps if template.max_per else brief.caps
        )
        likeness = None
        if template.like:
            search = near._replace(narrowing=without_traits(seed.narrowing))
            count = np.count_nonzero(seed.shares)
            rows = representatives(seed.narrowing, self._index.popular.arrays())
            likeness = Likeness(seed.narrowing[FIRST_TRAIT:][:count], seed.shares[:count], self._centres(rows))
        elif "similar" in template.source_names:
            rows = self._liked(visit, visit.past.signals[:, SHORT] + 1e-6 * visit.past.signals[:, LONG])[:_LATEST_ITEMS]
            traits = traits_of(rows, np.ones(len(rows)), UNKNOWN, self._catalogue.size, self._catalogue.arrays())
            likeness = Likeness(*traits, self._centres(rows))
        want = max(_FEWEST_PER_SOURCE, _CANDIDATES // len(template.source_names), 2 * _SPARE_VARIETY * brief.size)
        return _Task(brief, visit, search, near, likeness, want, _SPARE_VARIETY * brief.size)

    def _best(self, task: _Task, heaps: Any, barred: Keys | None = None, want: int | None = None) -> Rows:
        if task.brief.template.like and task.near.narrowing[FIRST_TRAIT] == UNKNOWN:
            return NO_ROWS  # nothing shares a value with the seed
        search = task.near if barred is None else task.near._replace(barred=barred)
        return self._index.best(heaps, search, want or task.want, min(task.need, want or task.want))

    def _popular(self, task: _Task) -> Rows:
        """With a few random items, and more while few have any interactions, so that each can prove itself."""
        heaps = self._index.popular
        rows = self._best(task, heaps)
        heaps.reorder(rows)  # a trend fades faster than the heaps assume
        if len(rows) < task.want:
            return rows
        kept = max(task.need, int(np.count_nonzero(heaps.arrays()[0][rows] > 0)))
        draws = self._rng.random(int((1 + _RANDOM_SHARE) * task.want) - kept)
        return self._index.passing(task.near, np.concatenate([rows[:kept], self._index.sample(task.near, draws)]))

    def _new(self, task: _Task) -> Rows:
        return self._best(task, self._index.newest(task.brief.template))

    def _history(self, task: _Task) -> Rows:
        signals = task.visit.past.signals
        return self._index.passing(task.search, self._liked(task.visit, signals[:, SHORT] + signals[:, LONG]))[
            : task.want
        ]

    def _personal(self, task: _Task) -> Rows:
        """Items that the user has not played: near their taste by vector and by field, and else popular."""
        visit = task.visit
        search = task.near._replace(barred=self._with_played(task.near.barred, visit))
        own = [(field, vector) for (field, _), vector in visit.wants.vectors.items()]
        rows = self._resembling(search, *self._taste(visit, search), [*visit.vectors.items(), *own], task.want)
        if (wanted := self._wanted(visit))[0].size:  # the most popular of a trait are never its newest
            fresh = self._index.with_traits(self._index.newest(task.brief.template), search, *wanted, task.want // 4)
            rows = self._index.passing(search, np.concatenate([fresh, rows]))[: task.want]
        return self._topped_up(task, rows, search.barred)

    def _scored(self, name: str, task: _Task) -> Rows:
        """The scorer's best of `personal`'s items, the newest near the user's taste, and the newest of all."""
        visit, newest = task.visit, self._index.newest(task.brief.template)
        search = task.near._replace(barred=self._with_played(task.near.barred, visit))
        fresh = self._index.with_traits(newest, search, *self._taste(visit, search), task.want)
        found = self._personal(task), fresh, self._best(task, newest, search.barred, task.want // 2)
        rows, ensemble = self._index.passing(search, np.concatenate(found)), self._model.scoring.ensemble
        if len(rows) <= task.want:
            return rows
        if ensemble is None or not ensemble.offers(name):
            turns = np.argsort(np.concatenate([np.arange(len(part)) for part in found]), kind="stable")
            return self._index.passing(search, np.concatenate(found)[turns])[: task.want]
        ballots = ensemble.ballots(self._model.pairs(visit, self._catalogue.items.keys[rows], rows), [name])
        return rows[np.argsort(-ensemble.election(name, ballots, task.want), kind="stable")[: task.want]]

    def _wanted(self, visit: Visit) -> tuple[Rows, Floats]:
        """The rarest values that the profile names, and their shares."""
        if not len(wanted := visit.wants.values):
            return wanted, np.zeros(0)
        rarity = self._catalogue.rarities(wanted)
        rarest = np.argsort(-rarity)[: min(TRAITS, np.count_nonzero(rarity))]
        return wanted[rarest], rarity[rarest] / rarity[rarest].sum()

    def _taste(self, visit: Visit, search: Search) -> tuple[Rows, Floats]:
        """The traits of the user's history and profile, and their shares."""
        catalogue = self._catalogue
        _, rows, weights = visit.acted_on
        weights = weights * np.where(
            allowed(rows, catalogue.arrays(), search.where, search.narrowing), 1, _OUTSIDE_WEIGHT
        )
        traits, shares = traits_of(rows, weights, search.narrowing[NOT_VALUE], catalogue.size, catalogue.arrays())
        wanted, parts = self._wanted(visit)
        if not len(wanted):
            return traits, shares
        own = _PROFILE_SHARE if len(traits) else 1.0
        return np.concatenate([traits, wanted]), np.concatenate([shares * (1 - own), parts * own])

    def _similar(self, task: _Task) -> Rows:
        """Like the seed or, in a template with no `like`, like the user's latest items."""
        assert task.likeness is not None
        traits, shares, vectors = task.likeness
        if task.brief.template.like:
            rows = self._resembling(task.search, traits, shares, list(vectors.items()), task.want)
            return self._topped_up(task, rows, task.search.barred)
        search = task.search._replace(barred=self._with_played(task.search.barred, task.visit))
        return self._resembling(search, traits, shares, list(vectors.items()), task.want)

    def _resembling(self, search: Search, traits: Rows, shares: Any, vectors: list[tuple[str, Any]], want: int) -> Rows:
        each = want // max(1, len(vectors) + bool(len(traits)))
        found = [self._index.nearest(search, field, vector, each) for field, vector in vectors if vector.any()]
        rows = self._index.with_traits(self._index.popular, search, traits, shares, each)
        return self._index.passing(search, np.concatenate([*found, rows])) if found else rows

    def _topped_up(self, task: _Task, rows: Rows, barred: Keys) -> Rows:
        if len(rows) >= task.want // 2 and not task.brief.template.max_per:
            return rows
        barred = np.concatenate([barred, self._catalogue.items.keys[rows]])
        return np.concatenate(
            [rows, self._best(task, self._index.popular, barred, max(task.need, task.want - len(rows)))]
        )

    def _with_played(self, barred: Keys, visit: Visit) -> Keys:
        return joined(barred, visit.acted_on[0])

    def _liked(self, visit: Visit, strengths: Any) -> Rows:
        """The items that the user acted on more than against, by their summed strengths."""
        rows, item = np.unique(visit.past.rows, return_inverse=True)
        liked = (np.bincount(item, visit.past.signals[:, LONG] - visit.past.signals[:, DISLIKE]) > 0) & (
            rows != UNKNOWN
        )
        return rows[liked][np.argsort(-np.bincount(item, strengths)[liked])]

    def _centres(self, rows: Rows) -> dict[str, Any]:
        vectors = self._catalogue.vectors.items()
        sums = {field: column.data[rows].sum(axis=0) for field, column in vectors if column.data.shape[1]}
        return {field: total / np.linalg.norm(total) for field, total in sums.items() if total.any()}

    def _query(self, task: _Task, seed: Seed) -> SourceQuery:
        brief, visit = task.brief, task.visit
        cards = self._catalogue.cards.data[visit.past.rows[visit.past.signals[:, LONG] > 0][::-1]]
        history = list(dict.fromkeys(card[0] for card in cards if card))
        labels, context = self._seeds.labels(brief.template, seed), dict(brief.call.request.context or {})
        return SourceQuery(brief.call.user, brief.name, labels, context, history, task.want)


@kernel
def _pooled(keys: Keys, rows: Rows) -> tuple[Keys, Rows, Rows]:
    """Each item once, and where each of those given went."""
    slots, places, found = empty_slots(len(keys)), np.empty(len(keys), np.int32), 0
    distinct_keys, distinct_rows = np.empty_like(keys), np.empty_like(rows)
    for index in range(len(keys)):
        places[index] = place = claim(slots, keys[index], found + 1) - 1
        distinct_keys[place], distinct_rows[place], found = keys[index], rows[index], found + (place == found)
    return distinct_keys[:found], distinct_rows[:found], places


def without_traits(narrowing: Rows) -> Rows:
    plain = narrowing.copy()
    plain[FIRST_TRAIT:] = UNKNOWN
    return plain
