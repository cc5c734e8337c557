"""Which items a shelf may hold: a `where`, compiled to arrays, and the narrowing that a seed adds to it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...schemas.filters import Condition, Span
from ..catalogue import COUNT, HIDDEN, START, Catalogue, prefetch_values
from ..kernel import FilterArrays, ItemArrays, Keys, Rows, Slots, helper, kernel, prefetch
from ..keys import UNKNOWN, empty_slots, row_of, rows_of, slot_of, with_room, without_keys
from ..taxonomy import FIELD

COLUMN, FIRST_TERM, LAST_TERM, NEGATED = range(4)
LABELS = -1
"""The COLUMN of a clause on values; any other is a column of the catalogue's numbers."""

# A narrowing is a row of integers, with 0 for none: two values that an item must hold, a value and an item that it
# must not be, and then traits, of which it must hold one.
MUST, NOT_VALUE, NOT_ITEM, FIRST_TRAIT = 0, 2, 3, 4
TRAITS = 12
UNNARROWED: Rows = np.zeros(FIRST_TRAIT + TRAITS, np.int32)


def compile_conditions(conditions: Iterable[Condition], catalogue: Catalogue) -> FilterArrays:
    """Clauses (n, 4), and their terms (m, 2): sorted, disjoint intervals of numbers or of value rows."""
    clauses, terms = [], []
    for condition in conditions:
        if condition.field in catalogue.number_fields:
            column, spans = catalogue.number_fields.index(condition.field), _merged(condition.spans)
        else:
            values = {value for found in catalogue.taxonomy.find(condition.field, condition.labels) for value in found}
            column, spans = LABELS, [(value, value) for value in sorted(values)]
        clauses.append((column, len(terms), len(terms) + len(spans), condition.negated))
        terms += spans
    return np.array(clauses, np.int32).reshape(-1, 4), np.array(terms, np.float64).reshape(-1, 2)


def _merged(spans: list[Span]) -> list[tuple[float, float]]:
    merged: list[tuple[float, float]] = []
    for low, high in sorted(span for span in spans if span.low <= span.high):
        if merged and low <= merged[-1][1]:
            low, earlier = merged.pop()
            high = max(high, earlier)
        merged.append((low, high))
    return merged


@helper
def _within(terms: Any, first: int, last: int, number: float) -> bool:
    end = last
    while first < last:
        middle = (first + last) // 2
        first, last = (middle + 1, last) if terms[middle, 1] < number else (first, middle)
    return first < end and terms[first, 0] <= number


@helper
def passes(row: int, spans: Any, arena: Any, numbers: Any, clauses: Any, terms: Any, narrowing: Any) -> bool:
    start, end = spans[row, START], spans[row, START] + spans[row, COUNT]
    lacking = (narrowing[MUST] != UNKNOWN) + (narrowing[MUST + 1] != UNKNOWN)
    resembles = narrowing[FIRST_TRAIT] == UNKNOWN
    barred = row == narrowing[NOT_ITEM] and row != UNKNOWN
    for place in range(start, end):
        value = arena[place]
        lacking -= (value == narrowing[MUST]) + (value == narrowing[MUST + 1])
        barred |= value == narrowing[NOT_VALUE]
        for trait in range(FIRST_TRAIT, 0 if resembles else len(narrowing)):
            resembles |= value == narrowing[trait]
    passing = resembles and not lacking and not barred
    for clause in range(len(clauses) * passing):
        first, last, found = clauses[clause, FIRST_TERM], clauses[clause, LAST_TERM], False
        if clauses[clause, COLUMN] == LABELS:
            for place in range(start, end):
                found |= _within(terms, first, last, arena[place])
        else:
            found = _within(terms, first, last, numbers[row, clauses[clause, COLUMN]])
        passing &= found != bool(clauses[clause, NEGATED])
    return passing


@kernel
def allowed(rows: Rows, items: ItemArrays, where: FilterArrays, narrowing: Rows) -> Any:
    """For each row, whether it passes. An item that the catalogue lacks has no values, and is not hidden."""
    _, status, spans, arena, _, _, numbers = items
    clauses, terms = where
    mask, is_open = np.empty(len(rows), np.bool_), not len(clauses) and not narrowing.any()
    for row in rows:
        prefetch(status, row)
        if len(clauses):
            prefetch(numbers, row)
    prefetch_values(rows[: 0 if is_open else len(rows)], spans, arena)
    for index, row in enumerate(rows):
        mask[index] = status[row] != HIDDEN and (
            is_open or passes(row, spans, arena, numbers, clauses, terms, narrowing)
        )
    return mask


@kernel
def admitted(
    keys: Keys, barred: Keys, slots: Slots, items: ItemArrays, where: FilterArrays, narrowing: Rows
) -> tuple[Rows, Keys, Rows]:
    """The positions, keys and rows of those that are allowed and not barred, each once."""
    rows, places = rows_of(slots, keys), without_keys(keys, barred)
    mask, found = allowed(rows, items, where, narrowing), 0
    kept_keys, kept_rows = np.empty(len(places), np.uint64), np.empty(len(places), np.int32)
    for place in places:
        places[found], kept_keys[found], kept_rows[found] = place, keys[place], rows[place]
        found += mask[place]
    return places[:found], kept_keys[:found], kept_rows[:found]


@helper
def take_if_varied(taken: Any, row: int, caps: Any, spans: Any, arena: Any, inherited: Any, value_of: Any) -> bool:
    """Counts the item's own values in the slots `taken`, unless that would pass the cap of their field."""
    start, end, fits = spans[row, START], spans[row, START] + spans[row, COUNT], True
    for place in range(start, end):
        cap = caps[value_of[arena[place], FIELD]]
        if cap and not inherited[place] and row_of(taken, np.uint64(arena[place])) >= cap:
            fits = False
    for place in range(start, end if fits else start):
        if caps[value_of[arena[place], FIELD]] and not inherited[place]:
            slot = slot_of(taken, np.uint64(arena[place]))
            taken[slot, 0] = arena[place]
            taken[slot, 1] += np.uint64(1)
    return fits


@kernel
def varied(rows: Rows, size: int, forced: int, caps: Rows, items: ItemArrays) -> Any:
    """The positions of the first `size` rows that keep to `caps`. The first `forced` are always kept."""
    _, _, spans, arena, inherited, value_of, _ = items
    taken, kept, found, held = empty_slots(size), np.empty(size, np.int64), 0, 0
    for index, row in enumerate(rows):
        if found == size:
            break
        taken = with_room(taken, held + spans[row, COUNT])
        if take_if_varied(taken, row, caps, spans, arena, inherited, value_of) or index < forced:
            kept[found], found, held = index, found + 1, held + spans[row, COUNT]
    return kept[:found]
