"""A checkpoint: everything that one shard changed since its last, to be stored in one transaction.

A key starts with a letter that says what its record is.
"""

from dataclasses import dataclass, field

import msgspec

from ..models.alarms import Traffic
from ..schemas.answers import Evictions, Ledger, TemplateTotals
from ..schemas.operations import Controls

FORMAT = 1
_MARKED_IMPORTS = 64

# Read by the shard's owner alone.
HISTORY, PROFILE, HABITS, SERVED, DECISION, SLOTS, WAITING, IDS = "h", "u", "b", "o", "d", "s", "w", "k"
LINKS, TOMBSTONE, OUTBOX, UNSENT, TRIALS, PARKED = "l", "t", "p", "n", "e", "q"
# Read by every worker.
ITEM, VALUE, HIDES, MOMENTS, COUNTS, REJECTS, SCORERS, SUMS, PROGRESS = "i", "v", "x", "m", "c", "r", "g", "y", "z"

Changes = dict[str, bytes | None]
"""None deletes the key."""

Records = dict[str, dict[str, bytes]]
"""Stored records by first letter, and then by the rest of the key."""


class StoreError(Exception):
    """A write failed, or may have. Nothing is assumed about it."""


class IncompatibleStore(Exception):
    """What is stored cannot be used as it is. The message says what to do."""


class Progress(msgspec.Struct):
    """The last record of each checkpoint, in its private and in its shared part.

    number   of the checkpoint
    offset   of the next journal message to apply
    sources  for each input partition, the last offset applied
    pending  whether anything waits for the clock
    seeds    for each template, how many seeds were chosen, and how many of them had the highest propensity
    sent     for each other shard, how many letters it was sent
    restored for each backup, the last part applied
    imports  for the latest long imports, how many of their events have been learned
    live     for each template, its traffic but for imports
    """

    partitions: int
    format: int = FORMAT
    number: int = 0
    offset: int = 0
    sources: dict[str, int] = {}
    pending: bool = False
    ledger: Ledger = msgspec.field(default_factory=Ledger)
    templates: dict[str, TemplateTotals] = {}
    evictions: Evictions = msgspec.field(default_factory=Evictions)
    seeds: dict[str, tuple[int, int]] = {}
    sent: dict[int, int] = {}
    restored: dict[str, int] = {}
    imports: dict[str, int] = {}
    controls: Controls = msgspec.field(default_factory=Controls)
    live: dict[str, Traffic] = {}

    def mark(self, name: str, events: int) -> None:
        self.imports[name] = max(events, self.imports.pop(name, 0))
        if len(self.imports) > _MARKED_IMPORTS:
            del self.imports[next(iter(self.imports))]

    def add(self, other: "Progress") -> None:
        """Takes in the other's totals."""
        _add(self.ledger, other.ledger)
        _add(self.evictions, other.evictions)
        for name, totals in other.templates.items():
            _add(self.templates.setdefault(name, TemplateTotals()), totals)
        for name, (choices, consistent) in other.seeds.items():
            known = self.seeds.get(name, (0, 0))
            self.seeds[name] = (known[0] + choices, known[1] + consistent)
        for name, traffic in other.live.items():
            _add(self.live.setdefault(name, Traffic()), traffic)
        self.controls.paused_since = self.controls.paused_since or other.controls.paused_since
        self.controls.undone = sorted({*self.controls.undone, *other.controls.undone})
        for name, events in other.imports.items():
            self.mark(name, events)


class _Versioned(msgspec.Struct):
    format: int


def check_format(found: int, what: str) -> None:
    if found != FORMAT:
        raise IncompatibleStore(f"{what} has format {found}, and this release reads {FORMAT}; upgrade Shelfwise")


def _add(total: msgspec.Struct, part: msgspec.Struct) -> None:
    for name in total.__struct_fields__:
        setattr(total, name, getattr(total, name) + getattr(part, name))


def decode_progress(stored: bytes, partitions: int) -> Progress:
    check_format(msgspec.json.decode(stored, type=_Versioned).format, "the stored state")
    progress = msgspec.json.decode(stored, type=Progress)
    if progress.partitions != partitions:
        raise IncompatibleStore(
            f"the stored state has {progress.partitions} partitions, not {partitions}; the number cannot change"
        )
    return progress


@dataclass
class Checkpoint:
    """`outcomes` pair a decision id with JSON, and `audiences` an item."""

    offset: int = 0
    private: Changes = field(default_factory=dict)
    shared: Changes = field(default_factory=dict)
    outcomes: list[tuple[str, bytes]] = field(default_factory=list)
    dead_letters: list[bytes] = field(default_factory=list)
    audiences: list[tuple[str, bytes]] = field(default_factory=list)


def fold(records: Records, key: str, value: bytes | None) -> None:
    """Applies one stored change."""
    table = records.setdefault(key[0], {})
    if value is None:
        table.pop(key[1:], None)
    else:
        table[key[1:]] = value
