"""How an item does with everyone."""

import math
from typing import Any

from ..counts import EXPECTED, EXPOSURE, REWARD
from ..kernel import helper
from ..statistics import POPULARITY, TREND
from .base import Feature, bounded, luck_of, trust

POPULARITY_FEATURES = [
    Feature("bias"),
    Feature("click_rate", 0.4),
    Feature("popularity", 0.4),
    Feature("trend", 0.1),
    Feature("newly_added"),
    Feature("own_effect", 0.4),
]
"""The first in every layout of items. `own_effect` is how far the item's rewards lie from what its other features
predicted, shrunk towards zero."""

CLICK_RATE, POPULAR, TRENDING, NEWLY_ADDED, OWN_EFFECT = range(1, 6)

_NEW_FOR_S = 7 * 86_400.0
_OWN_STRENGTH = 2.5  # less is left to explain once the other features have had their say
_HOPE, _LUCK = 2.5, 0.25


@helper
def fill_popularity(
    out: Any, keys: Any, rows: Any, counted: Any, created: Any, now: float, weights: Any, seed: Any, luck: Any
) -> None:
    sums, totals, items, mean, spread, strength = counted
    scale = trust(weights[CLICK_RATE] + weights[OWN_EFFECT], spread)
    for index, row in enumerate(rows):
        exposure = max(0.0, sums[row, EXPOSURE])
        weighed = exposure + _OWN_STRENGTH * strength
        out[index, 0] = 1
        out[index, CLICK_RATE] = bounded((sums[row, REWARD] - mean * exposure) / ((exposure + strength) * spread))
        out[index, POPULAR] = _against_usual(sums[row, POPULARITY], totals[POPULARITY] / items)
        out[index, TRENDING] = _against_usual(sums[row, TREND], totals[TREND] / items)
        out[index, OWN_EFFECT] = bounded((sums[row, REWARD] - sums[row, EXPECTED]) / (weighed * spread))
        age = max(0.0, now - created[row]) if created[row] else 0.0
        out[index, NEWLY_ADDED] = _NEW_FOR_S / (_NEW_FOR_S + age)
        if len(luck):
            luck[index] += scale * (_HOPE + _LUCK * luck_of(seed, keys[index])) / math.sqrt(weighed)


@helper
def _against_usual(interest: float, usual: float) -> float:
    return bounded(math.log(1 + interest / (usual + 0.25)) / 3) if interest > 0 else 0.0
