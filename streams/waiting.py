"""Feedback that came before its decision."""

from collections import OrderedDict
from collections.abc import Iterator

import msgspec

from .by_user import ByUser
from .checkpoint import WAITING, Changes
from .entries import Acted, Seen
from .intake import OWNER_END

Feedback = Seen | Acted

_EVENT_BYTES = 700
_MOST_BYTES_PER_DECISION = 400 * 1024


class Early(msgspec.Struct, array_like=True, gc=False):
    deadline: float
    size_bytes: int
    events: list[Feedback]


decode_early = msgspec.msgpack.Decoder(Early).decode


class Waiting:
    def __init__(self, stored: dict[str, bytes]) -> None:
        early = ((decision, decode_early(value)) for decision, value in stored.items())
        self._early = OrderedDict(sorted(early, key=lambda pair: pair[1].deadline))
        self._changed: set[str] = set()
        self._stored = set(stored)
        self.size_bytes = sum(one.size_bytes for one in self._early.values())
        self.by_user = ByUser()
        for decision, one in self._early.items():
            for event in one.events:
                self.by_user.add(sender_of(event), decision)

    def __len__(self) -> int:
        return len(self._early)

    def repeats(self, decision: str, event: Feedback) -> bool:
        """Whether an event that has no id of its own is already here."""
        early = self._early.get(decision)
        return early is not None and any(_gist(other) == _gist(event) for other in early.events)

    def add(self, decision: str, event: Feedback, deadline: float) -> bool:
        """False if this decision has no room for more."""
        size = _EVENT_BYTES + 2 * len(msgspec.msgpack.encode(event))
        early = self._early.get(decision) or Early(deadline, 0, [])
        if early.events and early.size_bytes + size > _MOST_BYTES_PER_DECISION:
            return False
        self._early[decision] = early
        early.events.append(msgspec.structs.replace(event, identity=event.identity and "id"))  # it may name a user
        self.by_user.add(sender_of(event), decision)
        early.size_bytes += size
        self.size_bytes += size
        self._changed.add(decision)
        return True

    def take(self, decision: str) -> list[Feedback]:
        early = self._early.pop(decision, None)
        if early is None:
            return []
        self.size_bytes -= early.size_bytes
        for event in early.events:
            self.by_user.remove(sender_of(event), decision)
        self._changed.add(decision)
        return early.events

    def expire(self, clock: float, budget_bytes: float) -> Iterator[list[Feedback]]:
        """Gives up on the oldest, while they are overdue or over budget."""
        while self._early:
            decision, early = next(iter(self._early.items()))
            if early.deadline > clock and self.size_bytes <= budget_bytes:
                return
            yield self.take(decision)

    def take_changes(self) -> Changes:
        present = {decision for decision in self._changed if decision in self._early}
        gone = (self._changed - present) & self._stored
        self._stored -= gone
        self._stored |= present
        self._changed.clear()
        changes: Changes = dict.fromkeys(WAITING + decision for decision in gone)
        return changes | {WAITING + decision: msgspec.msgpack.encode(self._early[decision]) for decision in present}


def sender_of(event: Feedback) -> str | None:
    """As far as the event says. Another system's decision id starts with its user."""
    return event.user if isinstance(event, Acted) else event.decision.rpartition(OWNER_END)[0]


def _gist(event: Feedback) -> object:
    return (event.item, event.action) if isinstance(event, Acted) else event.seen
