"""What every family of features shares."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..catalogue import Catalogue
from ..kernel import FeatureMatrix, Floats, Keys, Rows, helper
from ..keys import keys_of
from ..statistics import Prior, Statistics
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


class Query(NamedTuple):
    """Candidates to describe: `keys`, and their `rows` in the catalogue. `sources` pair a name with its candidates."""

    catalogue: Catalogue
    statistics: Statistics
    visit: Visit
    template: str
    keys: Keys
    rows: Rows
    sources: Sequence[tuple[str, Any]]
    likeness: Likeness | None


class Family(Protocol):
    features: list[Feature]

    def fill(self, out: FeatureMatrix, first: int, query: Query) -> None:
        """Writes this family's columns of `out` (candidates, width), which are zero, from column `first`."""


@helper
def bounded(value: float) -> float:
    return max(-BOUND, min(BOUND, value))
