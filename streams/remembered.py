"""A bounded memory of event ids and closed decisions, for telling duplicates and latecomers."""

from typing import Any

import numpy as np

from ..models.kernel import AHEAD, Keys, OutKeys, helper, kernel, prefetch
from ..models.keys import keys_of
from .checkpoint import IDS, Changes

_PAGE_BYTES = 8 * 1024
_ROUTE_SHIFT = np.uint64(48)


@kernel
def _with_routes(keys: Keys, routes: Keys) -> Keys:
    return keys >> np.uint64(16) | routes << _ROUTE_SHIFT


def hashes_of(names: list[str], routes: list[int]) -> Keys:
    """A hash carries its route, so that a restore can send it to the shard that will need it."""
    return _with_routes(keys_of(names), np.array(routes, np.uint64))


def routes_in(hashes: Keys) -> Any:
    return hashes >> _ROUTE_SHIFT


@helper
def _place(table: Any, key: Any) -> int:
    mask = len(table) - 1
    place = int(np.int64(key >> np.uint64(1))) & mask
    while table[place] and table[place] != key:
        place = (place + 1) & mask
    return place


@kernel
def _sift(current: OutKeys, previous: Keys, keys: Keys, add: bool) -> Any:
    """Which keys are in neither table. Zero marks an empty place."""
    fresh = np.zeros(len(keys), np.bool_)
    for index, key in enumerate(keys):
        coming = np.int64(keys[min(index + AHEAD, len(keys) - 1)] >> np.uint64(1))
        prefetch(current, coming & len(current) - 1)
        prefetch(previous, coming & len(previous) - 1)
        place = _place(current, key)
        fresh[index] = not current[place] and not previous[_place(previous, key)]
        if fresh[index] and add:
            current[place] = key
    return fresh


_EMPTY = np.zeros(1, np.uint64)


class _Generation:
    def __init__(self, number: int) -> None:
        self.number = number
        self.table: OutKeys = np.zeros(64, np.uint64)
        self.count = 0
        self.pages = 0  # full ones
        self.tail = b""

    def make_room(self, extra: int) -> None:
        if 3 * (self.count + extra) > 2 * len(self.table):
            known = self.table[self.table != 0]
            self.table = np.zeros(1 << (3 * (self.count + extra) // 2).bit_length(), np.uint64)
            _sift(self.table, _EMPTY, known, True)

    def key(self, page: int) -> str:
        return f"{IDS}{self.number}/{page}"


class Remembered:
    """Two generations of hashes: when the newer holds half the budget, the older is forgotten."""

    def __init__(self, budget: int, stored: dict[str, bytes]) -> None:
        self._half = max(1, budget // 2)
        self._changes: Changes = {}
        self._looked_up: dict[str, bool] = {}
        places = {tuple(map(int, key.split("/"))): page for key, page in stored.items()}
        newest = max((number for number, _ in places), default=1)
        self._previous, self._current = _Generation(newest - 1), _Generation(newest)
        for (number, _), page in sorted(places.items()):
            generation = self._current if number == newest else self._previous
            generation.make_room(len(page) // 8)
            _sift(generation.table, _EMPTY, np.frombuffer(page, np.uint64), True)
            self._record(generation, page)
        self._changes = {}

    def look_up(self, names: list[str], routes: list[int]) -> None:
        """Readies the answers of `holds` for these, which costs little more than for one."""
        fresh = _sift(self._current.table, self._previous.table, hashes_of(names, routes), False)
        self._looked_up = dict(zip(names, fresh.tolist(), strict=True))

    def holds(self, name: str, route: int) -> bool:
        if name in self._looked_up:
            return not self._looked_up[name]
        return not _sift(self._current.table, self._previous.table, hashes_of([name], [route]), False)[0]

    def add(self, names: list[str], routes: list[int]) -> list[bool]:
        """For each name, whether this is its first time."""
        return self.add_hashes(hashes_of(names, routes)) if names else []

    def add_hashes(self, keys: Keys) -> list[bool]:
        self._looked_up = {}
        self._current.make_room(len(keys))
        fresh = _sift(self._current.table, self._previous.table, keys, True)
        self._record(self._current, keys[fresh].tobytes())
        return fresh.tolist()

    def keep_to_budget(self) -> int:
        """Returns how many names were forgotten."""
        if self._current.count < self._half:
            return 0
        dropped, self._previous, self._looked_up = self._previous, self._current, {}
        self._current = _Generation(self._previous.number + 1)
        self._changes |= dict.fromkeys(map(dropped.key, range(dropped.pages + 1)))
        self._changes[self._current.key(0)] = b""
        return dropped.count

    def take_changes(self) -> Changes:
        changes, self._changes = self._changes, {}
        return changes

    def _record(self, generation: _Generation, packed: bytes) -> None:
        generation.count += len(packed) // 8
        pending = generation.tail + packed
        for start in range(0, len(pending) if packed else 0, _PAGE_BYTES):
            page = self._changes[generation.key(generation.pages)] = pending[start : start + _PAGE_BYTES]
            full = len(page) == _PAGE_BYTES
            generation.pages, generation.tail = generation.pages + full, b"" if full else page
