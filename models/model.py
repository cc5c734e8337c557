"""The in-memory tables that every worker holds, and the features that are read from them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..schemas.config import Config, Template
from .bandits.choice import Chooser
from .bandits.position import LEARNED_SLOTS, PositionBias
from .catalogue import Catalogue
from .decision import Decision
from .features.base import Query
from .features.extractor import Extractor, predicted
from .features.seeds import seed_features
from .features.shelves import SHELF_FEATURES
from .kernel import FeatureMatrix, Keys, Rows
from .keys import NO_KEYS, qualified
from .reasons import Reasons
from .records import decode_record
from .retrieval.index import Index
from .scorers.pairs import Pairs
from .scorers.scoring import Scoring
from .statistics import POSITIONS, Statistics
from .visit import Visit, Visits

_ITEMS_PER_SLICE = 256


class Model:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.catalogue = Catalogue(config)
        self.extractor = Extractor(config)
        self.seed_choosers = {
            name: Chooser(config, qualified("seed", name), seed_features(template), template.seed_parts)
            for name, template in config.templates.items()
            if template.seed_parts
        }
        self.page_choosers = {
            name: Chooser(config, qualified("page", name), SHELF_FEATURES, ["template"]) for name in config.all_pages
        }
        priors = dict.fromkeys(config.templates, self.extractor.prior)
        priors |= {one.name: one.prior for one in (*self.seed_choosers.values(), *self.page_choosers.values())}
        self.statistics = Statistics(config, self.catalogue.items, priors)
        self.reasons = Reasons(self.statistics, self.extractor.prior)
        self.positions = PositionBias(self.statistics.counts[POSITIONS])
        self.index = Index(config, self.catalogue, self.statistics)
        self.visit = Visits(config, self.catalogue).of
        self.scoring = Scoring(config)
        self._logs_pairs = {name for name, template in config.variants if template.scorer_names}
        self.challengers: dict[str, Callable[[FeatureMatrix, np.random.Generator], Any]] = {}
        """By template, what scores its candidates in place of its policy, in a simulation."""
        self.hidden_by_user: dict[str, bytes] = {}  # everywhere, so that a degraded answer obeys it too

    def update_catalogue(self, values: Sequence[bytes], items: Sequence[bytes]) -> Iterator[None]:
        """Takes in encoded records. It pauses between slices of work, and is done when exhausted."""
        catalogue, moved = self.catalogue, []
        for start in range(0, len(values), _ITEMS_PER_SLICE):
            moved += [
                catalogue.taxonomy.describe(decode_record(one)) for one in values[start : start + _ITEMS_PER_SLICE]
            ]
            yield
        # An item's values include those above them, so the items below a value that moved are put again.
        for stored in (catalogue.stored.data[catalogue.holding(moved)].tolist() if any(moved) else [], items):
            for start in range(0, len(stored), _ITEMS_PER_SLICE):
                self.index.add(catalogue.put(stored[start : start + _ITEMS_PER_SLICE], self.index.remove))
                yield

    def settle(self) -> None:
        """Call it after the statistics of each whole checkpoint."""
        self.index.popular.reorder(self.statistics.settle())

    def hidden_from(self, user: str | None) -> Keys:
        hidden = self.hidden_by_user.get(user or "")
        return NO_KEYS if hidden is None else np.frombuffer(hidden, np.uint64)

    def features(self, visit: Visit, template: str, keys: Keys, rows: Rows) -> FeatureMatrix:
        return self.describe(Query(template, (visit,), (len(keys),), keys, rows))

    def describe(self, query: Query, variant: Template | None = None) -> FeatureMatrix:
        """`variant` is the template as the user's arm has it."""
        x = self.extractor.extract(self.catalogue, self.statistics, query)
        if (ensemble := self.scoring.ensemble) and (names := self.scorers_of(query.template, variant)):
            for visit, part in query.parts():
                self.extractor.add_scores(
                    x[part], ensemble, names, self.pairs(visit, query.keys[part], query.rows[part])
                )
        return x

    def scorers_of(self, template: str, variant: Template | None = None) -> list[str]:
        """Those that it names and that have been trained."""
        return self.scoring.offered((variant or self.config.templates[template]).scorer_names)

    def pairs(self, visit: Visit, keys: Keys, rows: Rows) -> Pairs:
        return self.scoring.describer.describe(self.catalogue, self.statistics, visit, keys, rows)

    def decision(
        self,
        name: str,
        user: str | None,
        template: str,
        visit: Visit,
        items: Sequence[str],
        keys: bytes,
        offset: int = 0,
        shelf_bias: float = 1.0,
        pins: Sequence[int] = (),
    ) -> Decision:
        """It lacks its features until `complete`.

        `offset` items of this shelf came before these. `shelf_bias` is the position bias of its place on a page.
        """
        decay, time, situation = self.config.templates[template].position_decay, visit.time, visit.situation.keys
        bias = self.positions.packed(template, decay, time, offset, len(items), shelf_bias, pins := tuple(pins))
        layout = self.extractor.prior.layout
        decision = Decision(name, user, template, time, tuple(items), keys, layout, b"", b"", bias, situation, pins)
        decision.numbers = visit.situation.given
        return decision

    def complete(self, template: str, decisions: Sequence[Decision], visits: Sequence[Visit], x: FeatureMatrix) -> None:
        """`x` has a row for each of their slots."""
        features, row_bytes, start = x.data.cast("B") if len(x) else b"", 4 * x.shape[1], 0
        both = predicted(x, self.statistics.posterior(template).mean).tobytes()
        predictions, own_effects = both[: 4 * len(x)], both[4 * len(x) :]
        for decision in decisions:
            end = start + min(len(decision.items), LEARNED_SLOTS)
            decision.features = bytes(features[row_bytes * start : row_bytes * end])
            decision.predictions = predictions[4 * start : 4 * end]
            decision.own_effects = own_effects[4 * start : 4 * end]
            start += len(decision.items)
        for decision, visit in zip(decisions, visits, strict=True) if template in self._logs_pairs else ():
            keys = np.frombuffer(decision.keys, np.uint64)[:LEARNED_SLOTS]
            decision.pairs = self.pairs(visit, keys, self.catalogue.items.find(keys)).packed()
