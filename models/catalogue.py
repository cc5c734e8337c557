"""Every item, as rows of arrays. Each worker holds the whole catalogue."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..schemas.config import Config
from .kernel import FloatTable, Rows
from .keys import KeyTable, grown, keys_of, qualified
from .records import Record, decode_record

log = logging.getLogger(__name__)

DEFAULT_KIND = "item"
ABSENT, AVAILABLE, HIDDEN = 0, 1, 2
START, COUNT, ROOM = 0, 1, 2
FIELD, HOLDERS = 0, 1
YEAR_S = 365.25 * 86_400


class Catalogue:
    """
    items     item key -> row; also holds items that were counted but never described
    values    key of a category value or a word -> row
    spans     (items, 3)   START and COUNT of the item's values in `arena`, and the ROOM there
    arena     value rows, grouped by item and, within an item, by field
    value_of  (values, 2)  the value's FIELD, an index into `label_fields`, and how many items hold it
    numbers   (items, len(number_fields))  NaN where missing; a date is Unix seconds
    levels    the same on the scale of features: a signed logarithm, or years since 1970
    vectors   for each vector field, (items, longest vector) of unit length
    """

    def __init__(self, config: Config) -> None:
        self._declared = config.item_fields
        self.label_fields = config.label_fields
        self.number_fields = config.item_fields_of("number", "date")
        self.items = KeyTable()
        self.values = KeyTable()
        self.status = self.items.column(np.uint8)
        self.created = self.items.column(np.float64)
        self.spans = self.items.column(np.int32, 3)
        self.numbers = self.items.column(np.float64, len(self.number_fields), blank=np.nan)
        self.levels = self.items.column(np.float64, len(self.number_fields), blank=np.nan)
        self.vectors = {name: self.items.column(np.float32, 0) for name in config.item_fields_of("vector")}
        self.cards = self.items.column(object, blank=None)  # (id, kind, title)
        self._stored = self.items.column(object, blank=None)
        self.value_of = self.values.column(np.int32, 2)
        self.arena: Rows = np.zeros(1024, np.int32)
        self._arena_used = 0
        self._is_date = np.array([self._declared[name] == "date" for name in self.number_fields], bool)
        self._level_sums = np.zeros((3, len(self.number_fields)))
        self.level_scale: FloatTable = self._scale()
        self.size = 0
        self.version = 0

    def record(self, row: int) -> Record | None:
        stored = self._stored.data[row]
        return None if stored is None else decode_record(stored)

    def put(self, stored: Sequence[bytes]) -> None:
        """Adds or replaces items, given as encoded records of distinct items."""
        records = [decode_record(one) for one in stored]
        rows = self.items.intern(keys_of([record.id for record in records]))
        kept = [index for index, record in enumerate(records) if self._owns_row(record, int(rows[index]))]
        records, rows = [records[index] for index in kept], rows[kept]
        for index, row, record in zip(kept, rows.tolist(), records, strict=True):
            self._stored.data[row] = stored[index]
            self.cards.data[row] = (
                record.id,
                record.attribute("kind") or DEFAULT_KIND,
                record.attribute("title"),
            )
        self.size += int(np.count_nonzero(self.status.data[rows] == ABSENT))
        self.status.data[rows] = [HIDDEN if record.attribute("hidden") else AVAILABLE for record in records]
        self.created.data[rows] = [record.created for record in records]
        self._put_labels(rows, records)
        self._put_numbers(rows, records)
        self._put_vectors(rows, records)
        self.version += 1

    def _owns_row(self, record: Record, row: int) -> bool:
        card = self.cards.data[row]
        if card is not None and card[0] != record.id:
            log.error("item %r is left out: its id hashes like that of item %r", record.id, card[0])
        return card is None or card[0] == record.id

    def _labels(self, record: Record, field: str) -> list[str]:
        if field == "kind":
            return [record.attribute("kind") or DEFAULT_KIND]
        return record.parsed(field, self._declared[field]) or []

    def _put_labels(self, rows: Rows, records: list[Record]) -> None:
        names, fields, counts = [], [], []
        for record in records:
            before = len(names)
            for index, field in enumerate(self.label_fields):
                labels = self._labels(record, field)
                names += [qualified(field, label) for label in labels]
                fields += [index] * len(labels)
            counts.append(len(names) - before)
        values = self.values.intern(keys_of(names))
        spans, value_of = self.spans.data, self.value_of.data
        value_of[values, FIELD] = fields
        np.subtract.at(value_of[:, HOLDERS], self.arena[self._places(rows)], 1)
        np.add.at(value_of[:, HOLDERS], values, 1)
        spans[rows, COUNT] = counts
        moving = rows[spans[rows, COUNT] > spans[rows, ROOM]]
        room = spans[moving, COUNT]
        spans[moving, ROOM], spans[moving, START] = room, self._arena_used + np.cumsum(room) - room
        self._arena_used += int(room.sum())
        if self._arena_used > len(self.arena):
            self.arena = grown(self.arena, 2 * self._arena_used)
        self.arena[self._places(rows)] = values

    def _places(self, rows: Rows) -> Any:
        """The positions in `arena` of these items' values, item after item."""
        starts, counts = self.spans.data[rows, START], self.spans.data[rows, COUNT]
        return np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())

    def _put_numbers(self, rows: Rows, records: list[Record]) -> None:
        parsed = [[record.parsed(name, self._declared[name]) for name in self.number_fields] for record in records]
        numbers = np.array(parsed, np.float64).reshape(len(rows), len(self.number_fields))
        # A signed logarithm tames prices and counts, and is nearly linear for years and ratings.
        levels = np.where(self._is_date, numbers / YEAR_S, np.sign(numbers) * np.log1p(np.abs(numbers)))
        self._level_sums += _power_sums(levels) - _power_sums(self.levels.data[rows])
        self.numbers.data[rows], self.levels.data[rows] = numbers, levels
        self.level_scale = self._scale()

    def _scale(self) -> FloatTable:
        """(2, number fields): the mean of each field's levels, and 1 / their standard deviation."""
        count, total, squares = self._level_sums
        mean = total / np.maximum(count, 1)
        variance = squares / np.maximum(count, 1) - mean**2
        return np.stack([mean, 1 / np.sqrt(np.maximum(variance, 1e-8))])

    def _put_vectors(self, rows: Rows, records: list[Record]) -> None:
        for name, column in self.vectors.items():
            vectors = [record.parsed(name, "vector") or [] for record in records]
            if (missing := max(map(len, vectors), default=0) - column.data.shape[1]) > 0:
                column.data = np.pad(column.data, ((0, 0), (0, missing)))
            column.data[rows] = 0
            for row, vector in zip(rows, vectors, strict=True):
                column.data[row, : len(vector)] = np.divide(vector, math.hypot(*vector) or 1)


def _power_sums(levels: FloatTable) -> FloatTable:
    present = ~np.isnan(levels)
    known = np.where(present, levels, 0)
    return np.stack([present.sum(0), known.sum(0), (known**2).sum(0)])
