"""(User, item) pairs as a scorer sees them. They hold no user's or item's id."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

import msgspec
import numpy as np

from ..bandits.moments import shared_columns
from ..keys import keys_of

Side = Literal["user", "item", "pair"]

ITEM_WORDS, USER_WORDS, LIKED_WORDS, DISLIKED_WORDS = "item words", "user words", "liked words", "disliked words"
WORD_BAGS = (ITEM_WORDS, USER_WORDS, LIKED_WORDS, DISLIKED_WORDS)


class Column(NamedTuple):
    """The name is the definition. A `fades` column is 0 for an item that nobody has met."""

    name: str
    side: Side
    level: Literal["attribute", "history"]
    fades: bool = False

    @property
    def is_raw(self) -> bool:
        """Whether it is given, as opposed to made by feature integration."""
        return self.side != "pair" and self.level == "attribute"


class Bag(NamedTuple):
    """Up to `width` values of a field, or words, each as a 32-bit token. 0 is none."""

    column: Column
    width: int


class Layout(NamedTuple):
    """A 32-bit hash of the name of each number and of each token."""

    numbers: bytes
    tokens: bytes

    @classmethod
    def of(cls, columns: Sequence[Column], bags: Sequence[Bag]) -> Self:
        slots = [f"{bag.column.name}#{slot}" for bag in bags for slot in range(bag.width)]
        return cls(*(tokens_of(names).tobytes() for names in ([column.name for column in columns], slots)))


class Pairs(NamedTuple):
    """`numbers` is float32 (pairs, columns) with NaN for missing, and `tokens` is uint32 (pairs, slots of bags)."""

    layout: Layout
    numbers: Any
    tokens: Any

    def take(self, rows: Any) -> "Pairs":
        return Pairs(self.layout, self.numbers[rows], self.tokens[rows])

    def aligned(self, layout: Layout) -> "Pairs":
        """With the columns of `layout`. Those that these pairs lack are missing."""
        if layout == self.layout:
            return self
        numbers = _moved(self.numbers, self.layout.numbers, layout.numbers, np.nan)
        return Pairs(layout, numbers, _moved(self.tokens, self.layout.tokens, layout.tokens, 0))

    def packed(self) -> bytes:
        return msgspec.msgpack.encode((*self.layout, self.numbers.tobytes(), self.tokens.tobytes()))

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        *layout, numbers, tokens = _decode(packed)
        numbers = np.frombuffer(numbers, np.float32).reshape(-1, len(layout[0]) // 4)
        return cls(
            Layout(*layout), numbers, np.frombuffer(tokens, np.uint32).reshape(len(numbers), len(layout[1]) // 4)
        )

    @classmethod
    def joined(cls, parts: Sequence["Pairs"]) -> Self:
        """They share a layout."""
        numbers, tokens = np.concatenate([part.numbers for part in parts]), [part.tokens for part in parts]
        return cls(parts[0].layout, numbers, np.concatenate(tokens))


_decode = msgspec.msgpack.Decoder(tuple[bytes, bytes, bytes, bytes]).decode


def tokens_of(names: Sequence[str]) -> Any:
    return keys_of(names).astype(np.uint32)


def slots_of(bags: Sequence[Bag]) -> dict[str, slice]:
    ends = np.cumsum([bag.width for bag in bags]).tolist()
    return {bag.column.name: slice(end - bag.width, end) for bag, end in zip(bags, ends, strict=True)}


def _moved(matrix: Any, source: bytes, target: bytes, missing: float) -> Any:
    moved, (theirs, ours) = (
        np.full((len(matrix), len(target) // 4), missing, matrix.dtype),
        shared_columns(source, target),
    )
    moved[:, ours] = matrix[:, theirs]
    return moved
