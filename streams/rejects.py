"""A shard's dead letters, of which the latest few are also kept where every worker can show them."""

from collections import deque

import msgspec

from ..schemas import limits
from ..schemas.answers import DeadLetter
from .checkpoint import REJECTS, Checkpoint

_RECENT, _RECENT_EVENT_CHARACTERS = 20, 500


class Rejects:
    def __init__(self, stored: bytes | None, kept_s: float) -> None:
        self._recent = deque(msgspec.json.decode(stored or b"[]", type=list[DeadLetter]), _RECENT)
        self._kept_s = kept_s
        self._new: list[bytes] = []

    def add(self, time: float, source: str, reason: str, raw: bytes) -> None:
        letter = DeadLetter(time, source, reason, raw[: limits.EVENT_BYTES].decode(errors="backslashreplace"))
        self._new.append(msgspec.json.encode(letter))
        self._recent.append(msgspec.structs.replace(letter, event=letter.event[:_RECENT_EVENT_CHARACTERS]))

    def any_expired(self, now: float) -> bool:
        return bool(self._recent) and self._recent[0].time + self._kept_s < now

    def take_changes(self, checkpoint: Checkpoint, now: float) -> None:
        if self._new or self.any_expired(now):
            while self.any_expired(now):
                self._recent.popleft()
            checkpoint.shared[REJECTS] = msgspec.json.encode(list(self._recent))
        checkpoint.dead_letters, self._new = self._new, []
