"""The features of a template as the next shelf of a page."""

import math
from collections.abc import Sequence

import numpy as np

from ..kernel import Signals
from .base import Feature

SHELF_FEATURES = [Feature("user_click_rate"), Feature("habit", 1.0), Feature("best_seed", 0.7), Feature("repeat", -0.2)]

_SHRINK = 5.0


def describe_shelves(
    habits: dict[str, tuple[float, float]], best_seeds: dict[str, float], arms: Sequence[tuple[str, int]]
) -> Signals:
    """An arm is a template, and how many of its shelves come before.

    `best_seeds` has how far a template's best seed is expected to beat its usual one, in units of the spread.
    """
    usual = sum(acted for _, acted in habits.values()) / (sum(seen for seen, _ in habits.values()) + _SHRINK)
    lifts = {name: 2 * (acted - usual * seen) / (seen + _SHRINK) for name, (seen, acted) in habits.items()}
    rows = [(usual, lifts.get(name, 0), best_seeds.get(name, 0) / (1 + nth), math.log1p(nth)) for name, nth in arms]
    return np.array(rows, np.float32)
