"""How this user has treated the item, and the items that share its kind, categories and words."""

import math

import numpy as np

from ...schemas.config import Config
from ..catalogue import COUNT, START
from ..history import DISLIKE, LONG, SEEN, SHORT
from ..kernel import FeatureMatrix, IntTable, Keys, Rows, Signals, Slots, kernel
from ..keys import UNKNOWN, row_of
from ..taxonomy import FIELD
from ..visit import EVERYTHING
from .base import Feature, Query, bounded

_SHRINK = 2.0
_LIFT_SHRINK = 8.0
_PER_SUBJECT = 4


class Affinity:
    """For the item and for each label field:

    short, long  the share of the user's recent and lasting interest that went here
    lift         how much more often than usual the user acts on it when they see it
    dislike      the share of their negative actions
    """

    def __init__(self, config: Config) -> None:
        self.features = [Feature("user_click_rate")]
        for subject in ("item", *(f"field.{name}" for name in config.label_fields)):
            weight = 0.5 if subject in ("item", "field.kind") else 1.0
            self.features += [
                Feature(f"affinity_short({subject})", 0.3 * weight),
                Feature(f"affinity_long({subject})", 0.5 * weight),
                Feature(f"affinity_lift({subject})", 0.5 * weight),
                Feature(f"dislike({subject})", -0.7 * weight),
            ]
        self._fields = len(config.label_fields)

    def fill(self, out: FeatureMatrix, first: int, query: Query) -> None:
        catalogue, visit = query.catalogue, query.visit
        if len(visit.rows):
            labels = catalogue.spans.data, catalogue.arena, catalogue.taxonomy.value_of.data
            _fill(out, first, self._fields, query.keys, query.rows, visit.taste_slots, visit.taste, *labels)


@kernel
def _fill(
    out: FeatureMatrix,
    first: int,
    fields: int,
    keys: Keys,
    rows: Rows,
    taste_slots: Slots,
    taste: Signals,
    spans: IntTable,
    arena: Rows,
    value_of: IntTable,
) -> None:
    total = taste[EVERYTHING]
    usual = total[LONG] / (max(total[SEEN], total[LONG]) + _LIFT_SHRINK)
    sums = np.zeros((fields + 1, _PER_SUBJECT + 1))
    for index, row in enumerate(rows):
        out[index, first] = usual
        start = spans[row, START]
        for place in range(start - 1, start + spans[row, COUNT]):
            is_item = place < start
            subject = 0 if is_item else 1 + value_of[arena[place], FIELD]
            sums[subject, _PER_SUBJECT] += 1
            found = row_of(taste_slots, keys[index] if is_item else np.uint64(arena[place]))
            if found == UNKNOWN:
                continue
            short, long, dislike = taste[found, SHORT], taste[found, LONG], taste[found, DISLIKE]
            chances = max(taste[found, SEEN], long)
            sums[subject, 0] += short / ((short if is_item else total[SHORT]) + _SHRINK)
            sums[subject, 1] += long / ((long if is_item else total[LONG]) + _SHRINK)
            sums[subject, 2] += (long - usual * chances) / (chances + _LIFT_SHRINK)
            sums[subject, 3] += dislike / ((dislike if is_item else total[DISLIKE]) + _SHRINK)
        for subject in range(fields + 1):
            # The root keeps an item with many tags from winning on their number.
            scale = 1 / math.sqrt(max(1.0, sums[subject, _PER_SUBJECT]))
            for offset in range(_PER_SUBJECT):
                out[index, first + 1 + subject * _PER_SUBJECT + offset] = bounded(sums[subject, offset] * scale)
                sums[subject, offset] = 0
            sums[subject, _PER_SUBJECT] = 0
