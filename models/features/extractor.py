"""All families of features together, as one matrix."""

import numpy as np

from ...schemas.config import Config
from ...schemas.errors import InvalidInput
from ..kernel import FeatureMatrix
from ..keys import keys_of
from .affinity import Affinity
from .base import Family, Query
from .crosses import Crosses
from .numbers import Numbers, Vectors
from .popularity import Popularity


class Extractor:
    """Every template has the same features, and its own weights for them."""

    def __init__(self, config: Config) -> None:
        families: list[Family] = [Popularity(), Affinity(config), Numbers(config), Vectors(config)]
        most = config.learning.max_features
        self.crosses = Crosses(config, room=most - sum(len(family.features) for family in families))
        self._families: list[tuple[Family, int]] = []
        self.names: list[str] = []
        priors = []
        for family in [*families, self.crosses]:
            if family.features:
                self._families.append((family, len(self.names)))
            self.names += [feature.name for feature in family.features]
            priors += [feature.prior for feature in family.features]
        if len(self.names) > most:
            raise InvalidInput(
                f"the declared fields make {len(self.names)} features, and [learning] max_features is {most}; "
                'raise it, or declare fields that do not bear on taste as "stored"'
            )
        self.prior = np.array(priors)
        self.layout = keys_of(self.names).astype(np.uint32).tobytes()

    def extract(self, query: Query) -> FeatureMatrix:
        """(candidates, len(names))"""
        out = np.zeros((len(query.rows), len(self.names)), np.float32)
        for family, first in self._families:
            family.fill(out, first, query)
        return out
