"""All families of features together, as one matrix."""

from typing import Any

import numpy as np

from ...schemas.config import Config
from ...schemas.errors import InvalidInput
from ..bandits.lints import Posterior
from ..kernel import FeatureMatrix
from ..scorers.ensemble import Ballots, Ensemble
from ..scorers.pairs import Pairs
from .affinity import Affinity
from .base import Family, Feature, Query, prior_of
from .crosses import Crosses
from .numbers import Numbers, Vectors
from .origin import Origin
from .popularity import CLICK_RATE, OWN_EFFECT, POPULAR, TRENDING, Popularity
from .profile import Leanings, Matches


class Extractor:
    """Every template has the same features, and its own weights for them.

    The last columns are left for the trained scorers, which can then judge many users' pairs at once.
    """

    def __init__(self, config: Config) -> None:
        families: list[Family] = [Popularity(), Affinity(config), Numbers(config), Vectors(config)]
        families += [Matches(config), Leanings(config), Origin(config)]
        most = config.learning.max_features
        self.crosses = Crosses(
            config, room=most - len(config.scorer_names) - sum(len(family.features) for family in families)
        )
        self._families: list[tuple[Family, int]] = []
        features: list[Feature] = []
        for family in [*families, self.crosses]:
            if family.features:
                self._families.append((family, len(features)))
            features += family.features
        self._score_columns = {name: column for column, name in enumerate(config.scorer_names, len(features))}
        features += [Feature(f"score({name})", 0.7) for name in config.scorer_names]
        self.prior = prior_of(features, config.smallest_reward)
        self.names = self.prior.names
        if len(self.names) > most:
            raise InvalidInput(
                f"the declared fields make {len(self.names)} features, and [learning] max_features is {most}; "
                'raise it, or declare fields that do not bear on taste as "stored"'
            )
        self._not_own_counts = np.ones(len(features), np.float32)
        self._not_own_counts[[CLICK_RATE, POPULAR, TRENDING, OWN_EFFECT]] = 0
        self._cosines = [column for column, name in enumerate(self.names) if name.startswith("cosine(")]
        self._affinities = [column for column, name in enumerate(self.names) if name.startswith("affinity_long(field")]

    def extract(self, query: Query) -> FeatureMatrix:
        """(candidates, len(names))"""
        out = np.zeros((len(query.rows), len(self.names)), np.float32)
        for family, first in self._families:
            family.fill(out, first, query)
        return out

    def add_scores(self, x: FeatureMatrix, ensemble: Ensemble, names: list[str], pairs: Pairs) -> Ballots:
        """Fills the columns of these scorers and votes, from -1 to 1."""
        ballots = ensemble.ballots(pairs, names)
        for name in names:
            x[:, self._score_columns[name]] = 2 * ensemble.standing(name, ballots) - 1
        return ballots

    def without_own_counts(self, x: FeatureMatrix, posterior: Posterior) -> Any:
        """The float32 reward that each item would be expected to earn if nothing were known of its own record."""
        return x @ (posterior.mean.astype(np.float32) * self._not_own_counts)

    def affinity_scores(self, x: FeatureMatrix) -> Any:
        """A fixed rule: the cosine with the user's taste, or with no vectors, their lasting affinity to the fields."""
        cosines = x[:, self._cosines].sum(axis=1)
        return cosines if cosines.any() else x[:, self._affinities].sum(axis=1)
