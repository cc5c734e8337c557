"""Ids as 64-bit keys, and tables that give each key a row of some arrays.

Stored state names things by key, which is the same on every worker. Rows are one worker's own.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .kernel import (
    AHEAD,
    Bytes,
    Floats,
    FloatTable,
    Keys,
    OutFloatTable,
    OutKeys,
    OutSlots,
    Rows,
    Slots,
    allocating,
    helper,
    kernel,
    prefetch,
)

UNKNOWN = 0
"""The row of every key that a table lacks. It stays blank, so readers need no special case."""

NO_KEYS: Keys = np.empty(0, np.uint64)
NO_ROWS: Rows = np.empty(0, np.int32)

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_STIR = np.uint64(0xBF58476D1CE4E5B9)


@helper
def mix(left: Any, right: Any) -> Any:
    """The key of a pair of keys."""
    key = (left ^ (left >> np.uint64(29))) * _GOLDEN + right
    key = (key ^ (key >> np.uint64(32))) * _STIR
    return key ^ (key >> np.uint64(31))


@kernel
def _hash_joined(text: Bytes, count: int) -> Keys:
    keys = np.empty(count, np.uint64)
    key, done = _GOLDEN, 0
    for byte in text:
        if byte:
            key = (key ^ np.uint64(byte)) * _STIR
            key ^= key >> np.uint64(32)
        elif done < count - 1:
            keys[done] = mix(key, _GOLDEN)
            key, done = _GOLDEN, done + 1
    keys[done:] = mix(key, _GOLDEN)
    return keys


def keys_of(ids: Sequence[str]) -> Keys:
    """The key of each id. Ids hold no NUL. Stored state depends on this function never changing."""
    return _hash_joined(np.frombuffer("\0".join(ids).encode(), np.uint8), len(ids))


def key_of(name: str) -> int:
    return keys_of((name,)).item()


def qualified(field: str, label: str) -> str:
    """The id of one value of one field."""
    return f"{field}\x1f{label}"


def unqualified(name: str) -> tuple[str, str]:
    field, _, label = name.partition("\x1f")
    return field, label


@allocating
def empty_slots(capacity: int) -> Any:
    """An open-addressing index for up to `capacity` keys: (key, row) pairs, at most half of them in use."""
    size = 8
    while size < 2 * capacity:
        size *= 2
    return np.zeros((size, 2), np.uint64)


@allocating
def with_room(slots: Any, capacity: int) -> Any:
    """The same index, or a larger copy."""
    if 2 * capacity <= len(slots):
        return slots
    larger = empty_slots(2 * capacity)
    for slot in range(len(slots)):
        if slots[slot, 1] != UNKNOWN:
            claim(larger, slots[slot, 0], slots[slot, 1])
    return larger


@helper
def _home(slots: Any, key: Any) -> Any:
    return (key * _GOLDEN) >> np.uint64(32) & np.uint64(len(slots) - 1)


@helper
def slot_of(slots: Any, key: Any) -> Any:
    """Where `key` is, or where it would go."""
    mask, slot = np.uint64(len(slots) - 1), _home(slots, key)
    while slots[slot, 1] != UNKNOWN and slots[slot, 0] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot


@helper
def row_of(slots: Any, key: Any) -> int:
    return int(np.int64(slots[slot_of(slots, key), 1]))


@helper
def claim(slots: Any, key: Any, next_row: int) -> int:
    """The row of `key`, which is `next_row` if the key is new."""
    slot = slot_of(slots, key)
    if slots[slot, 1] == UNKNOWN:
        slots[slot, 0], slots[slot, 1] = key, next_row
    return int(np.int64(slots[slot, 1]))


@helper
def _look_ahead(slots: Any, keys: Any, index: int) -> None:
    for coming in range(index + AHEAD if index else 0, min(index + AHEAD + 1, len(keys))):
        prefetch(slots, _home(slots, keys[coming]))


@kernel
def rows_of(slots: Slots, keys: Keys) -> Rows:
    rows = np.empty(len(keys), np.int32)
    for index in range(len(keys)):
        _look_ahead(slots, keys, index)
        rows[index] = row_of(slots, keys[index])
    return rows


@kernel
def _intern(slots: OutSlots, known: OutKeys, size: int, keys: Keys) -> tuple[Rows, int]:
    rows = np.empty(len(keys), np.int32)
    for index in range(len(keys)):
        _look_ahead(slots, keys, index)
        rows[index] = claim(slots, keys[index], size)
        if rows[index] == size:
            known[size] = keys[index]
            size += 1
    return rows, size


@kernel
def _index(known: Keys, size: int) -> Slots:
    slots = empty_slots(len(known))
    for row in range(1, size):
        claim(slots, known[row], row)
    return slots


@kernel
def add_rows(sums: OutFloatTable, rows: Rows, values: FloatTable, factors: Floats) -> None:
    """sums[rows] += values * factors, where rows may repeat."""
    for index in range(len(rows)):
        prefetch(sums, rows[min(index + AHEAD, len(rows) - 1)])
        for column in range(len(factors)):
            sums[rows[index], column] += values[index, column] * factors[column]


@kernel
def without_keys(keys: Keys, barred: Keys) -> Rows:
    """The positions at which a key that is not barred appears for the first time, in order."""
    slots = empty_slots(len(keys) + len(barred))
    for key in barred:
        claim(slots, key, len(keys) + 1)
    positions = np.empty(len(keys), np.int32)
    found = 0
    for index in range(len(keys)):
        if claim(slots, keys[index], index + 1) == index + 1:
            positions[found] = index
            found += 1
    return positions[:found]


def joined(first: Keys, second: Keys) -> Keys:
    return np.concatenate((first, second)) if len(first) and len(second) else first if len(first) else second


def unpacked(parts: Iterable[bytes], dtype: DTypeLike = np.uint64) -> Any:
    return np.frombuffer(b"".join(parts), dtype)


def grown(array: NDArray[Any], length: int, blank: Any = 0) -> NDArray[Any]:
    larger = np.full((length, *array.shape[1:]), blank, array.dtype)
    larger[: len(array)] = array
    return larger


class Column:
    """An array with an entry for each row of a `KeyTable`. Growth replaces `data`, so do not keep it."""

    def __init__(self, data: NDArray[Any], blank: Any) -> None:
        self.data = data
        self.blank = blank


class KeyTable:
    """Numbers keys from 1 in order of arrival.

    >>> table = KeyTable()
    >>> table.intern(keys_of(["a", "b", "a"])).tolist(), table.find(keys_of(["b", "c"])).tolist()
    ([1, 2, 1], [2, 0])
    """

    def __init__(self, capacity: int = 64) -> None:
        self.size = 1  # counts the blank row
        self.keys: OutKeys = np.zeros(capacity + 1, np.uint64)
        self.slots: OutSlots = _index(self.keys, self.size)
        self._columns: list[Column] = []

    def column(self, dtype: DTypeLike, *shape: int, blank: Any = 0) -> Column:
        self._columns.append(Column(np.full((len(self.keys), *shape), blank, dtype), blank))
        return self._columns[-1]

    def find(self, keys: Keys) -> Rows:
        return rows_of(self.slots, keys)

    def intern(self, keys: Keys) -> Rows:
        if self.size + len(keys) > len(self.keys):
            capacity = 1 << (self.size + len(keys)).bit_length()
            self.keys = grown(self.keys, capacity)
            self.slots = _index(self.keys, self.size)
            for column in self._columns:
                column.data = grown(column.data, capacity, column.blank)
        rows, self.size = _intern(self.slots, self.keys, self.size, keys)
        return rows


def summed_by_key(keys: Keys, values: FloatTable) -> tuple[Keys, FloatTable]:
    """Each distinct key once, with the sum of its rows of `values`."""
    table = KeyTable(len(keys))
    rows = table.intern(keys)
    sums = np.zeros((table.size, values.shape[1]))
    add_rows(sums, rows, values, np.ones(values.shape[1]))
    return table.keys[1 : table.size].copy(), sums[1:]
