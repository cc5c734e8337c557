"""Joins impressions and interactions to their decisions, under duplicates and in any order."""

from collections.abc import Sequence

from ..models.alarms import Traffic
from ..models.decision import Decision
from ..models.keys import key_of
from ..models.model import Model
from ..schemas.answers import Outcome
from ..schemas.errors import InvalidInput, shown
from .checkpoint import WAITING, Checkpoint, Progress, Records
from .decisions import OpenDecisions, outcome_of
from .entries import Acted, Listed, Seen
from .evidence import Evidence
from .intake import route_of_decision
from .remembered import Remembered
from .reported import Reported
from .slots import OpenDecision, Slots, act, flags_after_impression, is_rewarded, successes_in
from .trials import Trials
from .users import Users
from .waiting import Early, Feedback, Waiting

_MEGABYTE = 1024 * 1024
_ERASED = "!"


class Join:
    """Each method that takes an event counts it in the ledger, once."""

    def __init__(
        self,
        model: Model,
        users: Users,
        evidence: Evidence,
        trials: Trials,
        closed: Remembered,
        progress: Progress,
        stored: Records,
    ) -> None:
        self._reported = Reported(model)
        self._incomplete: list[OpenDecision] = []
        self._users = users
        self._evidence = evidence
        self._closed = closed
        self._ledger = progress.ledger
        self._evictions = progress.evictions
        self._seeds, self._live = progress.seeds, progress.live
        self._open = OpenDecisions(stored, trials.closed)
        self._trials = trials
        self._waiting = Waiting(stored.pop(WAITING, {}))
        config = model.config
        self._windows = {name: template.reward_window_s for name, template in config.templates.items()}
        self._away_s = config.remembered_s
        self._longest_window_s = max(self._windows.values())
        self._open_budget = config.memory.open_decisions_mb * _MEGABYTE / progress.partitions
        self._waiting_budget = config.memory.waiting_mb * _MEGABYTE / progress.partitions

    @property
    def pending(self) -> bool:
        return bool(self._open.by_id or self._waiting)

    def open_decision(self, name: str) -> Decision | None:
        opened = self._open.by_id.get(name)
        return opened and opened.decision

    def outcome_so_far(self, name: str) -> Outcome | None:
        opened = self._open.by_id.get(name)
        return opened and outcome_of(opened)

    def is_closed(self, name: str) -> bool:
        return self._closed.holds(name, route_of_decision(name))

    def erase(self, user: str, until: float) -> None:
        self.bar([*self._open.erase(user, until), *self._waiting.by_user.of(user)])

    def bar(self, names: list[str]) -> None:
        """Closes decisions of an erased user, so that feedback on them does not start a history again."""
        self._closed.add([*names, *(_ERASED + name for name in names)], 2 * list(map(route_of_decision, names)))
        dropped = sum(len(self._waiting.take(name)) for name in names)
        self._ledger.waiting -= dropped
        self._ledger.late += dropped

    def restore_decision(self, decision: Decision, slots: Slots) -> None:
        if decision.id not in self._open.by_id:
            self._incomplete.append(opened := self._open.open(decision, slots))
            self._catch_up(opened, self._waiting.take(decision.id))

    def restore_waiting(self, decision: str, early: Early) -> None:
        for event in early.events:
            self._waiting.add(decision, event, early.deadline)
        if opened := self._open.by_id.get(decision):
            self._catch_up(opened, self._waiting.take(decision))

    def served(self, decision: Decision, at: float) -> None:
        if decision.id not in self._open.by_id:
            (self._live.get(decision.template) or self._live.setdefault(decision.template, Traffic())).served += 1
            if decision.trials:
                self._trials.served(decision)
            self._catch_up(self._start(decision, at), self._waiting.take(decision.id))
            if decision.propensity is not None:
                choices, consistent = self._seeds.get(decision.template, (0, 0))
                self._seeds[decision.template] = (choices + 1, consistent + decision.consistent)

    def expect(self, feedback: list[Feedback]) -> None:
        """Before many events."""
        unknown = [one for one in feedback if one.decision and one.decision not in self._open.by_id]
        if len(unknown) > 1:
            self._closed.look_up([one.decision or "" for one in unknown], [one.route for one in unknown])

    def complete(self) -> None:
        """After any events, and before anything reads the features of their decisions."""
        self._reported.complete()
        for opened in self._incomplete:
            self._open.store(opened)
        self._incomplete.clear()

    def listed(self, event: Listed, keys: bytes, at: float, imported: bool) -> None:
        opened = self._open.by_id.get(event.decision)
        if opened is None:
            if self._closed.holds(event.decision, event.route):
                self._ledger.late += 1
                return
            early = self._waiting.take(event.decision)
            opened = self._start(
                self._reported.decision(event, keys, self._users.state(event.user), early), at, imported
            )
            self._impression(opened, event)
            if early:
                self._catch_up(opened, early)
        elif opened.decision.items == event.ranked:
            self._impression(opened, event)
        else:
            raise another_list(opened.decision.items)

    def seen(self, event: Seen, at: float, imported: bool) -> None:
        if opened := self._open.by_id.get(event.decision):
            self._impression(opened, event)
        else:
            self._unmatched(event.decision, event, at, imported)

    def acted(self, event: Acted, item: int, at: float, imported: bool) -> None:
        """The user's history takes every interaction at once, whatever becomes of its decision."""
        if event.decision is None:
            self._users.acted(event.user, event, item)
            if not event.echo:
                self._evidence.add_unprompted(item, self._evidence.bucket(event.time, at), event.weight)
                self._ledger.applied += 1
        elif opened := self._open.by_id.get(event.decision):
            if self._interaction(opened, event, item):
                self._users.acted(event.user or opened.decision.user, event, item)
        elif self._unmatched(event.decision, event, at, imported):
            self._users.acted(event.user, event, item)

    def expire(self, clock: float) -> bool:
        """Closes the windows that ended by `clock`. Returns whether there were any."""
        before = len(self._open.by_id), len(self._waiting)
        self._give_up(clock, float("inf"), float("inf"))
        return before != (len(self._open.by_id), len(self._waiting))

    def keep_to_budget(self) -> None:
        decisions, waiting = self._give_up(0, self._open_budget, self._waiting_budget)
        self._evictions.decisions += decisions
        self._evictions.waiting += waiting

    def take_changes(self, checkpoint: Checkpoint) -> None:
        self._open.take_changes(checkpoint)
        checkpoint.private |= self._waiting.take_changes()

    def _give_up(self, clock: float, open_bytes: float, waiting_bytes: float) -> tuple[int, int]:
        self.complete()
        closed = dict(self._open.close(clock, open_bytes))
        self._closed.add(list(closed), list(map(route_of_decision, closed)))
        orphans = sum(map(len, self._waiting.expire(clock, waiting_bytes)))
        self._ledger.waiting -= orphans
        self._ledger.orphan += orphans
        return sum(closed.values()), orphans

    def _start(self, decision: Decision, at: float, imported: bool = False) -> OpenDecision:
        window, count = self._windows.get(decision.template, self._longest_window_s), len(decision.items)
        self._users.served(decision, self._away_s.get(decision.template))
        bucket = self._evidence.bucket(decision.time, at)
        slots = Slots(at + window, decision.time + window, bucket, bytes(count), bytes(8 * count), (), imported)
        self._incomplete.append(opened := self._open.open(decision, slots))
        return opened

    def _catch_up(self, opened: OpenDecision, early: list[Feedback]) -> None:
        self._ledger.waiting -= len(early)
        for event in early:
            if isinstance(event, Seen):
                self._impression(opened, event)
            elif self._interaction(opened, event, item := key_of(event.item)) and event.user is None:
                self._users.acted(opened.decision.user, event, item)

    def _unmatched(self, decision: str, event: Feedback, at: float, imported: bool) -> bool:
        """Returns whether the event is news."""
        if event.identity is None and self._waiting.repeats(decision, event):
            self._ledger.duplicate += 1
            return False
        if self._closed.holds(decision, event.route):
            self._ledger.late += 1
            return not self._closed.holds(_ERASED + decision, event.route)
        has_room = not imported or self._waiting.size_bytes < self._waiting_budget / 2  # the rest is for live clicks
        if has_room and self._waiting.add(decision, event, at + self._longest_window_s):
            self._ledger.waiting += 1
        else:
            self._ledger.orphan += 1
            self._evictions.waiting += 1
        return True

    def _impression(self, opened: OpenDecision, event: Seen) -> None:
        decision, slots = opened.decision, opened.slots
        flags = flags_after_impression(slots.flags, decision.items, event.seen)
        if flags is None:
            self._ledger.orphan += 1
        elif event.identity is None and flags == slots.flags and event.seen != []:
            self._ledger.duplicate += 1
        elif event.time > slots.last:
            self._ledger.late += 1
        else:
            self._evidence.before_change(opened)
            self._users.saw(decision.user, _newly_seen(decision.keys, slots.flags, flags), decision.time)
            if decision.page:
                self._users.met_shelf(decision, any(flags) and not any(slots.flags), False)
            slots.flags = flags
            self._open.changed[decision.id] = slots
            self._ledger.applied += 1

    def _interaction(self, opened: OpenDecision, event: Acted, item: int) -> bool:
        """Returns whether the event is news."""
        decision, slots = opened.decision, opened.slots
        try:
            slot = decision.items.index(event.item)
        except ValueError:
            self._ledger.orphan += 1
            return True
        repeated = (slot, event.action) in slots.actions
        if repeated and event.identity is None:
            self._ledger.duplicate += 1
            return False
        if event.time > slots.last:
            self._ledger.late += 1
            return True
        self._evidence.before_change(opened)
        if not slots.flags[slot]:
            self._users.saw(decision.user, decision.keys[8 * slot : 8 * slot + 8], decision.time)
        if not repeated:
            slots.actions += ((slot, event.action),)
        pinned = slot in decision.pins
        if decision.page:
            first = event.reward > 0 and not is_rewarded(slots.rewards, decision.pins)
            self._users.met_shelf(decision, not any(slots.flags), first)
        before = successes_in(slots) if decision.trials else 0
        act(slots, slot, event.reward)
        if decision.trials and (after := successes_in(slots)) != before:
            self._trials.succeeded(decision, after - before, bool(after) - bool(before))
        self._evidence.add_interest(item, slots.bucket, 0 if pinned else event.weight)
        self._open.changed[decision.id] = slots
        self._ledger.applied += 1
        return True


def another_list(items: Sequence[str]) -> InvalidInput:
    return InvalidInput(f"this `decision` id already names another list: {shown(list(items))}")


def _newly_seen(keys: bytes, before: bytes, after: bytes) -> bytes:
    if before.count(0) == len(before) and 0 not in after:
        return keys
    return b"".join(keys[8 * slot : 8 * slot + 8] for slot, old in enumerate(before) if after[slot] and not old)
