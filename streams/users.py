"""The users of one shard. Each has a history, if only an empty one, which also says when they were last active."""

import struct
from collections.abc import Callable
from functools import partial
from itertools import islice, takewhile

import numpy as np

from ..models import habits, history
from ..models.decision import Decision
from ..models.records import Record, decode_record, encode_record, merged_records
from ..models.visit import UserState
from .checkpoint import HABITS, HIDES, HISTORY, LINKS, PROFILE, SERVED, TRIALS, Checkpoint, Records
from .entries import Acted

USER_TABLES = (HISTORY, PROFILE, HABITS, SERVED, HIDES, LINKS, TRIALS)

_MOST_HIDES, _MOST_FOLLOWS = 50_000, 1000
_EXPIRIES_PER_CHECKPOINT = 20_000
_STAMPS_PER_LIFETIME = 64
_pack_key = struct.Struct("<Q").pack


def _union(width: int, most: int, ours: bytes, theirs: bytes) -> bytes:
    """Of two packed lists, the last `most` distinct rows."""
    both = ours + theirs
    return b"".join(dict.fromkeys(both[at : at + width] for at in range(0, len(both), width)))[-width * most :]


def _by_activity(histories: dict[str, bytes]) -> dict[str, bytes]:
    """It empties `histories`, and makes no object for each user, whose memory the process would keep."""
    times = np.fromiter(map(history.last_active, histories.values()), np.uint32, len(histories))
    order = times.argsort(kind="stable")
    users, packed = (np.fromiter(column, object, len(order))[order] for column in (histories, histories.values()))
    histories.clear()
    return dict(zip(users, packed, strict=True))


_MERGES = {
    HISTORY: history.merged,
    PROFILE: merged_records,
    HABITS: habits.merged_habits,
    TRIALS: lambda ours, theirs: theirs,  # only a restore merges them, and brings the longer record
    SERVED: partial(_union, habits.SERVED_ROW_BYTES, habits.MOST_SERVED),
    HIDES: partial(_union, 8, _MOST_HIDES),
}


class Users:
    """A user is forgotten `idle_s` after their last event or request. `active` are those since the last checkpoint."""

    def __init__(self, stored: Records, idle_s: float) -> None:
        self.tables = {table: stored.pop(table, {}) for table in USER_TABLES}
        self.tables[HISTORY] = _by_activity(self.tables[HISTORY])
        self._histories, self._profiles, self._habits, self._served, self._hides, *_ = self.tables.values()
        self._changed: dict[str, set[str]] = {table: set() for table in self.tables}
        self.active = self._changed[HISTORY]
        self.watcher: Callable[[list[str]], None] | None = None
        """Is told at each checkpoint whose records have changed."""
        self._idle_s = idle_s
        self._next_expiry = 0.0 if self._histories else float("inf")

    def state(self, user: str | None) -> UserState:
        if not user:
            return UserState()
        history, profile = self._histories.get(user, b""), self._profiles.get(user)
        return UserState(history, profile, self._habits.get(user, b""), self._served.get(user, b""))

    def served(self, decision: Decision, away_s: float | None) -> None:
        if not (user := decision.user):
            return
        if decision.pushed:
            if away_s and user in self._histories:
                self._served[user] = habits.with_served(self._served.get(user, b""), decision, away_s)
                self._changed[SERVED].add(user)
        elif away_s:
            self.put(SERVED, user, habits.with_served(self._served.get(user, b""), decision, away_s))
        elif (known := self._histories.get(user)) and (
            decision.time - history.last_active(known) > self._idle_s / _STAMPS_PER_LIFETIME
        ):
            self.active.add(user)

    def met_shelf(self, decision: Decision, seen: bool, acted: bool) -> None:
        if (user := decision.user) and (seen or acted):
            self.put(HABITS, user, habits.with_shelf(self._habits.get(user, b""), decision.template, seen, acted))

    def saw(self, user: str | None, items: bytes, time: float) -> None:
        if user and items:
            self._histories[user] = history.with_seen(self._histories.get(user, b""), items, time)
            self.active.add(user)

    def acted(self, user: str | None, event: Acted, item: int) -> None:
        if not user or event.echoed:
            return
        self._histories[user] = history.with_interaction(self._histories.get(user, b""), item, event.time, event.weight)
        self.active.add(user)
        if event.hide and _pack_key(item) not in (hidden := self._hides.get(user, b"")):
            self.put(HIDES, user, (hidden + _pack_key(item))[-8 * _MOST_HIDES :])
        if event.follow is not None:
            self._follow(user, event)

    def put(self, table: str, user: str, value: bytes) -> None:
        self._histories.setdefault(user, b"")
        self.tables[table][user] = value
        self._changed[table].add(user)
        self.active.add(user)

    def merge(self, table: str, user: str, theirs: bytes) -> None:
        ours = self.tables[table].get(user)
        self.put(table, user, _MERGES[table](ours, theirs) if ours else theirs)

    def remove(self, user: str, tables: tuple[str, ...] = USER_TABLES) -> dict[str, bytes]:
        removed = {table: self.tables[table].pop(user) for table in tables if user in self.tables[table]}
        for table in removed:
            self._changed[table].add(user)
        return removed

    def any_idle(self, now: float) -> bool:
        return now >= self._next_expiry

    def take_changes(self, checkpoint: Checkpoint, now: float) -> None:
        histories = self._histories
        for user in self.active:
            if (known := histories.pop(user, None)) is not None:
                histories[user] = history.stamped(known, now)  # at the end, so the longest idle come first
                self._next_expiry = min(self._next_expiry, now + self._idle_s)
        if self.any_idle(now):
            self._expire(now)
        if self.watcher:
            self.watcher([*self.active, *self._changed[SERVED]])
        for table, users in self._changed.items():
            changes, records = checkpoint.shared if table == HIDES else checkpoint.private, self.tables[table]
            changes.update({table + user: records.get(user) for user in users})
            users.clear()

    def _expire(self, now: float) -> None:
        idle = takewhile(lambda user: history.last_active(user[1]) + self._idle_s <= now, self._histories.items())
        for user, _ in list(islice(idle, _EXPIRIES_PER_CHECKPOINT)):
            self.remove(user)
        oldest = next(iter(self._histories.values()), None)
        self._next_expiry = history.last_active(oldest) + self._idle_s if oldest else float("inf")

    def _follow(self, user: str, event: Acted) -> None:
        """A profile's attributes are the items that the user follows, or no longer does."""
        profile = decode_record(self._profiles[user]) if user in self._profiles else Record(user, event.time)
        profile.update({event.item: event.follow}, {}, event.time)
        if len(profile.attributes) > _MOST_FOLLOWS:
            del profile.attributes[min(profile.attributes, key=profile.attributes.__getitem__)]
        self.put(PROFILE, user, encode_record(profile))
