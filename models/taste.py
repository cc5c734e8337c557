"""What a history says of some subjects, which are items and values. A taste is (subjects, SIGNALS) strengths."""

import math
from typing import Any

import numpy as np

from .catalogue import COUNT, START, prefetch_values
from .history import LONG, SIGNALS, signals_in
from .kernel import DetailArrays, ItemArrays, Keys, allocating, helper, kernel, prefetch
from .keys import UNKNOWN, claim, empty_slots, row_of, rows_of

EVERYTHING = 1
"""The row of a taste that sums the whole history. Subjects are numbered from the next."""

_NEW_FOR_S = 90 * 86_400.0
_HABIT_SHRINK = 5.0


@helper
def newness(row: int, numbers: Any, created: Any, column: int, now: float) -> float:
    date = created[row] if column < 0 else numbers[row, column]
    return 0.0 if math.isnan(date) or row == UNKNOWN else _NEW_FOR_S / (_NEW_FOR_S + abs(now - date))


@kernel
def recall(words: Keys, now: float, until: float, items: ItemArrays, details: DetailArrays, dates: int) -> Any:
    """The fields of a `Past`, from a packed history."""
    _, _, spans, arena, _, _, numbers = items
    item_slots, created, levels, _, _ = details
    keys, signals = signals_in(words, now, until)
    rows, liked = rows_of(item_slots, keys), 0
    for event in range(len(rows)):
        if signals[event, LONG] > 0:
            liked += 1
            prefetch(numbers, rows[event])
            prefetch(levels, rows[event])
    prefetch_values(rows, spans, arena)
    earlier, repeats, new = empty_slots(liked), 0, 0.0
    for event in range(len(rows)):
        if signals[event, LONG] > 0:
            repeats += claim(earlier, keys[event], event + 1) <= event
            new += newness(rows[event], numbers, created, dates, now)
    return keys, rows, signals, repeats / (liked + _HABIT_SHRINK), new / (liked + _HABIT_SHRINK)


@allocating
def subjects_of(keys: Any, rows: Any, spans: Any, arena: Any) -> tuple[Any, Any, Any, int]:
    """Numbers the items and their values. Returns the slots, each item's number, each value's, and the next one."""
    count = 0
    for row in rows:
        count += spans[row, COUNT]
    slots, used = empty_slots(len(rows) + count), EVERYTHING + 1
    items, values, at = np.empty(len(rows), np.int32), np.empty(count, np.int32), 0
    for index in range(len(rows)):
        items[index] = claim(slots, keys[index], used)
        used += items[index] == used
    for row in rows:
        for place in range(spans[row, START], spans[row, START] + spans[row, COUNT]):
            values[at] = claim(slots, np.uint64(arena[place]), used)
            used += values[at] == used
            at += 1
    return slots, items, values, used


@allocating
def taste_for(slots: Any, subjects: int, keys: Any, rows: Any, signals: Any, spans: Any, arena: Any) -> Any:
    """Sums the events of a `Past`. `slots` numbers items by their keys, and values by their rows."""
    taste = np.zeros((subjects, SIGNALS), np.float32)
    for event in range(len(rows)):
        _add(taste, EVERYTHING, signals, event)
        _add(taste, row_of(slots, keys[event]), signals, event)
        start = spans[rows[event], START]
        for place in range(start, start + spans[rows[event], COUNT]):
            _add(taste, row_of(slots, np.uint64(arena[place])), signals, event)
    return taste


@helper
def _add(taste: Any, subject: int, signals: Any, event: int) -> None:
    for signal in range(SIGNALS):
        taste[subject, signal] += signals[event, signal]
