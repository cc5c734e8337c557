"""The shard: a plain state machine over one partition of the journal.

Kafka, embedded mode, replay and the simulator all run this class. It does no I/O and reads no clock.
"""

from collections.abc import Generator, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from ..models.decision import Decision
from ..models.keys import NO_KEYS, keys_of
from ..models.model import Model
from ..models.records import Record, decode_record, encode_record, merged_records
from ..schemas import limits
from ..schemas.answers import Outcome
from ..schemas.errors import InvalidInput, shown
from .checkpoint import (
    COUNTS,
    DECISION,
    IDS,
    ITEM,
    LINKS,
    MOMENTS,
    OUTBOX,
    PARKED,
    PROFILE,
    PROGRESS,
    REJECTS,
    SCORERS,
    SUMS,
    TOMBSTONE,
    UNSENT,
    VALUE,
    WAITING,
    Checkpoint,
    Progress,
    Records,
    decode_progress,
)
from .clock import IntakeClock
from .decisions import decode_open
from .entries import (
    IMPORT,
    Accepted,
    Acted,
    Aliased,
    Control,
    Entry,
    Fact,
    Listed,
    Marked,
    Rejected,
    Restored,
    Seen,
    Sent,
    Tick,
    Trained,
    Update,
)
from .evidence import Evidence
from .identities import Identities
from .join import Join
from .model_parts import store_part, whole_model
from .outbox import Letter, Outbox, decode_letter
from .rejects import Rejects
from .remembered import Remembered
from .tally import Tally
from .tombstones import Tombstones
from .trials import Trials
from .unsent import Unsent
from .users import USER_TABLES, Users
from .waiting import decode_early, sender_of

_LONG_AGO = 1.0  # 0 is for an item that was never described


class Shard:
    """`stored` is what its checkpoints left, and is taken over. `sources` are those that its clock waits for."""

    def __init__(self, model: Model, partitions: int, stored: Records, sources: list[str], number: int = 0) -> None:
        config, saved = model.config, stored.get(PROGRESS, {}).get("")
        self.progress = decode_progress(saved, partitions) if saved else Progress(partitions)
        self.users = Users(stored, config.retention.seconds("idle_users"))
        self.outbox = Outbox(stored.pop(OUTBOX, {}), self.progress.sent)
        self.unsent = Unsent(config, stored.pop(UNSENT, {}))
        self.changed = False
        self.urgent = False
        self._now = 0.0
        self._records = {table: stored.setdefault(table, {}) for table in (ITEM, VALUE)}
        self._model_parts = stored.pop(SCORERS, {})
        self._remembered = Remembered(config.memory.remembered_ids // partitions, stored.pop(IDS, {}))
        self._tombstones = Tombstones(stored.pop(TOMBSTONE, {}), config.retention.seconds("erasures"))
        self._tally = Tally(config, stored, self.progress.controls)
        self._evidence = Evidence(model, self._tally, self.progress)
        self._trials = Trials(self.users, stored.pop(SUMS, {}))
        self._join = Join(model, self.users, self._evidence, self._trials, self._remembered, self.progress, stored)
        self._identities = Identities(
            self.users, self._join, self._tombstones, partial(_post, self.outbox, number, partitions)
        )
        self._clock = IntakeClock(sources)
        self._rejects = Rejects(stored.pop(REJECTS, {}).get(""), config.retention.seconds("logs"))
        self._next = Checkpoint()

    def apply(self, entry: Entry) -> None:
        facts, ledger, join, at = self._unapplied(entry), self.progress.ledger, self._join, entry.at
        self._now = max(self._now, at)
        self._tally.advance(at)
        first_time, item_keys, list_keys = self._look_ahead(facts)
        for fact in facts:
            if isinstance(fact, Accepted):
                keys = next(item_keys) if type(fact) is Acted else next(list_keys) if type(fact) is Listed else None
                self._accept(fact, keys, not fact.identity or next(first_time), entry)
            elif isinstance(fact, Decision):
                if self._tombstones.blocks(fact.user, fact.time):  # it was on its way
                    join.bar([fact.id])
                else:
                    join.served(fact, at)
            elif isinstance(fact, Tick):
                self.changed |= join.expire(self._clock.tick(at, fact.through)) or self._any_expired()
                continue
            elif isinstance(fact, Rejected):
                ledger.received += 1
                self._reject(fact.reason, fact.raw, entry)
            elif isinstance(fact, Restored):
                self._restore(fact)
            elif isinstance(fact, Trained):
                self._next.shared |= store_part(self._model_parts, fact)
            elif isinstance(fact, Marked):
                self.progress.mark(fact.name, fact.events)
            elif isinstance(fact, Control):
                join.complete()
                self._evidence.flush()  # what came before a pause is not held back
                self._tally.obey(fact, at)
            elif isinstance(fact, Sent):
                self.unsent.sent(fact)
            else:
                self._identities.receive(fact)
            self.changed = True
        join.complete()
        join.keep_to_budget()
        self._evidence.keep_up()
        self.progress.evictions.ids += self._remembered.keep_to_budget()
        self.urgent |= entry.urgent
        self.changed |= entry.urgent

    def open_decision(self, name: str) -> Decision | None:
        return self._join.open_decision(name)

    def outcome_so_far(self, name: str) -> Outcome | None:
        return self._join.outcome_so_far(name)

    def has_erased(self, user: str | None, time: float) -> bool:
        return self._tombstones.blocks(user, time)

    def knows(self, decision: str) -> bool:
        return self.open_decision(decision) is not None or self._join.is_closed(decision)

    def checkpoint(self) -> Generator[None, None, Checkpoint]:
        """Hands over what changed. Apply nothing in its pauses. If it cannot be stored, discard this shard."""
        self._evidence.flush()
        yield from self._tally.merge()
        self._identities.hand_over_news()
        checkpoint, self._next, progress = self._next, Checkpoint(), self.progress
        self.users.take_changes(checkpoint, self._now)
        yield
        self._join.take_changes(checkpoint)
        self.unsent.take_changes(checkpoint)
        self._rejects.take_changes(checkpoint, self._now)
        checkpoint.private |= self._remembered.take_changes() | self.outbox.take_changes()
        checkpoint.private |= self._tombstones.take_changes(self._now)
        self._tally.take_changes(checkpoint)
        checkpoint.shared |= self._trials.take_changes()
        progress.number, progress.pending = progress.number + 1, self._join.pending or self._any_expired()
        checkpoint.offset = progress.offset
        checkpoint.private[PROGRESS] = checkpoint.shared[PROGRESS] = msgspec.json.encode(progress)
        self.changed = self.urgent = False
        return checkpoint

    def _any_expired(self) -> bool:
        now = self._now
        return self.users.any_idle(now) or self._tombstones.any_expired(now) or self._rejects.any_expired(now)

    def _unapplied(self, entry: Entry) -> list[Fact]:
        """Intake appends a source's events in order and with no gaps, but may go back and repeat some."""
        if not entry.offsets:
            return entry.facts
        sources = self.progress.sources
        done = sources.get(entry.source, -1)
        sources[entry.source] = max(done, entry.offsets[-1])
        if entry.offsets[0] > done:
            return entry.facts
        # An interaction and its echo share an offset, and may fall in different entries; an echo has its own id.
        return [
            fact
            for fact, offset in zip(entry.facts, entry.offsets, strict=True)
            if offset > done or (offset == done and type(fact) is Acted and fact.echo)
        ]

    def _look_ahead(self, facts: list[Fact]) -> tuple[Iterator[bool], Iterator[int], Iterator[bytes]]:
        """Hashes an entry's ids together: whether each identity is new, and the keys of interactions and of lists."""
        identities, routes, items, listed, edges, feedback = [], [], [], [], [0], []
        for fact in facts:
            if isinstance(fact, Accepted) and fact.identity:
                identities.append(fact.identity)
                routes.append(fact.route)
            if type(fact) is Acted:
                items.append(fact.item)
                feedback.append(fact)
            elif type(fact) is Listed:
                listed += fact.ranked
                edges.append(8 * len(listed))
                feedback.append(fact)
        first_time = self._remembered.add(identities, routes)
        self._join.expect(feedback)
        keys = keys_of(listed + items) if feedback else NO_KEYS
        packed = keys.tobytes()
        return (
            iter(first_time),
            iter(keys[len(listed) :].tolist()),
            (packed[start:end] for start, end in pairwise(edges)),
        )

    def _accept(self, event: Accepted, keys: Any, is_new: bool, entry: Entry) -> None:
        ledger, join, imported = self.progress.ledger, self._join, entry.source == IMPORT
        counted = not (type(event) is Acted and event.echo)
        ledger.received += counted
        try:
            if not is_new:
                ledger.duplicate += counted
            elif self._tombstones.times and self._tombstones.blocks(_user_of(event), _time_of(event, entry)):
                ledger.late += counted
                if isinstance(event, Listed) and not join.open_decision(event.decision):
                    join.bar([event.decision])
            elif type(event) is Acted:
                join.acted(event, keys, entry.at, imported)
            elif type(event) is Listed:
                join.listed(event, keys, entry.at, imported)
            elif isinstance(event, Seen):
                join.seen(event, entry.at, imported)
            elif isinstance(event, Update):
                self._update(event, entry)
            elif isinstance(event, Aliased):
                self._identities.alias(event.was, event.user, _time_of(event, entry))
                ledger.applied += 1
        except InvalidInput as error:
            self._reject(str(error), _as_sent(event), entry)

    def _update(self, event: Update, entry: Entry) -> None:
        before = (self.users.tables if event.key == PROFILE else self._records)[event.key].get(event.name)
        if event.if_known and before is None:
            raise InvalidInput(f"the catalogue has no item {shown(event.name)}, and the event says `if_known`")
        record = decode_record(before) if before else Record(event.name, _time_of(event, entry) or _LONG_AGO)
        attributes, fields = msgspec.json.decode(event.changes)
        is_news = event.key == ITEM and entry.source != IMPORT and (not before or record.attribute("hidden"))
        record.update(attributes, fields, event.time)
        after = encode_record(record)
        if len(after) > limits.RECORD_BYTES:
            raise InvalidInput(f"with its earlier fields, this would pass the limit of {limits.RECORD_BYTES} bytes")
        (self.users.put if event.key == PROFILE else self._put)(event.key, event.name, after)
        if is_news:
            self.unsent.add(record, entry.at)
        self.progress.ledger.applied += 1

    def _put(self, table: str, name: str, record: bytes) -> None:
        self._records[table][name] = self._next.shared[table + name] = record

    def _restore(self, restored: Restored) -> None:
        """Adds to what is here, so that events may go on arriving during a restore."""
        if restored.part <= self.progress.restored.get(restored.backup, -1):
            return
        self.progress.restored[restored.backup] = restored.part
        for key, value in restored.records:
            table, name = key[0], key[1:]
            if table == LINKS:
                self._identities.restore(name, value)
            elif table in USER_TABLES:
                if not self._tombstones.blocks(name, 0):
                    self.users.merge(table, name, value)
            elif table in self._records:
                before = self._records[table].get(name)
                self._put(table, name, merged_records(before, value) if before else value)
            elif table in (MOMENTS, COUNTS, PARKED):
                self._tally.restore(key, value)
            elif table == DECISION:
                decision, slots = decode_open(*msgspec.msgpack.decode(value))
                if not self._tombstones.blocks(decision.user, decision.time):
                    self._join.restore_decision(decision, slots)
            elif table == WAITING:
                early = decode_early(value)
                self._join.restore_waiting(name, early)
                if any(self._tombstones.blocks(sender_of(event), event.time) for event in early.events):
                    self._join.bar([name])
            elif table == SCORERS:
                if not any(whole_model(self._model_parts, own) for own in self._model_parts):  # or a newer one goes
                    self._next.shared |= store_part(self._model_parts, Trained(name, value))
            elif table == SUMS:
                self._trials.restore(name, value)
            elif table == IDS:
                self._remembered.add_hashes(np.frombuffer(value, np.uint64))
            elif table == TOMBSTONE:
                self._tombstones.merge(name, value)
            elif table == OUTBOX:
                self._identities.receive(decode_letter(value))
            elif table == PROGRESS:
                self.progress.add(msgspec.json.decode(value, type=Progress))
                self._tally.settle()

    def _reject(self, reason: str, raw: bytes, entry: Entry) -> None:
        self._rejects.add(entry.at, entry.source, reason, raw)
        self.progress.ledger.rejected += 1


def _post(outbox: Outbox, own: int, partitions: int, route: int, letter: Letter) -> bool:
    """Not a method: a shard that refers to itself would outlive its use until a full garbage collection."""
    if (shard := route % partitions) != own:
        outbox.add(shard, letter)
    return shard != own


def _user_of(event: Accepted) -> str | None:
    if isinstance(event, Update):
        return event.name if event.key == PROFILE else None
    if isinstance(event, Aliased):
        return event.was
    return sender_of(event) if isinstance(event, Seen | Acted) else None


def _time_of(event: Accepted, entry: Entry) -> float:
    """An imported event that states no time may be of any age."""
    return 0.0 if entry.source == IMPORT and event.time == entry.at else event.time


def _as_sent(event: Accepted) -> bytes:
    """For a dead letter, what is left of an event that passed intake."""
    parts = msgspec.structs.asdict(event)
    if isinstance(event, Update):
        parts["changes"] = msgspec.Raw(event.changes)
    return msgspec.json.encode(parts)
