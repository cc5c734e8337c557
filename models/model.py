"""The in-memory tables that every worker holds, and the features that are read from them."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..schemas.config import Config
from .bandits.position import LEARNED_SLOTS, position_bias
from .catalogue import Catalogue
from .context import SituationReader
from .decision import Decision
from .features.base import Query
from .features.extractor import Extractor
from .kernel import FeatureMatrix, Keys, Rows
from .keys import NO_KEYS
from .records import decode_record
from .statistics import Statistics
from .visit import Visit, visit


class UserState(NamedTuple):
    """What a user's own shard knows: their packed history, and their encoded profile."""

    history: bytes = b""
    profile: bytes | None = None


class Model:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.catalogue = Catalogue(config)
        self.extractor = Extractor(config)
        self.statistics = Statistics(config, self.catalogue.items, self.extractor.layout, self.extractor.prior)
        self.hidden_by_user: dict[str, bytes] = {}  # everywhere, so that a degraded answer obeys it too
        self._situations = SituationReader(config)

    def visit(self, user: UserState, context: Mapping[str, Any], time: float, until: float = math.inf) -> Visit:
        """History after `until` is left out."""
        profile = None if user.profile is None else decode_record(user.profile)
        return visit(self.catalogue, user.history, self._situations.read(context, profile, time), time, until)

    def hidden_from(self, user: str | None) -> Keys:
        hidden = self.hidden_by_user.get(user or "")
        return NO_KEYS if hidden is None else np.frombuffer(hidden, np.uint64)

    def features(self, visit: Visit, template: str, keys: Keys, rows: Rows) -> FeatureMatrix:
        return self.extractor.extract(Query(self.catalogue, self.statistics, visit, template, keys, rows))

    def decision(
        self,
        name: str,
        user: str | None,
        template: str,
        visit: Visit,
        items: list[str],
        keys: Keys,
        x: FeatureMatrix,
    ) -> Decision:
        return Decision(
            id=name,
            user=user,
            template=template,
            time=visit.time,
            items=items,
            keys=keys.tobytes(),
            layout=self.extractor.layout,
            features=x[:LEARNED_SLOTS].tobytes(),
            bias=position_bias(self.config.templates[template].position_decay, len(items)),
            situation=visit.situation.keys.tobytes(),
        )
