"""The sums that a linear bandit learns from. They add up across slots, time and shards."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np

from ..kernel import Floats, FloatTable

SLOTS, WEIGHTED_SQUARES, SQUARES = range(3)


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

    @classmethod
    def of_change(cls, layout: bytes, features: Any, bias: FloatTable, reward: FloatTable) -> Self:
        """What to add when slots change state.

        features      (slots, width)
        bias, reward  (2, slots), before and after. A slot that is not counted has bias 0 and reward 0.
        """
        x = np.asarray(features, np.float64)
        squares = reward**2
        totals = np.stack([bias > 0, squares / np.where(bias > 0, bias, 1), squares]).sum(axis=2)
        gram = (x.T * (bias[1] - bias[0])) @ x
        return cls(layout, gram, (reward[1] - reward[0]) @ x, totals[:, 1] - totals[:, 0])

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
