"""Why an item is a candidate: which sources offered it, and how much it resembles the seed."""

from ...schemas.config import Config
from ..catalogue import Catalogue
from ..kernel import FeatureMatrix
from ..retrieval.traits import resemblance
from .base import Feature, Query


class Origin:
    """A template with one source has no use for its flag, so that stays 0."""

    def __init__(self, config: Config) -> None:
        templates = [template for _, template in config.variants]
        mixed = [name for template in templates if len(template.source_names) > 1 for name in template.source_names]
        self._columns = {name: column for column, name in enumerate(dict.fromkeys(mixed))}
        self.features = [Feature(f"source({name})") for name in self._columns]
        if config.uses_source("similar") or any(template.like for template in templates):
            self.features += [Feature("resemblance", 0.7), Feature("resemblance by vector", 0.5)]

    def fill(self, out: FeatureMatrix, first: int, catalogue: Catalogue, query: Query) -> None:
        for source, offered in query.sources:
            out[offered, first + self._columns[source]] = 1
        if likeness := query.likeness:
            column = first + len(self._columns)
            out[:, column] = resemblance(query.rows, *likeness[:2], catalogue.spans.data, catalogue.arena)
            for field, vector in likeness.vectors.items():
                out[:, column + 1] += catalogue.vectors[field].data[query.rows] @ vector / len(likeness.vectors)
