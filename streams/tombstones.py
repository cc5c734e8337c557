"""Who was erased, and when. A tombstone holds a hash of the id, and nothing else about the user."""

import hashlib
import struct
from itertools import takewhile

from ..models.decision import route_of
from .checkpoint import TOMBSTONE, Changes

_TIME = struct.Struct(">d")


def _name(user: str) -> str:
    return f"{route_of(user):04x}{hashlib.blake2b(user.encode(), digest_size=14).hexdigest()}"


def route_of_tombstone(name: str) -> int:
    return int(name[:4], 16)


class Tombstones:
    def __init__(self, stored: dict[str, bytes], kept_s: float) -> None:
        times = ((name, _TIME.unpack(time)[0]) for name, time in stored.items())
        self.times: dict[str, float] = dict(sorted(times, key=lambda named: named[1]))
        self._kept_s = kept_s
        self._changes: Changes = {}

    def blocks(self, user: str | None, time: float) -> bool:
        """Whether something that the user did at `time` has been erased."""
        return bool(user and self.times) and time <= self.erased_at(user or "")

    def erased_at(self, user: str) -> float:
        return self.times.get(_name(user), -1.0)

    def add(self, user: str, time: float) -> None:
        self.merge(_name(user), _TIME.pack(time))

    def merge(self, name: str, stored: bytes) -> None:
        self.times[name] = max(_TIME.unpack(stored)[0], self.times.pop(name, 0.0))
        self._changes[TOMBSTONE + name] = _TIME.pack(self.times[name])

    def any_expired(self, now: float) -> bool:
        return next(iter(self.times.values()), now) + self._kept_s < now

    def take_changes(self, now: float) -> Changes:
        for name in list(takewhile(lambda name: self.times[name] + self._kept_s < now, self.times)):
            del self.times[name]
            self._changes[TOMBSTONE + name] = None
        changes, self._changes = self._changes, {}
        return changes
