"""Reads the best items that pass a filter from the heaps, without touching the rest."""

from typing import Any

import numpy as np

from ..catalogue import COUNT, START, prefetch_values
from ..kernel import (
    FilterArrays,
    Floats,
    HeapArrays,
    IntTable,
    ItemArrays,
    Keys,
    OutSlots,
    Rows,
    Slots,
    helper,
    kernel,
    prefetch,
)
from ..keys import UNKNOWN, claim, empty_slots, row_of, with_room
from .heaps import ROW
from .selection import (
    COLUMN,
    FIRST_TERM,
    FIRST_TRAIT,
    LABELS,
    LAST_TERM,
    MUST,
    NEGATED,
    passes,
    take_if_varied,
)

NO, YES, UNSURE = range(3)
_TRIES_PER_DRAW = 4
_AT_ONCE = 32  # items whose values are fetched from memory together


@kernel
def key_set(keys: Keys, spare: int) -> Slots:
    slots = empty_slots(len(keys) + spare)
    for key in keys:
        claim(slots, key, 1)
    return slots


@kernel
def heads(kinds: Rows, heaps: HeapArrays, where: FilterArrays, narrowing: Rows) -> tuple[Rows, int]:
    """The values whose heaps hold every passing item and the fewest others, and the size of those heaps."""
    lists, (clauses, terms) = heaps[1], where
    options = [kinds.copy()]
    for part in range(MUST, MUST + 2):
        if narrowing[part] != UNKNOWN:
            options.append(narrowing[part : part + 1].copy())
    if narrowing[FIRST_TRAIT] != UNKNOWN:
        options.append(narrowing[FIRST_TRAIT:].copy())
    for clause in clauses:
        if clause[COLUMN] == LABELS and not clause[NEGATED]:
            options.append(terms[clause[FIRST_TERM] : clause[LAST_TERM], 0].astype(np.int32))
    best, fewest = options[0], 1 << 62
    for values in options:
        size = 0
        for value in values:
            size += lists[value, COUNT]
        if size < fewest:
            best, fewest = values, size
    return best, fewest


@helper
def _reach(frontier: Any, entries: Any, count: int, value: int, at: int, merits: Any, lists: Any, pool: Any) -> int:
    """Adds a position of a value's heap to the frontier, which is itself a heap of merits. Returns its size."""
    start, size = lists[value, START], lists[value, COUNT]
    if at >= size:
        return count
    for child in range(2 * at + 1, min(2 * at + 3, size)):
        prefetch(merits, pool[start + child, ROW])
    prefetch(pool, start + 4 * at + 3)
    merit, hole = merits[pool[start + at, ROW]], count
    while hole and frontier[(hole - 1) >> 1] < merit:
        hole = _move(frontier, entries, (hole - 1) >> 1, hole)
    frontier[hole], entries[hole, 0], entries[hole, 1] = merit, value, at
    return count + 1


@helper
def _drop_best(frontier: Any, entries: Any, count: int) -> int:
    last, hole = count - 1, 0
    while 2 * hole + 1 < last:
        child = 2 * hole + 1 + (frontier[2 * hole + 2] > frontier[2 * hole + 1])
        if frontier[child] <= frontier[last]:
            break
        hole = _move(frontier, entries, child, hole)
    _move(frontier, entries, last, hole)
    return last


@helper
def _move(frontier: Any, entries: Any, source: int, hole: int) -> int:
    one, other = np.uint64(source), np.uint64(hole)
    frontier[other], entries[other, 0], entries[other, 1] = frontier[one], entries[one, 0], entries[one, 1]
    return source


@kernel
def walk(
    values: Rows,
    loose: Rows,
    want: int,
    budget: int,
    barred: OutSlots,
    caps: Rows,
    heaps: HeapArrays,
    items: ItemArrays,
    where: FilterArrays,
    narrowing: Rows,
) -> tuple[Rows, bool]:
    """The best `want` of the heaps of `values`, or else of the ordered rows `loose`. It adds them to `barred`.

    It looks at no more than `budget` items, and also returns whether that cut it short.
    """
    merits, lists, pool, _ = heaps
    keys, _, spans, arena, inherited, value_of, numbers = items
    clauses, terms = where
    size = count = next_loose = 0
    for value in values:
        size += lists[value, COUNT]
    room = len(values) + min(size, budget) + 2
    frontier, entries = np.empty(room), np.empty((room, 2), np.int32)
    for value in values:
        count = _reach(frontier, entries, count, value, 0, merits, lists, pool)
    capped, taken, held = caps.any(), empty_slots(0), 0
    rows, looked_at, found = np.empty(want, np.int32), np.empty(_AT_ONCE, np.int32), 0
    while (count or next_loose < len(loose)) and found < want and budget:
        looks = 0
        while looks < min(budget, _AT_ONCE, 2 * (want - found)) and (count or next_loose < len(loose)):
            if next_loose < len(loose):
                looked_at[looks], next_loose = loose[next_loose], next_loose + 1
            else:
                value, at = entries[0, 0], entries[0, 1]
                looked_at[looks], count = pool[lists[value, START] + at, ROW], _drop_best(frontier, entries, count)
                for child in range(2 * at + 1, 2 * at + 3):
                    count = _reach(frontier, entries, count, value, child, merits, lists, pool)
            prefetch(spans, looked_at[looks])
            prefetch(keys, looked_at[looks])
            looks += 1
        budget -= looks
        prefetch_values(looked_at[:looks], spans, arena)
        for row in looked_at[:looks]:
            if (
                found == want
                or not passes(row, spans, arena, numbers, clauses, terms, narrowing)
                or row_of(barred, keys[row])
            ):
                continue
            if capped:
                taken = with_room(taken, held + spans[row, COUNT])
            if not capped or take_if_varied(taken, row, caps, spans, arena, inherited, value_of):
                claim(barred, keys[row], 1)
                rows[found], found, held = row, found + 1, held + spans[row, COUNT]
    return rows[:found], (count > 0 or next_loose < len(loose)) and found < want


@kernel
def best(
    kinds: Rows,
    want: int,
    budget: int,
    barred: Keys,
    caps: Rows,
    heaps: HeapArrays,
    items: ItemArrays,
    where: FilterArrays,
    narrowing: Rows,
) -> tuple[Rows, bool]:
    values = heads(kinds, heaps, where, narrowing)[0]
    return walk(values, values[:0], want, budget, key_set(barred, want), caps, heaps, items, where, narrowing)


@kernel
def members(values: Rows, each: int, heaps: HeapArrays) -> Rows:
    """Up to `each` items from the top of each value's heap, in no order."""
    _, lists, pool, _ = heaps
    count = found = 0
    for value in values:
        count += min(each, lists[value, COUNT])
    rows = np.empty(count, np.int32)
    for value in values:
        for at in range(min(each, lists[value, COUNT])):
            rows[found], found = pool[lists[value, START] + at, ROW], found + 1
    return rows


@kernel
def enough(
    kinds: Rows,
    listed: Rows,
    is_listed: bool,
    want: int,
    budget: int,
    barred: Keys,
    caps: Rows,
    heaps: HeapArrays,
    items: ItemArrays,
    where: FilterArrays,
    narrowings: IntTable,
) -> Any:
    """For each narrowing, whether `want` items pass: YES, NO, or UNSURE after `budget` looks.

    If `is_listed`, then `listed` holds every item that passes `where`.
    """
    _, lists, pool, _ = heaps
    keys, _, spans, arena, inherited, value_of, numbers = items
    clauses, terms = where
    verdicts, slots, capped = np.empty(len(narrowings), np.int8), key_set(barred, 0), caps.any()
    rows = np.empty(want + 1, np.int32)
    for index in range(len(narrowings)):
        narrowing = narrowings[index]
        values, size = heads(kinds, heaps, where, narrowing)
        from_list = is_listed and len(listed) < 4 * size  # all of these pass `where`, so the search ends sooner
        size = len(listed) if from_list else size
        taken, found, held, head, at = empty_slots(0), 0, 0, 0, 0
        prefetch_values(members(values[:1], want, heaps), spans, arena)
        for look in range(min(size, budget)):
            while not from_list and at == lists[values[head], COUNT]:
                head, at = head + 1, 0
            row = listed[look] if from_list else pool[lists[values[head], START] + at, ROW]
            at += 1
            if not passes(row, spans, arena, numbers, clauses, terms, narrowing) or row_of(slots, keys[row]):
                continue
            if head and row in rows[:found]:
                continue
            if capped:
                taken = with_room(taken, held + spans[row, COUNT])
            if not capped or take_if_varied(taken, row, caps, spans, arena, inherited, value_of):
                rows[found], found, held = row, found + 1, held + spans[row, COUNT]
                if found >= want:
                    break
        verdicts[index] = YES if found >= want else NO if size <= budget else UNSURE
    return verdicts


@kernel
def sample(
    kinds: Rows, draws: Floats, heaps: HeapArrays, items: ItemArrays, where: FilterArrays, narrowing: Rows
) -> Rows:
    """Up to one passing item for each of `draws`, which are uniform in [0, 1). Items may repeat."""
    _, lists, pool, _ = heaps
    _, _, spans, arena, _, _, numbers = items
    values, size = heads(kinds, heaps, where, narrowing)
    ends = np.cumsum(np.array([lists[value, COUNT] for value in values]))
    rows, found = np.empty(len(draws), np.int32), 0
    for draw in draws[: len(draws) * (size > 0)]:
        for attempt in range(_TRIES_PER_DRAW):
            at = int((draw + attempt * 0.618034) % 1.0 * size)
            head = np.searchsorted(ends, at, side="right")
            row = pool[lists[values[head], START] + ends[head] - 1 - at, ROW]
            if passes(row, spans, arena, numbers, where[0], where[1], narrowing):
                rows[found] = row
                found += 1
                break
    return rows[:found]
