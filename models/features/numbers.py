"""The item's numbers, dates and vectors: alone, against the user's taste, and times the situation's numbers."""

import math
from typing import Any

import numpy as np

from ...schemas.config import Config
from ..catalogue import Catalogue
from ..context import facets
from ..history import LONG
from ..kernel import DetailArrays, FeatureMatrix, allocating, helper
from ..levels import CENTRE, KNEE, UNIT, YEAR_S, level_of
from .base import Feature, Query, bounded

_FRESH_FOR_YEARS = 30 / 365.25
_PER_FIELD = 3
_SHRINK = 2.0


def number_features(config: Config) -> list[Feature]:
    """A field's level z is in units of two standard deviations over the catalogue. A missing one gives 0.

    level      z
    curve      z² for a number; for a date, how close it is to now
    closeness  how near z is to that of the items the user liked
    product    z times each of the situation's numbers, as a standard score
    """
    features = []
    for name in config.item_fields_of("number", "date"):
        is_date = config.item_fields[name] == "date"
        features += [
            Feature(f"date({name})" if is_date else f"level({name})"),
            Feature(f"freshness({name})", 0.1) if is_date else Feature(f"level_squared({name})"),
            Feature(f"closeness({name})", 0.1),
            *(Feature(f"product(z({facet}), {name})") for facet in facets(config, "number")),
        ]
    return features


def situation_features(config: Config) -> list[Feature]:
    """Each of the situation's numbers as a standard score, so that its products need not stand in for it."""
    return [Feature(f"z({facet})") for facet in facets(config, "number")]


@allocating
def fill_situation(out: Any, first: int, numbers: Any, scale: Any) -> Any:
    """Returns the standard scores, shrunk so that many weigh as much as one."""
    scores = np.zeros(len(numbers))
    for facet, number in enumerate(numbers):
        if not math.isnan(number):
            score = (level_of(number, scale[KNEE, facet]) - scale[CENTRE, facet]) * scale[UNIT, facet]
            scores[facet] = bounded(score) / math.sqrt(len(numbers))
            out[:, first + facet] = scores[facet] / 2
    return scores


@helper
def fill_numbers(
    out: Any,
    first: int,
    rows: Any,
    details: DetailArrays,
    is_date: Any,
    history: Any,
    signals: Any,
    situation: Any,
    now: float,
) -> None:
    (_, _, levels, scale, _), year = details, now / YEAR_S
    for field in range(levels.shape[1]):
        column = first + field * (_PER_FIELD + len(situation))
        centre, unit = scale[CENTRE, field], scale[UNIT, field] / 2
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

    def fill(self, out: FeatureMatrix, first: int, catalogue: Catalogue, query: Query) -> None:
        for column, (name, vectors) in enumerate(catalogue.vectors.items(), first):
            for visit, part in query.parts() if vectors.data.shape[1] else ():
                if name in visit.vectors:
                    out[part, column] = vectors.data[query.rows[part]] @ visit.vectors[name]
