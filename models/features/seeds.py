"""The features of a candidate seed: the same block for each of its parts."""

import math
from typing import Any

import numpy as np

from ...schemas.config import Template
from ..catalogue import Catalogue
from ..history import DISLIKE, LONG, SHORT, SIGNALS, WEEK
from ..kernel import IntTable, ItemArrays, Keys, Rows, Signals, Slots, allocating, kernel
from ..keys import claim, empty_slots
from ..taste import EVERYTHING, taste_for
from ..taxonomy import HOLDERS
from ..visit import Visit
from .affinity import lift, share, usual_rate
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


def seed_features(template: Template) -> list[Feature]:
    return [Feature(f"{name}({part})", prior) for part in template.seed_parts for name, prior in _PRIORS.items()]


def describe_seeds(
    seeds: IntTable, fields: Rows, catalogue: Catalogue, visit: Visit, wanted: Rows, followed: Rows, popular: Rows
) -> tuple[Any, Slots, IntTable]:
    """Their features; and for each part its key, and whether it is common enough to be crossed with the situation."""
    values = catalogue.taxonomy.values.keys, catalogue.taxonomy.parents.data, catalogue.size
    return _describe(seeds, fields, catalogue.arrays(), *values, *visit.past, wanted, followed, popular)


@allocating
def _holders_among(rows: Any, slots: Any, subjects: int, items: ItemArrays) -> Any:
    """For each subject, how many of these items are it or hold it."""
    item_keys, _, spans, arena, _, _, _ = items
    return taste_for(slots, subjects, item_keys[rows], rows, np.ones((len(rows), SIGNALS), np.float32), spans, arena)


@kernel
def _describe(
    seeds: IntTable,
    fields: Rows,
    items: ItemArrays,
    value_keys: Keys,
    parents: Rows,
    size: int,
    past_keys: Keys,
    past_rows: Rows,
    signals: Signals,
    likes_familiar: float,
    likes_new: float,
    wanted: Rows,
    followed: Rows,
    popular: Rows,
) -> Any:
    item_keys, _, spans, arena, _, value_of, _ = items
    out = np.zeros((len(seeds), len(fields) * _PER_PART), np.float32)
    keys, crossed = np.empty(seeds.shape, np.uint64), np.zeros(seeds.shape, np.int32)
    slots, numbers, used = empty_slots(seeds.size), np.empty(seeds.shape, np.int32), EVERYTHING + 1
    for index in range(len(seeds)):
        for part in range(len(fields)):
            subject, is_item = seeds[index, part], fields[part] == AN_ITEM
            keys[index, part] = item_keys[subject] if is_item else value_keys[subject]
            numbers[index, part] = claim(slots, item_keys[subject] if is_item else np.uint64(subject), used)
            used += numbers[index, part] == used
    taste = taste_for(slots, used, past_keys, past_rows, signals, spans, arena)
    in_followed, in_popular = _holders_among(followed, slots, used, items), _holders_among(popular, slots, used, items)
    for index in range(len(seeds)):
        for part in range(len(fields)):
            subject, is_item, x = seeds[index, part], fields[part] == AN_ITEM, out[index, part * _PER_PART :]
            own = numbers[index, part]
            for offset, signal in ((0, SHORT), (1, WEEK), (2, LONG), (4, DISLIKE)):
                x[offset] = share(taste, own, EVERYTHING, signal)
            x[3] = bounded(2 * lift(taste, own, usual_rate(taste)))
            x[5] = taste[own, LONG] > 0
            x[7] = in_followed[own, 0] > 0
            x[8] = math.sqrt(in_popular[own, 0] / max(1, len(popular)))
            x[12], x[13] = likes_familiar * x[2], likes_new * x[2]
            if not is_item:
                holders = value_of[subject, HOLDERS]
                crossed[index, part] = holders >= size * RAREST_SHARE
                x[6] = (wanted == subject).any()
                x[9] = math.log(1 + holders) / math.log(2 + size)
                x[11] = parents[parents[subject]] != 0
                x[10] = parents[subject] != 0 and not x[11]
    return out, keys, crossed
