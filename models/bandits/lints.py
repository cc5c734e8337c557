"""The posterior of linear Thompson sampling."""

import math
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from ..kernel import Floats, FloatTable, Signals, Weights, kernel
from .moments import SLOTS, SQUARES, WEIGHTED_SQUARES, Moments

BIAS = 0
"""The column of the constant feature, in every layout."""

PRIOR_PRECISION = 16.0
DRAW_SCALE = 0.25  # the textbook's 1 explores far more than it needs to
POOL_DRAWS = 256
UNIT_LOGISTIC = math.sqrt(3) / math.pi
"""The scale of logistic noise of variance 1. Its long tails retry an option that started badly."""
_PRIOR_SLOTS, _PRIOR_RATE = 20.0, 0.05
_MOST_AT_ONCE = 64
_NO_LUCK = np.zeros(0)


class Rate(NamedTuple):
    """Reward per examined slot: its mean and spread, and the exposure at which a count is half trusted."""

    mean: float
    spread: float
    strength: float

    @classmethod
    def of(cls, moments: list[Moments], unit: float) -> Self:
        exposure = _PRIOR_SLOTS + sum(one.gram[BIAS, BIAS] for one in moments)
        mean = (_PRIOR_SLOTS * _PRIOR_RATE * unit + sum(one.target[BIAS] for one in moments)) / exposure
        square = (_PRIOR_SLOTS * _PRIOR_RATE * unit**2 + sum(one.totals[SQUARES] for one in moments)) / exposure
        # mean² / square is the click rate when rewards are 0 or 1. Trust a count after about three clicks.
        strength = min(2000.0, 3 * square / max(mean**2, 1e-12 * square))
        return cls(float(mean), math.sqrt(square), float(max(5.0, strength)))


class Posterior:
    """Weights θ of the position-based model E[reward at position k] = p_k · x'θ.

        precision = λI + Σ p·xx'
        mean      = precision⁻¹ (λθ₀ + Σ r·x)
        draw      ~ N(mean, (σ / 4)² precision⁻¹),  σ the residual standard deviation

    `prior` is θ₀ in units of the reward's spread, so the scale of the rewards changes no ranking.
    """

    def __init__(self, moments: Moments, prior: Floats, unit: float) -> None:
        self.rate = Rate.of([moments], unit)
        prior = prior * self.rate.spread
        prior[BIAS] = self.rate.mean
        # Rounding in huge sums of collinear features must not outweigh the ridge.
        ridge = PRIOR_PRECISION + 1e-12 * float(np.trace(moments.gram))
        lower = np.linalg.cholesky(moments.gram + ridge * np.eye(len(prior)))
        root = lapack.dtrtri(lower, lower=1)[0].T  # type: ignore[attr-defined]
        self.mean: Floats = root @ (root.T @ (moments.target + ridge * prior))
        explained = self.mean @ (2 * moments.target - moments.gram @ self.mean)
        residual = max(0.0, moments.totals[WEIGHTED_SQUARES] - explained)
        variance = (residual + _PRIOR_SLOTS * self.rate.spread**2) / (moments.totals[SLOTS] + _PRIOR_SLOTS)
        self.noise = DRAW_SCALE * math.sqrt(variance)
        self._root = self.noise * root
        self._unused: list[Weights] = []
        self._drawn = 2
        self._pool: Signals | None = None
        self._pool_noise: Signals = np.empty((0, POOL_DRAWS), np.float32)

    def draws(self, rng: np.random.Generator, count: int) -> FloatTable:
        return self.mean + rng.standard_normal((count, len(self.mean))) @ self._root.T

    def draw(self, rng: np.random.Generator) -> Weights:
        """Each is used once, but they are drawn many at a time, and more the longer this posterior lasts."""
        if not self._unused:
            self._drawn = min(2 * self._drawn, _MOST_AT_ONCE)
            self._unused = list(self.draws(rng, self._drawn).astype(np.float32))
        return self._unused.pop()

    def scores(self, x: Signals, rng: np.random.Generator, luck: Floats = _NO_LUCK) -> Floats:
        """Of candidates with these features, by one draw. `luck` is each one's own, in units of `noise`."""
        return _scores(x, self.draw(rng), self.noise, luck)

    def pool(self, rng: np.random.Generator, options: int) -> tuple[Signals, Signals]:
        """Draws (width, POOL_DRAWS), and unit noise (options, POOL_DRAWS). They last as long as this posterior."""
        if (pool := self._pool) is None:
            pool = self._pool = np.ascontiguousarray(self.draws(rng, POOL_DRAWS).T, np.float32)
        if (missing := options - len(self._pool_noise)) > 0:
            noise = rng.logistic(0, UNIT_LOGISTIC, (missing, POOL_DRAWS))
            self._pool_noise = np.vstack([self._pool_noise, noise], dtype=np.float32)
        return pool, self._pool_noise

    def deviations(self) -> Floats:
        """The standard deviation of each weight's draws."""
        return np.linalg.norm(self._root, axis=1)


@kernel
def _scores(x: Signals, weights: Weights, noise: float, luck: Floats) -> Floats:
    scores = np.dot(x, weights).astype(np.float64)
    for index in range(len(luck)):
        scores[index] += noise * luck[index]
    return scores
