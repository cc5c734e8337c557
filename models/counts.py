"""Sums by key, added up over all shards."""

import math

import numpy as np

from .kernel import Floats, FloatTable, Keys, OutFloatTable, Rows, kernel
from .keys import NO_ROWS, KeyTable, add_rows

EXPOSURE, REWARD, EXPECTED = range(3)
"""Σp, Σreward, and Σp × the reward that was predicted when the slot was served."""

_RECENT_SHARE = 1 / 8
_CHANGE_Z = 2.5


class Counts:
    """`sums.data` is (table rows, columns)."""

    def __init__(self, table: KeyTable, half_life_s: Floats) -> None:
        self.table = table
        self.half_life_s = half_life_s
        self.sums = table.column(np.float64, len(half_life_s))
        self.totals: Floats = np.zeros(len(half_life_s))
        self._decaying = [self.sums]
        self._touched: list[Rows] = []

    def add(self, keys: Keys, values: FloatTable, factors: Floats) -> None:
        rows = self.table.intern(keys)
        add_rows(self.sums.data, rows, values, factors)
        self.totals += factors * (np.ones(len(values)) @ values)
        self._touched.append(rows)

    def scale(self, factors: Floats) -> None:
        for column in self._decaying:
            column.data[: self.table.size] *= factors
        self.totals *= factors

    def take_touched(self) -> Rows:
        """The rows that were added to since the last call, some more than once."""
        touched, self._touched = self._touched, []
        return np.concatenate([NO_ROWS, *touched])


class DriftingCounts(Counts):
    """Counts whose rate may change at once, long before a half-life would show it.

    Each row also has recent sums, over about its last eighth of exposure. `current` is the long sums while the two
    agree, and moves to the recent ones as their rates part by z standard errors:

        current = recent + (long - recent) / (1 + (z / 2.5)⁶)
    """

    def __init__(self, table: KeyTable, half_life_s: Floats) -> None:
        super().__init__(table, half_life_s)
        self._settled, self._recent, self.current = (table.column(np.float64, len(half_life_s)) for _ in range(3))
        self._decaying += [self._settled, self._recent, self.current]

    def settle(self, shortest: float, typical_reward: float) -> None:
        """Takes the net change since the last call as recent. `shortest` is the least exposure to call recent."""
        columns = self.sums.data, self._settled.data, self._recent.data, self.current.data
        _settle(self.take_touched(), *columns, shortest, typical_reward)


@kernel
def _settle(
    rows: Rows,
    sums: FloatTable,
    settled: OutFloatTable,
    recent: OutFloatTable,
    current: OutFloatTable,
    shortest: float,
    typical_reward: float,
) -> None:
    for row in rows:
        exposure = sums[row, EXPOSURE]
        windows = max(1e-12, exposure - settled[row, EXPOSURE]) / max(shortest, exposure * _RECENT_SHARE)
        kept, share = math.exp(-windows), -math.expm1(-windows) / windows
        for column in range(sums.shape[1]):
            recent[row, column] = kept * recent[row, column] + share * (sums[row, column] - settled[row, column])
            settled[row, column] = sums[row, column]
        trust, lately = 1.0, recent[row, EXPOSURE]
        if 0 < lately < exposure:
            gap = recent[row, REWARD] / lately - sums[row, REWARD] / exposure
            rate = max(abs(sums[row, REWARD]) / exposure, abs(recent[row, REWARD]) / lately, typical_reward / shortest)
            # Weights that fall off exponentially halve the variance of a window's mean.
            variance = rate * typical_reward / (2 * lately)
            trust = 1 / (1 + (gap * gap / variance / _CHANGE_Z**2) ** 3)
        for column in range(sums.shape[1]):
            current[row, column] = recent[row, column] + trust * (sums[row, column] - recent[row, column])
