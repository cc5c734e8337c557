"""A bandit that picks among a few named options: the seed of a shelf, or the next template of a page.

An option's score is linear in its features and in its effects. An effect is how far the rewards of one cell, such as
(rock) or (rock, speaker), have lain from what the features predicted, shrunk towards zero:

    effect = (Σ reward - Σ p·prediction - Σp · (effects of wider cells)) / (Σp + k)

Effects are sampled too, with a variance in proportion to 1 / (Σp + k).
"""

from bisect import bisect
from operator import getitem
from typing import Any, NamedTuple

import numpy as np

from ...schemas.config import Config
from ..context import crossed_facets
from ..counts import EXPECTED, EXPOSURE, REWARD
from ..decision import Choice
from ..features.base import Feature, bounded, prior_of, trust
from ..kernel import Bytes, Floats, FloatTable, IntTable, Key, Keys, Rows, Signals, Slots, helper, kernel
from ..keys import key_of, keys_of, mix, qualified, row_of, unpacked
from ..statistics import Statistics
from ..visit import Visit
from .lints import POOL_DRAWS, Posterior

_OWN_STRENGTH, _CROSS_STRENGTH = 1.0, 4.0  # times the exposure that brings about three clicks
_OWN_LUCK = 2.0
_TASTE_FACETS = {"likes_familiar": (0.1, 0.3), "likes_new": (0.15, 0.3), "history": (1e-9, 5, 25)}
_TASTE_KEYS = [
    [keys_of([qualified(f"taste.{name}", str(band))]).tobytes() for band in range(len(edges) + 1)]
    for name, edges in _TASTE_FACETS.items()
]


class Options(NamedTuple):
    """`deviations` are those of each option's own noise. `subjects` and `crossed` are (options, parts)."""

    posterior: Posterior
    features: FloatTable
    deviations: Floats
    subjects: Slots
    crossed: IntTable
    situation: Keys

    def expected(self) -> Floats:
        return self.features @ self.posterior.mean

    def draw(self, rng: np.random.Generator) -> Floats:
        return self.features @ self.posterior.draw(rng) + self.deviations * rng.standard_normal(len(self.features))

    def propensities(self, usable: Any, random_share: float, rng: np.random.Generator) -> Floats:
        """The share of a pool of draws in which each usable option is best, with the random share mixed in.

        To pick with these chances is to serve one draw of the pool, so they are exact.
        """
        pool = self.posterior.pool(rng, len(usable))
        return _propensities(self.features, self.deviations, *pool, usable.view(np.uint8), random_share)


class Chooser:
    """`parts` name the subjects of an option, each of which has effects."""

    def __init__(self, config: Config, name: str, features: list[Feature], parts: list[str]) -> None:
        self.name = name
        self._key = key_of(name)
        facets = [*crossed_facets(config), *(f"taste.{facet}" for facet in _TASTE_FACETS)]
        self._facets = len(facets)
        self._taste_facets = np.arange(len(facets) - len(_TASTE_FACETS), len(facets), dtype=np.int32).tobytes()
        effects = [Feature("effect(situation)", 0.5)]
        for part in parts:
            effects += [Feature(f"effect({part})", 1.0), *(Feature(f"effect({one}, {part})", 0.7) for one in facets)]
        self._plain = 1 + len(features)
        self.prior = prior_of([Feature("bias"), *features, *effects], unit=1.0)

    def weigh(self, statistics: Statistics, visit: Visit, x: Signals, subjects: Slots, crossed: IntTable) -> Options:
        tastes = visit.past.likes_familiar, visit.past.likes_new, visit.interest
        bands = map(getitem, _TASTE_KEYS, map(bisect, _TASTE_FACETS.values(), tastes))
        situation = unpacked([visit.situation.keys, *bands])
        facets = np.frombuffer(visit.situation.facets + self._taste_facets, np.int32)
        posterior, cells = statistics.posterior(self.name), statistics.choices
        known = cells.table.slots, cells.current.data, posterior.mean, posterior.rate.spread, posterior.rate.strength
        features, variances = _with_effects(self._key, x, subjects, crossed, situation, facets, self._facets, *known)
        deviations = _OWN_LUCK * posterior.noise * np.sqrt(variances)
        return Options(posterior, features, deviations, subjects, crossed, situation)

    def choice(self, options: Options, index: int) -> Choice:
        features = options.features[index]
        cells = _cells(self._key, options.subjects[index], options.crossed[index], options.situation)
        prediction = float(features[: self._plain].dot(options.posterior.mean[: self._plain]))
        return Choice(self.name, self.prior.layout, features.astype(np.float32).tobytes(), cells.tobytes(), prediction)


@kernel
def _propensities(
    features: FloatTable, deviations: Floats, weights: Signals, noise: Signals, usable: Bytes, random_share: float
) -> Floats:
    scores, chances = np.dot(features.astype(np.float32), weights), np.zeros(len(usable))
    best, winners = np.full(POOL_DRAWS, -np.inf, np.float32), np.zeros(POOL_DRAWS, np.int32)
    options = np.count_nonzero(usable)
    for option in range(len(usable)):
        chances[option] = usable[option] * random_share / options
        for draw in range(POOL_DRAWS * usable[option]):
            score = scores[option, draw] + noise[option, draw] * np.float32(deviations[option])
            winners[draw] = option if score > best[draw] else winners[draw]
            best[draw] = max(best[draw], score)
    for winner in winners:
        chances[winner] += (1 - random_share) / POOL_DRAWS
    return chances


@helper
def _effect(slots: Any, sums: Any, key: Any, wider: float, strength: float) -> tuple[float, float]:
    """The effect of one cell, and its variance."""
    row = row_of(slots, key)
    exposure = max(0.0, sums[row, EXPOSURE])
    variance = 1 / (exposure + strength)
    return (sums[row, REWARD] - sums[row, EXPECTED] - wider * exposure) * variance, variance


@kernel
def _with_effects(
    bandit: Key,
    plain: Signals,
    subjects: Slots,
    crossed: IntTable,
    situation: Keys,
    facets: Rows,
    facet_count: int,
    slots: Slots,
    sums: FloatTable,
    weights: Floats,
    spread: float,
    strength: float,
) -> tuple[FloatTable, Floats]:
    first = 1 + plain.shape[1]
    out, variances = np.zeros((len(plain), len(weights))), np.zeros(len(plain))
    overall = _effect(slots, sums, bandit, 0.0, strength)[0]
    usual, shares = np.empty(len(situation)), np.empty(len(situation))
    for held in range(len(situation)):
        usual[held] = _effect(slots, sums, mix(bandit, situation[held]), overall, _CROSS_STRENGTH * strength)[0]
        shares[held] = 1 / (facets == facets[held]).sum()
    of_situation = bounded((usual * shares).sum() / spread)
    for index in range(len(plain)):
        out[index, 0], out[index, first] = 1, of_situation
        for column in range(plain.shape[1]):
            out[index, 1 + column] = plain[index, column]
        for part in range(subjects.shape[1]):
            column, cell = first + 1 + part * (1 + facet_count), mix(bandit, subjects[index, part])
            own, variance = _effect(slots, sums, cell, overall, _OWN_STRENGTH * strength)
            out[index, column] = bounded(own / spread)
            variances[index] += variance * trust(weights[column], spread) ** 2
            for held in range(len(situation) * crossed[index, part]):
                wider, at = overall + own + usual[held], column + 1 + facets[held]
                cross, variance = _effect(slots, sums, mix(cell, situation[held]), wider, _CROSS_STRENGTH * strength)
                out[index, at] += shares[held] * bounded(cross / spread)
                variances[index] += variance * (shares[held] * trust(weights[at], spread)) ** 2
    return out, variances


@kernel
def _cells(bandit: Key, subjects: Keys, crossed: Rows, situation: Keys) -> Keys:
    cells = [bandit]
    for key in situation:
        cells.append(mix(bandit, key))
    for part in range(len(subjects)):
        cells.append(mix(bandit, subjects[part]))
        for key in situation[: len(situation) * crossed[part]]:
            cells.append(mix(mix(bandit, subjects[part]), key))
    return np.array(cells, np.uint64)
