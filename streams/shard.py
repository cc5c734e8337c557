"""The shard: a plain state machine over one partition of the journal.

Kafka, embedded mode, replay and the simulator all run this class. It does no I/O and reads no clock.
"""

from collections import deque

import msgspec

from ..models.decision import Decision
from ..models.keys import keys_of
from ..models.model import Model
from ..models.records import Record, decode_record, encode_record
from ..schemas import limits
from ..schemas.answers import DeadLetter
from ..schemas.errors import InvalidInput, shown
from .checkpoint import (
    IDS,
    ITEM,
    PROFILE,
    PROGRESS,
    REJECTS,
    VALUE,
    Checkpoint,
    Progress,
    Records,
    decode_progress,
)
from .clock import IntakeClock
from .entries import Accepted, Acted, Entry, Fact, Listed, Rejected, Seen, Tick, Update
from .evidence import Evidence
from .join import Join
from .remembered import Remembered
from .tally import Tally
from .users import Users

_RECENT_REJECTS, _RECENT_EVENT_CHARACTERS = 20, 500


class Shard:
    """`stored` is what its checkpoints left, and is taken over. `sources` are those that its clock waits for."""

    def __init__(self, model: Model, partitions: int, stored: Records, sources: list[str]) -> None:
        saved = stored.get(PROGRESS, {}).get("")
        self.progress = decode_progress(saved, partitions) if saved else Progress(partitions)
        self.users = Users(stored)
        self.changed = False
        self.urgent = False
        self._records = {table: stored.setdefault(table, {}) for table in (ITEM, VALUE, PROFILE)}
        self._remembered = Remembered(model.config.memory.remembered_ids // partitions, stored.pop(IDS, {}))
        self._tally = Tally(model.config, stored)
        self._evidence = Evidence(model, self._tally, self.progress.templates)
        self._join = Join(model, self.users, self._evidence, self._remembered, self.progress, stored)
        self._clock = IntakeClock(sources)
        rejects = msgspec.json.decode(stored.get(REJECTS, {}).get("", b"[]"), type=list[DeadLetter])
        self._recent_rejects = deque(rejects, _RECENT_REJECTS)
        self._next = Checkpoint()

    def apply(self, entry: Entry) -> None:
        facts, ledger, join, at = self._unapplied(entry), self.progress.ledger, self._join, entry.at
        self._tally.advance(at)
        identities = [fact.identity for fact in facts if isinstance(fact, Accepted) and fact.identity]
        first_time = iter(self._remembered.add(identities))
        items = iter(keys_of([fact.item for fact in facts if type(fact) is Acted]).tolist())
        for fact in facts:
            if type(fact) is Acted:
                item = next(items)
                if not fact.identity or next(first_time):
                    join.acted(fact, item, at)
                else:
                    ledger.duplicate += not fact.echo
                ledger.received += not fact.echo
            elif isinstance(fact, Decision):
                join.served(fact, at)
            elif isinstance(fact, Tick):
                self.changed |= join.expire(self._clock.tick(at, fact.through))
                continue
            else:
                ledger.received += 1
                if isinstance(fact, Rejected):
                    self._reject(fact.reason, fact.raw, entry)
                elif not fact.identity or next(first_time):
                    self._accept(fact, entry)
                else:
                    ledger.duplicate += 1
            self.changed = True
        join.keep_to_budget()
        self.progress.evictions.ids += self._remembered.keep_to_budget()
        self.urgent |= entry.urgent

    def open_decision(self, name: str) -> Decision | None:
        return self._join.open_decision(name)

    def knows(self, decision: str) -> bool:
        return self.open_decision(decision) is not None or decision in self._remembered

    def checkpoint(self) -> Checkpoint:
        """Hands over what changed. If it cannot be stored, this shard must be discarded."""
        self._evidence.flush()
        checkpoint, self._next = self._next, Checkpoint()
        self.users.take_changes(checkpoint)
        self._join.take_changes(checkpoint)
        checkpoint.private |= self._remembered.take_changes()
        checkpoint.shared |= self._tally.take_changes()
        if checkpoint.dead_letters:
            checkpoint.shared[REJECTS] = msgspec.json.encode(list(self._recent_rejects))
        self.progress.pending = self._join.pending
        checkpoint.offset = self.progress.offset
        checkpoint.shared[PROGRESS] = msgspec.json.encode(self.progress)
        self.changed = self.urgent = False
        return checkpoint

    def _unapplied(self, entry: Entry) -> list[Fact]:
        """Intake appends a source's events in order and with no gaps, but may go back and repeat some."""
        if not entry.offsets:
            return entry.facts
        sources = self.progress.sources
        done = sources.get(entry.source, -1)
        # An interaction and its echo share an offset, and may fall in different entries; an echo has its own id.
        facts = [
            fact
            for fact, offset in zip(entry.facts, entry.offsets, strict=True)
            if offset > done or (offset == done and type(fact) is Acted and fact.echo)
        ]
        sources[entry.source] = max(done, entry.offsets[-1])
        return facts

    def _accept(self, event: Seen | Update | Acted, entry: Entry) -> None:
        try:
            if isinstance(event, Listed):
                self._join.listed(event, entry.at)
            elif isinstance(event, Seen):
                self._join.seen(event, entry.at)
            elif isinstance(event, Update):
                self._update(event)
        except InvalidInput as error:
            self._reject(str(error), _as_sent(event), entry)

    def _update(self, event: Update) -> None:
        table = self._records[event.key]
        before = table.get(event.name)
        if event.if_known and before is None:
            raise InvalidInput(f"the catalogue has no item {shown(event.name)}, and the event says `if_known`")
        record = decode_record(before) if before else Record(event.name, event.time)
        attributes, fields = msgspec.json.decode(event.changes)
        record.update(attributes, fields, event.time)
        after = encode_record(record)
        if len(after) > limits.RECORD_BYTES:
            raise InvalidInput(f"with its earlier fields, this would pass the limit of {limits.RECORD_BYTES} bytes")
        table[event.name] = after
        (self._next.private if event.key == PROFILE else self._next.shared)[event.key + event.name] = after
        self.progress.ledger.applied += 1

    def _reject(self, reason: str, raw: bytes, entry: Entry) -> None:
        letter = DeadLetter(entry.at, entry.source, reason, raw[: limits.EVENT_BYTES].decode(errors="backslashreplace"))
        self._next.dead_letters.append(msgspec.json.encode(letter))
        self._recent_rejects.append(msgspec.structs.replace(letter, event=letter.event[:_RECENT_EVENT_CHARACTERS]))
        self.progress.ledger.rejected += 1


def _as_sent(event: Accepted) -> bytes:
    """For a dead letter, what is left of an event that passed intake."""
    parts = msgspec.structs.asdict(event)
    if isinstance(event, Update):
        parts["changes"] = msgspec.Raw(event.changes)
    return msgspec.json.encode(parts)
