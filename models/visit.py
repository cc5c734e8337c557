"""One user at one moment: all that features need to know about them, worked out once for a page."""

from typing import Any, NamedTuple

import numpy as np

from . import history
from .catalogue import COUNT, START, Catalogue
from .context import Situation
from .history import SIGNALS
from .kernel import IntTable, Keys, Rows, Signals, Slots, kernel
from .keys import claim, empty_slots, row_of

EVERYTHING = 1
"""The row of a taste that sums the whole history."""


class Visit(NamedTuple):
    """
    rows, signals  each event of the history: its item, and (events, SIGNALS) strengths
    taste_slots    an item's key, or a value's row in the catalogue -> row of `taste`
    taste          (n, SIGNALS) strengths, summed by item and by value
    """

    time: float
    situation: Situation
    rows: Rows
    signals: Signals
    taste_slots: Slots
    taste: Signals


def visit(catalogue: Catalogue, packed_history: bytes, situation: Situation, time: float, until: float) -> Visit:
    items, signals = history.signals(packed_history, time, until)
    taste = _taste(items, signals, catalogue.items.slots, catalogue.spans.data, catalogue.arena)
    return Visit(time, situation, taste[0], signals, taste[1], taste[2])


@kernel
def _taste(items: Keys, signals: Signals, item_slots: Slots, spans: IntTable, arena: Rows) -> Any:
    rows = np.empty(len(items), np.int32)
    most = len(items)
    for event in range(len(items)):
        rows[event] = row_of(item_slots, items[event])
        most += spans[rows[event], COUNT]
    slots = empty_slots(most)
    taste = np.zeros((most + 2, SIGNALS), np.float32)
    used = EVERYTHING + 1
    for event in range(len(items)):
        start = spans[rows[event], START]
        for signal in range(SIGNALS):
            taste[EVERYTHING, signal] += signals[event, signal]
        for place in range(start - 1, start + spans[rows[event], COUNT]):
            row = claim(slots, items[event] if place < start else np.uint64(arena[place]), used)
            used += row == used
            for signal in range(SIGNALS):
                taste[row, signal] += signals[event, signal]
    return rows, slots, taste[:used]
