"""How a category value does in a template, overall and in this situation.

One weight for each pair such as (speaker, jazz) would need thousands of features. Instead each pair is a
cell of counts, and one feature for each pair of fields says how far its cell stands out.
"""

import math
from typing import Any

import numpy as np

from ...schemas.config import Config
from ..catalogue import COUNT, START, Catalogue, prefetch_values
from ..context import crossed_facets
from ..counts import EXPOSURE, REWARD
from ..kernel import FloatTable, IntTable, ItemArrays, Key, Keys, Rows, allocating, helper, kernel
from ..keys import claim, empty_slots, key_of, mix, row_of, with_room
from ..taxonomy import FIELD, HOLDERS
from .base import Feature, bounded, luck_of, trust

RAREST_SHARE = 1 / 256
"""A value that fewer items hold gets no cells: it would fill them too slowly to pay for them."""
_VALUES_PER_ITEM = 32
_FIRST_CELLS = 512
_HOPE = 5.0  # several features repeat one value's bad start, and this must outweigh them


class Crosses:
    """`room` is the most features to make. Declared facets come before the clock's."""

    def __init__(self, config: Config, room: int) -> None:
        fields, facets = config.item_fields_of("category"), crossed_facets(config)
        self._categories = len(fields)
        self.features = [Feature(f"click_rate({field})", 0.5) for field in fields]
        # (fields, 1 + facets): the column of each field's own rate and of its crosses, or -1
        self.columns = np.full((len(fields), 1 + len(facets)), -1, np.int32)
        self.columns[:, 0] = range(len(fields))
        for facet_index, facet in enumerate(facets, 1):
            for field_index, field in enumerate(fields):
                if len(self.features) < room:
                    self.columns[field_index, facet_index] = len(self.features)
                    self.features.append(Feature(f"cross({facet}, {field})", 0.7))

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
        items = catalogue.arrays(), catalogue.taxonomy.values.keys, catalogue.size * RAREST_SHARE
        return _cells(key_of(template), self._categories, rows, situations, ranges, change, *items)


@helper
def _crossed_places(found: Any, row: int, categories: int, items: ItemArrays, fewest: float) -> int:
    """Writes to `found` the places in the arena of the item's values that have cells, and returns how many."""
    _, _, spans, arena, _, value_of, _ = items
    count = 0
    for place in range(spans[row, START], spans[row, START] + spans[row, COUNT]):
        if value_of[arena[place], FIELD] >= categories or count == len(found):
            break
        found[count] = place
        count += value_of[arena[place], HOLDERS] >= fewest
    return count


@helper
def _excess(slots: Any, sums: Any, key: Any, expected: float, strength: float) -> tuple[float, float]:
    """How far a cell's rate lies above `expected`, shrunk towards zero, and the variance of that for unit noise."""
    row = row_of(slots, key)
    exposure = max(0.0, sums[row, EXPOSURE])
    return (sums[row, REWARD] - expected * exposure) / (exposure + strength), 1 / (exposure + strength)


@allocating
def fill_crosses(
    out: Any,
    first: int,
    columns: Any,
    rows: Any,
    values: Any,
    subjects: int,
    situation: Any,
    facets: Any,
    celled: Any,
    labels: Any,
    weights: Any,
    seed: Any,
    luck: Any,
) -> None:
    """`values` and `subjects` are from `subjects_of`."""
    template, slots, sums, mean, spread, strength = celled
    items, value_keys, fewest = labels
    _, _, spans, arena, _, value_of, _ = items
    usual, in_facet = np.empty(len(situation)), np.zeros(columns.shape[1])
    for held in range(len(situation)):
        usual[held] = mean + _excess(slots, sums, mix(template, situation[held]), mean, strength)[0]
        in_facet[1 + facets[held]] += 1

    # A value's effects are worked out once, in the row that `worked_out` gives. The last is its luck.
    worked_out, effects, used = np.zeros(subjects, np.int32), np.empty((subjects, columns.shape[1] + 1)), 0
    places, in_field, passed = np.empty(_VALUES_PER_ITEM, np.int32), np.zeros(len(columns)), 0
    for index, row in enumerate(rows):
        count = _crossed_places(places, row, len(columns), items, fewest)
        for nth in range(count):
            in_field[value_of[arena[places[nth]], FIELD]] += 1
        for nth in range(count):
            value, subject = arena[places[nth]], values[passed + places[nth] - spans[row, START]]
            field = value_of[value, FIELD]
            if not worked_out[subject]:
                worked_out[subject] = used = used + 1
                cell = mix(template, value_keys[value])
                own, unsure = _excess(slots, sums, cell, mean, strength)
                variance = unsure * trust(weights[first + columns[field, 0]], spread) ** 2
                for effect in range(columns.shape[1]):
                    effects[used, effect] = 0 if effect else own
                for held in range(len(situation)):
                    excess, unsure = _excess(slots, sums, mix(cell, situation[held]), usual[held] + own, strength)
                    facet = 1 + facets[held]
                    effects[used, facet] += excess / in_facet[facet]
                    if len(luck) and columns[field, facet] >= 0:
                        weight = weights[first + columns[field, facet]]
                        variance += unsure * (trust(weight, spread) / in_facet[facet]) ** 2
                for effect in range(columns.shape[1]):
                    effects[used, effect] = bounded(effects[used, effect] / spread)
                if len(luck):
                    effects[used, -1] = math.sqrt(variance) * (_HOPE + luck_of(seed, value_keys[value]))
            at, part = worked_out[subject], 1 / in_field[field]
            if len(luck):
                luck[index] += effects[at, -1] * part
            for effect in range(columns.shape[1]):
                if columns[field, effect] >= 0:
                    out[index, first + columns[field, effect]] += effects[at, effect] * part
        for nth in range(count):
            in_field[value_of[arena[places[nth]], FIELD]] = 0
        passed += spans[row, COUNT]


@kernel
def _cells(
    template: Key,
    categories: int,
    rows: Rows,
    situations: Keys,
    ranges: IntTable,
    change: FloatTable,
    items: ItemArrays,
    value_keys: Keys,
    fewest: float,
) -> tuple[Keys, FloatTable]:
    _, _, spans, arena, _, _, _ = items
    prefetch_values(rows, spans, arena)
    places, most = np.empty(_VALUES_PER_ITEM, np.int32), 1
    for index, row in enumerate(rows):
        most += (1 + _crossed_places(places, row, categories, items, fewest)) * (
            1 + ranges[index, 1] - ranges[index, 0]
        )
    slots, keys, sums, used = empty_slots(_FIRST_CELLS), np.empty(most, np.uint64), np.empty((most, 2)), 1
    for index, row in enumerate(rows):
        count = _crossed_places(places, row, categories, items, fewest)
        needed = used + (1 + count) * (1 + ranges[index, 1] - ranges[index, 0])
        if 2 * needed > len(slots):
            slots = with_room(slots, needed)
        # Value -1 stands for any item, and the situation before the first for any situation.
        for nth in range(-1, count):
            cell = template if nth < 0 else mix(template, value_keys[arena[places[nth]]])
            for held in range(ranges[index, 0] - (nth >= 0), ranges[index, 1]):
                key = cell if held < ranges[index, 0] else mix(cell, situations[held])
                at = claim(slots, key, used)
                if at == used:
                    keys[at], sums[at, EXPOSURE], sums[at, REWARD], used = key, 0, 0, used + 1
                sums[at, EXPOSURE] += change[index, EXPOSURE]
                sums[at, REWARD] += change[index, REWARD]
    return keys[1:used].copy(), sums[1:used].copy()
