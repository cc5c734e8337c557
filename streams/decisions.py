"""The decisions of one shard whose reward windows are still open."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import msgspec
import numpy as np

from ..models.decision import Decision
from ..schemas.answers import Outcome, SlotOutcome
from .by_user import ByUser
from .checkpoint import DECISION, SLOTS, Changes, Checkpoint, Records
from .intake import OWNER_END
from .slots import OpenDecision, Slots, examined_in

_OVERHEAD_BYTES, _SLOT_BYTES, _CHOICE_BYTES = 900, 64, 600  # Python's objects, as measured with short ids
_IMPORTED_SHARE = 1 / 8

_encode = msgspec.msgpack.Encoder().encode
_decode_decision = msgspec.msgpack.Decoder(Decision).decode
_decode_slots = msgspec.msgpack.Decoder(Slots).decode


def decode_open(decision: bytes, slots: bytes) -> tuple[Decision, Slots]:
    return _decode_decision(decision), _decode_slots(slots)


@dataclass
class _Pool:
    deadlines: list[tuple[float, float, str]] = field(default_factory=list)
    size_bytes: int = 0


class OpenDecisions:
    """A decision's features are stored once, and its small slot state whenever that changes.

    Imported ones have a budget of their own, so that a year of lists closes no live one early.
    """

    def __init__(self, stored: Records, on_close: Callable[[OpenDecision], None]) -> None:
        self._on_close = on_close
        self.by_id: dict[str, OpenDecision] = {}
        self.changed: dict[str, Slots] = {}
        self._by_user = ByUser()
        self._pools = self._live, self._imported = _Pool(), _Pool()
        self._imported_through = 0.0
        self._unstored: Changes = {}
        self._closed: list[str] = []
        self._outcomes: list[tuple[str, bytes]] = []
        self._layouts: dict[bytes, bytes] = {}
        slots = stored.pop(SLOTS, {})
        for name, decision in stored.pop(DECISION, {}).items():
            self.store(self.open(*decode_open(decision, slots[name])), decision)
        self.changed.clear()

    def open(self, decision: Decision, slots: Slots) -> OpenDecision:
        """Call `store` when the decision is complete."""
        name = decision.id
        opened = self.by_id[name] = OpenDecision(decision, slots, 0)
        heapq.heappush(self._pools[slots.imported].deadlines, (slots.deadline, slots.last, name))
        if slots.imported:
            self._imported_through = max(self._imported_through, decision.time)
        self._by_user.add(decision.user, name)
        self.changed[name] = slots
        return opened

    def store(self, opened: OpenDecision, encoded: bytes | None = None) -> None:
        """`encoded` is given if it is in a checkpoint already."""
        decision = opened.decision
        if self.by_id.get(decision.id) is opened:  # unless it was erased
            decision.layout = self._layouts.setdefault(decision.layout, decision.layout)
            if encoded is None:
                encoded = self._unstored[DECISION + decision.id] = _encode(decision)
            objects = _OVERHEAD_BYTES + _SLOT_BYTES * len(decision.items) + _CHOICE_BYTES * len(decision.choices)
            opened.size_bytes = len(encoded) + objects
            self._pools[opened.slots.imported].size_bytes += opened.size_bytes

    def close(self, clock: float, budget_bytes: float) -> Iterator[tuple[str, bool]]:
        """Closes those that end soonest, while they are overdue or over budget.

        With each id comes whether its window is cut short, which an import judges by its own clock.
        """
        for pool, budget in ((self._live, budget_bytes), (self._imported, _IMPORTED_SHARE * budget_bytes)):
            while pool.deadlines and (pool.deadlines[0][0] <= clock or pool.size_bytes > budget):
                deadline, last, name = heapq.heappop(pool.deadlines)
                if name in self.by_id:  # unless it was erased
                    self._on_close(self.by_id[name])
                    outcome = outcome_of(self._drop(name))
                    self._outcomes.append((outcome.decision, msgspec.json.encode(outcome)))
                    yield name, deadline > clock and (pool is self._live or last >= self._imported_through)

    def erase(self, user: str, until: float) -> list[str]:
        """Drops the decisions served to the user up to then, with no outcome."""
        names = [name for name in self._by_user.of(user) if self.by_id[name].decision.time <= until]
        return [self._drop(name).decision.id for name in names]

    def _drop(self, name: str) -> OpenDecision:
        opened = self.by_id.pop(name)
        self._by_user.remove(opened.decision.user, name)
        self._pools[opened.slots.imported].size_bytes -= opened.size_bytes
        self.changed.pop(name, None)
        self._unstored.pop(DECISION + name, None)
        self._closed.append(name)
        return opened

    def take_changes(self, checkpoint: Checkpoint) -> None:
        checkpoint.private |= {table + name: None for name in self._closed for table in (DECISION, SLOTS)}
        checkpoint.private |= self._unstored
        checkpoint.private |= {SLOTS + name: _encode(slots) for name, slots in self.changed.items()}
        checkpoint.outcomes, self._outcomes, self._closed = self._outcomes, [], []
        self._unstored.clear()
        self.changed.clear()


def outcome_of(opened: OpenDecision) -> Outcome:
    decision, slots = opened.decision, opened.slots
    states = zip(decision.items, slots.flags, np.frombuffer(slots.rewards).tolist(), strict=True)
    items = [SlotOutcome(item, flags != 0, reward, []) for item, flags, reward in states]
    for slot, action in sorted(slots.actions):
        items[slot].actions.append(action)
    for slot in decision.pins:
        items[slot].pinned = True
    for slot in decision.exploration.slots if decision.exploration else ():
        items[slot].explored = True
    name = decision.id.removeprefix(f"{decision.user or ''}{OWNER_END}")
    choice = decision.seed, decision.propensity, decision.page, decision.page_position
    outcome = Outcome(name, decision.user, decision.template, decision.time, items, *choice)
    outcome.pairs, outcome.audits = decision.pairs or msgspec.UNSET, decision.audits or msgspec.UNSET
    outcome.reasons = decision.reasons or msgspec.UNSET
    for item, bias in zip(items, examined_in(opened).tolist(), strict=True) if decision.audits else ():
        item.examined = bias
    if decision.trials:
        outcome.arms = {experiment.rpartition("#")[0]: arm for experiment, (arm, _) in decision.trials.items()}
    return outcome
