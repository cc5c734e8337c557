"""The item against what the user says of themselves, and against their taste for the familiar and the new."""

from typing import Any

import numpy as np

from ...schemas.config import Config
from ..catalogue import Catalogue
from ..history import LONG
from ..kernel import FeatureMatrix, Rows, helper
from ..levels import KNEE, UNIT, levels_of
from ..matching import RARITY, SHARED, Matched, Wants
from ..taste import newness
from .base import BOUND, Feature, Query


class Matches:
    """For each pair of matched fields: how many values they share, how far their numbers lie apart, or their cosine.

    `rare_match` counts a shared value by its rarity, so that a trade outweighs a country.
    """

    def __init__(self, config: Config) -> None:
        matched = self._matched = Matched(config)
        named = [(matched.labels, {"match": 0.5, "rare_match": 2.0}), (matched.numbers, {"above": 0, "below": 0})]
        self.features = [
            Feature(f"{name}({item}, {user})", prior)
            for pairs, priors in (*named, (matched.vectors, {"match": 0.5}))
            for name, prior in priors.items()
            for item, user, _ in pairs
        ]

    def fill(self, out: FeatureMatrix, first: int, catalogue: Catalogue, query: Query) -> None:
        for visit, part in query.parts():
            if visit.profile:
                self._fill(out[part], first, catalogue, query.rows[part], visit.wants)

    def _fill(self, out: FeatureMatrix, first: int, catalogue: Catalogue, rows: Rows, wants: Wants) -> None:
        matched = self._matched
        labels, numbers, x = len(matched.labels), len(matched.numbers), out[:, first:]
        if len(wants.values):
            overlaps = matched.overlaps(catalogue, wants, rows)
            x[:, :labels] = 1 - 0.5 ** overlaps[..., SHARED]
            x[:, labels : 2 * labels] = 1 - 0.7 ** overlaps[..., RARITY]
        if numbers:
            columns, x = matched.number_columns, x[:, 2 * labels :]
            scale = catalogue.level_scale
            gaps = catalogue.levels.data[rows][:, columns] - levels_of(wants.numbers[None], scale[KNEE, columns])
            gaps *= scale[UNIT, columns] / 2
            x[:, : 2 * numbers] = np.fmin(np.fmax(np.concatenate([gaps, -gaps], axis=1), 0), BOUND)
        for column, (item, user, _) in enumerate(matched.vectors, first + 2 * (labels + numbers)):
            if (item, user) in wants.vectors:
                out[:, column] = catalogue.vectors[item].data[rows] @ wants.vectors[item, user]


LEANING_FEATURES = [Feature("likes_familiar × played", 0.3), Feature("likes_new × new", 0.3)]


@helper
def fill_leanings(out: Any, first: int, rows: Any, own: Any, taste: Any, likes: Any, dated: Any) -> None:
    likes_familiar, likes_new = likes
    for index, row in enumerate(rows):
        out[index, first] = likes_familiar * (taste[own[index], LONG] > 0)
        out[index, first + 1] = likes_new * newness(row, *dated) if likes_new else 0
