"""The users of one shard."""

import struct

from ..models import history
from ..models.model import UserState
from .checkpoint import HIDES, HISTORY, PROFILE, Checkpoint, Records
from .entries import Acted

_MOST_HIDES = 50_000
_pack_key = struct.Struct("<Q").pack


class Users:
    def __init__(self, stored: Records) -> None:
        self.profiles = stored.setdefault(PROFILE, {})
        self._histories = stored.setdefault(HISTORY, {})
        self._hides = stored.setdefault(HIDES, {})
        self._changed_histories: set[str] = set()
        self._changed_hides: set[str] = set()

    def state(self, user: str | None) -> UserState:
        return UserState(self._histories.get(user, b""), self.profiles.get(user)) if user else UserState()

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
            self._hides[user] = (hidden + _pack_key(item))[-8 * _MOST_HIDES :]
            self._changed_hides.add(user)

    def take_changes(self, checkpoint: Checkpoint) -> None:
        checkpoint.private |= {HISTORY + user: self._histories[user] for user in self._changed_histories}
        checkpoint.shared |= {HIDES + user: self._hides[user] for user in self._changed_hides}
        self._changed_histories.clear()
        self._changed_hides.clear()
