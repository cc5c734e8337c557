"""The policies that a log can be asked about."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...models.bandits.lints import Posterior
from ...models.bandits.moments import Moments
from .cases import Cases
from .estimators import moments_of

_DRAWS = 8
_JITTER = 1e-9


class Policy:
    """It orders at random, unless a subclass gives `scores`. One that `learns` needs a warm-up."""

    learns = False

    def warm_up(self, cases: Cases, rng: np.random.Generator) -> None:
        self.learn(cases)

    def learn(self, cases: Cases) -> None:
        """Takes in more, as it would in production."""

    def scores(self, features: Any, turns: Any, rng: np.random.Generator) -> Any:
        """One draw, for each option."""
        return rng.random(len(features))

    def exposure(self, cases: Cases, rng: np.random.Generator) -> Any:
        """The position bias that each option can expect."""
        features = cases.features.astype(np.float32)
        draws = (self.scores(features, cases.turns, rng) + _JITTER * rng.random(len(features)) for _ in range(_DRAWS))
        return sum(map(cases.exposure, draws)) / _DRAWS


class Uniform(Policy):
    def exposure(self, cases: Cases, rng: np.random.Generator) -> Any:
        case = cases.case_of_option
        return (np.bincount(case, cases.curve) / np.bincount(case))[case]


class RoundRobin(Policy):
    def scores(self, features: Any, turns: Any, rng: np.random.Generator) -> Any:
        return -turns - rng.random(len(turns))


class Fixed(Policy):
    def __init__(self, rule: Callable[[Any], Any]) -> None:
        self._rule = rule

    def scores(self, features: Any, turns: Any, rng: np.random.Generator) -> Any:
        return self._rule(features)


class LinTS(Policy):
    """The service's own posterior, on whatever `represent` makes of the features."""

    learns = True

    def __init__(self, prior: Any, unit: float) -> None:
        self._prior, self._unit = prior, unit
        self._moments = Moments.zero(bytes(4 * len(prior)))
        self._posterior = Posterior(self._moments, prior, unit)

    def represent(self, features: Any) -> Any:
        return features

    def learn(self, cases: Cases) -> None:
        self._moments.add(moments_of(cases, self.represent(cases.features[cases.shown].astype(np.float32))))
        self._posterior = Posterior(self._moments, self._prior, self._unit)

    def scores(self, features: Any, turns: Any, rng: np.random.Generator) -> Any:
        return self.represent(features) @ self._posterior.draw(rng)
