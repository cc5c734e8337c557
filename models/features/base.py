"""What every family of features shares."""

from typing import NamedTuple, Protocol

from ..catalogue import Catalogue
from ..kernel import FeatureMatrix, Keys, Rows, helper
from ..statistics import Statistics
from ..visit import Visit

BOUND = 4.0
"""No feature leaves [-BOUND, BOUND], whatever the input."""


class Feature(NamedTuple):
    """The name is the definition: rename a feature whose meaning changes, or old evidence is misread.

    `prior` is the expected weight before any data, in units of the reward's spread.
    """

    name: str
    prior: float = 0.0


class Query(NamedTuple):
    """Candidates to describe: `keys`, and their `rows` in the catalogue."""

    catalogue: Catalogue
    statistics: Statistics
    visit: Visit
    template: str
    keys: Keys
    rows: Rows


class Family(Protocol):
    features: list[Feature]

    def fill(self, out: FeatureMatrix, first: int, query: Query) -> None:
        """Writes this family's columns of `out` (candidates, width), which are zero, from column `first`."""


@helper
def bounded(value: float) -> float:
    return max(-BOUND, min(BOUND, value))
