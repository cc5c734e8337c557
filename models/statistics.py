"""What all shards have learned, summed, with older evidence weighing less."""

from typing import Any, NamedTuple

import numpy as np

from ..schemas.config import Config
from .bandits.lints import Posterior, Rate
from .bandits.moments import Moments
from .context import facets
from .counts import EXPECTED, Counts, DriftingCounts
from .kernel import Floats, FloatTable, Keys, Rows
from .keys import KeyTable, keys_of
from .levels import POWER_COLUMNS, scales_of

POPULARITY, TREND = EXPECTED + 1, EXPECTED + 2
ITEM_COLUMNS = TREND + 1
_TREND_HALF_LIFE_S = 86_400.0
_RECENT_STRENGTHS = 4

ITEMS, CELLS, CHOICES, POSITIONS, REACTIONS = "items", "cells", "choices", "positions", "reactions"
NUMBERS = "numbers"

WINDOWS_S = (7 * 86_400.0, 14 * 86_400.0)


def half_lives(config: Config) -> dict[str, Floats]:
    """For each table of counts, the half-life of each column.

    ITEMS      by item: EXPOSURE, REWARD, EXPECTED, and interactions as POPULARITY and as TREND
    CELLS      by template and category value, and the same within a context value: EXPOSURE, and REWARD
               less the items' own effects
    CHOICES    by seed or by a page's template, and the same within a context value: EXPOSURE, REWARD, EXPECTED
    POSITIONS  by the position that a slot was meant for and the one it got: impressions, clicks
    REACTIONS  by item, for scorers: sights, positive and negative ones; in all, and for each of WINDOWS_S
    NUMBERS    by number field of the context or the user: the powers of its levels, once for each shelf seen

    Sums that fade with a window's length as their mean life stand for the window, and still add up across shards.
    """
    usual = config.learning.half_life_s
    return {
        ITEMS: np.array([usual] * TREND + [min(usual, _TREND_HALF_LIFE_S)]),
        CELLS: np.full(2, usual),
        CHOICES: np.full(3, usual),
        POSITIONS: np.full(2, 4 * usual),  # a screen's layout outlasts tastes, and swaps are scarce
        REACTIONS: np.repeat([usual, *(np.log(2) * window for window in WINDOWS_S)], 3),
        NUMBERS: np.full(POWER_COLUMNS, usual),
    }


def decay(age_s: float, half_life_s: Any) -> Any:
    return 2.0 ** (-age_s / half_life_s)


class Prior(NamedTuple):
    """A bandit before any data: its features, their expected weights, and its unit of reward."""

    names: list[str]
    layout: bytes
    weights: Floats
    unit: float


class Statistics:
    """Sums are weighted as of the newest evidence, so an idle service forgets nothing.

    `priors` names the bandits: one for each template, and one for each choice of a seed or of a page's order.
    """

    def __init__(self, config: Config, items: KeyTable, priors: dict[str, Prior]) -> None:
        self._half_life_s = config.learning.half_life_s
        self._unit = config.smallest_reward
        self._templates = config.templates
        self.priors = priors
        columns = half_lives(config)
        self.cells, self.choices = (DriftingCounts(KeyTable(), columns[name]) for name in (CELLS, CHOICES))
        self.counts: dict[str, Counts] = {
            ITEMS: Counts(items, columns[ITEMS]),
            CELLS: self.cells,
            CHOICES: self.choices,
            POSITIONS: Counts(KeyTable(), columns[POSITIONS]),
            REACTIONS: Counts(KeyTable(), columns[REACTIONS]),
            NUMBERS: Counts(KeyTable(), columns[NUMBERS]),
        }
        self._number_rows = self.counts[NUMBERS].table.intern(keys_of(facets(config, "number")))
        self.situation_scale = self._situation_scale()
        self.moments = {name: Moments.zero(prior.layout) for name, prior in priors.items()}
        self.version = 0
        self.as_of = 0.0
        self._posteriors: dict[str, Posterior] = {}
        self._overall: Rate | None = None

    def posterior(self, bandit: str) -> Posterior:
        if bandit not in self._posteriors:
            prior = self.priors[bandit]
            self._posteriors[bandit] = Posterior(self.moments[bandit], prior.weights, prior.unit)
        return self._posteriors[bandit]

    def overall_rate(self) -> Rate:
        """Of the items of all templates."""
        if self._overall is None:
            self._overall = Rate.of([self.moments[name] for name in self._templates], self._unit)
        return self._overall

    def add_moments(self, bandit: str, moments: Moments, time: float, sign: int) -> None:
        if bandit in self.moments:
            self._advance(time)
            self.moments[bandit].add(moments, sign * decay(self.as_of - time, self._half_life_s))
            self._posteriors.pop(bandit, None)
            self._overall = None

    def add_counts(self, name: str, keys: Keys, values: FloatTable, time: float, sign: int) -> None:
        self._advance(time)
        counts = self.counts[name]
        counts.add(keys, values, sign * decay(self.as_of - time, counts.half_life_s))
        self.version += 1

    def settle(self) -> Rows:
        """Call it after each whole checkpoint. Returns the items whose counts may have changed."""
        rate = self.overall_rate()
        self.cells.settle(_RECENT_STRENGTHS * rate.strength, rate.spread**2 / max(abs(rate.mean), 1e-3 * rate.spread))
        choice_rate = Rate.of([one for name, one in self.moments.items() if name not in self._templates], 1.0)
        self.choices.settle(_RECENT_STRENGTHS * choice_rate.strength, 1 - min(0.5, choice_rate.mean))
        self.counts[POSITIONS].take_touched()
        self.counts[REACTIONS].take_touched()
        if len(self.counts[NUMBERS].take_touched()):
            self.situation_scale = self._situation_scale()
        return self.counts[ITEMS].take_touched()

    def _situation_scale(self) -> FloatTable:
        sums = self.counts[NUMBERS].sums.data[self._number_rows]
        return scales_of(sums, [False] * len(sums))

    def _advance(self, time: float) -> None:
        if time > self.as_of:
            self.weigh_as_of(time)

    def weigh_as_of(self, time: float) -> None:
        """After an undo, the newest evidence may be older than it was."""
        elapsed, self.as_of = time - self.as_of, time
        for moments in self.moments.values():
            moments.scale(decay(elapsed, self._half_life_s))
        for counts in self.counts.values():
            counts.scale(decay(elapsed, counts.half_life_s))
        self._posteriors.clear()
        self._overall = None
