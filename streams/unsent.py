"""The new items of one shard that wait for their audience."""

import struct

from ..models.keys import qualified, unqualified
from ..models.records import Record
from ..schemas import limits
from ..schemas.config import Config
from .checkpoint import UNSENT, Checkpoint
from .entries import Sent

_TIME = struct.Struct(">d")


class Unsent:
    """`waiting` holds, by template, when each item came, the earliest first."""

    def __init__(self, config: Config, stored: dict[str, bytes]) -> None:
        self._triggered = [name for name, push in config.pushes.items() if push.on_new_item]
        self.waiting: dict[str, dict[str, float]] = {name: {} for name in self._triggered}
        self._next = Checkpoint()
        for name, time in sorted(stored.items(), key=lambda entry: entry[1]):
            template, item = unqualified(name)
            if template in self.waiting:
                self.waiting[template][item] = _TIME.unpack(time)[0]
            else:
                self._next.private[UNSENT + name] = None

    def add(self, item: Record, now: float) -> None:
        """For an item that was hidden or unknown until this event."""
        if not item.attribute("hidden") and now - item.created < limits.NEW_ITEM_S:
            for template in self._triggered:
                self.waiting[template].setdefault(item.id, now)
                self._next.private[UNSENT + qualified(template, item.id)] = _TIME.pack(now)

    def sent(self, sent: Sent) -> None:
        if not sent.asked:
            if self.waiting.get(sent.template, {}).pop(sent.item, None) is None:
                return
            self._next.private[UNSENT + qualified(sent.template, sent.item)] = None
        if sent.audience:
            self._next.audiences.append((sent.item, sent.audience))

    def take_changes(self, checkpoint: Checkpoint) -> None:
        checkpoint.private |= self._next.private
        checkpoint.audiences, self._next = self._next.audiences, Checkpoint()
