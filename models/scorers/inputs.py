"""Turns pairs into what scorers read, with the vocabularies and scales that training chose."""

from typing import Any, NamedTuple

import numpy as np

from ..kernel import IntTable, Signals, kernel
from ..keys import KeyTable, mix
from .pairs import DISLIKED_WORDS, ITEM_WORDS, LIKED_WORDS, USER_WORDS, Bag, Column, Layout, Pairs, slots_of

Arrays = dict[str, Any]

_COMPARED = (USER_WORDS, LIKED_WORDS, DISLIKED_WORDS)
_BOUND = 5.0


class Inputs(NamedTuple):
    """
    numbers  float32 (pairs, len(names)), NaN for missing
    scaled   the same in standard deviations from the mean, and 0 for missing
    tokens   (pairs, slots) a place in the vocabulary, the most frequent first, from 1; 0 for none or unknown
    crosses  (pairs, crosses) the same for each cross product of two fields
    """

    numbers: Any
    scaled: Any
    tokens: Any
    crosses: Any

    def take(self, rows: Any) -> "Inputs":
        return Inputs(*(part[rows] for part in self))


class Encoder:
    """`arrays` hold:

    words, vectors      the tokens that Word2Vec knows, and a unit vector for each after a first row of zeros
    vocabulary          the tokens that have an embedding and a weight
    crossed, products   (crosses, 2) slots of tokens, and the vocabulary of their cross products
    centre, scale       of each number
    """

    def __init__(self, columns: list[Column], bags: list[Bag], arrays: Arrays) -> None:
        self.columns, self.bags, self.arrays = columns, bags, arrays
        self.layout = Layout.of(columns, bags)
        self._slots = slots_of(bags)
        self._tables = {name: _table(arrays[name]) for name in ("words", "vocabulary", "products")}
        if len(arrays["vectors"]) != self._tables["words"].size:
            raise ValueError("the words and their vectors differ in number")
        self.given = [bag for bag in bags if bag.column.is_raw]
        self._given_slots = sum(bag.width for bag in self.given)
        self.names = [column.name for column in columns + word_columns(arrays["vectors"].shape[1])]

    def encode(self, pairs: Pairs) -> Inputs:
        pairs = pairs.aligned(self.layout)
        numbers = self.numbers(pairs)
        scaled = ((numbers - self.arrays["centre"]) * self.arrays["scale"]).clip(-_BOUND, _BOUND)
        scaled[np.isnan(scaled)] = 0
        tokens = self._places("vocabulary", pairs.tokens[:, : self._given_slots])
        return Inputs(numbers, scaled, tokens, self._places("products", products(pairs.tokens, self.arrays["crossed"])))

    def numbers(self, pairs: Pairs) -> Any:
        """With Word2Vec's: the item's vector, and its cosines with the profile's and the history's."""
        vectors = self.arrays["vectors"]
        if not vectors.shape[1]:
            return pairs.numbers
        bags = np.array(
            [(self._slots[name].start, self._slots[name].stop) for name in (ITEM_WORDS, *_COMPARED)], np.int32
        )
        return np.hstack([pairs.numbers, _meanings(self._places("words", pairs.tokens), bags, vectors)])

    def _places(self, table: str, tokens: Any) -> Any:
        return self._tables[table].find(tokens.astype(np.uint64).ravel()).reshape(tokens.shape)


def word_columns(length: int) -> list[Column]:
    cosines = [
        Column(f"word2vec({name})", "pair", "attribute" if name == USER_WORDS else "history") for name in _COMPARED
    ]
    return (
        cosines + [Column(f"item.word2vec[{index}]", "item", "attribute") for index in range(length)] if length else []
    )


def products(tokens: Any, crossed: Any) -> Any:
    """Equation 2: a token for each pair of values that hold together, or 0."""
    left, right = tokens[:, crossed[:, 0]].astype(np.uint64), tokens[:, crossed[:, 1]].astype(np.uint64)
    return mix.py_func(left, right).astype(np.uint32) * ((left != 0) & (right != 0))  # type: ignore[attr-defined]


def _table(tokens: Any) -> KeyTable:
    table = KeyTable(2 * len(tokens) + 1)
    table.intern(tokens.astype(np.uint64))
    return table


@kernel
def _meanings(places: IntTable, bags: IntTable, vectors: Signals) -> Any:
    length = vectors.shape[1]
    out, sums = np.empty((len(places), len(bags) - 1 + length), np.float32), np.empty((len(bags), length), np.float32)
    for index in range(len(places)):
        sums[:] = 0
        for bag in range(len(bags)):
            for place in places[index, bags[bag, 0] : bags[bag, 1]]:
                for axis in range(length * (place > 0)):
                    sums[bag, axis] += vectors[place, axis]
            dot = squares = 0.0
            for axis in range(length):
                dot, squares = dot + sums[bag, axis] * sums[0, axis], squares + sums[bag, axis] ** 2
            if bag:
                out[index, bag - 1] = dot / np.sqrt(squares)  # missing if either bag is empty
            for axis in range(0 if bag else length):
                out[index, len(bags) - 1 + axis] = sums[0, axis] = sums[0, axis] / np.sqrt(squares)
    return out
