"""The one place where pairs get their features, for serving and for training alike."""

import numpy as np

from ...schemas.config import Config
from ..catalogue import Catalogue
from ..kernel import Keys, Rows
from ..statistics import Statistics
from ..visit import Visit
from .attributes import Attributes
from .behaviour import Behaviour
from .pairs import Layout, Pairs


class Describer:
    def __init__(self, config: Config) -> None:
        self._attributes, self._behaviour = Attributes(config), Behaviour(config)
        self.columns = self._attributes.columns + self._behaviour.columns
        self.bags = self._attributes.bags + self._behaviour.bags
        self.layout = Layout.of(self.columns, self.bags)

    def describe(self, catalogue: Catalogue, statistics: Statistics, visit: Visit, keys: Keys, rows: Rows) -> Pairs:
        """One user with each of these items."""
        numbers = np.zeros((len(rows), len(self.columns)), np.float32)
        tokens = np.zeros((len(rows), len(self.layout.tokens) // 4), np.uint32)
        self._attributes.fill(numbers, tokens, catalogue, visit, rows)
        self._behaviour.fill(numbers, tokens, catalogue, statistics, visit, keys, rows)
        return Pairs(self.layout, numbers, tokens)
