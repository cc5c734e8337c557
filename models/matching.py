"""What a user's profile asks of the item fields that it is matched with."""

from typing import Any, NamedTuple

import numpy as np

from ..schemas.config import Config
from ..schemas.values import FieldType
from .catalogue import COUNT, START, Catalogue, rarity
from .kernel import Floats, ItemArrays, Rows, kernel

SHARED, RARITY = range(2)


class Wants(NamedTuple):
    """
    values, pairs  the category values and words that it names, and for each its place in `Matched.labels`
    named          for each of `Matched.labels`, how many it names, known to the catalogue or not
    numbers        for each of `Matched.numbers`, its own, or NaN
    vectors        by item field and user field
    """

    values: Rows
    pairs: Rows
    named: Any
    numbers: Floats
    vectors: dict[tuple[str, str], Any]


class Matched:
    """The matched fields by sort: each an item field, a user field, and the item field's type."""

    def __init__(self, config: Config) -> None:
        def of(*types: FieldType) -> list[tuple[str, str, FieldType]]:
            declared = config.item_types
            return [(item, user, declared[item]) for item, user in config.matched_fields if declared[item] in types]

        self.labels, self.numbers, self.vectors = of("category", "text"), of("number", "date"), of("vector")
        self.number_columns = [config.item_fields_of("number", "date").index(item) for item, _, _ in self.numbers]
        self.is_date = np.array([declared == "date" for _, _, declared in self.numbers], bool)

    def overlaps(self, catalogue: Catalogue, wants: Wants, rows: Rows) -> Any:
        """(rows, labels, 2): how many values are SHARED, and the sum of their inverse document frequencies."""
        return _overlaps(rows, wants.values, wants.pairs, len(self.labels), catalogue.size, catalogue.arrays())


@kernel
def _overlaps(rows: Rows, values: Rows, pairs: Rows, count: int, size: int, items: ItemArrays) -> Any:
    _, _, spans, arena, _, value_of, _ = items
    out = np.zeros((len(rows), count, 2))
    for index, row in enumerate(rows):
        for place in range(spans[row, START], spans[row, START] + spans[row, COUNT]):
            for at in range(len(values)):
                if values[at] == arena[place]:
                    out[index, pairs[at], SHARED] += 1
                    out[index, pairs[at], RARITY] += rarity(values[at], value_of, size)
    return out
