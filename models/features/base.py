"""What every family of features shares."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..bandits.lints import UNIT_LOGISTIC
from ..kernel import Floats, Keys, OutFloats, Rows, helper
from ..keys import keys_of, mix
from ..statistics import Prior
from ..visit import Visit

BOUND = 4.0
"""No feature leaves [-BOUND, BOUND], whatever the input."""


class Feature(NamedTuple):
    """The name is the definition: rename a feature whose meaning changes, or old evidence is misread.

    `prior` is the expected weight before any data, in units of the reward's spread.
    """

    name: str
    prior: float = 0.0


def prior_of(features: list[Feature], unit: float) -> Prior:
    names = [feature.name for feature in features]
    layout = keys_of(names).astype(np.uint32).tobytes()
    return Prior(names, layout, np.array([feature.prior for feature in features]), unit)


class Likeness(NamedTuple):
    """What items should resemble: values with their shares, and a unit vector for each field that has one."""

    traits: Rows
    shares: Floats
    vectors: dict[str, Any]


class Luck(NamedTuple):
    """A draw of how far each candidate, and each of its values, may lie above its record so far.

    Families add to `drawn`, in units of the posterior's noise. Without it, what starts badly is never tried again.
    It is narrow and centred on a hope: a wide one would mostly shuffle the slots that earn most.
    """

    seed: int
    drawn: OutFloats


NO_LUCK = Luck(0, np.zeros(0))


class Query(NamedTuple):
    """Candidates to describe: `keys`, and their `rows` in the catalogue. `sources` pair a name with its candidates.

    The first `counts[0]` are for the first of `visits`, and so on.
    """

    template: str
    visits: Sequence[Visit]
    counts: Sequence[int]
    keys: Keys
    rows: Rows
    sources: Sequence[tuple[str, Any]] = ()
    likeness: Likeness | None = None
    luck: Luck = NO_LUCK

    def parts(self) -> Iterator[tuple[Visit, slice]]:
        start = 0
        for visit, count in zip(self.visits, self.counts, strict=True):
            yield visit, slice(start, start := start + count)


@helper
def luck_of(seed: Any, key: Any) -> float:
    """A logistic variate of variance 1, the same for every holder of `key`."""
    uniform = (float(mix(seed, key) >> np.uint64(12)) + 0.5) / 2.0**52
    return math.log(uniform / (1 - uniform)) * UNIT_LOGISTIC


@helper
def trust(weight: Any, spread: float) -> float:
    """From 0 to 1. An effect whose learned weight is small is mostly chance, and is not worth exploring."""
    return min(1.0, max(0.0, weight / spread))


@helper
def bounded(value: float) -> float:
    return max(-BOUND, min(BOUND, value))
