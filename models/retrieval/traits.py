"""Resemblance by fields. The traits of some items are the values that they share and that are otherwise rare."""

import math
from typing import Any

import numpy as np

from ..bandits.order import best_first
from ..catalogue import COUNT, START, prefetch_values
from ..kernel import FilterArrays, Floats, HeapArrays, IntTable, ItemArrays, Keys, OutIntTable, Rows, kernel
from ..keys import UNKNOWN, claim, empty_slots
from ..taxonomy import FIELD, HOLDERS
from .selection import FIRST_TRAIT, NOT_ITEM, NOT_VALUE, TRAITS
from .walk import key_set, members, walk

REPRESENTATIVES = 16
"""How many of a value's items stand for it."""

_KIND = 0
_FEWEST_PER_TRAIT = 4
_LOOKS_PER_FIND = 8


@kernel
def traits_of(rows: Rows, weights: Floats, without: int, size: int, items: ItemArrays) -> tuple[Rows, Floats]:
    """Up to TRAITS values, the strongest first, and their shares: weight × log(`size` / items that hold it)."""
    _, _, spans, arena, _, value_of, _ = items
    prefetch_values(rows, spans, arena)
    most = 0
    for row in rows:
        most += spans[row, COUNT]
    slots, values, used = empty_slots(most), np.zeros(most + 1, np.int32), 1
    sums, holders_here = np.zeros(most + 1), np.zeros(most + 1, np.int32)
    for index, row in enumerate(rows):
        for place in range(spans[row, START], spans[row, START] + spans[row, COUNT]):
            value = arena[place]
            if value != without and value_of[value, FIELD] != _KIND:
                at = claim(slots, np.uint64(value), used)
                used += at == used
                values[at] = value
                sums[at] += weights[index]
                holders_here[at] += 1
    for at in range(1, used):
        holders = value_of[values[at], HOLDERS]
        sums[at] *= math.log(1.05 * size / holders) * (holders > holders_here[at])
    strongest = best_first(sums[:used], TRAITS)
    strongest = strongest[sums[strongest] > 0]
    return values[strongest], sums[strongest] / sums[strongest].sum()


@kernel
def representatives(narrowing: Rows, heaps: HeapArrays) -> Rows:
    """The items that stand for the `like` part of a seed."""
    if narrowing[NOT_ITEM] != UNKNOWN:
        return narrowing[NOT_ITEM : NOT_ITEM + 1].copy()
    return members(narrowing[NOT_VALUE : NOT_VALUE + 1], REPRESENTATIVES, heaps)


@kernel
def add_traits(narrowings: OutIntTable, size: int, heaps: HeapArrays, items: ItemArrays) -> Any:
    """Writes into each narrowing the traits of its `like` part. Returns their shares, (narrowings, TRAITS)."""
    shares = np.zeros((len(narrowings), TRAITS))
    prefetch_values(members(narrowings[:, NOT_VALUE].copy(), REPRESENTATIVES, heaps), items[2], items[3])
    for index in range(len(narrowings)):
        rows = representatives(narrowings[index], heaps)
        values, weights = traits_of(rows, np.ones(len(rows)), narrowings[index, NOT_VALUE], size, items)
        for trait in range(len(values)):
            narrowings[index, FIRST_TRAIT + trait], shares[index, trait] = values[trait], weights[trait]
    return shares


@kernel
def resemblance(rows: Rows, traits: Rows, shares: Floats, spans: IntTable, arena: Rows) -> Floats:
    """For each row, the sum of the shares of the traits that it holds."""
    sums = np.zeros(len(rows))
    for index, row in enumerate(rows):
        for place in range(spans[row, START], spans[row, START] + spans[row, COUNT]):
            for trait in range(len(traits)):
                sums[index] += shares[trait] * (traits[trait] == arena[place])
    return sums


@kernel
def with_traits(
    traits: Rows,
    shares: Floats,
    want: int,
    barred: Keys,
    caps: Rows,
    heaps: HeapArrays,
    items: ItemArrays,
    where: FilterArrays,
    narrowing: Rows,
) -> Rows:
    """Of each trait's best items in `heaps`, the `want` that resemble most."""
    room = 2 * want + len(traits) * _FEWEST_PER_TRAIT
    slots, rows, found = key_set(barred, room), np.empty(room, np.int32), 0
    for trait in range(len(traits)):
        quota = max(_FEWEST_PER_TRAIT, int(1.5 * want * shares[trait]))
        head, budget = traits[trait : trait + 1], _LOOKS_PER_FIND * quota
        for row in walk(head, head[:0], quota, budget, slots, caps, heaps, items, where, narrowing)[0]:
            rows[found] = row
            found += 1
    closeness = resemblance(rows[:found], traits, shares, items[2], items[3])
    return rows[best_first(closeness, want)]
