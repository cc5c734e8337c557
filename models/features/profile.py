"""The item against what the user says of themselves, and against their taste for the familiar and the new."""

from typing import Any

import numpy as np

from ...schemas.config import Config
from ..history import LONG
from ..kernel import FeatureMatrix, Floats, FloatTable, Keys, Rows, Signals, Slots, kernel
from ..keys import row_of
from ..retrieval.traits import resemblance
from ..visit import date_column, newness
from .base import BOUND, Feature, Query


class Matches:
    """For each pair of matched fields: how many values they share, how far their numbers lie apart, or their cosine."""

    def __init__(self, config: Config) -> None:
        self.features: list[Feature] = []
        self._pairs: list[tuple[str, str, int]] = []
        for item, user in config.matched_fields:
            declared = config.item_types[item]
            self._pairs.append((item, declared, len(self.features)))
            if declared in ("number", "date"):
                self.features += [Feature(f"above({item}, {user})"), Feature(f"below({item}, {user})")]
            else:
                self.features.append(Feature(f"match({item}, {user})", 0.5))

    def fill(self, out: FeatureMatrix, first: int, query: Query) -> None:
        catalogue, rows = query.catalogue, query.rows
        for (field, declared, offset), want in zip(self._pairs, query.visit.wants, strict=True):
            if want is None:
                continue
            if declared == "vector":
                out[:, first + offset] = catalogue.vectors[field].data[rows] @ want
            elif declared in ("number", "date"):
                column = catalogue.number_fields.index(field)
                gap = np.nan_to_num(catalogue.levels.data[rows, column] - want) * catalogue.level_scale[1, column] / 2
                out[:, first + offset : first + offset + 2] = np.stack([gap, -gap], axis=1).clip(0, BOUND)
            else:
                shared = resemblance(rows, want, np.ones(len(want)), catalogue.spans.data, catalogue.arena)
                out[:, first + offset] = 1 - 0.5**shared


class Leanings:
    def __init__(self, config: Config) -> None:
        self.features = [Feature("likes_familiar × played", 0.3), Feature("likes_new × new", 0.3)]
        self._date_column = date_column(config)

    def fill(self, out: FeatureMatrix, first: int, query: Query) -> None:
        catalogue, visit = query.catalogue, query.visit
        if len(visit.rows):
            user = visit.taste_slots, visit.taste, visit.likes_familiar, visit.likes_new
            dates = catalogue.numbers.data, catalogue.created.data, self._date_column, visit.time
            _fill(out, first, query.keys, query.rows, *user, *dates)


@kernel
def _fill(
    out: FeatureMatrix,
    first: int,
    keys: Keys,
    rows: Rows,
    taste_slots: Slots,
    taste: Signals,
    likes_familiar: float,
    likes_new: float,
    numbers: FloatTable,
    created: Floats,
    dates: int,
    now: float,
) -> Any:
    for index, row in enumerate(rows):
        out[index, first] = likes_familiar * (taste[row_of(taste_slots, keys[index]), LONG] > 0)
        out[index, first + 1] = likes_new * newness(row, numbers, created, dates, now)
