"""Candidate seeds for one user and template, from several sources, weighed by the template's seed bandit."""

from typing import Any, NamedTuple

import numpy as np

from ...schemas.config import ITEM_SEED
from ..bandits.choice import Options
from ..bandits.order import best_first
from ..catalogue import AVAILABLE, COUNT, START
from ..features.seeds import AN_ITEM, describe_seeds
from ..history import LONG, SHORT, WEEK
from ..kernel import FloatTable, IntTable, ItemArrays, Rows, Signals, kernel
from ..keys import NO_ROWS, UNKNOWN, claim, empty_slots, keys_of, mix
from ..model import Model
from ..retrieval.index import Search
from ..retrieval.walk import members
from ..taxonomy import FIELD
from ..visit import Visit
from .brief import Brief
from .seed import NO_SEED, Seed, Seeds

OFTEN, LATELY, FOLLOWED, PROFILE, POPULAR, DISCOVERY = range(6)
_SEEDS_FROM = np.array([20, 4, 6, 6, 6, 3], np.int32)
_TOP_PLAYED_ONLY = np.array([20, 0, 0, 0, 0, 0], np.int32)
_FEWEST_SEEDS = 20  # popular ones make up the number
_POPULAR_ITEMS, _RANDOM_ITEMS, _ITEMS_PER_WANT, _MOST_WANTS, _MOST_FOLLOWED = 100, 16, 3, 32, 200
_COMBINATIONS_PER_ITEM = 64
_GOLDEN_RATIO = 0.6180339887498949


class Offer(NamedTuple):
    """`seeds` is (candidates, parts)."""

    seeds: IntTable
    narrowings: IntTable
    shares: FloatTable
    options: Options

    def seed(self, index: int) -> Seed:
        return Seed(self.seeds[index].tolist(), self.narrowings[index], self.shares[index])

    def promise(self) -> float:
        """How far the best seed is expected to beat the template's usual reward, in units of its spread."""
        rate = self.options.posterior.rate
        return float(self.options.expected().max() - rate.mean) / rate.spread if len(self.seeds) else 0.0


class Offers:
    def __init__(self, model: Model, seeds: Seeds) -> None:
        self._model = model
        self._seeds = seeds
        labels = model.config.label_fields
        self._fields = {
            name: np.array(
                [labels.index(field) for field in template.seeds]
                + [AN_ITEM if like == ITEM_SEED else labels.index(like) for like in [template.like] if like],
                np.int32,
            )
            for name, template in model.config.templates.items()
        }

    def offer(self, brief: Brief, fixed: list[int] | None = None) -> Offer:
        """`fixed` holds the parts that the request names. With the same tables, the same call gets the same offer."""
        model, visit, fields = self._model, brief.call.visit, self._fields[brief.name]
        catalogue = model.catalogue
        given = self._seeds.of(brief.template, fixed) if fixed else NO_SEED._replace(rows=[UNKNOWN] * len(fields))
        shared = brief.where[0].tobytes(), brief.where[1].tobytes(), brief.barred.tobytes(), given.narrowing.tobytes()
        if (found := brief.call.seed_items.get(shared)) is None:
            found = brief.call.seed_items[shared] = self._items(brief, given.narrowing)
        rows, sources, followed, popular = found
        if fields[-1] == AN_ITEM:  # it would stand in the title
            hidden = np.isin(catalogue.items.keys[rows], model.hidden_from(brief.call.user))
            rows = np.where(hidden | (catalogue.status.data[rows] != AVAILABLE), UNKNOWN, rows)
        by_chance = brief.template.seed_policy == "random" and visit.interest > 0
        quotas = (_TOP_PLAYED_ONLY, 1) if by_chance else (_SEEDS_FROM, _FEWEST_SEEDS)
        parts = fields, np.array(given.rows, np.int32)
        seeds = _strongest(rows, sources, visit.past.signals, *parts, *quotas, catalogue.arrays())
        described = describe_seeds(seeds, fields, catalogue, visit, visit.wants.values, followed, popular)
        options = model.seed_choosers[brief.name].weigh(model.statistics, visit, *described)
        return Offer(seeds, *self._seeds.narrowings(brief.template, seeds), options)

    def _items(self, brief: Brief, narrowing: Rows) -> tuple[Rows, Rows, Rows, Rows]:
        """The items that seeds are taken from and the source of each; and those that are followed, and popular."""
        model, index, visit = self._model, self._model.index, brief.call.visit
        search = Search(brief.where, narrowing, brief.barred, np.zeros_like(brief.caps))
        popular = index.best(index.popular, search, _POPULAR_ITEMS, _FEWEST_SEEDS)
        draws: Any = (model.statistics.version * _RANDOM_ITEMS + np.arange(_RANDOM_ITEMS)) * _GOLDEN_RATIO % 1
        wanted, followed = visit.wants.values, self._followed(visit)
        groups = (followed, members(wanted[:_MOST_WANTS], _ITEMS_PER_WANT, index.popular.arrays()), popular)
        groups += (index.sample(search, draws),)
        rows = np.concatenate([visit.past.rows, *groups])
        sources = np.repeat(np.arange(LATELY, DISCOVERY + 1, dtype=np.int32), [len(visit.past.rows), *map(len, groups)])
        return rows, sources, followed, popular

    def _followed(self, visit: Visit) -> Rows:
        follows = visit.profile.attributes if visit.profile else {}
        latest = sorted(((time, item) for item, (following, time) in follows.items() if following), reverse=True)
        items = [item for _, item in latest[:_MOST_FOLLOWED]]
        return self._model.catalogue.items.find(keys_of(items)) if items else NO_ROWS


@kernel
def _strongest(
    rows: Rows,
    sources: Rows,
    signals: Signals,
    fields: Rows,
    fixed: Rows,
    quotas: Rows,
    fewest: int,
    items: ItemArrays,
) -> Any:
    """From each source its quota of the seeds that its items hold most. The first rows are the history's events."""
    _, _, spans, arena, _, value_of, _ = items
    each = int(_COMBINATIONS_PER_ITEM ** (1 / len(fields)) + 0.5)
    options, counts = np.empty((len(fields), each), np.int32), np.empty(len(fields), np.int64)
    most = 1
    for index, row in enumerate(rows):
        if index >= len(signals) or signals[index, LONG] > 0:
            most += min(_COMBINATIONS_PER_ITEM, max(1, spans[row, COUNT]) ** len(fields))
    slots, used = empty_slots(most), 1
    seeds, strengths = np.empty((most + 1, len(fields)), np.int32), np.empty((len(quotas), most + 1))
    strengths[:, UNKNOWN] = 0
    for index, row in enumerate(rows):
        if row == UNKNOWN or (index < len(signals) and signals[index, LONG] <= 0):
            continue
        for part in range(len(fields)):
            options[part, 0] = row if fixed[part] == UNKNOWN else fixed[part]
            counts[part] = fixed[part] != UNKNOWN or fields[part] == AN_ITEM
            for place in range(spans[row, START], spans[row, START] + spans[row, COUNT] * (counts[part] == 0)):
                if value_of[arena[place], FIELD] == fields[part] and counts[part] < each:
                    options[part, counts[part]] = arena[place]
                    counts[part] += 1
        for combination in range(np.prod(counts)):
            key, rest = np.uint64(0), combination
            for part in range(len(fields)):
                seeds[used, part], rest = options[part, rest % counts[part]], rest // counts[part]
                key = mix(key, np.uint64(seeds[used, part]))
            at = claim(slots, key, used)
            for source in range(len(quotas) if at == used else 0):
                strengths[source, at] = 0
            used += at == used
            if index < len(signals):
                strengths[OFTEN, at] += signals[index, LONG]
                strengths[LATELY, at] += signals[index, WEEK] + 4 * signals[index, SHORT]
            else:
                strengths[sources[index], at] += 1 + 1 / (1 + index)  # of equals, the earlier
    picked, found = np.empty(quotas.sum() + 2 * _FEWEST_SEEDS, np.int64), 0
    for source in range(len(quotas)):
        goal = found + quotas[source]
        if source >= POPULAR and found < fewest:
            goal = max(goal, _FEWEST_SEEDS)
        for at in best_first(strengths[source, :used], goal - found):
            if strengths[source, at] > 0:
                picked[found], strengths[:, at], found = at, 0, found + 1
    return seeds[picked[:found]]
