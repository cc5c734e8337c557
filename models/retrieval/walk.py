"""Reads the best items that pass a filter from the heaps, without touching the rest."""

import heapq
from typing import Any

import numpy as np

from ..catalogue import COUNT, START
from ..kernel import FilterArrays, Floats, HeapArrays, IntTable, ItemArrays, Keys, OutSlots, Rows, Slots, kernel
from ..keys import UNKNOWN, claim, empty_slots, row_of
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
    """The best `want` of the heaps of `values` and of the ordered rows `loose`, which it adds to `barred`.

    It looks at no more than `budget` items, and also returns whether that cut it short.
    """
    merits, lists, pool, _ = heaps
    keys, _, spans, arena, inherited, value_of, numbers = items
    clauses, terms = where
    # (-merit, value, position in its heap), or (-merit, UNKNOWN, position in `loose`)
    frontier = [(-merits[pool[lists[value, START], ROW]], int(value), 0) for value in values if lists[value, COUNT]]
    if len(loose):
        frontier.append((-merits[loose[0]], UNKNOWN, 0))
    heapq.heapify(frontier)
    taken, capped = {np.int32(UNKNOWN): 0}, caps.any()
    rows, found = np.empty(want, np.int32), 0
    while frontier and found < want and budget:
        budget -= 1
        _, value, at = heapq.heappop(frontier)
        if value == UNKNOWN:
            while at + 1 < len(loose) and not passes(loose[at], spans, arena, numbers, clauses[:0], terms, narrowing):
                at += 1
            if at + 1 < len(loose):
                heapq.heappush(frontier, (-merits[loose[at + 1]], UNKNOWN, at + 1))
        row = loose[at] if value == UNKNOWN else pool[lists[value, START] + at, ROW]
        for child in range(2 * at + 1, min(2 * at + 3, lists[value, COUNT])):
            heapq.heappush(frontier, (-merits[pool[lists[value, START] + child, ROW]], value, child))
        if not passes(row, spans, arena, numbers, clauses, terms, narrowing) or row_of(barred, keys[row]):
            continue
        if not capped or take_if_varied(taken, row, caps, spans, arena, inherited, value_of):
            claim(barred, keys[row], 1)
            rows[found] = row
            found += 1
    return rows[:found], len(frontier) > 0 and found < want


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
    for index in range(len(narrowings)):
        narrowing = narrowings[index]
        values, size = heads(kinds, heaps, where, narrowing)
        from_list = is_listed and len(listed) < 4 * size  # all of these pass `where`, so the search ends sooner
        size = len(listed) if from_list else size
        taken, found, head, at = {np.int32(UNKNOWN): 0}, {np.int32(UNKNOWN)}, 0, 0
        for look in range(min(size, budget)):
            while not from_list and at == lists[values[head], COUNT]:
                head, at = head + 1, 0
            row = listed[look] if from_list else pool[lists[values[head], START] + at, ROW]
            at += 1
            if not passes(row, spans, arena, numbers, clauses, terms, narrowing) or row_of(slots, keys[row]):
                continue
            if row not in found and (not capped or take_if_varied(taken, row, caps, spans, arena, inherited, value_of)):
                found.add(row)
                if len(found) > want:
                    break
        verdicts[index] = YES if len(found) > want else NO if size <= budget else UNSURE
    return verdicts


@kernel
def members(values: Rows, each: int, heaps: HeapArrays) -> Rows:
    """Up to `each` items from the top of each value's heap, in no order."""
    _, lists, pool, _ = heaps
    return np.array(
        [pool[lists[value, START] + at, ROW] for value in values for at in range(min(each, lists[value, COUNT]))],
        np.int32,
    )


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
