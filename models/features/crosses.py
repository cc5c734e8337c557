"""How a category value does in a template, overall and in this situation.

One weight for each pair such as (speaker, jazz) would need thousands of features. Instead each pair is a
cell of counts, and one feature for each pair of fields says how far its cell stands out.
"""

import math
from typing import Any

import numpy as np

from ...schemas.config import Config
from ..catalogue import COUNT, START, Catalogue
from ..context import crossed_facets
from ..counts import EXPOSURE, REWARD
from ..kernel import FeatureMatrix, Floats, FloatTable, IntTable, Key, Keys, OutFloats, Rows, Slots, helper, kernel
from ..keys import claim, empty_slots, key_of, mix, row_of
from ..taxonomy import FIELD, HOLDERS
from .base import Feature, Query, bounded, luck_of, trust

RAREST_SHARE = 1 / 256
"""A value that fewer items hold gets no cells: it would fill them too slowly to pay for them."""
_VALUES_PER_ITEM = 32
_FIRST_CELLS = 512
_VALUE_LUCK = 1.5  # several features repeat one value's bad start, so its draw must be wider to outweigh them


class Crosses:
    """`room` is the most features to make. Declared facets come before the clock's."""

    def __init__(self, config: Config, room: int) -> None:
        fields, facets = config.item_fields_of("category"), crossed_facets(config)
        self._templates = {name: key_of(name) for name in config.templates}
        self._categories = len(fields)
        self.features = [Feature(f"click_rate({field})", 0.5) for field in fields]
        # (fields, 1 + facets): the column of each field's own rate and of its crosses, or -1
        self._columns = np.full((len(fields), 1 + len(facets)), -1, np.int32)
        self._columns[:, 0] = range(len(fields))
        for facet_index, facet in enumerate(facets, 1):
            for field_index, field in enumerate(fields):
                if len(self.features) < room:
                    self._columns[field_index, facet_index] = len(self.features)
                    self.features.append(Feature(f"cross({facet}, {field})", 0.7))

    def fill(self, out: FeatureMatrix, first: int, query: Query) -> None:
        cells, situation = query.statistics.cells, query.visit.situation
        posterior = query.statistics.posterior(query.template)
        _fill(
            out,
            first,
            self._columns,
            self._templates[query.template],
            query.rows,
            situation.keys,
            situation.facets,
            cells.table.slots,
            cells.current.data,
            *self._labels(query.catalogue),
            *posterior.rate,
            posterior.mean,
            *query.luck,
        )

    def cells(
        self,
        catalogue: Catalogue,
        template: str,
        rows: Rows,
        situations: Keys,
        ranges: IntTable,
        change: FloatTable,
    ) -> tuple[Keys, FloatTable]:
        """Spreads each slot's `change` in EXPOSURE and REWARD over the cells it belongs to.

        `ranges` (slots, 2) gives the start and end of each slot's keys in `situations`.
        """
        return _cells(key_of(template), self._categories, rows, situations, ranges, change, *self._labels(catalogue))

    def _labels(self, catalogue: Catalogue) -> tuple[IntTable, Rows, IntTable, Keys, float]:
        fewest = catalogue.size * RAREST_SHARE
        return (
            catalogue.spans.data,
            catalogue.arena,
            catalogue.taxonomy.value_of.data,
            catalogue.taxonomy.values.keys,
            fewest,
        )


@helper
def _crossed_values(found: Any, row: int, categories: int, spans: Any, arena: Any, value_of: Any, fewest: float) -> int:
    """Writes to `found` the item's values that have cells, and returns how many."""
    count = 0
    for place in range(spans[row, START], spans[row, START] + spans[row, COUNT]):
        value = arena[place]
        if value_of[value, FIELD] >= categories or count == len(found):
            break
        if value_of[value, HOLDERS] >= fewest:
            found[count] = value
            count += 1
    return count


@helper
def _excess(slots: Any, sums: Any, key: Any, expected: float, strength: float) -> tuple[float, float]:
    """How far a cell's rate lies above `expected`, shrunk towards zero, and the variance of that for unit noise."""
    row = row_of(slots, key)
    exposure = max(0.0, sums[row, EXPOSURE])
    return (sums[row, REWARD] - expected * exposure) / (exposure + strength), 1 / (exposure + strength)


@kernel
def _fill(
    out: FeatureMatrix,
    first: int,
    columns: IntTable,
    template: Key,
    rows: Rows,
    situation: Keys,
    facets: Rows,
    slots: Slots,
    sums: FloatTable,
    spans: IntTable,
    arena: Rows,
    value_of: IntTable,
    value_keys: Keys,
    fewest: float,
    mean: float,
    spread: float,
    strength: float,
    weights: Floats,
    seed: Key,
    luck: OutFloats,
) -> None:
    usual = np.empty(len(situation))
    in_facet = np.zeros(columns.shape[1])
    for held in range(len(situation)):
        usual[held] = mean + _excess(slots, sums, mix(template, situation[held]), mean, strength)[0]
        in_facet[1 + facets[held]] += 1

    most = 0
    for row in rows:
        most += min(spans[row, COUNT], _VALUES_PER_ITEM)
    most = min(most, len(value_keys))
    worked_out, effects, used = empty_slots(most), np.empty((most + 1, columns.shape[1])), 1
    lucks = np.empty(most + 1)
    values, in_field = np.empty(_VALUES_PER_ITEM, np.int32), np.zeros(len(columns))
    for index, row in enumerate(rows):
        count = _crossed_values(values, row, len(columns), spans, arena, value_of, fewest)
        for value in values[:count]:
            in_field[value_of[value, FIELD]] += 1
        for value in values[:count]:
            at, field = claim(worked_out, np.uint64(value), used), value_of[value, FIELD]
            if at == used:
                used += 1
                cell = mix(template, value_keys[value])
                own, unsure = _excess(slots, sums, cell, mean, strength)
                variance = unsure * trust(weights[first + columns[field, 0]], spread) ** 2
                effects[at] = 0
                effects[at, 0] = own
                for held in range(len(situation)):
                    excess, unsure = _excess(slots, sums, mix(cell, situation[held]), usual[held] + own, strength)
                    facet = 1 + facets[held]
                    effects[at, facet] += excess / in_facet[facet]
                    if columns[field, facet] >= 0:
                        weight = weights[first + columns[field, facet]]
                        variance += unsure * (trust(weight, spread) / in_facet[facet]) ** 2
                lucks[at] = _VALUE_LUCK * math.sqrt(variance) * luck_of(seed, value_keys[value])
                for effect in range(columns.shape[1]):
                    effects[at, effect] = bounded(effects[at, effect] / spread)
            if len(luck):
                luck[index] += lucks[at] / in_field[field]
            for effect in range(columns.shape[1]):
                if columns[field, effect] >= 0:
                    out[index, first + columns[field, effect]] += effects[at, effect] / in_field[field]
        for value in values[:count]:
            in_field[value_of[value, FIELD]] = 0


@kernel
def _cells(
    template: Key,
    categories: int,
    rows: Rows,
    situations: Keys,
    ranges: IntTable,
    change: FloatTable,
    spans: IntTable,
    arena: Rows,
    value_of: IntTable,
    value_keys: Keys,
    fewest: float,
) -> tuple[Keys, FloatTable]:
    slots, keys, sums, used = (
        empty_slots(_FIRST_CELLS),
        np.empty(_FIRST_CELLS, np.uint64),
        np.zeros((_FIRST_CELLS, 2)),
        1,
    )
    values = np.empty(_VALUES_PER_ITEM, np.int32)
    for index, row in enumerate(rows):
        start, end = ranges[index, 0], ranges[index, 1]
        count = _crossed_values(values, row, categories, spans, arena, value_of, fewest)
        while used + (1 + count) * (1 + end - start) > len(keys):
            keys, sums = np.concatenate((keys, keys)), np.concatenate((sums, np.zeros_like(sums)))
            slots = empty_slots(len(keys))
            for known in range(1, used):
                claim(slots, keys[known], known)
        # Value -1 stands for any item, and situation `start - 1` for any situation.
        for value in range(-1, count):
            cell = template if value < 0 else mix(template, value_keys[values[value]])
            for held in range(start - (value >= 0), end):
                key = cell if held < start else mix(cell, situations[held])
                at = claim(slots, key, used)
                keys[at] = key
                used += at == used
                sums[at, EXPOSURE] += change[index, EXPOSURE]
                sums[at, REWARD] += change[index, REWARD]
    return keys[1:used], sums[1:used]
