"""For each category value and word, its available items as a binary heap: the best can be read with no sorting."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..catalogue import AVAILABLE, COUNT, ROOM, START, Catalogue
from ..kernel import AHEAD, Floats, HeapArrays, ItemArrays, Rows, helper, kernel, prefetch
from ..keys import grown

ROW, PLACE = 0, 1


class Heaps:
    """One order of the items. `merit` gives that of some rows, and higher is better.

    merits     of each item, as of its last `add` or `reorder`
    lists      (values, 3)  START, COUNT and ROOM of the value's heap in `pool`
    pool       (n, 2)  an item's ROW, and the PLACE of this value of it in the catalogue's arena
    positions  beside the arena: where in the value's heap the item is
    """

    def __init__(self, catalogue: Catalogue, merit: Callable[[Rows], Floats], tolerance: float = 0.0) -> None:
        self._catalogue = catalogue
        self._merit = merit
        self._tolerance = tolerance
        self._merits = catalogue.items.column(np.float64)
        self._lists = catalogue.taxonomy.values.column(np.int32, 3)
        self._pool = np.zeros((1024, 2), np.int32)
        self._positions = np.zeros(0, np.int32)
        self._used = 0

    def arrays(self) -> HeapArrays:
        return self._merits.data, self._lists.data, self._pool, self._positions

    def remove(self, rows: Rows) -> None:
        """Call it before the catalogue changes these items, and `add` after."""
        _remove(self.arrays(), self._catalogue.arrays(), rows)

    def add(self, rows: Rows) -> None:
        if len(self._positions) < len(self._catalogue.arena):
            self._positions = grown(self._positions, len(self._catalogue.arena))
        self._merits.data[rows] = self._merit(rows)
        self._pool, self._used = _add(self.arrays(), self._catalogue.arrays(), rows, self._used)

    def reorder(self, rows: Rows) -> None:
        _reorder(self.arrays(), self._catalogue.arrays(), rows, self._merit(rows), self._tolerance)


@helper
def _settle(merits: Any, pool: Any, positions: Any, start: int, count: int, at: int, row: int, place: int) -> None:
    """Puts an entry into the hole at `at`, and moves it up or down to where it belongs."""
    merit = merits[row]
    while True:
        other = (at - 1) // 2
        if at == 0 or merits[pool[start + other, ROW]] >= merit:
            other = 2 * at + 1
            if other + 1 < count and merits[pool[start + other + 1, ROW]] > merits[pool[start + other, ROW]]:
                other += 1
            if other >= count or merits[pool[start + other, ROW]] <= merit:
                break
        pool[start + at, ROW], pool[start + at, PLACE] = pool[start + other, ROW], pool[start + other, PLACE]
        positions[pool[start + at, PLACE]], at = at, other
    pool[start + at, ROW], pool[start + at, PLACE], positions[place] = row, place, at


@kernel
def _add(heaps: HeapArrays, items: ItemArrays, rows: Rows, used: int) -> Any:
    merits, lists, pool, positions = heaps
    _, status, spans, arena, _, _, _ = items
    for row in rows:
        for place in range(spans[row, START], spans[row, START] + spans[row, COUNT] * (status[row] == AVAILABLE)):
            value = arena[place]
            start, count = lists[value, START], lists[value, COUNT]
            if count == lists[value, ROOM]:
                room = max(1, 2 * count)
                while used + room > len(pool):
                    pool = np.concatenate((pool, np.empty_like(pool)))
                for at in range(count):
                    pool[used + at, ROW], pool[used + at, PLACE] = pool[start + at, ROW], pool[start + at, PLACE]
                lists[value, START], lists[value, ROOM], used = used, room, used + room
            lists[value, COUNT] += 1
            _settle(merits, pool, positions, lists[value, START], count + 1, count, row, place)
    return pool, used


@kernel
def _remove(heaps: HeapArrays, items: ItemArrays, rows: Rows) -> None:
    merits, lists, pool, positions = heaps
    _, status, spans, arena, _, _, _ = items
    for row in rows:
        for place in range(spans[row, START], spans[row, START] + spans[row, COUNT] * (status[row] == AVAILABLE)):
            lists[arena[place], COUNT] -= 1
            start, count = lists[arena[place], START], lists[arena[place], COUNT]
            if positions[place] < count:
                last_row, last_place = pool[start + count, ROW], pool[start + count, PLACE]
                _settle(merits, pool, positions, start, count, positions[place], last_row, last_place)


@kernel
def _reorder(heaps: HeapArrays, items: ItemArrays, rows: Rows, new: Floats, tolerance: float) -> None:
    merits, lists, pool, positions = heaps
    _, status, spans, arena, _, _, _ = items
    for index, row in enumerate(rows):
        prefetch(merits, rows[min(index + AHEAD, len(rows) - 1)])
        if status[row] == AVAILABLE and abs(new[index] - merits[row]) > tolerance:
            merits[row] = new[index]
            for place in range(spans[row, START], spans[row, START] + spans[row, COUNT]):
                start, count = lists[arena[place], START], lists[arena[place], COUNT]
                _settle(merits, pool, positions, start, count, positions[place], row, place)
