"""How an item does with everyone."""

import math

from ..counts import EXPECTED, EXPOSURE, REWARD
from ..kernel import FeatureMatrix, Floats, FloatTable, Key, Keys, OutFloats, Rows, kernel
from ..statistics import ITEMS, POPULARITY, TREND
from .base import Feature, Query, bounded, luck_of, trust

CLICK_RATE, POPULAR, TRENDING, NEWLY_ADDED, OWN_EFFECT = range(1, 6)
"""Columns in every layout of items."""

_NEW_FOR_S = 7 * 86_400.0
_ITEM_LUCK = 0.5


class Popularity:
    """`own_effect` is how far the item's rewards lie from what its other features predicted, shrunk towards zero."""

    def __init__(self) -> None:
        self.features = [
            Feature("bias"),
            Feature("click_rate", 0.4),
            Feature("popularity", 0.4),
            Feature("trend", 0.1),
            Feature("newly_added"),
            Feature("own_effect", 0.4),
        ]

    def fill(self, out: FeatureMatrix, first: int, query: Query) -> None:
        counts, catalogue = query.statistics.counts[ITEMS], query.catalogue
        rate = query.statistics.overall_rate()
        age = catalogue.created.data, query.visit.time
        draw = query.keys, query.statistics.posterior(query.template).mean, query.luck.seed, query.luck.drawn
        _fill(out, first, query.rows, counts.sums.data, counts.totals, catalogue.items.size, *age, *rate, *draw)


@kernel
def _fill(
    out: FeatureMatrix,
    first: int,
    rows: Rows,
    sums: FloatTable,
    totals: Floats,
    items: int,
    created: Floats,
    now: float,
    mean: float,
    spread: float,
    strength: float,
    keys: Keys,
    weights: Floats,
    seed: Key,
    luck: OutFloats,
) -> None:
    scale = _ITEM_LUCK * trust(weights[first + CLICK_RATE] + weights[first + OWN_EFFECT], spread)
    for index, row in enumerate(rows):
        exposure = max(0.0, sums[row, EXPOSURE])
        out[index, first] = 1
        out[index, first + CLICK_RATE] = bounded((sums[row, REWARD] - mean * exposure) / (exposure + strength) / spread)
        for offset, column in ((POPULAR, POPULARITY), (TRENDING, TREND)):
            relative = max(0.0, sums[row, column]) / (totals[column] / items + 0.25)
            out[index, first + offset] = bounded(math.log(1 + relative) / 3) if relative else 0
        out[index, first + OWN_EFFECT] = bounded(
            (sums[row, REWARD] - sums[row, EXPECTED]) / (exposure + strength) / spread
        )
        age = max(0.0, now - created[row]) if created[row] else 0.0
        out[index, first + NEWLY_ADDED] = _NEW_FOR_S / (_NEW_FOR_S + age)
        if len(luck):
            luck[index] += scale * luck_of(seed, keys[index]) / math.sqrt(exposure + strength)
