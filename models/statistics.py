"""What all shards have learned, summed, with older evidence weighing less."""

from typing import Any

import numpy as np

from ..schemas.config import Config
from .bandits.lints import Posterior, Rate
from .bandits.moments import Moments
from .kernel import Floats, FloatTable, Keys
from .keys import KeyTable, add_rows

EXPOSURE, REWARD, POPULARITY, TREND = range(4)
_TREND_HALF_LIFE_S = 86_400.0

ITEMS, CELLS = "items", "cells"


def half_lives(config: Config) -> dict[str, Floats]:
    """For each table of counts, the half-life of each column.

    ITEMS  by item: EXPOSURE (Σp), REWARD, and interactions as POPULARITY and as TREND
    CELLS  by template and category value, and the same within a context value: EXPOSURE, REWARD
    """
    usual = config.learning.half_life_s
    return {
        ITEMS: np.array([usual, usual, usual, min(usual, _TREND_HALF_LIFE_S)]),
        CELLS: np.array([usual, usual]),
    }


def decay(age_s: float, half_life_s: Any) -> Any:
    return 2.0 ** (-age_s / half_life_s)


class Counts:
    """Sums by key. `sums.data` is (table rows, columns)."""

    def __init__(self, table: KeyTable, half_life_s: Floats) -> None:
        self.table = table
        self.half_life_s = half_life_s
        self.sums = table.column(np.float64, len(half_life_s))
        self.totals: Floats = np.zeros(len(half_life_s))


class Statistics:
    """Sums are weighted as of the newest evidence, so an idle service forgets nothing."""

    def __init__(self, config: Config, items: KeyTable, layout: bytes, prior: Floats) -> None:
        self._half_life_s = config.learning.half_life_s
        self._unit = config.smallest_reward
        self._prior = prior
        self.counts = {
            name: Counts(items if name == ITEMS else KeyTable(), columns)
            for name, columns in half_lives(config).items()
        }
        self.moments = {name: Moments.zero(layout) for name in config.templates}
        self.version = 0
        self._as_of = 0.0
        self._posteriors: dict[str, Posterior] = {}
        self._overall: Rate | None = None

    def posterior(self, template: str) -> Posterior:
        if template not in self._posteriors:
            self._posteriors[template] = Posterior(self.moments[template], self._prior, self._unit)
        return self._posteriors[template]

    def overall_rate(self) -> Rate:
        if self._overall is None:
            self._overall = Rate.of(list(self.moments.values()), self._unit)
        return self._overall

    def add_moments(self, template: str, moments: Moments, time: float, sign: int) -> None:
        if template in self.moments:
            self._advance(time)
            self.moments[template].add(moments, sign * decay(self._as_of - time, self._half_life_s))
            self._posteriors.pop(template, None)
            self._overall = None

    def add_counts(self, name: str, keys: Keys, values: FloatTable, time: float, sign: int) -> None:
        self._advance(time)
        counts = self.counts[name]
        factors = sign * decay(self._as_of - time, counts.half_life_s)
        rows = counts.table.intern(keys)
        add_rows(counts.sums.data, rows, values, factors)
        counts.totals += factors * (np.ones(len(values)) @ values)
        self.version += 1

    def _advance(self, time: float) -> None:
        if time <= self._as_of:
            return
        elapsed, self._as_of = time - self._as_of, time
        for moments in self.moments.values():
            moments.scale(decay(elapsed, self._half_life_s))
        for counts in self.counts.values():
            counts.sums.data[: counts.table.size] *= decay(elapsed, counts.half_life_s)
            counts.totals *= decay(elapsed, counts.half_life_s)
        self._posteriors.clear()
        self._overall = None
