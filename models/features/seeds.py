"""The features of a candidate seed: the same block for each of its parts."""

import math
from typing import Any

import numpy as np

from ...schemas.config import Template
from ..catalogue import COUNT, START, Catalogue
from ..history import DISLIKE, LONG, SEEN, SHORT, WEEK
from ..kernel import IntTable, ItemArrays, Keys, Rows, Signals, Slots, helper, kernel
from ..keys import row_of
from ..taxonomy import HOLDERS
from ..visit import EVERYTHING, Visit
from .base import Feature, bounded
from .crosses import RAREST_SHARE

AN_ITEM = -1
"""In place of a field's index, for the part of a seed that is an item."""

_PRIORS = {
    "affinity_short": 0.3,
    "affinity_week": 0.3,
    "affinity_long": 0.5,
    "affinity_lift": 0.5,
    "dislike": -0.7,
    "played": 0.1,
    "in_profile": 0.3,
    "followed": 0.3,
    "popularity": 0.1,
    "size": 0.0,
    "taxonomy_level_2": 0.0,
    "taxonomy_level_3+": 0.0,
    "likes_familiar × affinity": 0.0,
    "likes_new × affinity": 0.0,
}
_PER_PART = len(_PRIORS)
_SHRINK, _LIFT_SHRINK = 2.0, 8.0


def seed_features(template: Template) -> list[Feature]:
    return [Feature(f"{name}({part})", prior) for part in template.seed_parts for name, prior in _PRIORS.items()]


def describe_seeds(
    seeds: IntTable, fields: Rows, catalogue: Catalogue, visit: Visit, wanted: Rows, followed: Rows, popular: Rows
) -> tuple[Any, Slots, IntTable]:
    """Their features; and for each part its key, and whether it is common enough to be crossed with the situation."""
    values = catalogue.taxonomy.values.keys, catalogue.taxonomy.parents.data, catalogue.size
    user = visit.taste_slots, visit.taste, visit.likes_familiar, visit.likes_new, wanted, followed
    return _describe(seeds, fields, catalogue.arrays(), *values, *user, popular)


@helper
def _holders_among(rows: Any, subject: int, is_item: bool, spans: Any, arena: Any) -> int:
    count = 0
    for row in rows:
        count += is_item and row == subject
        for place in range(spans[row, START], spans[row, START] + spans[row, COUNT] * (not is_item)):
            count += arena[place] == subject
    return count


@kernel
def _describe(
    seeds: IntTable,
    fields: Rows,
    items: ItemArrays,
    value_keys: Keys,
    parents: Rows,
    size: int,
    taste_slots: Slots,
    taste: Signals,
    likes_familiar: float,
    likes_new: float,
    wanted: Rows,
    followed: Rows,
    popular: Rows,
) -> Any:
    item_keys, _, spans, arena, _, value_of, _ = items
    out = np.zeros((len(seeds), len(fields) * _PER_PART), np.float32)
    keys, crossed = np.empty(seeds.shape, np.uint64), np.zeros(seeds.shape, np.int32)
    total = taste[EVERYTHING]
    usual = total[LONG] / (max(total[SEEN], total[LONG]) + _LIFT_SHRINK)
    for index in range(len(seeds)):
        for part in range(len(fields)):
            subject, is_item, x = seeds[index, part], fields[part] == AN_ITEM, out[index, part * _PER_PART :]
            keys[index, part] = item_keys[subject] if is_item else value_keys[subject]
            own = taste[row_of(taste_slots, item_keys[subject] if is_item else np.uint64(subject))]
            for offset, signal in ((0, SHORT), (1, WEEK), (2, LONG), (4, DISLIKE)):
                x[offset] = own[signal] / (total[signal] + _SHRINK)
            chances = max(own[SEEN], own[LONG])
            x[3] = bounded(2 * (own[LONG] - usual * chances) / (chances + _LIFT_SHRINK))
            x[5] = own[LONG] > 0
            x[7] = _holders_among(followed, subject, is_item, spans, arena) > 0
            x[8] = math.sqrt(_holders_among(popular, subject, is_item, spans, arena) / max(1, len(popular)))
            x[12], x[13] = likes_familiar * x[2], likes_new * x[2]
            if not is_item:
                holders = value_of[subject, HOLDERS]
                crossed[index, part] = holders >= size * RAREST_SHARE
                x[6] = (wanted == subject).any()
                x[9] = math.log(1 + holders) / math.log(2 + size)
                x[11] = parents[parents[subject]] != 0
                x[10] = parents[subject] != 0 and not x[11]
    return out, keys, crossed
