"""The `popular` source."""

import numpy as np

from ..catalogue import AVAILABLE
from ..kernel import Rows
from ..keys import NO_ROWS
from ..model import Model
from ..statistics import ITEMS, POPULARITY, TREND

_ROWS_PER_SECOND = 200_000
"""How much of the catalogue is sorted again each second, at most, as counts move."""


class Popular:
    """Available items, the most interacted with first; among equals, the newest first."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._order: Rows = NO_ROWS
        self._versions = (-1, -1)
        self._sorted_at = 0.0

    def top(self, count: int, now: float) -> Rows:
        catalogue, statistics = self._model.catalogue, self._model.statistics
        versions = (catalogue.version, statistics.version)
        if versions != self._versions and abs(now - self._sorted_at) >= (catalogue.size - 2000) / _ROWS_PER_SECOND:
            rows = np.flatnonzero(catalogue.status.data == AVAILABLE).astype(np.int32)
            sums = statistics.counts[ITEMS].sums.data[rows]
            self._order = rows[np.lexsort((-catalogue.created.data[rows], -sums[:, POPULARITY] - sums[:, TREND]))]
            self._versions, self._sorted_at = versions, now
        return self._order[:count]
