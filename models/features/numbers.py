"""The item's numbers, dates and vectors: alone, against the user's taste, and times the situation's numbers."""

import math

import numpy as np

from ...schemas.config import Config
from ..catalogue import YEAR_S
from ..context import facets
from ..history import LONG
from ..kernel import FeatureMatrix, Floats, FloatTable, Rows, Signals, kernel
from .base import Feature, Query, bounded

_FRESH_FOR_YEARS = 30 / 365.25
_PER_FIELD = 3
_SHRINK = 2.0


class Numbers:
    """A field's level z is in units of two standard deviations over the catalogue. A missing one gives 0.

    level      z
    curve      z² for a number; for a date, how close it is to now
    closeness  how near z is to that of the items the user liked
    """

    def __init__(self, config: Config) -> None:
        fields = config.item_fields_of("number", "date")
        self._is_date = np.array([config.item_fields[name] == "date" for name in fields], np.int32)
        self.features: list[Feature] = []
        for name, is_date in zip(fields, self._is_date, strict=True):
            self.features += [
                Feature(f"date({name})" if is_date else f"level({name})"),
                Feature(f"freshness({name})", 0.1) if is_date else Feature(f"level_squared({name})"),
                Feature(f"closeness({name})", 0.1),
                *(Feature(f"product({facet}, {name})") for facet in facets(config, "number")),
            ]

    def fill(self, out: FeatureMatrix, first: int, query: Query) -> None:
        catalogue, visit = query.catalogue, query.visit
        levels = catalogue.levels.data, catalogue.level_scale, self._is_date
        user = visit.rows, visit.signals, visit.situation.numbers
        _fill(out, first, query.rows, *levels, *user, visit.time / YEAR_S)


@kernel
def _fill(
    out: FeatureMatrix,
    first: int,
    rows: Rows,
    levels: FloatTable,
    scale: FloatTable,
    is_date: Rows,
    history: Rows,
    signals: Signals,
    situation: Floats,
    year: float,
) -> None:
    for field in range(levels.shape[1]):
        column = first + field * (_PER_FIELD + len(situation))
        centre, unit = scale[0, field], scale[1, field] / 2
        liked = weight = 0.0
        for event, row in enumerate(history):
            if signals[event, LONG] > 0 and not math.isnan(levels[row, field]):
                liked += signals[event, LONG] * bounded((levels[row, field] - centre) * unit)
                weight += signals[event, LONG]
        liked /= weight + _SHRINK
        for index, row in enumerate(rows):
            level = levels[row, field]
            if math.isnan(level):
                continue
            z = bounded((level - centre) * unit)
            out[index, column] = z
            if is_date[field]:
                out[index, column + 1] = _FRESH_FOR_YEARS / (_FRESH_FOR_YEARS + abs(year - level))
            else:
                out[index, column + 1] = bounded(z * z)
            out[index, column + 2] = bounded(z * z - (z - liked) ** 2)
            for facet in range(len(situation)):
                out[index, column + _PER_FIELD + facet] = bounded(z * situation[facet])


class Vectors:
    """The cosine between the item's vector and the sum of those that the user liked."""

    def __init__(self, config: Config) -> None:
        self.features = [Feature(f"cosine({name})", 0.5) for name in config.item_fields_of("vector")]

    def fill(self, out: FeatureMatrix, first: int, query: Query) -> None:
        for column, (name, vectors) in enumerate(query.catalogue.vectors.items(), first):
            if name in query.visit.vectors:
                out[:, column] = vectors.data[query.rows] @ query.visit.vectors[name]
