"""Candidates in the order of their scores, without sorting those that will not be shown."""

from typing import Any

import numpy as np

from ..kernel import Floats, Rows, helper, kernel


@helper
def _beats(scores: Any, one: int, other: int) -> bool:
    return (scores[one] > scores[other]) | ((scores[one] == scores[other]) & (one < other))


@helper
def _sink(heap: Any, count: int, scores: Any, entry: int) -> None:
    """Puts `entry` in place of the worst, which is the root."""
    at = 0
    while 2 * at + 1 < count:
        child = 2 * at + 1
        child += _beats(scores, heap[child], heap[min(child + 1, count - 1)])
        if _beats(scores, heap[child], entry):
            break
        heap[at], at = heap[child], child
    heap[at] = entry


@kernel
def best_first(scores: Floats, count: int) -> Rows:
    """The positions of the `count` highest. Of equals, the earlier comes first."""
    count = max(0, min(count, len(scores)))
    heap = np.empty(count, np.int32)
    for entry in range(count):
        at = entry
        while at and _beats(scores, heap[(at - 1) // 2], entry):
            heap[at], at = heap[(at - 1) // 2], (at - 1) // 2
        heap[at] = entry
    for entry in range(count, len(scores) if count else 0):
        if scores[entry] > scores[heap[0]]:
            _sink(heap, count, scores, entry)
    for left in range(count - 1, 0, -1):
        worst = heap[0]
        _sink(heap, left, scores, heap[left])
        heap[left] = worst
    return heap
