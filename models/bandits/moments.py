"""The sums that a linear bandit learns from. They add up across slots, time and shards."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from ..kernel import Floats, FloatTable, OutFloats, OutFloatTable, Rows, Signals, kernel

SLOTS, WEIGHTED_SQUARES, SQUARES = range(3)
_SLOTS_AT_ONCE = 256


def layout_width(layout: bytes) -> int:
    """A layout names the columns of a feature matrix, with a 32-bit hash of each definition."""
    return len(layout) // 4


@cache
def _upper(width: int) -> Any:
    return np.triu(np.ones((width, width), bool))


@cache
def shared_columns(source: bytes, target: bytes) -> tuple[Any, Any]:
    names = np.frombuffer(source, np.uint32), np.frombuffer(target, np.uint32)
    return np.intersect1d(*names, return_indices=True)[1:]


@dataclass(slots=True)
class Moments:
    """Over slots with features x, position bias p and reward r:

    gram = Σ p·xx'    target = Σ r·x    totals = (count, Σ r²/p, Σ r²)
    """

    layout: bytes
    gram: FloatTable
    target: Floats
    totals: Floats

    @classmethod
    def zero(cls, layout: bytes) -> Self:
        width = layout_width(layout)
        return cls(layout, np.zeros((width, width)), np.zeros(width), np.zeros(3))

    def learn(self, features: Signals, rows: Rows, bias: FloatTable, reward: FloatTable) -> Self:
        """Adds the change of some slots, whose features are these `rows`.

        `bias` and `reward` are (2, slots): before and after. A slot that is not counted has bias 0 and reward 0.
        """
        _learn(self.gram, self.target, self.totals, features, rows, bias, reward)
        return self

    def add(self, other: "Moments", factor: float = 1.0) -> None:
        """Features whose definitions match carry over. The rest count as having been zero."""
        if other.layout == self.layout:
            self.gram += factor * other.gram
            self.target += factor * other.target
        else:
            theirs, ours = shared_columns(other.layout, self.layout)
            self.gram[np.ix_(ours, ours)] += factor * other.gram[np.ix_(theirs, theirs)]
            self.target[ours] += factor * other.target[theirs]
        self.totals += factor * other.totals

    def scale(self, factor: float) -> None:
        self.gram *= factor
        self.target *= factor
        self.totals *= factor

    def packed(self) -> bytes:
        return np.concatenate([self.totals, self.target, self.gram[_upper(len(self.target))]]).tobytes()

    @classmethod
    def unpack(cls, layout: bytes, packed: bytes) -> Self:
        moments, width = cls.zero(layout), layout_width(layout)
        numbers = np.frombuffer(packed)
        moments.totals[:], moments.target[:] = numbers[:3], numbers[3 : 3 + width]
        moments.gram[_upper(width)] = moments.gram.T[_upper(width)] = numbers[3 + width :]
        return moments


@kernel
def _learn(
    gram: OutFloatTable,
    target: OutFloats,
    totals: OutFloats,
    features: Signals,
    rows: Rows,
    bias: FloatTable,
    reward: FloatTable,
) -> None:
    width = len(target)
    for start in range(0, len(rows), _SLOTS_AT_ONCE):
        count = min(_SLOTS_AT_ONCE, len(rows) - start)
        x, weighted = np.empty((count, width)), np.empty((count, width))
        for slot in range(start, start + count):
            examined, earned = bias[1, slot] - bias[0, slot], reward[1, slot] - reward[0, slot]
            source, plain, scaled = features[rows[slot]], x[slot - start], weighted[slot - start]
            for column in range(width):
                plain[column], scaled[column] = source[column], examined * source[column]
            for column in range(width if earned else 0):
                target[column] += earned * plain[column]
            for when, sign in ((0, -1), (1, 1)):
                if bias[when, slot] > 0:
                    totals[SLOTS] += sign
                    totals[WEIGHTED_SQUARES] += sign * reward[when, slot] ** 2 / bias[when, slot]
                    totals[SQUARES] += sign * reward[when, slot] ** 2
        total, part = gram.ravel(), np.dot(weighted.T, x).ravel()
        for cell in range(len(total)):
            total[cell] += part[cell]
