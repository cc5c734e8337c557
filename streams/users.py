"""The users of one shard."""

import struct

from ..models import habits, history
from ..models.decision import Decision
from ..models.records import Record, decode_record, encode_record
from ..models.visit import UserState
from .checkpoint import HABITS, HIDES, HISTORY, PROFILE, SERVED, Checkpoint, Records
from .entries import Acted

_MOST_HIDES, _MOST_FOLLOWS = 50_000, 1000
_pack_key = struct.Struct("<Q").pack


class Users:
    def __init__(self, stored: Records) -> None:
        self._tables = {table: stored.setdefault(table, {}) for table in (HISTORY, PROFILE, HABITS, SERVED, HIDES)}
        self._histories, self._profiles, self._habits, self._served, self._hides = self._tables.values()
        self._changed: dict[str, set[str]] = {table: set() for table in self._tables}
        self._changed_histories = self._changed[HISTORY]

    def state(self, user: str | None) -> UserState:
        if not user:
            return UserState()
        history, profile = self._histories.get(user, b""), self._profiles.get(user)
        return UserState(history, profile, self._habits.get(user, b""), self._served.get(user, b""))

    def served(self, decision: Decision, away_s: float) -> None:
        if user := decision.user:
            self._set(SERVED, user, habits.with_served(self._served.get(user, b""), decision, away_s))

    def met_shelf(self, decision: Decision, seen: bool, acted: bool) -> None:
        if (user := decision.user) and (seen or acted):
            self._set(HABITS, user, habits.with_shelf(self._habits.get(user, b""), decision.template, seen, acted))

    def saw(self, user: str | None, items: bytes, time: float) -> None:
        if user and items:
            self._histories[user] = history.with_seen(self._histories.get(user, b""), items, time)
            self._changed_histories.add(user)

    def acted(self, user: str | None, event: Acted, item: int) -> None:
        if not user or event.echoed:
            return
        self._histories[user] = history.with_interaction(self._histories.get(user, b""), item, event.time, event.weight)
        self._changed_histories.add(user)
        if event.hide and _pack_key(item) not in (hidden := self._hides.get(user, b"")):
            self._set(HIDES, user, (hidden + _pack_key(item))[-8 * _MOST_HIDES :])
        if event.follow is not None:
            self._follow(user, event)

    def take_changes(self, checkpoint: Checkpoint) -> None:
        for table, users in self._changed.items():
            changes = checkpoint.shared if table == HIDES else checkpoint.private
            changes.update({table + user: self._tables[table][user] for user in users})
            users.clear()

    def _follow(self, user: str, event: Acted) -> None:
        """A profile's attributes are the items that the user follows, or no longer does."""
        profile = decode_record(self._profiles[user]) if user in self._profiles else Record(user, event.time)
        profile.update({event.item: event.follow}, {}, event.time)
        if len(profile.attributes) > _MOST_FOLLOWS:
            del profile.attributes[min(profile.attributes, key=profile.attributes.__getitem__)]
        self._set(PROFILE, user, encode_record(profile))

    def _set(self, table: str, user: str, value: bytes) -> None:
        self._tables[table][user] = value
        self._changed[table].add(user)
