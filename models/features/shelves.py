"""The features of a template as the next shelf of a page."""

import math

from .base import Feature

SHELF_FEATURES = [Feature("user_click_rate"), Feature("habit", 1.0), Feature("best_seed", 0.7), Feature("repeat", -0.2)]

_SHRINK = 5.0


def describe_shelf(habits: dict[str, tuple[float, float]], template: str, best_seed: float, nth: int) -> list[float]:
    """`best_seed` is how far the template's best seed is expected to beat its usual one, in units of the spread."""
    usual = sum(acted for _, acted in habits.values()) / (sum(seen for seen, _ in habits.values()) + _SHRINK)
    seen, acted = habits.get(template, (0.0, 0.0))
    return [usual, 2 * (acted - usual * seen) / (seen + _SHRINK), best_seed / (1 + nth), math.log1p(nth)]
