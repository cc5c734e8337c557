"""Finds items by a number or a date: a sorted snapshot, and a log of the items that changed since."""

from typing import Any

import numpy as np

from ..catalogue import Catalogue
from ..kernel import FloatTable, Rows
from ..keys import NO_ROWS

_REMEMBERED_CHANGES = 32_768


class ChangeLog:
    def __init__(self) -> None:
        self.position = 0
        self._rows = np.zeros(2 * _REMEMBERED_CHANGES, np.int32)
        self._used = 0

    def add(self, rows: Rows) -> None:
        self.position += len(rows)
        if self._used + len(rows) > len(self._rows):
            rows, self._used = np.concatenate([self._rows[: self._used], rows])[-_REMEMBERED_CHANGES:], 0
        self._rows[self._used : self._used + len(rows)] = rows
        self._used += len(rows)

    def since(self, position: int) -> Rows | None:
        """None if that is too long ago."""
        count = self.position - position
        return self._rows[self._used - count : self._used] if count <= _REMEMBERED_CHANGES else None


class Ranges:
    def __init__(self, catalogue: Catalogue, changes: ChangeLog) -> None:
        self._catalogue = catalogue
        self._changes = changes
        self._snapshots: dict[int, tuple[int, Rows, Any]] = {}

    def parts(self, column: int, spans: FloatTable) -> list[Rows]:
        """Views that together hold every item whose number lies in one of `spans`, and a few others."""
        snapshot = self._snapshots.get(column)
        changed = snapshot and self._changes.since(snapshot[0])
        if snapshot is None or changed is None:
            numbers = self._catalogue.numbers.data[: self._catalogue.items.size, column]
            order = np.argsort(numbers).astype(np.int32)
            snapshot = self._snapshots[column] = (self._changes.position, order, numbers[order])
            changed = NO_ROWS
        _, order, numbers = snapshot
        edges = zip(numbers.searchsorted(spans[:, 0]), numbers.searchsorted(spans[:, 1], "right"), strict=True)
        return [changed, *(order[start:end] for start, end in edges)]
