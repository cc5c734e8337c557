"""Every item, as rows of arrays. Each worker holds the whole catalogue."""

import logging
import math
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ..schemas.config import ALS_FIELD, ITEM_SEED, Config
from ..schemas.values import FieldType, parse_words
from .kernel import Bytes, DetailArrays, Floats, FloatTable, IntTable, ItemArrays, Rows, helper, kernel, prefetch
from .keys import UNKNOWN, KeyTable, grown, keys_of
from .levels import KNEE, POWER_COLUMNS, levels_of, powers_of, scales_of
from .records import Record, decode_record
from .taxonomy import HOLDERS, Taxonomy, folded

log = logging.getLogger(__name__)

DEFAULT_KIND = "item"
ABSENT, AVAILABLE, HIDDEN = 0, 1, 2
START, COUNT, ROOM = 0, 1, 2
ALS_RUN = "als_run"
"""Vectors of different training runs cannot be compared, so only those with the highest run number count."""


class Catalogue:
    """
    items      item key -> row; also holds items that were counted but never described
    spans      (items, 3)  START and COUNT of the item's values in `arena`, and the ROOM there
    arena      rows of the taxonomy, grouped by item and, within an item, by field
    inherited  beside `arena`: whether the item holds the value only through one below it
    numbers    (items, len(number_fields))  NaN where missing; a date is Unix seconds
    levels     the same as levels, by `level_scale`
    vectors    for each vector field, (items, longest vector) of unit length
    """

    def __init__(self, config: Config) -> None:
        self._declared = config.item_types
        self.number_fields = config.item_fields_of("number", "date")
        self.taxonomy = Taxonomy(config.label_fields)
        self.items = KeyTable()
        self.status = self.items.column(np.uint8)
        self.created = self.items.column(np.float64)
        self.spans = self.items.column(np.int32, 3)
        self.numbers = self.items.column(np.float64, len(self.number_fields), blank=np.nan)
        self.levels = self.items.column(np.float64, len(self.number_fields), blank=np.nan)
        self.vectors = {name: self.items.column(np.float32, 0) for name in config.item_fields_of("vector")}
        self.als_run = 0.0
        self.cards = self.items.column(object, blank=None)  # (id, kind, title)
        self.stored = self.items.column(object, blank=None)
        self.arena: Rows = np.zeros(1024, np.int32)
        self.inherited: Bytes = np.zeros(1024, np.uint8)
        self._arena_used = 0
        self._is_date = [self._declared[name] == "date" for name in self.number_fields]
        self._level_sums = np.zeros((len(self.number_fields), POWER_COLUMNS))
        self.level_scale: FloatTable = scales_of(self._level_sums, self._is_date)
        self._finds_titles = any(template.like == ITEM_SEED for template in config.templates.values())
        self._titles = KeyTable()
        self._titled = self._titles.column(np.int32)
        self.size = 0

    def arrays(self) -> ItemArrays:
        labels = self.spans.data, self.arena, self.inherited, self.taxonomy.value_of.data
        return self.items.keys, self.status.data, *labels, self.numbers.data

    def details(self) -> DetailArrays:
        return self.items.slots, self.created.data, self.levels.data, self.level_scale, self.taxonomy.values.keys

    def record(self, row: int) -> Record | None:
        stored = self.stored.data[row]
        return None if stored is None else decode_record(stored)

    def title(self, row: int) -> str:
        name, _, title = self.cards.data[row]
        return title or name

    def lacking(self, ids: list[str]) -> list[str]:
        statuses = self.status.data[self.items.find(keys_of(ids))].tolist()
        return [name for name, status in zip(ids, statuses, strict=True) if status == ABSENT]

    def find(self, name: str) -> int:
        """The item with this id or, in any case, this title."""
        row = int(self.items.find(keys_of([name]))[0])
        if self.cards.data[row] is None:
            row = int(self._titled.data[self._titles.find(keys_of([folded(name)]))[0]])
            return row if row and folded(self.title(row)) == folded(name) else UNKNOWN
        return row

    def rarities(self, values: Rows) -> Floats:
        return _rarities(values, self.taxonomy.value_of.data, self.size)

    def holding(self, values: Sequence[int]) -> Rows:
        """The items that hold any of these values. It reads the whole catalogue, unless there are none."""
        wanted = np.zeros(self.taxonomy.values.size, np.uint8)
        wanted[values] = self.taxonomy.value_of.data[values, HOLDERS] > 0
        return _holding(self.arrays(), self.items.size if wanted.any() else 0, wanted)

    def put(self, stored: Sequence[bytes], before: Callable[[Rows], None]) -> Rows:
        """Adds or replaces items, given as encoded records of distinct items. `before` sees their rows unchanged."""
        records = [decode_record(one) for one in stored]
        rows = self.items.intern(keys_of([record.id for record in records]))
        kept = [index for index, record in enumerate(records) if self._owns_row(record, int(rows[index]))]
        records, rows = [records[index] for index in kept], rows[kept]
        before(rows)
        for index, row, record in zip(kept, rows.tolist(), records, strict=True):
            self.stored.data[row] = stored[index]
            self.cards.data[row] = (record.id, record.attribute("kind") or DEFAULT_KIND, record.attribute("title"))
        self.size += int(np.count_nonzero(self.status.data[rows] == ABSENT))
        self.status.data[rows] = [HIDDEN if record.attribute("hidden") else AVAILABLE for record in records]
        self.created.data[rows] = [record.created for record in records]
        self._put_labels(rows, records)
        self._put_numbers(rows, records)
        self._put_vectors(rows, records)
        if self._finds_titles:
            titles = self._titles.intern(keys_of([folded(self.title(row)).replace("\0", "") for row in rows]))
            self._titled.data[titles] = rows
        return rows

    def _owns_row(self, record: Record, row: int) -> bool:
        card = self.cards.data[row]
        if card is not None and card[0] != record.id:
            log.error("item %r is left out: its id hashes like that of item %r", record.id, card[0])
        return card is None or card[0] == record.id

    def _labels(self, records: list[Record], field: str) -> list[list[str]]:
        declared = self._declared[field]
        if field == "kind":
            return [[record.attribute("kind") or DEFAULT_KIND] for record in records]
        labels = [record.parsed(field, declared) or [] for record in records]
        for index, record in enumerate(records) if field == "title" and declared == "text" else ():
            if record.field(field) is None:
                labels[index] = parse_words(record.attribute(field), field)
        return labels

    def _put_labels(self, rows: Rows, records: list[Record]) -> None:
        by_field = [self._labels(records, field) for field in self.taxonomy.fields]
        groups = list(chain.from_iterable(zip(*by_field, strict=True)))
        labels, sizes = list(chain.from_iterable(groups)), list(map(len, groups))
        fields = np.repeat(np.arange(len(groups)) % len(by_field), sizes).tolist() if groups else []
        values, inherited = self.taxonomy.intern(fields, labels), 0
        if self.taxonomy.has_parents:
            values, inherited, sizes = self._with_ancestors(values.tolist(), sizes)
        spans, holders = self.spans.data, self.taxonomy.value_of.data[:, HOLDERS]
        np.subtract.at(holders, self.arena[self._places(rows)], 1)
        np.add.at(holders, values, 1)
        spans[rows, COUNT] = np.reshape(sizes, (len(rows), len(self.taxonomy.fields))).sum(axis=1)
        moving = rows[spans[rows, COUNT] > spans[rows, ROOM]]
        room = spans[moving, COUNT]
        spans[moving, ROOM], spans[moving, START] = room, self._arena_used + np.cumsum(room) - room
        self._arena_used += int(room.sum())
        if self._arena_used > len(self.arena):
            self.arena, self.inherited = (grown(one, 2 * self._arena_used) for one in (self.arena, self.inherited))
        places = self._places(rows)
        self.arena[places], self.inherited[places] = values, inherited

    def _with_ancestors(self, own: list[int], sizes: list[int]) -> tuple[Rows, list[bool], list[int]]:
        """`sizes` cuts `own` into the values of one field of one item."""
        values, inherited, new_sizes, start = [], [], [], 0
        for size in sizes:
            group, start = own[start : start + size], start + size
            whole = dict.fromkeys([*group, *(above for value in group for above in self.taxonomy.lineage(value))])
            values += whole
            inherited += [False] * size + [True] * (len(whole) - size)
            new_sizes.append(len(whole))
        return np.array(values, np.int32), inherited, new_sizes

    def _places(self, rows: Rows) -> Any:
        """The positions in `arena` of these items' values, item after item."""
        starts, counts = self.spans.data[rows, START], self.spans.data[rows, COUNT]
        return np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())

    def _put_numbers(self, rows: Rows, records: list[Record]) -> None:
        declared: list[tuple[str, FieldType]] = [(name, self._declared[name]) for name in self.number_fields]
        parsed = [record.parsed(name, kind) for record in records for name, kind in declared]
        numbers = np.array(parsed, np.float64).reshape(len(rows), len(self.number_fields))
        columns = self._level_sums, numbers.T, self.numbers.data[rows].T, self._is_date
        for sums, new, old, is_date in zip(*columns, strict=True):
            sums += (powers_of(new.copy(), is_date) - powers_of(old.copy(), is_date)).sum(axis=0)
        self.numbers.data[rows], knees = numbers, self.level_scale[KNEE]
        self.level_scale = scales_of(self._level_sums, self._is_date)
        stale = rows if np.array_equal(knees, self.level_scale[KNEE]) else slice(self.items.size)
        self.levels.data[stale] = levels_of(self.numbers.data[stale], self.level_scale[KNEE])

    def _put_vectors(self, rows: Rows, records: list[Record]) -> None:
        for name, column in self.vectors.items():
            if not column.data.shape[1] and not any(name in record.fields for record in records):
                continue
            vectors = [record.parsed(name, "vector") or [] for record in records]
            if name == ALS_FIELD and any(vectors):
                runs = [record.parsed(ALS_RUN, "number") or 0.0 for record in records]
                if max(runs) > self.als_run:
                    self.als_run, column.data = max(runs), np.zeros((len(column.data), 0), np.float32)
                vectors = [vector if run == self.als_run else [] for vector, run in zip(vectors, runs, strict=True)]
            if (missing := max(map(len, vectors), default=0) - column.data.shape[1]) > 0:
                column.data = np.pad(column.data, ((0, 0), (0, missing)))
            if column.data.shape[1]:
                column.data[rows] = [unit_vector(vector, column.data.shape[1]) for vector in vectors]


def unit_vector(vector: list[float], length: int) -> Any:
    """Cut or padded to `length`. An empty vector gives zeros."""
    unit, vector = np.zeros(length, np.float32), vector[:length]
    unit[: len(vector)] = np.divide(vector, math.hypot(*vector) or 1)
    return unit


@helper
def prefetch_values(rows: Any, spans: Any, arena: Any) -> None:
    for row in rows:
        prefetch(spans, row)
    for row in rows:
        prefetch(arena, spans[row, START])
        prefetch(arena, spans[row, START] + spans[row, COUNT])


@helper
def rarity(value: int, value_of: Any, size: int) -> float:
    """A value's inverse document frequency, or 0 if no item holds it."""
    return math.log((1 + size) / value_of[value, HOLDERS]) if value_of[value, HOLDERS] > 0 else 0.0


@kernel
def _rarities(values: Rows, value_of: IntTable, size: int) -> Floats:
    return np.array([rarity(value, value_of, size) for value in values], np.float64)


@kernel
def _holding(items: ItemArrays, size: int, wanted: Bytes) -> Rows:
    _, _, spans, arena, _, _, _ = items
    rows, found = np.empty(size, np.int32), 0
    for row in range(size):
        for place in range(spans[row, START], spans[row, START] + spans[row, COUNT]):
            if wanted[arena[place]]:
                rows[found] = row
                found += 1
                break
    return rows[:found]
