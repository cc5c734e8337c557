"""How this user has treated the item, and the items that share its kind, categories and words."""

import math
from typing import Any

import numpy as np

from ...schemas.config import Config
from ..catalogue import COUNT, START
from ..history import DISLIKE, LONG, SEEN, SHORT
from ..kernel import ItemArrays, allocating, helper
from ..taste import EVERYTHING
from ..taxonomy import FIELD
from .base import Feature, bounded

_SHRINK = 2.0
_LIFT_SHRINK = 8.0
_PER_SUBJECT = 4


def affinity_features(config: Config) -> list[Feature]:
    """For the item and for each label field:

    short, long  the share of the user's recent and lasting interest that went here
    lift         how much more often than usual the user acts on it when they see it
    dislike      the share of their negative actions
    """
    features = [Feature("user_click_rate")]
    for subject in ("item", *(f"field.{name}" for name in config.label_fields)):
        weight = 0.5 if subject in ("item", "field.kind") else 1.0
        features += [
            Feature(f"affinity_short({subject})", 0.3 * weight),
            Feature(f"affinity_long({subject})", 0.5 * weight),
            Feature(f"affinity_lift({subject})", 0.5 * weight),
            Feature(f"dislike({subject})", -0.7 * weight),
        ]
    return features


@helper
def usual_rate(taste: Any) -> float:
    return taste[EVERYTHING, LONG] / (max(taste[EVERYTHING, SEEN], taste[EVERYTHING, LONG]) + _LIFT_SHRINK)


@helper
def share(taste: Any, subject: int, whole: int, signal: int) -> float:
    return taste[subject, signal] / (taste[whole, signal] + _SHRINK)


@helper
def lift(taste: Any, subject: int, usual: float) -> float:
    chances = max(taste[subject, SEEN], taste[subject, LONG])
    return (taste[subject, LONG] - usual * chances) / (chances + _LIFT_SHRINK)


@allocating
def fill_affinity(out: Any, first: int, rows: Any, own: Any, values: Any, taste: Any, items: ItemArrays) -> None:
    """`own` and `values` are from `subjects_of`."""
    _, _, spans, arena, _, value_of, _ = items
    usual, effects, last_item = usual_rate(taste), np.empty((len(taste), _PER_SUBJECT), np.float32), own.max()
    for subject in range(EVERYTHING + 1, len(taste)):
        whole = subject if subject <= last_item else EVERYTHING
        effects[subject, 0], effects[subject, 1] = (
            share(taste, subject, whole, SHORT),
            share(taste, subject, whole, LONG),
        )
        effects[subject, 2], effects[subject, 3] = lift(taste, subject, usual), share(taste, subject, whole, DISLIKE)
    at = 0
    for index, row in enumerate(rows):
        out[index, first] = usual
        for offset in range(_PER_SUBJECT):
            out[index, first + 1 + offset] = effects[own[index], offset]
        start, end = spans[row, START], spans[row, START] + spans[row, COUNT]
        for place in range(start, end):
            field = value_of[arena[place], FIELD]
            column = first + 1 + (1 + field) * _PER_SUBJECT
            for offset in range(_PER_SUBJECT):
                out[index, column + offset] += effects[values[at], offset]
            at += 1
            if place + 1 == end or value_of[arena[place + 1], FIELD] != field:
                # The root keeps an item with many tags from winning on their number.
                for offset in range(_PER_SUBJECT if place > start else 0):
                    out[index, column + offset] = bounded(out[index, column + offset] / math.sqrt(place + 1 - start))
                start = place + 1
